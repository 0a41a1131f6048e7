"""OpenAI-compatible endpoints, so that a benchmark harness can call the service as a model."""

import random
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, ValidationError

from groundplan.api import PromptResponse, convert_validation_error
from groundplan.errors import GroundplanError, create_field_error, quote_text
from groundplan.runtime.concurrency import yield_to_event_loop
from groundplan.vision.conversation import has_images
from groundplan_gateway.bodies import parse_body
from groundplan_gateway.problems import OpenAIError, describe_error_responses
from groundplan_gateway.request_handler import AdmittedRequest, RequestHandler, get_request_handler
from groundplan_gateway.routes.direct_routes import DirectRoute

MODEL_NAME = "groundplan"
router = APIRouter(prefix="/v1", tags=["OpenAI protocol"], responses=describe_error_responses(OpenAIError))
_MODEL_CARD = {"id": MODEL_NAME, "object": "model", "created": 0, "owned_by": MODEL_NAME}


class ModelNotFound(GroundplanError):
    """The request names a model other than `groundplan`."""

    code = "model_not_found"
    status = 404


class ChatRequest(BaseModel):
    """A chat completion request. Sampling options are accepted and ignored."""

    model: str
    messages: list[dict[str, Any]] = Field(
        min_length=1,
        max_length=10_000,
        description="The last user message is the prompt. If there are inline `image_url` parts, all "
        "messages go to the vision model",
    )
    n: int | None = Field(None, ge=1, le=128)
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    leave_one_out: bool = Field(False, description="Exclude library examples that have this task's name")

    def get_prompt(self) -> str:
        """Return the text of the last user message, or of the last message if none is from the user.

        Raises:
            InvalidRequest: The content of that message is not text.
        """
        user_messages = [message for message in self.messages if message.get("role") == "user"]
        match (user_messages or self.messages)[-1].get("content"):
            case str(text):
                return text
            case list(parts) if all(isinstance(p, dict) and isinstance(p.get("text"), str) for p in parts):
                return "\n".join(part["text"] for part in parts)
        raise create_field_error("messages", "the content of the prompt must be text")


@router.get("/models", operation_id="list_models_v1_models_get", summary="The one model")
async def list_models(request: Request) -> dict[str, Any]:
    """Return a list with the only model, `groundplan`."""
    get_request_handler(request).authenticator.authenticate_request(request)
    return {"object": "list", "data": [_MODEL_CARD]}


@router.get("/models/{name}", include_in_schema=False)
async def get_model(request: Request, name: str) -> dict[str, Any]:
    """Return the description of model `name`. Raises ModelNotFound unless `name` is `groundplan`."""
    get_request_handler(request).authenticator.authenticate_request(request)
    _check_model_name(name)
    return _MODEL_CARD


async def complete_chat(request: Request) -> Response:
    """Return a chat completion for the request, or server-sent events if `stream` is set."""
    handler = get_request_handler(request)
    admitted = await handler.admit_request(request)
    try:
        chat = await parse_body(admitted.body, ChatRequest.model_validate)
    except ValidationError as error:
        raise convert_validation_error(error, ChatRequest.model_fields) from None
    _check_model_name(chat.model)
    answer_chat = _answer_image_chat if has_images(chat.messages) else _answer_text_prompt
    metadata = msgspec.json.decode(await answer_chat(handler, admitted, chat))
    message = {"role": "assistant", "content": metadata.pop("output")}
    common_fields = {
        "id": f"chatcmpl-{random.randbytes(16).hex()}",
        "created": int(time.time()),
        "model": MODEL_NAME,
        "groundplan": metadata,
    }
    if chat.stream:
        events = (
            b"data: %b\n\n" % msgspec.json.encode(chunk)
            for chunk in _generate_stream_chunks(chat, common_fields, message)
        )
        return Response(b"".join(events) + b"data: [DONE]\n\n", media_type="text/event-stream")
    choices = _build_choices(chat, message=message, finish_reason="stop")
    completion = common_fields | {
        "object": "chat.completion",
        "choices": choices,
        "usage": _compute_token_usage(metadata),
    }
    return Response(msgspec.json.encode(completion), media_type="application/json")


router.add_api_route(
    "/chat/completions",
    complete_chat,
    methods=["POST"],
    operation_id="complete_chat_v1_chat_completions_post",
    summary="Answers a benchmark prompt, or about images; the verdict and source are in `groundplan`",
    openapi_extra={
        "requestBody": {"content": {"application/json": {"schema": ChatRequest.model_json_schema()}}}
    },
    route_class_override=DirectRoute,
)


async def _answer_text_prompt(handler: RequestHandler, admitted: AdmittedRequest, chat: ChatRequest) -> bytes:
    prompt, leave_out = chat.get_prompt(), chat.leave_one_out

    async def create_response() -> PromptResponse:
        await yield_to_event_loop()
        response = await handler.service.answer_prompt(prompt, leave_out=leave_out)
        await yield_to_event_loop()
        return response

    return await handler.get_response_json(admitted, bytes([leave_out]) + prompt.encode(), create_response)


async def _answer_image_chat(handler: RequestHandler, admitted: AdmittedRequest, chat: ChatRequest) -> bytes:
    cache_key_data = msgspec.json.encode(chat.messages, order="deterministic")
    return await handler.get_response_json(
        admitted, cache_key_data, lambda: handler.service.vision.complete_chat(chat.messages)
    )


def _check_model_name(name: str) -> None:
    if name.strip().lower() != MODEL_NAME:
        raise ModelNotFound(f"unknown model {quote_text(name)}; use {MODEL_NAME!r}", field="model")


def _compute_token_usage(metadata: dict[str, Any]) -> dict[str, int]:
    """Return the token counts of the model calls in `metadata`.

    They are 0 for a planner's or a cached response.
    """
    trace = [] if metadata["cached"] else metadata.get("trace", [])
    counts = {
        name: sum(entry.get(name, 0) for entry in trace) for name in ("prompt_tokens", "completion_tokens")
    }
    return counts | {"total_tokens": sum(counts.values())}


def _build_choices(chat: ChatRequest, **fields: Any) -> list[dict[str, Any]]:
    return [{"index": index, **fields} for index in range(chat.n or 1)]


def _generate_stream_chunks(
    chat: ChatRequest, common_fields: dict[str, Any], message: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yield the chunks of a stream.

    An answer is verified before it is sent, so one chunk holds all of `message`.
    """
    common_fields = common_fields | {"object": "chat.completion.chunk"}
    yield common_fields | {"choices": _build_choices(chat, delta=message, finish_reason=None)}
    yield common_fields | {"choices": _build_choices(chat, delta={}, finish_reason="stop")}
    if (chat.stream_options or {}).get("include_usage"):
        yield common_fields | {"choices": [], "usage": _compute_token_usage(common_fields["groundplan"])}
