"""Endpoints for closed-loop episodes. Their responses are never cached."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from groundplan.api import Body
from groundplan.episodes import api
from groundplan.episodes.runner import EpisodeRunner
from groundplan.storage.episode_store import EpisodeKey
from groundplan.worlds.registry import WORLDS
from groundplan_gateway import metrics
from groundplan_gateway.bodies import parse_body
from groundplan_gateway.problems import describe_error_responses
from groundplan_gateway.request_handler import AdmittedRequest, cancel_on_disconnect, get_request_handler
from groundplan_gateway.routes.direct_routes import DirectRoute

B = TypeVar("B", bound=Body)

_ID_PARAMETER = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
_DEMO_REQUEST = WORLDS[WORLDS.infer_name()].load_demo_requests()["actions"]
_EXAMPLES: dict[type[Body], dict[str, Any]] = {
    api.BeginRequest: {
        "world": _DEMO_REQUEST["world"],
        "goal": _DEMO_REQUEST["goals"],
        "scene": _DEMO_REQUEST["scene"],
    },
    api.StepRequest: {"step": 0, "observation": []},
    api.EndRequest: {"success": True},
}

router = APIRouter(prefix="/v1", tags=["episodes"], responses=describe_error_responses())


async def _admit_episode_request(request: Request) -> tuple[AdmittedRequest, EpisodeRunner, EpisodeKey]:
    handler = get_request_handler(request)
    admitted = await handler.admit_request(request)
    tenant = hashlib.sha256(admitted.tenant).hexdigest()[:32]
    return admitted, handler.service.episodes, EpisodeKey(tenant, request.path_params.get("id", ""))


def _build_json_response(response: BaseModel) -> Response:
    content = response.model_dump_json(exclude_unset=True)
    return Response(content, headers={"Cache-Control": "no-store"}, media_type="application/json")


def _add_post_route(
    path: str,
    operation_id: str,
    operation: Callable[[EpisodeRunner, EpisodeKey, B], Awaitable[BaseModel]],
    request_type: type[B],
    response_type: type[BaseModel],
    summary: str,
) -> None:
    async def handle_request(request: Request) -> Response:
        admitted, runner, key = await _admit_episode_request(request)
        parsed_request = await parse_body(admitted.body or b"{}", request_type.from_fields)
        with cancel_on_disconnect(request):
            return _build_json_response(await operation(runner, key, parsed_request))

    content = {
        "application/json": {"schema": request_type.model_json_schema(), "example": _EXAMPLES[request_type]}
    }
    body = {"required": request_type is not api.EndRequest, "content": content}
    router.add_api_route(
        path,
        handle_request,
        methods=["POST"],
        operation_id=operation_id,
        summary=summary,
        response_model=response_type,
        route_class_override=DirectRoute,
        openapi_extra={"requestBody": body, "parameters": [_ID_PARAMETER] * ("{id}" in path)},
    )


async def _begin_episode(
    runner: EpisodeRunner, key: EpisodeKey, parsed_request: api.BeginRequest
) -> api.Summary:
    return await runner.begin_episode(key.tenant, parsed_request)


async def _step_episode(
    runner: EpisodeRunner, key: EpisodeKey, parsed_request: api.StepRequest
) -> api.StepResponse:
    response = await runner.step_episode(key, parsed_request)
    metrics.get_series(metrics.EPISODE_STEPS, response.source).inc()
    return response


_add_post_route(
    "/episodes", "begin_episode", _begin_episode, api.BeginRequest, api.Summary, "Begins an episode"
)
_add_post_route(
    "/episodes/{id}/steps",
    "step_episode",
    _step_episode,
    api.StepRequest,
    api.StepResponse,
    "From an observation to the next action",
)
_add_post_route(
    "/episodes/{id}/end",
    "end_episode",
    EpisodeRunner.end_episode,
    api.EndRequest,
    api.Summary,
    "Ends an episode",
)


@router.get(
    "/episodes/{id}", operation_id="episode", summary="An episode's steps so far", response_model=api.History
)
async def get_episode_history(
    request: Request,
    id: str,
    start: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=0, le=api.MAX_PAGE_SIZE)] = api.MAX_PAGE_SIZE,
) -> Response:
    """Return at most `limit` steps of episode `id`, from index `start`."""
    _, runner, key = await _admit_episode_request(request)
    return _build_json_response(await runner.get_history(key, start, limit))


@router.delete("/episodes/{id}", operation_id="delete_episode", summary="Deletes an episode", status_code=204)
async def delete_episode(request: Request, id: str) -> None:
    """Delete episode `id` and its steps."""
    _, runner, key = await _admit_episode_request(request)
    await runner.delete_episode(key)


@router.get("/policies", operation_id="policies", summary="The policies and worlds that episodes may name")
async def list_policies(request: Request) -> api.Offer:
    """Return the policies and worlds that a new episode may name."""
    _, runner, _ = await _admit_episode_request(request)
    return runner.available_policies
