"""Converts scene files, plan files and trace logs to request fields."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from groundplan.errors import InvalidRequest, quote_text
from groundplan.io.files import describe_path, is_json, parse_json_document, parse_json_documents, read_text
from groundplan.io.plan_text import parse_plan_text
from groundplan.io.sexpr import has_definition, strip_comments
from groundplan.worlds.registry import WORLDS

Fields = dict[str, Any]

_DOMAIN_NAME = re.compile(r"\(\s*:domain\s+([^\s()]+)", re.IGNORECASE)
_BDDL_DOMAIN = re.compile(r"igibson|omnigibson|behavior(?:[-_]?(?:1k|100))?", re.IGNORECASE)
_SYNSET_INSTANCE = re.compile(r"\.n\.\d\d_\d")


def read_scene_file(path: Path) -> Fields:
    """Return the request fields in the scene file `path`. Raise InvalidRequest if it is invalid."""
    return _read_fields_file(path, parse_scene_fields)


def read_plan_file(path: Path) -> Fields:
    """Return the request fields in the plan file `path`. Raise InvalidRequest if it is invalid."""
    return _read_fields_file(path, parse_plan_fields)


def read_trace_file(path: Path) -> Fields:
    """Return the request fields in the trace log `path`. Raise InvalidRequest if it is invalid."""
    return _read_fields_file(path, parse_trace_fields)


def parse_scene_fields(text: str) -> Fields:
    """Return the `scene` field from `text`, which is JSON or a BDDL or PDDL problem.

    For a complete request, or a PDDL domain with its problem, return all fields. Raise ValueError otherwise.
    """
    if not is_json(text):
        if not has_definition(text, "problem"):
            found = f"it starts {quote_text(text.strip(), 40)}" if text.strip() else "it is empty"
            raise ValueError(f"a scene is a JSON object, or a BDDL or PDDL problem, but {found}")
        if has_definition(text, "domain"):
            return {"world": WORLDS.infer_name(None, ["domain"]), "domain": text, "problem": text}
        return {"scene": text}
    match parse_json_document(text):
        case {"scene": dict() | str()} | {"world": _, "domain": _} | {"world": _, "problem": _} as request:
            return dict(request)
        case {"init_graph": scene} | (dict() as scene):  # A benchmark file has two graphs.
            return {"scene": scene}
    raise ValueError("a scene is a JSON object, not a list")


def parse_plan_fields(text: str) -> Fields:
    """Return the `plan` field from `text`, which has one step per line or is JSON.

    For a saved response, also return its goal fields. Raise ValueError otherwise.
    """
    fields = parse_plan_text(text)
    return extract_goal_fields(fields) | {"plan": fields["plan"]}


def parse_trace_fields(text: str) -> Fields:
    """Return the `traces` field from `text`: JSON or JSON Lines of steps or of traces.

    For a complete request, return all its fields. Raise ValueError for invalid JSON.
    """
    match parse_json_documents(text):
        case [{"traces": _} as request]:
            return dict(request)
        case [list(entries)]:
            return {"traces": entries}
        case entries:
            return {"traces": entries}


def extract_goal_fields(fields: Mapping[str, Any]) -> Fields:
    """Return `goals`, `ordered_goals`, `must_do` and `avoid` from the request or response `fields`.

    `goals` is omitted if there is a PDDL problem, which has its own.
    """
    names = ("must_do", "avoid") if fields.get("problem") else ("goals", "must_do", "avoid")
    return {name: fields[name] for name in ("ordered_goals", *names) if fields.get(name) is not None}


def is_bddl_problem(text: str) -> bool:
    """Return whether the problem `text` is BDDL rather than a problem for a PDDL domain of the user's."""
    domain = _DOMAIN_NAME.search(code := strip_comments(text))
    return bool(not domain or _BDDL_DOMAIN.fullmatch(domain[1]) or _SYNSET_INSTANCE.search(code))


def _read_fields_file(path: Path, parse: Callable[[str], Fields]) -> Fields:
    try:
        return parse(read_text(path))
    except ValueError as error:
        raise InvalidRequest(f"{describe_path(path)}: {error}") from None
