"""Routes that FastAPI documents but does not dispatch.

Its routing would add a third to the CPU time of a cached response.
"""

from collections.abc import Iterable

from fastapi import APIRouter, Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from groundplan_gateway import problems


class DirectRoute(APIRoute):
    """A POST route whose endpoint takes only the `Request` and returns a complete `Response`."""


class DirectRouteMiddleware:
    """ASGI middleware that calls the endpoint of each `DirectRoute` in `routers`, and passes other requests
    to `app`.
    """

    def __init__(self, app: ASGIApp, routers: Iterable[APIRouter]) -> None:
        self._app = app
        routes = [route for router in routers for route in router.routes if isinstance(route, DirectRoute)]
        self._static_routes = {route.path: route for route in routes if not route.param_convertors}
        self._parameterized_routes = [route for route in routes if route.param_convertors]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self._match_route(scope) if scope.get("method") == "POST" else None
        if not route:
            await self._app(scope, receive, send)
            return
        scope["route"] = route
        try:
            response = await route.endpoint(Request(scope, receive))
        except problems.HANDLED_ERRORS as error:
            response = problems.build_error_response(route.path, error)
        await response(scope, receive, send)

    def _match_route(self, scope: Scope) -> DirectRoute | None:
        if static_route := self._static_routes.get(scope["path"]):
            return static_route
        for route in self._parameterized_routes:
            if match := route.path_regex.match(scope["path"]):
                scope["path_params"] = match.groupdict()
                return route
        return None
