"""Normalizes the layouts of the `traces` field: lists of traces, and flat logs with extra fields."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from groundplan.errors import create_field_error, format_unknown_name

LoggedStep = tuple[str, dict[str, Any]]
"""The request field of a step, and its known fields."""

_STEP_FIELDS = ("state", "action", "next_state", "added", "removed", "failed")
_TRACE_FIELDS = ("steps", "objects")
_TRACE_ID_FIELD = re.compile(r"(episode|trace|trajectory|run|rollout|trial|session|shift)(_?id|_index)?")


class LoggedTrace(NamedTuple):
    """The `steps` and the declared `objects` of a trace, with the request fields that hold them."""

    field_path: str
    steps_path: str
    steps: Iterable[LoggedStep]
    objects: Any = None


def iter_logged_traces(entries: Sequence[Any]) -> Iterator[LoggedTrace]:
    """Yield the traces in `entries`, which is a list of traces or a flat log of steps.

    A flat log is grouped by a field such as `episode`. Raises InvalidRequest for a malformed trace or step.
    """
    if any(isinstance(entry, dict) and "action" in entry for entry in entries):
        yield from _iter_step_groups("traces", "traces", list(entries), None)
        return
    for index, entry in enumerate(entries):
        field_path = steps_path = f"traces[{index}]"
        steps, objects = entry, None
        if isinstance(entry, dict):
            _reject_misspelled_fields(field_path, entry, _TRACE_FIELDS)
            steps_path, steps, objects = f"{field_path}.steps", entry.get("steps"), entry.get("objects")
        if not isinstance(steps, list):
            raise create_field_error(steps_path, "a trace is a list of steps, or `{objects, steps}`")
        yield from _iter_step_groups(field_path, steps_path, steps, objects)


def _iter_step_groups(
    field_path: str, steps_path: str, steps: list[Any], objects: Any
) -> Iterator[LoggedTrace]:
    """Yield a trace for each run in `steps`, which may also hold `[state, action, next_state]` triples, or
    alternating states and actions.
    """
    if len(steps) % 2 and len(steps) > 1 and isinstance(steps[1], str):
        steps = [steps[index : index + 3] for index in range(0, len(steps) - 1, 2)]
    groups: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    trace_id = ""
    for index, step in enumerate(steps):
        if isinstance(step, dict) and (id_fields := _get_id_fields(tuple(step))):
            trace_id = repr([step[name] for name in id_fields])
        groups[trace_id].append((f"{steps_path}[{index}]", step))
    for group in groups.values():
        normalized_steps = ((path, _normalize_step(path, step)) for path, step in group)
        yield LoggedTrace(field_path, steps_path, normalized_steps, objects)


@lru_cache(maxsize=64)
def _get_id_fields(names: tuple[str, ...]) -> list[str]:
    return sorted(name for name in names if _TRACE_ID_FIELD.fullmatch(str(name)))


def _normalize_step(field_path: str, step: Any) -> dict[str, Any]:
    if isinstance(step, list) and len(step) == 3:
        step = dict(zip(_STEP_FIELDS, step, strict=False))
    if not isinstance(step, dict):
        raise create_field_error(field_path, "a step has `state`, `action` and `next_state`")
    known = {name: step[name] for name in _STEP_FIELDS if step.get(name) is not None}
    _reject_misspelled_fields(field_path, step, _STEP_FIELDS)
    if ("added" in known) != ("removed" in known) and "next_state" not in known:
        # A list under another name, such as `deleted`, probably holds the other half of the change.
        for name, value in step.items():
            if name not in _STEP_FIELDS and isinstance(value, list) and "(" in str(value[:1]):
                raise create_field_error(field_path, format_unknown_name("field", name, _STEP_FIELDS))
    if isinstance(step.get("success"), bool) and "action" in known:
        known.setdefault("failed", not step["success"])
    return known


def _reject_misspelled_fields(field_path: str, entry: dict[str, Any], known: tuple[str, ...]) -> None:
    """Raise InvalidRequest if a field of `entry` resembles an absent field of `known`."""
    for name in entry:
        intended = None if name in known else _find_similar_field(str(name)[:80], known)
        if intended and intended not in entry:
            raise create_field_error(field_path, format_unknown_name("field", name, known))


@lru_cache(maxsize=256)
def _find_similar_field(name: str, known: tuple[str, ...]) -> str | None:
    return next(iter(get_close_matches(name.lower(), known, n=1, cutoff=0.82)), None)
