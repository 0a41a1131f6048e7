"""HTTP ingress for all hosted models: routes each request to its model's deployment and bounds the queue."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from groundplan.episodes.graphs import batch as graphs
from groundplan.errors import format_unknown_name
from groundplan.hosting import HostedModel
from groundplan_services.privacy import bind_replica_to_loopback
from groundplan_services.protocol import ApiError, ChatRequest, create_request_error, parse_request

_MAX_BODY_BYTES = 4 << 20
_MAX_CHAT_BYTES = 64 << 20  # including images
_RETRY_AFTER_S = 1

logger = logging.getLogger("ray.serve")


def get_deployment_name(model: HostedModel) -> str:
    """Return the Serve deployment name for `model`.

    Slashes are replaced, because Serve uses the name in file names.
    """
    return "model-" + (model.deployment or model.name).replace("/", "+")


class Router:
    """The ingress deployment for the `hosted` models.

    `deployments` maps each model name to its Serve handle.
    """

    def __init__(self, hosted: Sequence[HostedModel], deployments: Mapping[str, Any]) -> None:
        bind_replica_to_loopback()
        self._hosted = hosted
        self._start_time = int(time.time())
        queues = [_ModelQueue(model, deployments[model.name]) for model in hosted]
        self._encoder_queues = {queue.model.name: queue for queue in queues if queue.model.engine == "graph"}
        chat_queues = (queue for queue in queues if queue.model.engine != "graph")
        self._chat_route = _ChatRoute(
            {name: queue for queue in chat_queues for name in queue.model.served_names}
        )

    def __serve_build_asgi_app__(self) -> Starlette:
        routes = [
            Route("/v1/chat/completions", self._chat_route, methods=["POST"]),
            Route(f"/v1/{graphs.EMBEDDINGS_PATH}", self._embed_graphs, methods=["POST"]),
            Route("/v1/models", self._list_models),
            Route("/health", self._get_health),
        ]
        return Starlette(
            routes=routes, exception_handlers={ApiError: _handle_error, HTTPException: _handle_error}
        )

    async def _embed_graphs(self, http_request: Request) -> Response:
        try:
            request = msgspec.json.decode(await _read_body(http_request), type=graphs.GraphEmbeddingRequest)
        except ValueError as error:
            raise create_request_error(str(error)) from None
        with _get_queue(request.model, self._encoder_queues).submit_request(request) as reply:
            return Response(await _await_response(reply), media_type="application/json")

    async def _list_models(self, _: Request) -> Response:
        common = {"object": "model", "created": self._start_time, "owned_by": "groundplan"}
        models = [
            {"id": name, "parent": model.name if name in model.adapters else None} | common
            for model in self._hosted
            for name in model.served_names
        ]
        return JSONResponse({"object": "list", "data": models})

    async def _get_health(self, _: Request) -> Response:
        """Report replica counts from Serve's controller, because a request to a busy replica would wait in
        its queue.
        """
        status = await asyncio.to_thread(serve.status)
        deployments = status.applications[serve.get_replica_context().app_name].deployments
        replicas = {}
        for model in self._hosted:
            states: Mapping[Any, int] = deployments[get_deployment_name(model)].replica_states
            replicas[model.name] = states.get("RUNNING", 0)
        return JSONResponse({"replicas": replicas}, 200 if all(replicas.values()) else 503)


class _ModelQueue:
    """Admission control for one model.

    Serve's `max_queued_requests` is not used, because it also rejects bursts that fit a replica's capacity.
    """

    def __init__(self, model: HostedModel, deployment: Any) -> None:
        self.model = model
        self._handle = deployment.options(method_name="answer_request", stream=model.engine != "graph")
        self._admitted_count = 0

    @contextmanager
    def submit_request(self, request: ChatRequest | graphs.GraphEmbeddingRequest) -> Iterator[Any]:
        """Send `request` to a replica.

        Yield an async iterator of chat response parts, or an awaitable graph encoder response. Raises
        ApiError (503) if the queue is full.
        """
        if self._admitted_count >= self.model.capacity:
            message = f"model {self.model.name!r} is at its capacity of {self._admitted_count} requests"
            raise ApiError(503, "overloaded", message)
        parts = self._handle.remote(request)
        self._admitted_count += 1
        try:
            yield parts
        finally:
            self._admitted_count -= 1
            parts.cancel()  # stops generation if the client has disconnected


class _ChatRoute:
    """A raw ASGI application, so that a request holds its queue slot until its last byte is sent."""

    def __init__(self, queues: Mapping[str, _ModelQueue]) -> None:
        self._queues = queues

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = parse_request(await _read_body(Request(scope, receive), _MAX_CHAT_BYTES))
        with _get_queue(request.model, self._queues).submit_request(request) as parts:
            # before sending headers, so that an error sets the status
            first = await _get_next_part(parts)
            response: Response
            if request.stream:
                response = StreamingResponse(
                    _encode_server_sent_events(first, parts), media_type="text/event-stream"
                )
            else:
                response = JSONResponse(first)
            await response(scope, receive, send)


def _get_queue(name: str, queues: Mapping[str, _ModelQueue]) -> _ModelQueue:
    if name not in queues:
        raise ApiError(404, "model_not_found", format_unknown_name("model", name, queues), "model")
    return queues[name]


async def _read_body(request: Request, limit: int = _MAX_BODY_BYTES) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise ApiError(413, "too_large", f"the body is larger than {limit} bytes")
    return bytes(body)


async def _get_next_part(parts: AsyncIterator[Any]) -> Any:
    return await _await_response(anext(parts, None))


async def _await_response(reply: Awaitable[Any]) -> Any:
    try:
        part = await reply
    except (RayError, RayServeException):
        logger.exception("A replica failed")
        raise ApiError(503, "unavailable", "the model's replica failed; its log has the cause") from None
    if isinstance(part, ApiError):
        raise part
    return part


async def _encode_server_sent_events(part: Any, rest: AsyncIterator[Any]) -> AsyncIterator[str]:
    try:
        while part is not None:
            yield f"data: {json.dumps(part)}\n\n"
            part = await _get_next_part(rest)
    except ApiError as error:
        yield f"data: {json.dumps(error.to_response_body())}\n\n"
    yield "data: [DONE]\n\n"


async def _handle_error(_: Request, error: Any) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(error.status_code, "invalid_request", error.detail)
    headers = {"Retry-After": str(_RETRY_AFTER_S)} if error.status == 503 else None
    return JSONResponse(error.to_response_body(), error.status, headers)
