"""Error responses: RFC 9457 problem documents, or OpenAI's error format on the OpenAI routes."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from groundplan.errors import NON_RETRYABLE_REASONS, GroundplanError, create_field_error

MEDIA_TYPE = "application/problem+json"
HANDLED_ERRORS = (GroundplanError, HTTPException, ClientDisconnect)
CLIENT_CLOSED_REQUEST = 499  # nginx's status code; appears only in logs and metrics
_OPENAI_PATHS = ("/v1/chat/", "/v1/models")


class Problem(BaseModel):
    """Some codes add `field`, `goals`, `readings`, `unknown`, `reason`, `next_step` or `retry_after`."""

    model_config = ConfigDict(extra="allow")

    type: str
    title: str
    status: int
    detail: str
    code: str = Field(description="Stable, such as `invalid_request`, `no_plan`, `unsure` or `timed_out`")


class OpenAIError(BaseModel):
    """An error in OpenAI's format."""

    error: dict[str, str | None] = Field(description="`message`, `type`, `param`, `code` and any `reason`")


def describe_error_responses(model: type[BaseModel] = Problem) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` entries for 4XX and 5XX errors whose body is `model`."""
    content = {MEDIA_TYPE if model is Problem else "application/json": {"schema": model.model_json_schema()}}
    descriptions = {"4XX": "The request is rejected", "5XX": "The server could not produce an answer"}
    return {statuses: {"description": text, "content": content} for statuses, text in descriptions.items()}


def install_error_handlers(app: FastAPI) -> None:
    """Register exception handlers on `app` that respond with `build_error_response`."""

    async def handle_error(request: Request, error: Exception) -> Response:
        return build_error_response(request.scope["path"], error)

    for error_class in (*HANDLED_ERRORS, RequestValidationError):
        app.add_exception_handler(error_class, handle_error)


def build_error_response(path: str, error: Exception) -> Response:
    """Return the response for `error` in the format of the route at `path`.

    An unexpected error gives a 500 without details.
    """
    match error:
        case GroundplanError():
            retry_headers = {"Retry-After": str(error.extra.get("retry_after", 1))}
            is_retryable = error.status in (429, 503) and error.reason not in NON_RETRYABLE_REASONS
            headers = retry_headers if is_retryable else None
            return _format_error_response(path, error.status, error.code, error.detail, error.extra, headers)
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return _format_error_response(path, error.status_code, code, error.detail, {}, error.headers)
        case RequestValidationError():
            first_error = error.errors()[0]
            return build_error_response(path, create_field_error(first_error["loc"][-1], first_error["msg"]))
        case ClientDisconnect():
            return Response(status_code=CLIENT_CLOSED_REQUEST)
    return _format_error_response(path, 500, "internal", "internal server error; see the server log", {})


def _format_error_response(
    path: str,
    status: int,
    code: str,
    detail: str,
    extra: Mapping[str, Any],
    headers: Mapping[str, str] | None = None,
) -> Response:
    if path.startswith(_OPENAI_PATHS):
        error_type = (
            "server_error"
            if status >= 500
            else "rate_limit_error"
            if status == 429
            else "invalid_request_error"
        )
        error = {"message": detail, "type": error_type, "param": extra.get("field"), "code": code}
        error |= {"reason": extra["reason"]} if "reason" in extra else {}
        status = 400 if status == 422 else status
        return Response(msgspec.json.encode({"error": error}), status, headers, "application/json")
    title = HTTPStatus(status).phrase
    problem = Problem(type="about:blank", title=title, status=status, detail=detail, code=code, **extra)
    return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)
