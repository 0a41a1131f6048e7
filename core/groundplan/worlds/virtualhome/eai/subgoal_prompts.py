"""Parses the benchmark's subgoal-decomposition prompts and formats answers for its scorer."""

import json
import re
from collections.abc import Sequence

from msgspec.structs import replace

from groundplan.eai.prompt_text import split_sections
from groundplan.errors import attribute_errors_to_field, quote_text
from groundplan.logic.atoms import Action, Fact, normalize_symbol, parse_fact
from groundplan.logic.goal import Goal
from groundplan.planning.problem import Problem
from groundplan.planning.subgoals import Subgoal
from groundplan.worlds.virtualhome.eai import prompt_parts as parts
from groundplan.worlds.virtualhome.graph import SceneObject, normalize_class_name
from groundplan.worlds.virtualhome.partial_scene import PartialGraph
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import RELATION_ALIASES, parse_relation_name, parse_state_name

_TARGET_HEADING = "# Target Task: Task category is"
_HEADINGS = (
    *("## Relevant Objects in the Scene", "## Initial States", "## Goal States"),
    *("[States]", "[Actions Must Include]", "## Necessity to Use Actions"),
)
_NAME = r"([^(),|]{1,100})\.(\d{1,18})"
_OBJECT = re.compile(rf"\|\s*+{_NAME}\s*\|([^|]*)\|([^|]*)\|")
_TABLE_HEADER = "| obj | category | properties |"
_BENCHMARK_NAMES = {ours: theirs for theirs, ours in RELATION_ALIASES.items()}
SUBGOAL_VERBS = (
    *("CUT", "DRINK", "EAT", "GRAB", "LOOKAT", "MOVE", "PULL", "PUSH", "READ", "RINSE", "SCRUB"),
    *("SLEEP", "SQUEEZE", "SWITCHOFF", "TOUCH", "TYPE", "WAKEUP", "WASH", "WATCH", "WIPE"),
)


def is_subgoal_prompt(prompt: str) -> bool:
    """Return whether `prompt` has the subgoal-decomposition task heading."""
    return _TARGET_HEADING in prompt


def parse_subgoal_prompt(prompt: str) -> Problem[State]:
    """Return the planning problem of the last task in `prompt`.

    Raises `InvalidRequest` if it is malformed.
    """
    task = prompt.rpartition(_TARGET_HEADING)[2]  # Few-shot examples may precede it, with the same headings.
    object_section, initial, _, goals, action_section = split_sections(task, _HEADINGS)
    partial_graph = PartialGraph()
    for row in parts.match_lines(_OBJECT, object_section.replace(_TABLE_HEADER, ""), "object"):
        is_room = normalize_symbol(row[3]) == "ROOMS"
        obj = SceneObject(
            int(row[2]), normalize_class_name(row[1]), parts.parse_symbols(row[4]), frozenset(), is_room
        )
        partial_graph.objects[obj.id] = obj
    with attribute_errors_to_field("prompt"):
        for predicate, objects in _parse_facts(partial_graph, initial):
            if len(objects) == 2:
                partial_graph.add_edge(objects[0], predicate, objects[1])
            else:
                obj = partial_graph.objects[objects[0].id]
                partial_graph.objects[obj.id] = replace(obj, states=obj.states | {predicate})
                partial_graph.fully_observed_ids.add(obj.id)
        goal_facts = [
            make_fact(predicate, *objects) for predicate, objects in _parse_facts(partial_graph, goals)
        ]
    must_do = [
        parts.parse_alternatives(line)
        for line in parts.split_content_lines(action_section.partition("\n")[2])
    ]
    return parts.build_partial_problem(partial_graph, goal_facts, must_do)


def parse_task_title(prompt: str) -> str:
    """Return the task category named in `prompt`."""
    return prompt.rpartition(_TARGET_HEADING)[2].partition("\n")[0].strip()


def format_subgoal_fields(partial_graph: PartialGraph, goal: Goal) -> dict[str, str]:
    """Return the fields of the benchmark's subgoal template for `partial_graph` and `goal`."""
    objects = partial_graph.objects
    facts = [make_fact(state, obj) for obj in objects.values() for state in sorted(obj.states)]
    facts += [make_fact(name, objects[a], objects[b]) for a, name, b in partial_graph.edges]
    fields = {
        "relevant_objects": [
            f"| {obj} | {'Rooms' if obj.is_room else 'Objects'} | {sorted(obj.properties)} |"
            for obj in objects.values()
        ],
        "initial_states": list(map(_format_subgoal, facts)),
        "final_states": list(map(_format_subgoal, goal.facts)),
        "final_actions": [
            " or ".join(option.verb for option in required_action.options) for required_action in goal.must_do
        ],
        "necessity": ["Yes" if goal.must_do else "No"],
    }
    return {name: "\n".join(lines) or "None" for name, lines in fields.items()}


def format_subgoal_answer(problem: Problem[State], subgoals: Sequence[Subgoal]) -> str:
    """Return `subgoals` for `problem` as the JSON that the scorer expects.

    The format has no negation and few verbs: negative facts are dropped, and other verbs are replaced by
    their primary effects.
    """
    scene = problem.scene
    expressible = (
        scene.get_primary_effect(scene.initial_state, step)
        if isinstance(step, Action) and step.verb not in SUBGOAL_VERBS
        else step
        for step in subgoals
    )
    steps = [step for step in expressible if isinstance(step, Action) or (step and step.positive)]
    verbs = list(dict.fromkeys(step.verb for step in steps if isinstance(step, Action)))
    return json.dumps(
        {
            "necessity_to_use_action": "yes" if verbs else "no",
            "actions_to_include": verbs,
            "output": [_format_subgoal(step) for step in steps or problem.goal.facts],
        }
    )


def _format_subgoal(step: Subgoal) -> str:
    if isinstance(step, Fact) and len(step.args) == 2:
        step = step._replace(predicate=_BENCHMARK_NAMES.get(step.predicate, step.predicate))
    return str(step)


def _parse_facts(partial_graph: PartialGraph, section: str) -> list[tuple[str, list[SceneObject]]]:
    facts = []
    for line in parts.split_content_lines(section):
        predicate, names, positive = parse_fact(line)
        name_matches = [re.fullmatch(_NAME, name) for name in names]
        objects = [
            partial_graph.get_or_add_object(normalize_class_name(name[1]), int(name[2]))
            for name in name_matches
            if name
        ]
        if not (positive and objects and len(objects) == len(names) <= 3):
            raise ValueError(f"cannot read the state {quote_text(line)}")
        if len(objects) == 1:
            facts.append((parse_state_name(predicate), objects))
        else:  # BETWEEN is ternary in a prompt, and two edges in a graph.
            facts += [(parse_relation_name(predicate), [objects[0], other]) for other in objects[1:]]
    return facts
