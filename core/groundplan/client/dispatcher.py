"""Dispatches client requests to a `Service` in the caller's process, in place of the gateway."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
from pydantic import BaseModel

from groundplan import api
from groundplan.api.inspection import (
    ApplicableActionsRequest,
    ObjectsRequest,
)
from groundplan.api.rewards import RewardsRequest
from groundplan.client.threads import ThreadWorkerPool
from groundplan.client.transport import create_timeout_error
from groundplan.config.episodes import RetentionConfig
from groundplan.config.settings import Settings
from groundplan.episodes.api import BeginRequest, EndRequest, StepRequest
from groundplan.errors import create_field_error
from groundplan.language.example_index import ExampleIndex
from groundplan.runtime.resources import Resources, load_resources
from groundplan.runtime.worker_pool import WorkerPool
from groundplan.service import Service
from groundplan.storage.episode_store import EpisodeKey
from groundplan.storage.scene_store import SceneStore
from groundplan.storage.scenes import SceneReference, UploadRequest
from groundplan.storage.sqlite_episode_store import SqliteEpisodeStore
from groundplan.vision.api import AskRequest
from groundplan.worlds.registry import WORLDS

_REQUEST_TYPES: dict[str, type[api.Request]] = {
    **api.REQUEST_MODELS,
    "rewards": RewardsRequest,
    "objects": ObjectsRequest,
    "applicable_actions": ApplicableActionsRequest,
    "scenes": UploadRequest,
}


def _has_custom_routes(settings: Settings) -> bool:
    return bool(settings.profile != "embedded" or settings.config or settings.model_url)


def _is_download_required(settings: Settings, endpoint: str, world: str) -> bool:
    """Return whether the response of `endpoint` for `world` can depend on the optional downloads."""
    if _has_custom_routes(settings) or settings.examples:
        return True
    if endpoint in ("rewards", "objects", "applicable_actions"):  # They parse a task as `verify` does.
        endpoint = "verify"
    return world in WORLDS and endpoint in WORLDS[world].metadata.download_endpoints


class InProcessDispatcher:
    """Loads a `Service` lazily from `settings`, and limits each call to `timeout` seconds.

    Its jobs run in `workers`, by default in threads.
    """

    def __init__(self, settings: Settings, timeout: float | None, workers: WorkerPool | None = None) -> None:
        self._settings, self._timeout, self._workers = settings, timeout, workers or ThreadWorkerPool()
        self._service: Service | None = None
        self._has_downloads = False
        self._episode_store: SqliteEpisodeStore | None = None
        self._scene_store = SceneStore(settings.scene_ttl_s)

    async def aclose(self) -> None:
        """Close the service, if it was loaded."""
        if self._service:
            await self._service.aclose()

    async def dispatch_request(self, endpoint: str, raw_fields: Mapping[str, msgspec.Raw]) -> dict[str, Any]:
        """Call `endpoint` with the JSON-encoded `raw_fields`, and return the response fields."""
        fields: dict[str, Any] = {
            name: raw if name in ("scene", "plans") else msgspec.json.decode(raw)
            for name, raw in raw_fields.items()
        }
        if endpoint == "health":
            (resources := self._load_service().resources).example_index.build_indexes()
            return {"missing": resources.missing_downloads}
        if endpoint == "answer":
            return await self._await_response(self._load_service().answer_prompt(**fields))
        if endpoint == "ask":
            ask_request = AskRequest.from_fields(fields)
            return await self._await_response(
                self._load_service(_is_download_required(self._settings, "ask", "")).answer_question(
                    ask_request
                )
            )
        if endpoint == "trajectories":
            return await self._dispatch_trajectory_request(fields)
        if endpoint == "policies" or endpoint.startswith("episode/"):
            return await self._dispatch_episode_request(endpoint.removeprefix("episode/"), fields)
        if reference := SceneReference.pop_from_fields(fields):
            fields["scene"] = reference
        request, scene_fields = _REQUEST_TYPES[endpoint].from_fields(fields), {}
        service = self._load_service(_is_download_required(self._settings, endpoint, request.world))
        if "scene" in fields:
            parser = service.get_scene_parser(request.world)
            stored = await self._scene_store.resolve_scene(b"", parser, fields["scene"])
            request, scene_fields = (
                request.model_copy(update={"scene": stored.scene}),
                {"scene_id": stored.id},
            )
        if endpoint == "scenes":
            if not scene_fields:
                raise create_field_error(
                    "scene", f"the world {request.world!r} does not support scene uploads"
                )
            return scene_fields
        handlers: dict[str, Callable[[Any], Awaitable[BaseModel]]] = {
            "plan": service.create_plan,
            "goals": service.interpret_instruction,
            "subgoals": service.find_subgoals,
            "actions": service.find_actions,
            "verify": service.verify_plan,
            "rewards": service.compute_rewards,
            "objects": service.list_objects,
            "applicable_actions": service.list_applicable_actions,
            "transitions": service.model_transitions,
        }
        return await self._await_response(handlers[endpoint](request)) | scene_fields

    async def _dispatch_trajectory_request(self, fields: dict[str, Any]) -> dict[str, Any]:
        from groundplan.api.trajectories import TrajectoryRequest

        request = TrajectoryRequest.from_fields(fields)
        with_downloads = bool(request.instruction) or _is_download_required(
            self._settings, "trajectories", ""
        )

        return await self._await_response(self._load_service(with_downloads).control.find_trajectory(request))

    async def _dispatch_episode_request(self, operation: str, fields: dict[str, Any]) -> dict[str, Any]:
        world = str(fields.get("world", "")).strip().lower()
        runner = self._load_service(_is_download_required(self._settings, "episode", world)).episodes
        key = EpisodeKey("", str(fields.pop("id", "")))
        match operation:
            case "begin":
                return await self._await_response(
                    runner.begin_episode(key.tenant, BeginRequest.from_fields(fields))
                )
            case "step":
                return await self._await_response(runner.step_episode(key, StepRequest.from_fields(fields)))
            case "end":
                return await self._await_response(runner.end_episode(key, EndRequest.from_fields(fields)))
            case "history":
                return await self._await_response(runner.get_history(key, **fields))
            case "delete":
                await runner.delete_episode(key)
                return {}
        return runner.available_policies.model_dump()

    def _get_episode_store(self, retention: RetentionConfig) -> SqliteEpisodeStore:
        """Return the one episode store, so that episodes survive reloading the service with downloads."""
        self._episode_store = self._episode_store or SqliteEpisodeStore(retention)
        return self._episode_store

    def _load_service(self, with_downloads: bool = True) -> Service:
        """Return the service, loading it if needed. Loading is not subject to the timeout.

        A service without downloads holds no connections, so it is replaced without being closed. Its
        trajectory workers exit when their pipes are garbage-collected.
        """
        if not self._service or (with_downloads and not self._has_downloads):
            resources = (
                load_resources(self._settings, is_lazy=True)
                if with_downloads
                else Resources(None, None, ExampleIndex())
            )
            self._service = Service(
                self._settings,
                resources,
                workers=self._workers,
                open_store=self._get_episode_store,
                is_lazy=not _has_custom_routes(self._settings),  # Other routes are validated at once.
            )
            self._has_downloads = with_downloads
        return self._service

    async def _await_response(self, awaitable: Awaitable[BaseModel]) -> dict[str, Any]:
        try:
            async with asyncio.timeout(self._timeout):
                return (await awaitable).model_dump(mode="json", exclude_unset=True) | {"cached": False}
        except TimeoutError:
            raise create_timeout_error(self._timeout) from None
