"""Parses model output in any supported format. The text is never executed."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from groundplan.api import MAX_STAGES, MAX_STEPS
from groundplan.errors import InvalidRequest, TooLarge, Unsure
from groundplan.io.json_extraction import iter_json_values
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.logic.verdict import DEFAULT_CONFIDENCE
from groundplan.logic.world import Scene
from groundplan.pipeline.prompt_adapter import PromptAdapter
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, Task, TransitionsTask
from groundplan.planning.operators import (
    Operator,
    format_operators,
    get_canonical_action_name,
    parse_operators,
)
from groundplan.planning.problem import parse_entries, parse_planning_problem

AnswerDecoder = Callable[[Task[Any], str], Mapping[str, list[str]]]
"""The `decode_answer` of a world's `PromptAdapter`."""

_PLAIN_KEYS = {"goals": ("goals", "must_do", "avoid"), "subgoals": ("subgoals",), "actions": ("plan",)}
_ORDER_KEY = "ordered_goals"
_OTHER_KEYS = ("output", "steps", "actions")
_CALL = re.compile(r"(?:\bnot )?\b[A-Z][A-Z_]++\([^()\n]*+\)")
_LISTED_CALL = re.compile(
    r"^[ \t\d.)*`-]*+(?:then )?((?:not )?[a-z_]++\([^()\n]*+\))[ \t.,;`*]*$", re.I | re.M
)


def parse_model_answer(adapter: PromptAdapter, task: Task[Any], text: str) -> Any:
    """Parse the model output `text` into an answer to `task`. `adapter` decodes the benchmark's format.

    Raises:
        ValueError: `text` is invalid. The message is suitable as feedback to the model.
        Unsure: The model abstained.
    """
    if isinstance(task, TransitionsTask):
        return _parse_requested_operators(adapter, task, text)
    fields = next(iter_candidate_fields(adapter.decode_answer, task, text), None)
    if fields is None:
        raise ValueError(f"it holds no {_PLAIN_KEYS[task.module][0]} in the format asked for")
    return parse_answer_fields(task, fields)


def parse_answer_steps(task: Task[Any], steps: list[str]) -> Any:
    """Parse `steps`, written in request syntax, into the plan or subgoals that answer `task`."""
    return parse_answer_fields(task, {_PLAIN_KEYS[task.module][0]: steps})


def parse_answer_fields(task: Task[Any], fields: Mapping[str, list[Any]]) -> Any:
    """Parse the response `fields`, whose entries are in request syntax, into an answer to `task`."""
    entries = fields.get(_PLAIN_KEYS[task.module][0], [])
    if sum(map(len, fields.values())) > MAX_STEPS:
        raise ValueError(f"it has more than {MAX_STEPS} entries")
    try:
        match task:
            case GoalsTask():
                return _parse_interpretation(task, fields)
            case ActionsTask():
                return parse_entries("plan", entries, task.problem.scene.parse_action)
            case SubgoalsTask():
                parts = (part for entry in entries for part in entry.partition(" or ")[0].split(" and "))
                return parse_entries("subgoals", parts, lambda part: _parse_subgoal(task.problem.scene, part))
    except (InvalidRequest, TooLarge) as error:
        raise ValueError(error.detail) from None


def format_plain_answer(task: Task[Any], answer: Any) -> str:
    """Return `answer` as JSON, as PDDL for operators, or in the format that `task` defines."""
    if (text := task.format_answer(answer)) is not None:
        return text
    if isinstance(task, TransitionsTask):
        return format_operators(answer)
    lists = (answer.goals, answer.must_do, answer.avoid) if isinstance(task, GoalsTask) else (answer,)
    fields = {key: list(map(str, items)) for key, items in zip(_PLAIN_KEYS[task.module], lists, strict=True)}
    if isinstance(task, GoalsTask) and answer.ordered_goals:
        fields[_ORDER_KEY] = answer.ordered_goals
    return json.dumps(fields)


def build_answer_schema(task: Task[Any], *, with_order: bool = False) -> dict[str, Any] | None:
    """Return the JSON schema of a plain answer to `task`, or None for a transitions task.

    If `with_order`, the answer also has `ordered_goals`.
    """
    if not (keys := _PLAIN_KEYS.get(task.module)):
        return None
    call = {"type": "string", "pattern": r"^(not )?[A-Za-z_]+\([A-Za-z0-9_., -]*\)$"}
    lists = {key: {"type": "array", "items": call if key == keys[0] else {"type": "string"}} for key in keys}
    if with_order:
        lists[_ORDER_KEY] = {"type": "array", "items": {"type": "array", "items": call}}
    return {"type": "object", "properties": lists, "required": list(lists), "additionalProperties": False}


def iter_candidate_fields(
    decode_answer: AnswerDecoder, task: Task[Any], text: str
) -> Iterator[Mapping[str, list[Any]]]:
    """Yield candidate parses of `text`, most likely first: structured formats before free text, and the last
    code block first.
    """
    keys = _PLAIN_KEYS[task.module]
    blocks = [*text.split("```")[1::2][::-1][:10], text]
    for block in blocks:
        for value in iter_json_values(block):
            if isinstance(value, dict):
                lists = {
                    key: found
                    for key in (*keys, *_OTHER_KEYS)
                    if (found := _to_entry_list(value.get(key))) is not None
                }
                if isinstance(task, GoalsTask) and (stages := value.get(_ORDER_KEY)):
                    yield lists | {_ORDER_KEY: _to_stage_lists(stages)}
                elif main := next((key for key in (keys[0], *_OTHER_KEYS) if key in lists), None):
                    yield {key: lists.get(key, []) for key in keys} | {keys[0]: lists[main]}
            elif (calls := _to_entry_list(value)) and all("(" in call for call in calls) and len(keys) == 1:
                yield {keys[0]: calls}
        if decoded := decode_answer(task, block):
            yield decoded
    # Goals require a structured format: validation cannot detect a goal wrongly extracted from prose.
    for block in blocks if not isinstance(task, GoalsTask) else ():
        if steps := _LISTED_CALL.findall(block) or _CALL.findall(block):
            yield {keys[0]: steps}


def _to_entry_list(value: Any) -> list[str] | None:
    """Return `value` as a list of strings, or None.

    A string is a one-item list, and `{"action": ..., "args": [...]}` becomes a call.
    """
    if not isinstance(value, str | list):
        return None
    texts = []
    for entry in [value] if isinstance(value, str) else value:
        match entry:
            case str():
                texts.append(entry)
            case {"action": str(verb), "args": list(args)}:
                texts.append(f"{verb}({', '.join(map(str, args))})")
            case _:
                return None
    return texts


def _to_stage_lists(value: Any) -> list[list[str]]:
    """Return the non-empty stages in `value`. Raise ValueError if it is malformed."""
    stages = list(map(_to_entry_list, value)) if isinstance(value, list) else [None]
    if None in stages or len(stages) > MAX_STAGES:
        raise ValueError(f"{_ORDER_KEY} must be a list of at most {MAX_STAGES} lists of facts")
    return list(filter(None, stages))


def _parse_interpretation(task: GoalsTask, fields: Mapping[str, list[Any]]) -> Interpretation:
    goals, must_do, avoided = (fields.get(key, []) for key in _PLAIN_KEYS["goals"])
    goal = parse_planning_problem(
        task.scene, goals, must_do, avoided, ordered_goals=fields.get(_ORDER_KEY, [])
    ).goal
    if not (goal.conditions or goal.ordered_goals or goal.must_do or task.prompt):
        raise Unsure("the model finds no goal that the instruction surely asks for", readings=[])
    avoid = (*sorted(goal.avoid_objects), *map(str, goal.avoid_facts))
    return Interpretation(
        tuple(map(str, goal.conditions)),
        tuple(map(str, goal.must_do)),
        avoid,
        DEFAULT_CONFIDENCE,
        "model",
        ordered_goals=tuple(tuple(map(str, stage.conditions)) for stage in goal.ordered_goals),
    )


def _parse_subgoal(scene: Scene[Any], text: str) -> Fact | Action:
    try:
        return scene.parse_fact(text)
    except ValueError as fact_error:
        try:
            return scene.parse_action(text)
        except ValueError:
            raise fact_error from None


def _parse_requested_operators(
    adapter: PromptAdapter, task: TransitionsTask, text: str
) -> dict[str, Operator]:
    wrapped = (
        value["output"] for value in iter_json_values(text) if isinstance(value, dict) and "output" in value
    )
    parsed_operators = parse_operators(
        str(next(wrapped, text)), adapter.operators.predicates if adapter.operators else None
    )
    found = {
        name: operator
        for name in task.actions
        if (
            operator := parsed_operators.find_operator(name)
            or parsed_operators.find_operator(get_canonical_action_name(adapter.operators, name))
        )
    }
    if missing := [name for name in task.actions if name not in found]:
        raise ValueError(f"it does not define {', '.join(missing)}")
    return found
