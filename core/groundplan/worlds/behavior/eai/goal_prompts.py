"""Parses and formats the benchmark's BEHAVIOR goal-interpretation prompts and answers."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from groundplan.eai.prompt_text import require_goal_headings
from groundplan.errors import TooLarge, attribute_errors_to_field, create_field_error, quote_text
from groundplan.io.json_extraction import iter_json_values
from groundplan.logic.atoms import Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.behavior.eai.example_objects import parse_label_fact
from groundplan.worlds.behavior.initial_state import ObjectDeclaration, build_initial_conditions
from groundplan.worlds.behavior.parser import parse_scene_fact
from groundplan.worlds.behavior.scene import BehaviorScene
from groundplan.worlds.behavior.vocabulary import parse_property

_OBJECTS_HEADING = "Relevant objects in the scene are:"
_FACTS_HEADING = "All initial states in the scene are:"
_TASK_HEADING = "Task Name and Goal Instructions:"
_TASK_FIELDS = ("Task Name", "Goal Instructions")
_ANSWER_KEYS = ("node goals", "edge goals")
_OBJECT = re.compile(r"([\w.-]{1,100}+):\s*+\[([^\[\]]*+)\]")
_WORD = re.compile(r"[\w.-]++")
_MAX_OBJECTS = 500


@dataclass(frozen=True)
class GoalPrompt:
    """The `scene`, task `title` and `instruction` of a goal-interpretation prompt."""

    scene: BehaviorScene
    title: str
    instruction: str


def is_goal_prompt(prompt: str) -> bool:
    """Return whether `prompt` has the headings of a BEHAVIOR goal-interpretation prompt."""
    return _OBJECTS_HEADING in prompt and (_FACTS_HEADING in prompt or _TASK_HEADING in prompt)


def parse_goal_prompt(prompt: str) -> GoalPrompt:
    """Return the scene, title and instruction in `prompt`.

    Raises InvalidRequest if it is malformed, and TooLarge if it lists too many objects.
    """
    require_goal_headings(prompt, (_OBJECTS_HEADING, _FACTS_HEADING, _TASK_HEADING))
    with attribute_errors_to_field("prompt"):
        objects = _parse_objects(_get_section_lines(prompt, _OBJECTS_HEADING))
        facts = list(map(_parse_fact, _get_section_lines(prompt, _FACTS_HEADING)))
    scene = BehaviorScene(build_initial_conditions(objects, facts, None, "prompt").state)
    for task in iter_json_values(prompt.rpartition(_TASK_HEADING)[2]):
        if isinstance(task, dict) and all(isinstance(task.get(field), str) for field in _TASK_FIELDS):
            title, instruction = (" ".join(task[field].split()) for field in _TASK_FIELDS)
            if title or instruction:
                return GoalPrompt(scene, title, instruction)
    raise create_field_error(
        "prompt", f"{_TASK_HEADING!r} needs a JSON object with {' and '.join(map(repr, _TASK_FIELDS))}"
    )


def format_goal_answer(answer: Interpretation) -> str:
    """Return the goals of `answer` as the scorer's JSON.

    BDDL goals are omitted, because the format has no quantifiers.
    """
    lists: dict[str, list[Any]] = {key: [] for key in _ANSWER_KEYS}
    for fact in (parse_label_fact(goal) for goal in dict.fromkeys(answer.goals) if not goal.startswith("(")):
        atom = [fact.predicate, *fact.args]
        lists[_ANSWER_KEYS[len(fact.args) > 1]].append(atom if fact.positive else ["not", atom])
    return json.dumps(lists)


def decode_goal_answer(text: str) -> Mapping[str, list[str]]:
    """Return `{"goals": [...]}` for an answer `text` in the scorer's format, or an empty mapping for another
    format. Raises ValueError if a goal is malformed.
    """
    for answer in iter_json_values(text):
        if isinstance(answer, dict) and answer.keys() & set(_ANSWER_KEYS):
            lists = [answer.get(key) or [] for key in _ANSWER_KEYS]
            if not all(isinstance(goals, list) for goals in lists):
                raise ValueError("node goals and edge goals must be lists")
            return {"goals": [str(parse_list_fact(goal)) for goals in lists for goal in goals]}
    return {}


def parse_list_fact(value: object) -> Fact:
    """Return the literal in `value`: `["open", "jar"]`, `["not", ["open", "jar"]]` or `["not", "open",
    "jar"]`. Raises ValueError for any other format.
    """
    match value:
        case [str(word), list(atom)] | [str(word), *atom] if word.lower() == "not" and "not" not in atom:
            return parse_list_fact(atom).negate()
        case [str(word), *args] if len(args) in (1, 2) and all(isinstance(a, str) for a in args):
            names = tuple(map(str, args))
            if all(map(_WORD.fullmatch, (word, *names))):
                return Fact(word.lower().replace("toggledon", "toggled_on"), names)
    raise ValueError(f"cannot read the goal {quote_text(str(value))}")


def _get_section_lines(prompt: str, heading: str) -> list[str]:
    """Return the non-empty lines of `prompt` between `heading` and the next heading."""
    lines = []
    for line in filter(None, map(str.strip, prompt.rpartition(heading)[2].splitlines())):
        if line.endswith(":"):
            break
        lines.append(line)
    return lines


def _parse_objects(lines: list[str]) -> list[ObjectDeclaration]:
    if len(lines) > _MAX_OBJECTS:
        raise TooLarge(f"prompt: more than {_MAX_OBJECTS} objects")
    objects = []
    for line in lines:
        object_match = _OBJECT.fullmatch(line)
        if object_match is None:
            raise ValueError(f"cannot read the object {quote_text(line)}")
        objects.append(
            ObjectDeclaration(
                object_match[1], properties=frozenset(map(parse_property, _WORD.findall(object_match[2])))
            )
        )
    if not objects:
        raise ValueError(f"no object follows {_OBJECTS_HEADING!r}")
    return objects


def _parse_fact(line: str) -> Fact:
    if line[0] + line[-1] != "[]":
        raise ValueError(f"cannot read the fact {quote_text(line)}")
    return parse_scene_fact(_WORD.findall(line))
