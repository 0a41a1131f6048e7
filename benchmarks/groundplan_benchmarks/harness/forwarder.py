"""Baselines for `bench gateway`: servers that forward each request's bytes to a model with aiohttp.

Usage: `forwarder fastapi|aiohttp MODEL_URL --port PORT`. The first argument selects the server framework.
"""

import sys
from functools import cache

import aiohttp
import uvicorn
import uvloop
from aiohttp import web
from fastapi import FastAPI, Request, Response

from groundplan.runtime.loopback import LOOPBACK

_MEDIA_TYPE = "application/json"


@cache
def _get_session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(sys.argv[2], connector=connector, headers={"Content-Type": _MEDIA_TYPE})


async def _call_model(method: str, path: str, body: bytes) -> bytes:
    async with _get_session().request(method, path, data=body) as reply:
        return await reply.read()


def _serve_with_fastapi(port: int) -> None:
    app = FastAPI()

    @app.api_route("/{path:path}", methods=["GET", "POST"])
    async def forward_request(request: Request) -> Response:
        content = await _call_model(request.method, request.scope["path"], await request.body())
        return Response(content, media_type=_MEDIA_TYPE)

    uvicorn.run(app, host=LOOPBACK, port=port, log_level="error", access_log=False)


def _serve_with_aiohttp(port: int) -> None:
    async def forward_request(request: web.Request) -> web.Response:
        content = await _call_model(request.method, request.path, await request.read())
        return web.Response(body=content, content_type=_MEDIA_TYPE)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", forward_request)
    web.run_app(app, host=LOOPBACK, port=port, access_log=None, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    {"fastapi": _serve_with_fastapi, "aiohttp": _serve_with_aiohttp}[sys.argv[1]](int(sys.argv[-1]))
