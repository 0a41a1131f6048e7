"""The endpoints for robots and simulators."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

import msgspec
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from groundplan import api
from groundplan.api import trajectories
from groundplan.api.inspection import (
    ApplicableActionsRequest,
    ApplicableActionsResponse,
    ObjectsRequest,
    ObjectsResponse,
)
from groundplan.api.rewards import RewardsRequest, RewardsResponse, remove_unpaired_surrogates
from groundplan.errors import create_field_error
from groundplan.runtime.offloading import record_input_size, run_offloaded
from groundplan.service import Service
from groundplan.storage.scenes import SceneReference, UploadRequest, UploadResponse
from groundplan.vision.api import EXAMPLE_REQUEST, AskRequest, AskResponse
from groundplan.worlds.changes import SceneChange
from groundplan.worlds.registry import WORLDS
from groundplan_gateway.bodies import parse_body
from groundplan_gateway.problems import describe_error_responses
from groundplan_gateway.request_handler import (
    AdmittedRequest,
    RequestHandler,
    cancel_on_disconnect,
    encode_response,
    get_request_handler,
)
from groundplan_gateway.routes.direct_routes import DirectRoute

R = TypeVar("R", bound=api.Body)
_DEMO_REQUESTS = WORLDS[WORLDS.infer_name()].load_demo_requests()
_EXAMPLE_REQUESTS = _DEMO_REQUESTS | {
    "ask": EXAMPLE_REQUEST,
    "trajectories": trajectories.EXAMPLE_REQUEST,
    "rewards": {"plans": [_DEMO_REQUESTS["verify"]["plan"], "I cannot do that."]} | _DEMO_REQUESTS["actions"],
    **dict.fromkeys(("objects", "applicable_actions"), _DEMO_REQUESTS["actions"]),
}

router = APIRouter(
    prefix="/v1", tags=["decisions"], route_class=DirectRoute, responses=describe_error_responses()
)


class _Endpoint(NamedTuple):
    method: Callable[[Service, Any], Awaitable[Any]]
    request_type: type[api.Body]


_ENDPOINTS: dict[str, _Endpoint] = {}
# The OpenAPI media type objects of the request bodies that `add_request_schemas` has yet to complete.
_INCOMPLETE_BODIES: list[tuple[type[api.Body], dict[str, Any]]] = []


async def answer_endpoint(name: str, admitted: AdmittedRequest) -> bytes:
    """Return the JSON response of the endpoint `/v1/{name}` to the body of `admitted`."""
    handler, (method, request_type) = get_request_handler(admitted.request), _ENDPOINTS[name]
    parsed_request, scene_id = await _parse_request(handler, admitted, request_type)

    async def create_response() -> Any:
        response = await method(handler.service, parsed_request)
        if scene_id:
            response.scene_id = scene_id
        return response

    if isinstance(parsed_request, RewardsRequest | ObjectsRequest):  # Large responses that rarely recur.
        with cancel_on_disconnect(admitted.request):
            response: BaseModel = await create_response()
        return await encode_response(response)
    # Requests that differ only in JSON formatting, or in how they specify the scene, share a cache key.
    cache_key_data = await run_offloaded(_encode_cache_key, name, scene_id, parsed_request)
    return await handler.get_response_json(admitted, cache_key_data, create_response)


def _encode_cache_key(name: str, scene_id: str | None, request: api.Body) -> bytes:
    # pydantic would hold the GIL several times as long for frames and assets.
    if isinstance(request, AskRequest | trajectories.TrajectoryRequest):
        return msgspec.json.encode((name, request.model_dump(exclude_unset=True)))
    fields = request.model_dump_json(exclude_unset=True, exclude={"scene"} if scene_id else None)
    return f"{name} {scene_id} {fields}".encode()


def _add_service_route(
    name: str,
    method: Callable[[Service, R], Awaitable[BaseModel]],
    request_type: type[R],
    response_type: type[BaseModel],
    summary: str,
) -> None:
    async def handle_request(request: Request) -> Response:
        admitted = await get_request_handler(request).admit_request(request)
        return Response(await answer_endpoint(name, admitted), media_type="application/json")

    _ENDPOINTS[name] = _Endpoint(method, request_type)
    _add_post_route(name, handle_request, request_type, response_type, summary, _EXAMPLE_REQUESTS[name])


async def _upload_scene(request: Request) -> Response:
    handler = get_request_handler(request)
    parsed_request, scene_id = await _parse_request(
        handler, await handler.admit_request(request), UploadRequest
    )
    if not scene_id:
        raise create_field_error(
            "scene",
            f"{parsed_request.world} scenes cannot be stored" if parsed_request.scene else "Field required",
        )
    return Response(UploadResponse(scene_id=scene_id).model_dump_json(), media_type="application/json")


async def _parse_request(
    handler: RequestHandler, admitted: AdmittedRequest, request_type: type[R]
) -> tuple[R, str | None]:
    """Return the body of `admitted` as a `request_type` with its scene decoded, and the scene's id
    or None.
    """

    def parse_fields(fields: dict[str, Any]) -> R:
        if issubclass(request_type, api.SceneRequest) and (
            reference := SceneReference.pop_from_fields(fields)
        ):
            fields["scene"] = reference
        return request_type.from_fields(fields)

    body = admitted.body
    if request_type is RewardsRequest:
        body = await run_offloaded(remove_unpaired_surrogates, body, byte_count=len(body) // 10)
    elif request_type is trajectories.TrajectoryRequest:  # Its scene has no parser that records a size.
        record_input_size(len(body))
    parsed_request = await parse_body(body, parse_fields)
    if isinstance(parsed_request, api.SceneRequest) and parsed_request.scene is not None:
        parser = handler.service.get_scene_parser(parsed_request.world)
        named_scene = await handler.scene_store.resolve_scene(admitted.tenant, parser, parsed_request.scene)
        return parsed_request.model_copy(update={"scene": named_scene.scene}), named_scene.id
    return parsed_request, None


def _add_post_route(
    name: str,
    endpoint: Callable[[Request], Awaitable[Response]],
    request_type: type[api.Body],
    response_type: type[BaseModel],
    summary: str,
    example: dict[str, Any],
) -> None:
    """Add `POST /v1/{name}` with operation id `name`.

    FastAPI only documents the body: letting it parse a scene would take longer than planning.
    """
    body = {"example": example}
    _INCOMPLETE_BODIES.append((request_type, body))
    router.add_api_route(
        f"/{name}",
        endpoint,
        methods=["POST"],
        operation_id=name,
        summary=summary,
        response_model=response_type,
        openapi_extra={"requestBody": {"required": True, "content": {"application/json": body}}},
    )


def add_request_schemas() -> None:
    """Add the schemas of the request bodies to the routes. Only the OpenAPI document needs them."""
    while _INCOMPLETE_BODIES:
        request_type, body = _INCOMPLETE_BODIES.pop()
        body["schema"] = build_request_schema(request_type)


def build_request_schema(request_type: type[api.Body]) -> dict[str, Any]:
    """Return the JSON schema of a body of `request_type`, with the fields that refer to a stored scene."""
    schema = request_type.model_json_schema()
    if definitions := schema.pop("$defs", None):
        schema = _inline_references(schema, definitions)
    if issubclass(request_type, api.SceneRequest):
        reference, change = SceneReference.model_json_schema()["properties"], SceneChange.model_json_schema()
        changes = {"anyOf": [change, {"type": "array", "items": change, "maxItems": api.MAX_STEPS}]}
        changes |= {keyword: reference["scene_changes"][keyword] for keyword in ("title", "description")}
        schema["properties"] |= {"scene_id": reference["scene_id"], "scene_changes": changes}
        schema["required"] = [name for name in schema["required"] if name != "scene"]
    return schema


def _inline_references(node: Any, definitions: dict[str, Any]) -> Any:
    """Return the schema `node` with each `$ref` replaced, since none resolves in the OpenAPI document."""
    if isinstance(node, list):
        return [_inline_references(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
    return {
        key: _inline_references(value, definitions) for key, value in (target | node).items() if key != "$ref"
    }


_add_service_route(
    "plan",
    Service.create_plan,
    api.PlanRequest,
    api.PlanResponse,
    "From an instruction to goals, subgoals and a plan",
)
_add_service_route(
    "goals",
    Service.interpret_instruction,
    api.GoalsRequest,
    api.GoalsResponse,
    "From an instruction to goals",
)
_add_service_route(
    "subgoals", Service.find_subgoals, api.ActionsRequest, api.SubgoalsResponse, "From goals to subgoals"
)
_add_service_route(
    "actions", Service.find_actions, api.ActionsRequest, api.ActionsResponse, "From goals to a checked plan"
)
_add_service_route(
    "verify", Service.verify_plan, api.VerifyRequest, api.VerifyResponse, "The verdict on a plan of your own"
)
_add_service_route(
    "rewards", Service.compute_rewards, RewardsRequest, RewardsResponse, "Rewards and verdicts for many plans"
)
_add_service_route(
    "objects", Service.list_objects, ObjectsRequest, ObjectsResponse, "The objects and facts of a scene"
)
_add_service_route(
    "applicable_actions",
    Service.list_applicable_actions,
    ApplicableActionsRequest,
    ApplicableActionsResponse,
    "The actions that can be executed next",
)
_add_service_route(
    "transitions",
    Service.model_transitions,
    api.TransitionsRequest,
    api.TransitionsResponse,
    "Action schemas in PDDL",
)
_add_service_route(
    "ask",
    Service.answer_question,
    AskRequest,
    AskResponse,
    "From camera frames and a question to a reason and an answer",
)
_add_service_route(
    "trajectories",
    lambda service, request: service.control.find_trajectory(request),
    trajectories.TrajectoryRequest,
    trajectories.TrajectoryResponse,
    "From a simulated scene to robot actions that are verified by a replay",
)
_add_post_route(
    "scenes",
    _upload_scene,
    UploadRequest,
    UploadResponse,
    "Stores a scene, so that later requests can send its id and only the changes",
    {name: _DEMO_REQUESTS["actions"][name] for name in ("world", "scene")},
)
