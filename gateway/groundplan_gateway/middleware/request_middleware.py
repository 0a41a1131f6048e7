"""Outermost middleware: request id, admission control, the Server-Timing header, metrics and the
request log.
"""

import logging
import time
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.typing import FilteringBoundLogger

from groundplan_gateway import metrics, problems
from groundplan_gateway.middleware.admission import AdmissionController, create_overloaded_error
from groundplan_gateway.middleware.request_context import (
    CURRENT_REQUEST,
    Headers,
    RequestContext,
    contains_credential,
    get_or_create_request_id,
)
from groundplan_gateway.tracing import RequestSpan

_PROBE_PATHS = ("/healthz", "/readyz", "/metrics")
_ADMISSION_PATH_PREFIXES = ("/v1/episodes", "/v1/policies")
_TEMPORARY_REDIRECT = 307
_log = logging.getLogger(__name__)


def _remove_headers_with_credentials(headers: Headers, scope: Scope) -> Headers:
    """Return the `headers` that contain no secret of the server and no credential of the request `scope`."""
    return [
        (name, value)
        for name, value in headers
        if name == b"content-length"
        or not contains_credential(value, scope["headers"], scope["state"]["redactor"])
    ]


class RequestMiddleware:
    """ASGI middleware around `app` that takes a slot from `admission` for each POST or episode request, and
    writes each request to `log`.
    """

    def __init__(self, app: ASGIApp, admission: AdmissionController, log: FilteringBoundLogger) -> None:
        self._app = app
        self._admission = admission
        self._log = log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request_context = RequestContext(
            get_or_create_request_id(scope["headers"], scope["state"]["redactor"])
        )
        if scope["method"] != "POST" and not scope["path"].startswith(_ADMISSION_PATH_PREFIXES):
            await self._serve_request(self._app, scope, receive, send, request_context)
        elif self._admission.try_acquire_slot():
            metrics.IN_FLIGHT.set(self._admission.in_flight)
            try:
                await self._serve_request(self._app, scope, receive, send, request_context)
            finally:
                self._admission.release_slot(request_context.body_bytes)
                metrics.IN_FLIGHT.set(self._admission.in_flight)
        else:
            await self._serve_request(
                problems.build_error_response(scope["path"], create_overloaded_error()),
                scope,
                receive,
                send,
                request_context,
            )

    async def _serve_request(
        self, app: ASGIApp, scope: Scope, receive: Receive, send: Send, request_context: RequestContext
    ) -> None:
        started, status = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if not status:
                status, timing = (
                    message["status"],
                    request_context.format_server_timing(time.perf_counter() - started),
                )
                added_headers = [
                    (b"x-request-id", request_context.request_id.encode()),
                    (b"server-timing", timing),
                ]
                message["headers"] = [*message.get("headers", ()), *added_headers]
                if status == _TEMPORARY_REDIRECT:  # `Location` repeats the request's path and query.
                    message["headers"] = _remove_headers_with_credentials(message["headers"], scope)
            await send(message)

        if (tracer := scope["state"]["tracer"]) and scope["path"] not in _PROBE_PATHS:
            request_context.span = RequestSpan(
                tracer,
                scope["method"],
                _remove_headers_with_credentials(scope["headers"], scope),
                request_context.request_id,
            )
        token = CURRENT_REQUEST.set(request_context)
        try:
            await app(scope, receive, send_with_headers)
        except Exception as error:
            if status:
                raise
            _log.exception("Unhandled exception in a request")
            await problems.build_error_response(scope["path"], error)(scope, receive, send_with_headers)
        finally:
            CURRENT_REQUEST.reset(token)
            # Record the route pattern, since the path is arbitrary client input.
            route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - started
            status = status or problems.CLIENT_CLOSED_REQUEST
            metrics.record_request(route, status, seconds)
            if request_context.span:
                request_context.span.end(route, status)
            if status != 200 or route not in _PROBE_PATHS:
                self._log_request(request_context, scope["method"], route, status, seconds)

    def _log_request(
        self, request_context: RequestContext, method: str, route: str, status: int, seconds: float
    ) -> None:
        with suppress(OSError):  # A full disk or a closed pipe must not fail the request.
            self._log.info(
                "request",
                request_id=request_context.request_id,
                method=method,
                route=route,
                status=status,
                ms=round(1000 * seconds, 2),
                key=request_context.key_index,
                trace_id=request_context.span and request_context.span.trace_id,
            )
