"""The gateway's application factory, and the health and metrics endpoints."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from groundplan.config.episodes import RetentionConfig
from groundplan.config.settings import Settings
from groundplan.errors import Unavailable
from groundplan.runtime.resources import load_resources
from groundplan.runtime.worker_pool import WorkerPool
from groundplan.service import Service
from groundplan.storage.episode_store import EpisodeStore
from groundplan.storage.key_value_store import Store
from groundplan.storage.scene_store import SceneStore
from groundplan.storage.sqlite_episode_store import SqliteEpisodeStore
from groundplan_gateway import logs, metrics, playground, problems, tracing
from groundplan_gateway.garbage_collection import schedule_collections
from groundplan_gateway.middleware.admission import AdmissionController
from groundplan_gateway.middleware.auth import ApiKeyAuthenticator
from groundplan_gateway.middleware.rate_limit import RateLimiter
from groundplan_gateway.middleware.request_context import observe_stage
from groundplan_gateway.middleware.request_middleware import RequestMiddleware
from groundplan_gateway.redaction import SecretRedactor
from groundplan_gateway.request_handler import RequestHandler, get_request_handler
from groundplan_gateway.routes import episode_routes, mcp_routes, openai_routes, typed_routes
from groundplan_gateway.routes.direct_routes import DirectRouteMiddleware
from groundplan_gateway.storage.cache import ResponseCache
from groundplan_gateway.storage.file_store import FileStore
from groundplan_gateway.storage.redis_episodes import RedisEpisodeStore
from groundplan_gateway.storage.shared_redis import SharedRedis
from groundplan_gateway.storage.stores import MemoryStore, RedisStore

_operations_router = APIRouter(tags=["operations"])


@_operations_router.get("/healthz", operation_id="healthz_healthz_get", summary="Liveness")
async def check_liveness() -> dict[str, str]:
    """Return status `ok` while the process serves requests."""
    return {"status": "ok"}


@_operations_router.get(
    "/readyz",
    operation_id="readyz_readyz_get",
    summary="Readiness, and the downloads that the service runs without",
)
async def check_readiness(request: Request) -> dict[str, Any]:
    """Return status `ready`, and in `missing` the optional downloads that are not available.

    If models are configured, `models` lists each as `up` or `down`. While one is down, the status is
    `degraded` and `degraded_routes` names its routes. The HTTP status stays 200, since fallbacks answer.
    """
    service = get_request_handler(request).service
    readiness: dict[str, Any] = {"status": "ready", "missing": service.resources.missing_downloads}
    if availability := await service.model_monitor.probe_models():
        readiness |= {
            "status": "ready" if all(availability.values()) else "degraded",
            "models": {name: "up" if is_up else "down" for name, is_up in availability.items()},
            "degraded_routes": service.model_monitor.get_degraded_routes(availability),
        }
    return readiness


@_operations_router.get(
    "/metrics",
    operation_id="prometheus_metrics_get",
    summary="Prometheus metrics",
    response_class=PlainTextResponse,
    responses=problems.describe_error_responses(),
)
async def get_metrics(request: Request) -> Response:
    """Return all metrics in the Prometheus text format. Needs an API key if keys are configured."""
    (handler := get_request_handler(request)).authenticator.authenticate_request(request)
    for name, is_up in (await handler.service.model_monitor.probe_models()).items():
        metrics.MODEL_UP.labels(name).set(is_up)
    return Response(metrics.render_metrics(), media_type=CONTENT_TYPE_LATEST)


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI document. Building its request schemas at import would delay each start-up."""
        typed_routes.add_request_schemas()
        return super().openapi()


def create_app(
    settings: Settings | None = None, scene_file: Path | None = None, episode_file: Path | None = None
) -> FastAPI:
    """Load the service's resources, downloading them if necessary, and return the application.

    Args:
        settings: Defaults to the settings in the environment.
        scene_file: SQLite database in which the workers of one server share scenes.
        episode_file: SQLite database for episodes; used only without Redis. None keeps them in memory.
    """
    settings = settings or Settings.from_options()
    redis = SharedRedis(settings) if settings.redis_url else None

    exit_stack = AsyncExitStack()

    def open_episode_store(retention: RetentionConfig) -> EpisodeStore:
        if redis:
            exit_stack.push_async_callback(redis.aclose)
            return RedisEpisodeStore(redis, retention)
        store = exit_stack.enter_context(closing(SqliteEpisodeStore(retention, episode_file)))
        with suppress(Unavailable):  # The store logs the cause, and the other endpoints do not need it.
            store.check_writable()
        return store

    def open_scene_stores(ttl_s: int) -> list[Store]:
        stores: list[Store] = [FileStore(scene_file, ttl_s)] if scene_file else []
        return [*stores, RedisStore(redis, "scene", ttl_s)] if redis else stores

    worker_pool = WorkerPool()
    service = Service(settings, load_resources(settings), observe_stage, worker_pool, open_episode_store)
    response_store = (
        RedisStore(redis, "answer", settings.cache_ttl_s) if redis else MemoryStore(settings.cache_ttl_s)
    )
    handler = RequestHandler(
        service,
        ApiKeyAuthenticator(settings.api_keys),
        RateLimiter(settings.rate_limit, redis),
        AdmissionController(settings.max_in_flight, worker_pool),
        ResponseCache(response_store, service.fingerprint),
        SceneStore(settings.scene_ttl_s, open_scene_stores, metrics.record_scene_lookup),
    )

    @asynccontextmanager
    async def manage_lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        sys.setswitchinterval(0.001)  # The event loop waits this long for the GIL after each system call.
        asyncio.get_running_loop().run_in_executor(None, service.resources.example_index.build_indexes)
        with tracing.open_tracer() as tracer:
            async with (
                exit_stack,
                aclosing(service),
                schedule_collections(lambda: not handler.admission.in_flight),
            ):
                sweep_task = asyncio.create_task(service.episodes.run_cleanup_loop())
                yield {"request_handler": handler, "tracer": tracer, "redactor": SecretRedactor(settings)}
                sweep_task.cancel()

    app = _Application(
        title="groundplan",
        version=version("groundplan"),
        summary="Goals, subgoals, plans and transition models for robots, each with a verdict.",
        lifespan=manage_lifespan,
        docs_url=None,
        redoc_url=None,
        # Newer FastAPI releases can create and export their own spans. Older ones ignore this.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    routers = (
        typed_routes.router,
        episode_routes.router,
        openai_routes.router,
        mcp_routes.router,
        _operations_router,
    )
    for router in routers:
        app.include_router(router)
    playground.install_routes(app)
    problems.install_error_handlers(app)
    app.add_middleware(DirectRouteMiddleware, routers=routers)
    app.add_middleware(
        RequestMiddleware, admission=handler.admission, log=logs.create_request_logger(settings)
    )
    return app
