"""Splits a model's text into reasoning, answer and tool calls, in the Qwen and Hermes conventions."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

THINK_START, _THINK_END, _TOOL_CALL_START = "<think>", "</think>", "<tool_call>"
_TOOL_CALL_PATTERN = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


class ToolCall(NamedTuple):
    """A function call by the model. `arguments` is JSON text."""

    name: str
    arguments: str


class Reply(NamedTuple):
    """A model's output, split into reasoning, answer text and tool calls."""

    reasoning: str = ""
    content: str = ""
    calls: tuple[ToolCall, ...] = ()


def parse_reply(text: str, *, finished: bool, with_tools: bool) -> Reply:
    """Split `text` into a `Reply`, parsing tool calls only if `with_tools` is true.

    Unless `finished` is true, only the part that further text cannot change is returned, because streamed
    output cannot be retracted.
    """
    reasoning = ""
    stripped_text = text.lstrip()
    if not finished and THINK_START.startswith(stripped_text):
        return Reply()
    if stripped_text.startswith(THINK_START):
        reasoning, closed, text = stripped_text.removeprefix(THINK_START).partition(_THINK_END)
        if not (closed or finished):
            reasoning = strip_partial_marker(reasoning, [_THINK_END])
        reasoning, text = reasoning.strip(), text.lstrip()
    if not with_tools:
        return Reply(reasoning, text)
    if not finished:
        return Reply(
            reasoning, strip_partial_marker(text.partition(_TOOL_CALL_START)[0], [_TOOL_CALL_START]).rstrip()
        )
    calls = []
    for block in _TOOL_CALL_PATTERN.finditer(text):
        if call := _parse_tool_call(block[1]):  # an unparseable call stays in the text
            calls.append(call)
            text = text.replace(block[0], "", 1)
    return Reply(reasoning, text.rstrip(), tuple(calls))


def strip_partial_marker(text: str, markers: Iterable[str]) -> str:
    """Return `text` without the longest suffix that is an incomplete prefix of one of `markers`."""
    sizes = (size for marker in markers for size in range(1, len(marker)) if text.endswith(marker[:size]))
    return text[: len(text) - max(sizes, default=0)]


def _parse_tool_call(text: str) -> ToolCall | None:
    try:
        call = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        return None
    arguments = call.get("arguments", {})
    return ToolCall(call["name"], arguments if isinstance(arguments, str) else json.dumps(arguments))
