"""Builds the template fields of a BEHAVIOR task, in groundplan's format and in that of the official
prompts.
"""

import json
from typing import Any, cast

from groundplan.eai.prompt_text import split_sections
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, Task
from groundplan.worlds.behavior.eai import action_prompts, subgoal_prompts
from groundplan.worlds.behavior.eai.flat_goals import format_flat_goal
from groundplan.worlds.behavior.eai.task_text import TaskSections, convert_fact_to_tree
from groundplan.worlds.behavior.scene import BehaviorScene
from groundplan.worlds.behavior.vocabulary import (
    EFFECT_BY_VERB,
    HANDS,
    LINK_RELATIONS,
    PARENT_RELATIONS,
    STATES,
)

_GOAL_HEADINGS = (
    "Relevant objects in the scene are:",
    "All initial states in the scene are:",
    "Symbolic goals format:",
)
_VERBS = f"""\
| Verb | Object |
|---|---|
| RIGHT_GRASP, RIGHT_RELEASE | The thing to take or to drop |
| RIGHT_PLACE_INSIDE, RIGHT_PLACE_ONTOP, RIGHT_PLACE_NEXTTO, RIGHT_PLACE_UNDER | Where the held thing goes |
| RIGHT_PLACE_NEXTTO_ONTOP | Two: the neighbour, then the surface |
| {", ".join(EFFECT_BY_VERB)}, CLEAN | The thing to treat |

Each RIGHT_ verb has a LEFT_ twin."""
_PREDICATES = f"""\
| Predicate | Objects |
|---|---|
| {", ".join(STATES)} | One |
| {", ".join(HANDS.values())} | One: what the right or the left hand holds |
| {", ".join((*PARENT_RELATIONS, *LINK_RELATIONS))} | Two: the thing, then where it is |"""
_RULES = """\
Each hand holds one thing, and placing it empties the hand. There is no walking.
Nothing inside a closed container can be reached, and nothing can be put into one.
Every verb without a hand in its name, except CLEAN, needs a free hand.
What is running cannot be opened, and what is open cannot be toggled on.
Grasping a thing ends every nextto, under and onfloor that it is part of. Its contents come along.
A thing put next to or under another ends up in or on the same thing as that one.
SLICE needs a slicer in hand. Afterwards only NAME_part_0 and NAME_part_1 can be handled, so slice last.
COOK needs the thing in a saucepan. SOAK needs it in a running sink or in a teapot.
CLEAN removes dust with any cleaning tool in hand, and stains with a soaked one or with a detergent.
It removes both from a thing in a running sink. Toggling a dishwasher on cleans what is in it."""


def get_scene(task: Task[Any]) -> BehaviorScene:
    """Return the scene of the goals, subgoals or actions `task`."""
    scene = task.scene if isinstance(task, GoalsTask) else cast(ActionsTask, task).problem.scene
    return cast(BehaviorScene, scene)


def build_scene_fields(task: Task[Any]) -> dict[str, str]:
    """Return the template fields for the scene of `task`, including the `official_*` sections."""
    scene, official = get_scene(task), get_official_sections(task)
    object_lines = (
        f"{t} ({t.category}): {' '.join(sorted(t.properties))}".rstrip(": ") for t in scene.objects.declared
    )
    return {
        "robot": scene.robot,
        "objects": "\n".join(object_lines),
        "state": "\n".join(
            map(str, scene.initial_state.get_facts() + scene.initial_state.get_closed_facts())
        ),
        "verbs": _VERBS,
        "predicates": _PREDICATES,
        "rules": _RULES,
        **{f"official_{name}": text for name, text in official._asdict().items()},
    }


def get_official_sections(task: Task[Any]) -> TaskSections:
    """Return the sections of `task` in the official format.

    A benchmark prompt's sections are returned verbatim, because finetuned models were trained on that text.
    """
    if isinstance(task, ActionsTask):
        if task.prompt:
            return action_prompts.split_action_prompt(task.prompt)
        return action_prompts.format_action_task(task.problem)
    if isinstance(task, SubgoalsTask):
        if task.prompt:
            return subgoal_prompts.split_subgoal_prompt(task.prompt)[1]
        return subgoal_prompts.format_subgoal_task(task.problem)
    instruction, scene = cast(GoalsTask, task).instruction, get_scene(task)
    instruction_json = json.dumps(
        {"Task Name": task.title or instruction, "Goal Instructions": instruction}, indent=4
    )
    if task.prompt:
        object_section, state_section = (part.strip() for part in split_sections(task.prompt, _GOAL_HEADINGS))
        return TaskSections(object_section, state_section, instruction_json)
    objects = (
        f"{t}: {[state.title().replace('_', '') for state in t.supported_states]}"
        for t in scene.objects.declared
    )
    return TaskSections(
        "\n".join(objects),
        "\n".join(format_flat_goal(convert_fact_to_tree(f)) for f in scene.initial_state.get_facts()),
        instruction_json,
    )
