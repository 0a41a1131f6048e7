"""Steps common to all routes: authentication, rate limiting, admission, caching and cancellation on
disconnect.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fastapi import Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from groundplan import api
from groundplan.runtime.offloading import reset_input_size, run_offloaded
from groundplan.service import Service
from groundplan.storage.scene_store import SceneStore
from groundplan_gateway import metrics
from groundplan_gateway.bodies import MAX_BODY_BYTES, read_body
from groundplan_gateway.middleware.admission import AdmissionController
from groundplan_gateway.middleware.auth import ApiKeyAuthenticator
from groundplan_gateway.middleware.rate_limit import RateLimiter
from groundplan_gateway.middleware.request_context import CURRENT_REQUEST
from groundplan_gateway.storage.cache import ResponseCache

_DISCONNECT_WATCH_DELAY_S = 0.2  # Most requests finish sooner and need no watcher task.


@dataclass(frozen=True)
class AdmittedRequest:
    """A request that has been authenticated, read and admitted."""

    request: Request
    tenant: bytes
    body: bytes


@dataclass(frozen=True)
class RequestHandler:
    """The components that the routes of one worker share."""

    service: Service
    authenticator: ApiKeyAuthenticator
    rate_limiter: RateLimiter
    admission: AdmissionController
    cache: ResponseCache
    scene_store: SceneStore

    async def admit_request(self, request: Request, max_body_bytes: int = MAX_BODY_BYTES) -> AdmittedRequest:
        """Authenticate and rate-limit `request`, read its body, wait for admission, and return it with its
        tenant and body.

        Raises:
            HTTPException: Authentication failed, or the upload timed out.
            RateLimited: The key exceeded its rate limit.
            Overloaded: The queue or the body buffer is full.
        """
        request_context, tenant = CURRENT_REQUEST.get(), self.authenticator.authenticate_request(request)
        request_context.key_index = self.authenticator.get_key_index(tenant)

        def reserve_bytes(size: int) -> None:
            self.admission.reserve_body_bytes(size)
            request_context.body_bytes += size

        reset_input_size()
        await self.rate_limiter.check_limit(tenant)
        body = await read_body(request, reserve_bytes, max_body_bytes) if request.method == "POST" else b""
        if dispatch_future := self.admission.schedule_request():
            with cancel_on_disconnect(request):
                await dispatch_future
        return AdmittedRequest(request, tenant, body)

    async def get_response_json(
        self,
        admitted: AdmittedRequest,
        cache_key_data: bytes,
        create_response: Callable[[], Awaitable[api.Response]],
    ) -> bytes:
        """Return the JSON response to `admitted`, from the cache or from `create_response`, with a `cached`
        field.

        Requests with the same tenant, route and `cache_key_data` share a response. `Cache-Control: no-store`
        bypasses the cache.
        """
        route = admitted.request.scope["route"].path

        async def compute_response() -> tuple[bytes, bool]:
            response = await create_response()
            source = getattr(response, "source", "caller")
            metrics.get_series(metrics.ANSWERS, route, source, response.verdict.status).inc()
            return await encode_response(response), response.is_cacheable

        with cancel_on_disconnect(admitted.request):
            if "no-store" in admitted.request.headers.get("cache-control", "").lower():
                content, cached = (await compute_response())[0], False
            else:
                key = self.cache.build_key(admitted.tenant, route.encode(), cache_key_data)
                content, cached = await self.cache.get_or_compute(key, compute_response)
        return content[:-1] + (b',"cached":true}' if cached else b',"cached":false}')


async def encode_response(response: BaseModel) -> bytes:
    """Return the fields of `response` that are set, as JSON."""
    return await run_offloaded(lambda: response.model_dump_json(exclude_unset=True).encode())


@contextmanager
def cancel_on_disconnect(request: Request) -> Iterator[None]:
    """Cancel the enclosed block and raise ClientDisconnect if the connection of `request` closes."""
    loop, request_task = asyncio.get_running_loop(), asyncio.current_task()
    watcher_tasks: list[asyncio.Task[None]] = []

    async def wait_for_disconnect() -> None:
        if (await request.receive())["type"] == "http.disconnect" and request_task:
            request_task.cancel()

    timer = loop.call_later(
        _DISCONNECT_WATCH_DELAY_S, lambda: watcher_tasks.append(loop.create_task(wait_for_disconnect()))
    )
    try:
        yield
    except asyncio.CancelledError:
        if request_task and watcher_tasks and watcher_tasks[0].done() and not request_task.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        timer.cancel()
        for task in watcher_tasks:
            task.cancel()


def get_request_handler(request: Request) -> RequestHandler:
    """Return the `RequestHandler` of the application that received `request`."""
    handler: RequestHandler = request.scope["state"]["request_handler"]
    return handler
