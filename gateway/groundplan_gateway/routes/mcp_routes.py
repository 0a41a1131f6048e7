"""`/mcp`: the MCP server on streamable HTTP. It keeps no session, so any worker can answer any request."""

import gc
import json
import logging
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

import anyio.to_thread
import msgspec
from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from groundplan.errors import GroundplanError, InvalidRequest
from groundplan.io.incremental import decode_json
from groundplan.runtime.offloading import run_offloaded
from groundplan.worlds.registry import WORLDS
from groundplan_gateway.bodies import MAX_BODY_BYTES, parse_body_fields
from groundplan_gateway.request_handler import AdmittedRequest, get_request_handler
from groundplan_gateway.routes.direct_routes import DirectRoute
from groundplan_gateway.routes.typed_routes import answer_endpoint

router = APIRouter(route_class=DirectRoute, include_in_schema=False)
_MEMBER_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
_log = logging.getLogger(__name__)


@router.post("/mcp")
async def handle_mcp_request(request: Request) -> Response:
    """Admit `request` like any other, and return the response of the MCP server."""
    admitted = await get_request_handler(request).admit_request(request)
    message, scene = await run_offloaded(_extract_scene, admitted.body, byte_count=len(admitted.body))
    await anyio.to_thread.run_sync(_import_sdk)
    return _McpResponse(replace(admitted, body=message), scene)


def _extract_scene(body: bytes) -> tuple[bytes, bytes]:
    """Return the message `body` with a placeholder for a tool's `scene`, and the JSON of that scene, if any.

    The SDK would decode and copy the scene several times. Raises TooLarge; the SDK reports other errors.
    """
    scene = b""
    with suppress(msgspec.DecodeError, ValueError, KeyError, RecursionError):
        message = _MEMBER_DECODER.decode(body)
        parameters = _MEMBER_DECODER.decode(message["params"])
        arguments: dict[str, Any] = _MEMBER_DECODER.decode(parameters["arguments"])
        if (content := bytes(arguments["scene"])).startswith(b"{"):
            if bytes(arguments.get("world", b"null")) == b"null":
                names = [name for name, value in arguments.items() if bytes(value) != b"null"]
                arguments["world"] = WORLDS.infer_name(decode_json(content), names)
            arguments["scene"] = {}
            body = msgspec.json.encode({**message, "params": {**parameters, "arguments": arguments}})
            scene = content
    with suppress(InvalidRequest):
        parse_body_fields(body)
    return body, scene


@cache
def _import_sdk() -> None:
    import_module("groundplan_gateway.mcp_server")
    gc.freeze()  # Like the modules loaded at start-up; a collection would visit these for 50 ms.
    logging.getLogger("mcp").setLevel(logging.ERROR)  # Its other messages can quote a request.


class _McpResponse(Response):
    """Passes the body of `admitted` to the SDK, which sends the response. A tool gets any `scene` JSON."""

    def __init__(self, admitted: AdmittedRequest, scene: bytes) -> None:
        super().__init__()
        self._admitted, self._scene = admitted, scene

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from groundplan_gateway.mcp_server import create_mcp_server

        pending_messages: list[Message] = [{"type": "http.request", "body": self._admitted.body}]

        async def replay_body() -> Message:
            return pending_messages.pop() if pending_messages else await receive()

        manager = StreamableHTTPSessionManager(
            create_mcp_server(self._call_endpoint),
            json_response=True,
            stateless=True,
            max_request_body_size=MAX_BODY_BYTES,
        )
        async with manager.run():
            await manager.handle_request(scope, replay_body, send)

    async def _call_endpoint(self, endpoint: str, fields: dict[str, Any]) -> dict[str, Any]:
        try:
            members = [
                b"%b:%b" % (_encode_json(name), (name == "scene" and self._scene) or _encode_json(value))
                for name, value in fields.items()
            ]
            admitted = replace(self._admitted, body=b"{%b}" % b",".join(members))
            return dict(json.loads(await answer_endpoint(endpoint, admitted)))
        except GroundplanError:
            raise
        except Exception as error:  # The SDK would send the exception's text to the caller.
            if not isinstance(error, ClientDisconnect):
                _log.exception("Unhandled exception in an MCP tool")
            raise GroundplanError("internal server error; see the server log") from None


def _encode_json(value: Any) -> bytes:
    return json.dumps(value).encode()  # Unlike msgspec, it accepts unpaired surrogates.
