"""Internal endpoints of the playground page. They are not part of the public API."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response

from groundplan import api
from groundplan.playground.files import MAX_FILE_BYTES, identify_file, parse_steps_text, parse_traces_text
from groundplan.playground.plan_actions import ExportRequest
from groundplan.playground.presenter import AnswerRequest, Presenter, PromptPlanRequest, PromptTitlesRequest
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.offloading import LARGE_INPUT_BYTES, record_input_size
from groundplan.worlds.registry import WORLDS
from groundplan_gateway.bodies import parse_body
from groundplan_gateway.playground.kitchen import KitchenRequest, KitchenState, replay_actions
from groundplan_gateway.request_handler import get_request_handler

R = TypeVar("R", bound=api.Request)
_UploadParser = Callable[[str, bytes, Deadline], dict[str, Any]]

router = APIRouter(prefix="/playground", include_in_schema=False)


@router.get("/examples")
async def get_example_requests() -> dict[str, Any]:
    """Return the demo requests by world and endpoint. Like the OpenAPI examples, they need no API key."""
    return {name: entry.load_demo_requests() for name, entry in WORLDS.items() if entry.metadata.demo_module}


@router.get("/example-prompts")
async def get_example_prompts(request: Request) -> list[dict[str, str]]:
    """Return each world's demo tasks as benchmark prompts."""
    handler = get_request_handler(request)
    await handler.admit_request(request)
    return Presenter(handler.service).get_example_prompts()


@router.post("/prompt-titles")
async def get_prompt_titles(request: Request) -> list[str]:
    """Return a title for each prompt of the `PromptTitlesRequest` in the body of `request`."""
    handler = get_request_handler(request)
    parsed_request = await parse_body(
        (await handler.admit_request(request)).body, PromptTitlesRequest.from_fields
    )
    return await Presenter(handler.service).get_prompt_titles(parsed_request)


@router.get("/capabilities")
async def get_capabilities(request: Request) -> dict[str, Any]:
    """Return whether the server has a vision model, and each world's export formats."""
    handler = get_request_handler(request)
    await handler.admit_request(request)
    export_formats = Presenter(handler.service).get_export_formats()
    return {"vision": handler.service.vision.has_model, "export_formats": export_formats}


@router.post("/kitchen")
async def simulate_kitchen(request: Request) -> KitchenState:
    """Return the kitchen state for the `KitchenRequest` in the body of `request`."""
    handler = get_request_handler(request)
    kitchen_request = await parse_body(
        (await handler.admit_request(request)).body, KitchenRequest.from_fields
    )
    context = handler.service.create_context(kitchen_request.deadline_s)
    return await context.worker_pool.run_job(replay_actions, kitchen_request, deadline=context.deadline)


def _add_presenter_route(
    path: str, method: Callable[[Presenter, R], Awaitable[api.Response]], request_type: type[R]
) -> None:
    async def handle_request(request: Request) -> Response:
        handler = get_request_handler(request)
        admitted = await handler.admit_request(request)
        record_input_size(len(admitted.body))

        async def create_response() -> api.Response:
            parsed_request = await parse_body(admitted.body, request_type.from_fields)
            return await method(Presenter(handler.service), parsed_request)

        content = await handler.get_response_json(admitted, admitted.body, create_response)
        return Response(content, media_type="application/json")

    router.add_api_route(path, handle_request, methods=["POST"])


def _parse_upload(parse: _UploadParser, name: str, data: bytes, deadline: Deadline) -> bytes:
    return json.dumps(parse(name, data, deadline)).encode()


def _add_upload_route(path: str, parse: _UploadParser) -> None:
    async def handle_upload(request: Request) -> Response:
        handler = get_request_handler(request)
        data = (await handler.admit_request(request, MAX_FILE_BYTES)).body
        name, context = request.query_params.get("name", "file")[:200], handler.service.create_context(None)
        pool = context.worker_pool  # The parsers do not check the deadline often enough for an inline job.
        run_job = pool.run_job if len(data) < LARGE_INPUT_BYTES else pool.run_in_process
        content = await run_job(_parse_upload, parse, name, data, deadline=context.deadline)
        return Response(content, media_type="application/json")

    router.add_api_route(path, handle_upload, methods=["POST"])


_add_upload_route("/file", identify_file)
_add_upload_route("/traces", parse_traces_text)
_add_upload_route("/steps", parse_steps_text)
_add_presenter_route("/scene", Presenter.build_scene_storyboard, api.VerifyRequest)
_add_presenter_route("/prompt", Presenter.build_prompt_storyboard, PromptPlanRequest)
_add_presenter_route("/answer", Presenter.parse_answer, AnswerRequest)
_add_presenter_route("/verify", Presenter.verify_plan, api.VerifyRequest)
_add_presenter_route("/export", Presenter.export_plan, ExportRequest)
