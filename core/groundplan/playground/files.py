"""Identifies a file that was opened in the playground, and parses it with the readers that the CLI uses."""

import re
from json import JSONDecodeError
from typing import Any

from groundplan.api import MAX_PDDL_LENGTH
from groundplan.control.files import parse_trajectory_fields
from groundplan.errors import InvalidRequest, TooLarge, attribute_errors_to_field
from groundplan.io.files import decode_text, is_json, parse_json_documents
from groundplan.io.plan_text import normalize_plan, parse_plan_text, parse_timed_step
from groundplan.io.request_files import (
    Fields,
    is_bddl_problem,
    parse_plan_fields,
    parse_scene_fields,
    parse_trace_fields,
)
from groundplan.io.sexpr import strip_comments
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.registry import WORLDS

MAX_FILE_BYTES = 64 * 2**20
_MAX_JSON_SEPARATORS = 5_000_000
_MAX_PLAN_LENGTH = 1_000_000
_KNOWN_CONTENT = "a scene, a request body, a plan, PDDL, MJCF, traces, or a list of {identifier, llm_prompt}"
_DOMAIN_WORLD = WORLDS.infer_name(None, ["domain"])  # Its playground tab has the same name.
_WRAPPED_JSON = re.compile(r'\s*+(?://|```)[^\n]*+\n\s*+(?:\{|\[\s*+[{"])')
_PDDL_START = re.compile(r"\s*+(?:\(|define\b)", re.I)
# A section identifies a definition even if its `(define (domain` or `(define (problem` has a typo.
_DOMAIN_MARKER = re.compile(r"\(\s*+(?:define\s*+\(\s*+domain|:predicates|:(?:durative-)?action)\b", re.I)
_PROBLEM_MARKER = re.compile(r"\(\s*+(?:define\s*+\(\s*+problem|:init|:goal)\b", re.I)
_STEP = re.compile(r"[\w-]*+\([^()]*+\)|(?:<char\d++>\s*+)?\[\w++\].*+|[A-Z][A-Z\d_ -]*+")


def identify_file(name: str, data: bytes, deadline: Deadline) -> dict[str, Any]:
    """Return the content of the file `name` with the bytes `data`, and the playground `tab` that shows it.

    A plan has no tab of its own. Raises InvalidRequest if the file is unreadable or of no known type.
    """
    text = _decode_upload(name, data)
    deadline.raise_if_expired()
    try:
        return {"name": name, **_identify_text(name, text)}
    except JSONDecodeError as error:
        raise InvalidRequest(f"{name}: line {error.lineno} is not valid JSON: {error.msg}") from None
    except ValueError as error:
        raise InvalidRequest(f"{name}: {error}") from None


def parse_traces_text(name: str, data: bytes, deadline: Deadline) -> Fields:
    """Return the request fields in `data`, the content of the editor `name`.

    Raises InvalidRequest, with the line if it is known, for invalid JSON.
    """
    text = _decode_upload(name, data)
    deadline.raise_if_expired()
    try:
        return parse_trace_fields(text)
    except ValueError as error:
        location = {"line": error.lineno} if isinstance(error, JSONDecodeError) else {}
        raise InvalidRequest(f"{name}: it is not valid JSON: {error}", field=name, **location) from None


def parse_steps_text(name: str, data: bytes, deadline: Deadline) -> Fields:
    """Return the `plan` in `data`, the rows of the step editor `name`, without comments or list markers.

    Raises InvalidRequest if `data` is no plan.
    """
    deadline.raise_if_expired()
    if len(data) > MAX_PDDL_LENGTH:
        raise TooLarge(f"{name}: {len(data)} bytes; the limit is {MAX_PDDL_LENGTH}")
    with attribute_errors_to_field(name):
        return parse_plan_text(decode_text(data, name))


def _decode_upload(name: str, data: bytes) -> str:
    if sum(map(data.count, b",[{")) > _MAX_JSON_SEPARATORS:
        raise TooLarge(f"{name}: the limit is {_MAX_JSON_SEPARATORS} commas and brackets")
    return decode_text(data, name)


def _identify_text(name: str, text: str) -> dict[str, Any]:
    if not text.strip():
        raise ValueError("it is empty")
    if "\0" in text:
        raise ValueError("it is not a text file")
    if _WRAPPED_JSON.match(text):
        raise ValueError("remove the comment or fence around its JSON")
    if text.lstrip().startswith("<") and "<mujoco" in text:
        return {"tab": "trajectory", "mjcf": text}
    # A transition prompt also quotes PDDL, but more than one problem.
    if _PDDL_START.match(code := strip_comments(text)) and code.lower().count("(problem ") < 2:
        has_problem = _PROBLEM_MARKER.search(code)
        if _DOMAIN_MARKER.search(code):
            return {
                "tab": _DOMAIN_WORLD,
                "body": {"domain": text} | ({"problem": text} if has_problem else {}),
            }
        if has_problem:
            world = WORLDS.find_name(lambda metadata: name.endswith(metadata.file_suffixes))
            if not (world or is_bddl_problem(text)):
                world = _DOMAIN_WORLD
            return _build_request_content({"scene": text}, world)
    if _is_plan(text):
        return {"body": parse_plan_fields(text)}
    if is_json(text):
        return _identify_json(text)
    return {"tab": "prompt", "prompts": [{"identifier": name, "text": text}]}


def _is_plan(text: str) -> bool:
    try:
        fields = parse_plan_text(text) if len(text) <= _MAX_PLAN_LENGTH else {}
    except (ValueError, TooLarge):
        return False
    steps = [parse_timed_step(step).action for step in fields.get("plan", ())]
    is_request = not fields.keys().isdisjoint(("world", "scene"))
    return bool(steps) and not is_request and all(map(_STEP.fullmatch, steps))


def _identify_json(text: str) -> dict[str, Any]:
    documents = parse_json_documents(text)
    rows = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    match rows:
        case []:
            raise ValueError("its list is empty")
        case [{"llm_prompt": _} | {"llm_output": _}, *_]:
            columns = {"prompts": "llm_prompt", "answers": "llm_output"}
            return {"tab": "prompt"} | {
                key: _get_column(rows, field) for key, field in columns.items() if field in rows[0]
            }
        case [{"traces": _} | {"action": _} | {"steps": _} | [{"action": _}, *_], *_]:
            return {"tab": _DOMAIN_WORLD, "body": parse_trace_fields(text)}
        case [{"messages": [*messages, last_message]} as request]:
            prompts = [{"identifier": "request", "text": _get_user_text([*messages, last_message])}]
            return {
                "tab": "prompt",
                "prompts": prompts,
                "leave_one_out": request.get("leave_one_out") is True,
            }
        case [{"scene": {"simulator": _}} | {"simulator": _}]:
            return {"tab": "trajectory", "body": parse_trajectory_fields(text)}
        case [{"cost_program": program}] | [{"stages": list()} as program]:
            return {"tab": "trajectory", "body": {"cost_program": program}}
        case [{"world": _} as request] if rows is documents:
            return _build_request_content(request)
        case [dict()] if rows is documents:
            fields = parse_scene_fields(text)
            if isinstance(scene := fields["scene"], dict) and not scene.keys() & {"nodes", "objects"}:
                raise ValueError(f"it has neither nodes nor objects. Give {_KNOWN_CONTENT}.")
            return _build_request_content(fields)
    raise ValueError(f"its entries have no llm_prompt. Give {_KNOWN_CONTENT}.")


def _build_request_content(fields: Fields, world: str | None = None) -> dict[str, Any]:
    world = world or fields.get("world") or WORLDS.infer_name(fields.get("scene"), list(fields))
    match fields.get("plan"):
        case str(text):
            fields = fields | {"plan": parse_plan_text(text)["plan"]}
        case list(steps) if all(isinstance(step, str) for step in steps):
            fields = fields | {"plan": normalize_plan(steps)}
    if str(world).strip().lower() != _DOMAIN_WORLD:
        return {"tab": "scene", "body": fields | {"world": world}}
    is_problem_file = fields.keys() == {"scene"}
    return {"tab": _DOMAIN_WORLD, "body": {"problem": fields["scene"]} if is_problem_file else fields}


def _get_column(rows: list[Any], field: str) -> list[dict[str, str]]:
    for number, row in enumerate(rows, start=1):
        if not (isinstance(row, dict) and isinstance(row.get(field), str)):
            raise ValueError(f"entry {number} has no text as its {field}")
    return [
        {"identifier": str(row.get("identifier", number)), "text": row[field]}
        for number, row in enumerate(rows, start=1)
    ]


def _get_user_text(messages: list[Any]) -> str:
    user_messages = [entry for entry in messages if isinstance(entry, dict) and entry.get("role") == "user"]
    match (user_messages or messages)[-1]:
        case {"content": str(text)}:
            return text
        case {"content": list(parts)}:
            return "\n".join(str(part.get("text", "")) for part in parts if isinstance(part, dict))
    raise ValueError("its last message has no text")
