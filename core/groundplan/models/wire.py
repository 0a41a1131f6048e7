"""The subset of the OpenAI chat protocol that groundplan sends and receives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

MAX_RESPONSE_BYTES = 4 * 2**20
MAX_CONTINUATIONS = 512
"""The maximum number of continuations that a hosted model scores in one request."""

Message = dict[str, Any]


@dataclass(frozen=True)
class Query:
    """A chat request. Its field names are hashed into the cache keys of paid teacher calls, so renaming one
    invalidates them.
    """

    messages: list[Message]
    temperature: float = 0
    top_p: float | None = None
    max_tokens: int = 2048
    thinking: bool | None = None
    count: int = 1
    schema: dict[str, Any] | None = None
    pattern: str | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    unset_fields: frozenset[str] = frozenset()
    """The fields above that hold defaults for hosted models. A remote model uses its own defaults instead."""

    def to_request_body(self, grammar: str) -> dict[str, Any]:
        """Return the JSON body, with the output constraint that `grammar` supports.

        No seed is sent, so samples are independent.
        """
        constraint = {"name": "answer", "strict": True, "schema": self.schema}
        is_unconstrained = grammar == "none" or bool(self.tools)
        fields = {
            "messages": self.messages,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "max_tokens": self.max_tokens,
            "n": self.count if self.count > 1 else None,
            "tools": self.tools or None,
            "chat_template_kwargs": None if self.thinking is None else {"enable_thinking": self.thinking},
            "response_format": {"type": "json_schema", "json_schema": constraint}
            if self.schema and not is_unconstrained
            else None,
            "structured_outputs": {"regex": self.pattern}
            if self.pattern and grammar == "vllm" and not is_unconstrained
            else None,
        }
        return {name: value for name, value in fields.items() if value is not None}


class RawResponse(NamedTuple):
    """An undecoded HTTP response."""

    status: int
    headers: Mapping[str, str]
    content: bytes
    """The body, truncated shortly after `MAX_RESPONSE_BYTES`."""


class ContentPart(msgspec.Struct):
    """One text part of a message's content."""

    text: str = ""


class Reply(msgspec.Struct, dict=True):
    """An assistant message."""

    content: str | list[ContentPart] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[dict[str, Any]] | None = None

    @cached_property
    def text(self) -> str:
        """The answer without any `<think>` block.

        Some servers put the complete answer in a reasoning field.
        """
        content = (
            "".join(part.text for part in self.content) if isinstance(self.content, list) else self.content
        )
        fields = (content, self.reasoning_content, self.reasoning)
        raw_text = next((text for text in fields if text and text.strip()), "")
        return raw_text.rpartition("</think>")[2].partition("<think>")[0].strip()


class Choice(msgspec.Struct):
    """One sampled reply and its finish reason."""

    message: Reply
    finish_reason: str | None = None


class Usage(msgspec.Struct):
    """The token counts of one request."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Completion(msgspec.Struct):
    """A chat completion response."""

    choices: list[Choice]
    usage: Usage | None = None

    @property
    def prompt_tokens(self) -> int:
        """The prompt's token count according to the server, or 0 if it reports none."""
        return (self.usage.prompt_tokens or 0) if self.usage else 0

    @property
    def is_truncated(self) -> bool:
        """Whether every choice ended at the token limit."""
        return bool(self.choices) and all(choice.finish_reason == "length" for choice in self.choices)
