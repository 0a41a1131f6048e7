"""The subset of OpenAI's chat protocol that hosted models accept, with vLLM's extensions."""

import json
from contextlib import suppress
from itertools import groupby
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from groundplan.models.wire import MAX_CONTINUATIONS

MAX_SAMPLES = 16
MAX_TOP_LOGPROBS = 20
MAX_CONTINUATION_TOKENS = 256
_MAX_TEXT_BYTES = 4 << 20  # request body size, excluding images
MIN_LOGPROB = -9999.0  # JSON has no minus infinity


class ApiError(Exception):
    """An error response in OpenAI's format: HTTP `status`, error `code`, `message` and the
    offending `param`.
    """

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(status, code, message, param)  # pickling needs every argument in `args`
        self.status, self.code, self.message, self.param = status, code, message, param

    def to_response_body(self) -> dict[str, Any]:
        """Return the JSON body of the error response."""
        error_type = "invalid_request_error" if self.status < 500 else "server_error"
        return {
            "error": {"message": self.message, "type": error_type, "param": self.param, "code": self.code}
        }


def create_request_error(message: str, param: str | None = None) -> ApiError:
    """Return an HTTP 400 `invalid_request` error with `message` for the request field `param`."""
    return ApiError(400, "invalid_request", message, param)


class _TextPart(BaseModel):
    type: Literal["text"]
    text: str


class _ImageUrl(BaseModel):
    url: str


class _ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: _ImageUrl


class _Function(BaseModel):
    name: str
    arguments: Any

    @field_validator("arguments")
    @classmethod
    def _decode_arguments(cls, arguments: Any) -> Any:
        """The protocol carries JSON text, and chat templates expect the object."""
        with suppress(TypeError, ValueError):
            return json.loads(arguments)
        return arguments


class _ToolCall(BaseModel):
    id: str | None = None
    type: Literal["function"] = "function"
    function: _Function


class Message(BaseModel):
    """One chat message of a request."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_TextPart | _ImagePart] | None = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None

    @property
    def parts(self) -> list[_TextPart | _ImagePart]:
        """The content as a non-empty list of text and image parts."""
        if isinstance(self.content, list) and self.content:
            return self.content
        return [_TextPart(type="text", text=self.content or "")]

    def to_template_message(self, *, as_parts: bool) -> dict[str, Any]:
        """Return the message as chat template input.

        Its content is a list of parts if `as_parts` is true (vision-language models), and otherwise a string.
        """
        parts: list[dict[str, str]] = []
        for _, group in groupby(self.parts, type):
            same_type_parts = list(group)
            texts = [part.text for part in same_type_parts if isinstance(part, _TextPart)]
            parts += (
                [{"type": "text", "text": "\n".join(texts)}]
                if texts
                else [{"type": "image"}] * len(same_type_parts)
            )
        role = "system" if self.role == "developer" else self.role
        fields = self.model_dump(exclude_none=True, exclude={"content"})
        return fields | {"role": role, "content": parts if as_parts else parts[0]["text"]}


class Constraint(BaseModel):
    """vLLM's `structured_outputs`."""

    model_config = ConfigDict(extra="forbid")

    json_schema: dict[str, Any] | str | None = Field(None, alias="json")
    regex: str | None = None
    grammar: str | None = None
    choice: list[str] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _require_single_constraint(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("set exactly one of json, regex, grammar and choice")
        return self


class _JsonSchema(BaseModel):
    body: dict[str, Any] = Field(alias="schema")


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _JsonSchema | None = None


class _StreamOptions(BaseModel):
    include_usage: bool = False


class _TemplateOptions(BaseModel):
    # Any other key would reach `apply_chat_template`, where one of them replaces the template itself.
    model_config = ConfigDict(extra="forbid")

    enable_thinking: bool = False


class ChatRequest(BaseModel):
    """The body of `POST /v1/chat/completions`."""

    model: str
    messages: list[Message] = Field(min_length=1)
    n: int = Field(1, ge=1, le=MAX_SAMPLES)
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, gt=0, le=1)
    seed: int | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: list[Annotated[str, Field(min_length=1, max_length=256)]] = Field([], max_length=16)
    ignore_eos: bool = False
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=MAX_TOP_LOGPROBS)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    chat_template_kwargs: _TemplateOptions = _TemplateOptions()
    response_format: _ResponseFormat = _ResponseFormat()
    structured_outputs: Constraint | None = None
    tools: list[dict[str, Any]] = []
    tool_choice: Literal["auto", "none"] = "auto"
    continuations: list[Annotated[str, Field(max_length=4096)]] | None = Field(
        None,
        min_length=1,
        max_length=MAX_CONTINUATIONS,
        description="groundplan extension: candidate answers to score instead of generating one.",
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, body: Any) -> Any:
        return (
            {key: value for key, value in body.items() if value is not None}
            if isinstance(body, dict)
            else body
        )

    @field_validator("stop", mode="before")
    @classmethod
    def _normalize_stop(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @model_validator(mode="after")
    def _validate_output_options(self) -> Self:
        if self.response_format.type == "json_schema" and not self.response_format.json_schema:
            raise ValueError("response_format.type='json_schema' requires response_format.json_schema")
        if self.response_format.type != "text" and self.structured_outputs:
            raise ValueError("response_format and structured_outputs are mutually exclusive")
        if self.continuations and self.stream:
            raise ValueError("continuations cannot be combined with stream=true")
        return self

    @field_validator("messages")
    @classmethod
    def _require_inline_images(cls, messages: list[Message]) -> list[Message]:
        if not all(url[:5].lower() == "data:" for url in _collect_image_urls(messages)):
            raise ValueError("send each image as a data URL; remote URLs and file paths are not supported")
        return messages

    @property
    def images(self) -> list[str]:
        """The data URL of each image, in message order."""
        return _collect_image_urls(self.messages)

    @property
    def constraint(self) -> Constraint | None:
        """The output constraint from `response_format` or `structured_outputs`, or None."""
        if self.response_format.type == "text":
            return self.structured_outputs
        schema = self.response_format.json_schema
        return Constraint.model_validate({"json": schema.body if schema else {"type": "object"}})

    @property
    def offered_tools(self) -> list[dict[str, Any]]:
        """The tools that the model may call; empty if `tool_choice` is "none"."""
        return self.tools if self.tool_choice == "auto" else []


def _collect_image_urls(messages: list[Message]) -> list[str]:
    parts = (part for message in messages if isinstance(message.content, list) for part in message.content)
    return [part.image_url.url for part in parts if isinstance(part, _ImagePart)]


def parse_request(body: bytes) -> ChatRequest:
    """Parse the JSON `body` of a chat request.

    Raises ApiError: 400 if it is invalid, 413 if its text is too large.
    """
    try:
        request = ChatRequest.model_validate_json(body)
    except ValidationError as error:
        first_error = error.errors()[0]
        param = ".".join(map(str, first_error["loc"]))
        raise create_request_error(f"{param or 'body'}: {first_error['msg']}", param or None) from None
    if len(body) - sum(map(len, request.images)) > _MAX_TEXT_BYTES:
        raise ApiError(413, "too_large", f"the body exceeds {_MAX_TEXT_BYTES} bytes, excluding images")
    return request
