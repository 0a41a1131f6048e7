"""Extracts the steps of a plan from the text that a planner or a person wrote."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from groundplan.errors import TooLarge
from groundplan.io.files import parse_json_documents
from groundplan.io.sexpr import split_lines

MAX_PLAN_LINES = 50_000
_MAX_CACHED_LINE_LENGTH = 200
_NUMBER = r"\d++(?:\.\d++)?+(?:e[+-]?\d++)?+"
_CALL = r"[A-Za-z][\w-]*+\([^()]*+\)"
_PLAIN_STEP = re.compile(rf"{_CALL}|\([^();]*+\)")
# Everything before a `;` or `#` comment. Brackets of any kind may enclose either character.
_CODE = re.compile(r"(?:\([^()]*+\)|\[[^\[\]]*+\]|<[^<>]*+>|[^;#]|(?<=\S)#)*+")
_NEXT_CALL = re.compile(rf";\s*+{_CALL}")
_LABEL = re.compile(rf"(?:step\s*+)?(?:(?P<start>{_NUMBER})\s*+:|{_NUMBER}(?:[.)]|(?=\s)))|[-*•]", re.I)
# LPG writes `[D:1.0; C:0.1]` in its log, and a stray `)` after the duration in its solution file.
_DURATION = re.compile(rf"\[\s*+(?:D:\s*+)?(?P<duration>{_NUMBER})\s*+(?:;\s*+C:[^\[\]]*+)?\]\)?$", re.I)
# Fast Downward's log. A step without arguments has two spaces before its cost.
_STEP_WITH_COST = re.compile(r"(?P<step>[\w-]++(?:(?: [\w.-]++)++| )) \(\d++\)")
_LIST = re.compile(r"\([^()]*+\)")
_LISTS = re.compile(rf"(?:{_LIST.pattern}[\s,]*+)++")
_DECORATION = re.compile(r"```\w*+|(?:plan|steps|actions)\s*+:", re.I)
# The line that precedes a plan in the logs of Fast Downward, POPF, OPTIC, FF, LPG and ENHSP.
_LOG_MARKER = re.compile(
    r"(?:\[t=[^\]]*+\] )?Solution found!|;;;; Solution Found|; Plan found with metric \S++"
    r"|ff: found legal plan as follows|Plan computed:|Found Plan:"
)
_LOG_STEP = re.compile(rf"(?:step\s*+)?{_NUMBER}:|\(|{_STEP_WITH_COST.pattern}$")
_STARTS_AS_JSON = re.compile(r"\s*+(?:[{\"]|\[\s*+(?:[\]\[{\"']|$))")
_TIMED_STEP = re.compile(rf"({_NUMBER}): (\([^()]*+\))(?: \[({_NUMBER})\])?", re.I)


class TimedStep(NamedTuple):
    """The text of an `action`, with its `start` time and `duration` if the plan states them."""

    action: str
    start: float | None = None
    duration: float | None = None


def parse_plan_text(text: str) -> dict[str, Any]:
    """Return request fields from `text`: the `plan` that it lists as lines or as JSON, and for a saved
    response also its other fields. Raise ValueError if `text` is empty or is other JSON.
    """
    if not (text := text.removeprefix("\ufeff")).strip():  # Usually an upstream command has failed.
        raise ValueError("it is empty; a plan of no steps is written []")
    fields: dict[str, Any]
    documents: list[Any] = parse_json_documents(text) if _STARTS_AS_JSON.match(text) else [text]
    match documents:
        case [{"plan": list(steps)} as response]:
            fields = dict(response)
        case [list(steps)] | [*steps]:
            fields = {}
    if not all(isinstance(step, str) for step in steps):
        raise ValueError("a plan is a step on each line, a JSON list of steps, or an object with a `plan`")
    return fields | {"plan": normalize_plan(steps)}


def normalize_plan(entries: Iterable[str]) -> list[str]:
    """Return the steps in `entries`, one per element. An entry is a step, a raw line or several lines.

    Comments, blank lines and list markers are dropped, and a planner's log is reduced to its last plan. A
    timed PDDL step becomes `START: (action ...) [DURATION]`; if all steps are timed, they are sorted by start
    time. Any other line is kept, so that the world rejects it.

    Raise TooLarge for more than `MAX_PLAN_LINES` lines.
    """
    lines = split_lines("\n".join(entries).removeprefix("\ufeff"))
    if len(lines) > MAX_PLAN_LINES:
        raise TooLarge(f"plan: {len(lines)} lines; the limit is {MAX_PLAN_LINES}", field="plan")
    lines = list(map(str.strip, lines))
    if all(map(_PLAIN_STEP.fullmatch, lines)):
        return lines
    if any(map(_LOG_MARKER.fullmatch, lines)):
        marker_index = max(index for index, line in enumerate(lines) if _LOG_MARKER.fullmatch(line))
        lines = list(filter(_LOG_STEP.match, lines[marker_index + 1 :]))
    parse_line = (
        _parse_short_line if max(map(len, lines), default=0) <= _MAX_CACHED_LINE_LENGTH else _parse_line
    )
    steps = list(chain.from_iterable(map(parse_line, lines)))
    if all(map(_TIMED_STEP.fullmatch, steps)):
        steps.sort(key=lambda step: parse_timed_step(step).start or 0)
    return steps


def is_plain_step(entry: str) -> bool:
    """Return whether `normalize_plan` leaves a list of entries such as `entry` unchanged."""
    return entry.isprintable() and _PLAIN_STEP.fullmatch(entry) is not None


def parse_timed_step(step: str) -> TimedStep:
    """Return the action, start time and duration of `step`, an element of the result of `normalize_plan`."""
    if not (timed := _TIMED_STEP.fullmatch(step)):
        return TimedStep(step)
    return TimedStep(timed[2], float(timed[1]), float(timed[3]) if timed[3] else None)


def _parse_line(line: str) -> list[str]:
    code = _CODE.match(line)
    assert code is not None  # The pattern matches the empty string.
    # In `WALK(a); GRAB(b)`, the second step must not be dropped as a comment.
    has_next_call = code[0].endswith(")") and _NEXT_CALL.match(line, code.end())
    text = line if has_next_call else code[0].rstrip()
    label = _LABEL.match(text)
    text = text[label.end() if label else 0 :].strip().rstrip(", \t")
    if duration := _DURATION.search(text):
        text = text[: duration.start()].rstrip()
    if not text or _DECORATION.fullmatch(text):
        return []
    if with_cost := _STEP_WITH_COST.fullmatch(text):
        return [f"({with_cost['step'].rstrip()})"]
    if not _LISTS.fullmatch(text):
        return [text]
    if not (label and label["start"]):
        return _LIST.findall(text)
    suffix = f" [{duration['duration']}]" if duration else ""
    return [f"{label['start']}: {action}{suffix}" for action in _LIST.findall(text)]


# The plans in one batch of rewards share most of their lines.
_parse_short_line = lru_cache(maxsize=4096)(_parse_line)
