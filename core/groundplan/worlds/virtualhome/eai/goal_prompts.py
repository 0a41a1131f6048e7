"""Parses the benchmark's goal-interpretation prompts and formats answers for its scorer."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from groundplan.eai.prompt_text import require_goal_headings
from groundplan.eai.wheel import Wheel
from groundplan.errors import TooLarge, create_field_error, quote_text
from groundplan.language.example_index import ExampleObject
from groundplan.logic.atoms import parse_action, parse_fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.eai.prompt_graph import PromptGraph, RelationTargets
from groundplan.worlds.virtualhome.graph import SceneGraph, normalize_class_name
from groundplan.worlds.virtualhome.vocabulary import ROOM_CLASSES, STATES

_OBJECTS_HEADING = "Relevant objects in the scene are:"
_TITLE_HEADING = "Goal name:"
_DESCRIPTION_HEADING = "Goal description:"
_END_MARKER = "Now output the symbolic version"
_TARGETS_HEADING = "its possible set of 'to_name' objects:"
_RELATION_TARGETS = re.compile(r"'([A-Z_]{2,20})': ?[{\[]([^{}\[\]]*+)")
_MAX_OBJECTS = 500
_OBJECT = re.compile(
    r"([^(),|]{1,100}+),\s*+initial states:\s*+\[([^\]]*+)\],\s*+possible states:\s*+\[([^\]]*+)\]"
)
_PROPERTY_BY_STATE = {
    **dict.fromkeys(("ON", "OFF"), "HAS_SWITCH"),
    **dict.fromkeys(("PLUGGED_IN", "PLUGGED_OUT", "PLUGGED", "UNPLUGGED"), "HAS_PLUG"),
    **dict.fromkeys(("OPEN", "CLOSED"), "CAN_OPEN"),
    "GRABBED": "GRABBABLE",
    "OCCUPIED": "SITTABLE",
}


@dataclass(frozen=True)
class GoalPrompt:
    """A parsed goal prompt. `graph` contains the listed objects, with synthetic ids and no relations."""

    graph: SceneGraph
    title: str
    instruction: str


def is_goal_prompt(prompt: str) -> bool:
    """Return whether `prompt` has the goal-interpretation headings."""
    return _OBJECTS_HEADING in prompt and (_TITLE_HEADING in prompt or _DESCRIPTION_HEADING in prompt)


def parse_goal_prompt(prompt: str, wheel: Wheel | None = None) -> GoalPrompt:
    """Parse `prompt`, or raise `InvalidRequest` if it is malformed.

    Prompts omit object properties. They are loaded from `wheel`, or else partly inferred from the possible
    states.
    """
    require_goal_headings(prompt, (_OBJECTS_HEADING, _TITLE_HEADING, _DESCRIPTION_HEADING))
    title, found, rest = prompt.rpartition(_TITLE_HEADING)[2].partition(_DESCRIPTION_HEADING)
    if not found:
        raise create_field_error("prompt", f"{_DESCRIPTION_HEADING!r} must follow {_TITLE_HEADING!r}")
    title, instruction = (" ".join(text.split()) for text in (title, rest.partition(_END_MARKER)[0]))
    if not title and not instruction:
        raise create_field_error("prompt", "the goal has neither a name nor a description")
    objects = _parse_objects(prompt.rpartition(_OBJECTS_HEADING)[2], _load_properties(wheel) if wheel else {})
    return GoalPrompt(PromptGraph(objects, _parse_relation_targets(prompt)), title, instruction)


def format_goal_answer(interpretation: Interpretation) -> str:
    """Return `interpretation` as the JSON that the scorer expects, dropping ids, negative facts and
    alternative actions.
    """
    nodes, edges = [], []
    for fact in map(parse_fact, interpretation.goals):
        class_names = [name.rpartition(".")[0] or name for name in fact.args]
        if fact.positive and len(class_names) == 1:
            nodes.append({"name": class_names[0], "state": fact.predicate})
        elif fact.positive:
            edges.append({"from_name": class_names[0], "relation": fact.predicate, "to_name": class_names[1]})
    actions = [
        {"action": parse_action(alternatives.partition("|")[0]).verb}
        for alternatives in interpretation.must_do
    ]
    answer = {"node goals": nodes, "edge goals": edges, "action goals": actions}
    unique = {key: [g for i, g in enumerate(goals) if g not in goals[:i]] for key, goals in answer.items()}
    return json.dumps(unique).replace("'", "")  # the scorer turns apostrophes into quotation marks


@lru_cache(maxsize=2)
def _load_properties(wheel: Wheel) -> Mapping[str, Sequence[str]]:
    return dict(wheel.read_resource("properties_data.json"))


def _parse_relation_targets(prompt: str) -> RelationTargets:
    table = prompt.partition(_TARGETS_HEADING)[2].lstrip().partition("\n")[0]
    rows = _RELATION_TARGETS.findall(table)
    return frozenset(
        (relation, class_name)
        for relation, class_names in rows
        for class_name in re.findall(r"[\w-]+", class_names)
    )


def _parse_objects(section: str, properties: Mapping[str, Sequence[str]]) -> list[ExampleObject]:
    objects: list[ExampleObject] = []
    for line in filter(None, map(str.strip, section.splitlines())):
        line_match = _OBJECT.fullmatch(line)
        if line_match is None:
            if "initial states" in line or "possible states" in line:
                raise create_field_error("prompt", f"cannot read the object {quote_text(line)}")
            break
        if len(objects) == _MAX_OBJECTS:
            raise TooLarge(f"prompt: more than {_MAX_OBJECTS} objects")
        class_name = normalize_class_name(line_match[1])
        initial, possible = (set(re.findall(r"\w+", states.upper())) for states in line_match.group(2, 3))
        implied = {_PROPERTY_BY_STATE[state] for state in initial | possible if state in _PROPERTY_BY_STATE}
        object_properties = tuple(properties.get(class_name, sorted(implied)))
        objects.append(
            ExampleObject(
                class_name, object_properties, tuple(sorted(initial & STATES)), class_name in ROOM_CLASSES
            )
        )
    if not objects:
        raise create_field_error("prompt", f"no object follows {_OBJECTS_HEADING!r}")
    return objects
