"""Parses and formats the benchmark's BEHAVIOR action-sequencing prompts and answers."""

import json
import re
from collections.abc import Sequence

from groundplan.eai.prompt_text import split_sections
from groundplan.logic.atoms import Action
from groundplan.planning.problem import Problem
from groundplan.worlds.behavior.eai.flat_goals import format_flat_goal, parse_flat_goal
from groundplan.worlds.behavior.eai.task_text import TaskSections, format_task, parse_task
from groundplan.worlds.behavior.objects import ObjectIndex, Taxonomy
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import DIRT_STATES, PROPERTY_FOR_STATE, VERBS

_HEADINGS = (
    "initial environment state:",
    "target environment state:",
    "interactable objects:",
    "Please output",
)
_STEP = re.compile(r"\{[^{}]*+\}")
_FIELD = re.compile(r"""["'](action|object)["']\s*+:\s*+["']([^"']*+)["']""")


def is_action_prompt(prompt: str) -> bool:
    """Return whether `prompt` has the headings of a BEHAVIOR action-sequencing prompt."""
    return _HEADINGS[1] in prompt and _HEADINGS[2] in prompt


def split_action_prompt(prompt: str) -> TaskSections:
    """Return the sections of the last task in `prompt`; a worked example precedes it."""
    state, goals, objects = split_sections("".join(prompt.rpartition(_HEADINGS[0])[1:]), _HEADINGS)
    return TaskSections(objects.strip(), state.strip(), goals.strip())


def parse_action_prompt(prompt: str, taxonomy: Taxonomy | None) -> Problem[State]:
    """Return the planning problem in `prompt`, with object properties from `taxonomy`.

    Raises InvalidRequest if `prompt` is malformed.
    """
    return parse_task(split_action_prompt(prompt), parse_flat_goal, taxonomy)


def format_action_task(problem: Problem[State]) -> TaskSections:
    """Return the objects, initial state and goals of `problem` in the action prompt's format."""
    return format_task(problem, format_flat_goal, str)


def parse_action_answer(text: str) -> list[str]:
    """Return the steps in the answer `text` as `VERB(object)` strings.

    The prompt's example contains comments, so `text` is not parsed as JSON.
    """
    steps = (dict(_FIELD.findall(step)) for step in _STEP.findall(text))
    return [f"{step['action']}({step.get('object', '')})" for step in steps if "action" in step]


def format_action_answer(problem: Problem[State], plan: Sequence[Action]) -> str:
    """Return `plan` as the scorer's JSON. An empty plan is replaced by a no-op plan for `problem`."""
    steps = plan or build_noop_plan(problem.scene.initial_state)
    return json.dumps([{"action": verb, "object": ",".join(args)} for verb, args in steps])


def build_noop_plan(state: State) -> list[Action]:
    """Return a plan that cleans an object that is already clean in `state`, or an empty plan if there is
    none. The answer formats cannot express an empty plan.
    """
    cleanable = (
        name for dirt in DIRT_STATES for name in state.objects.get_with_property(PROPERTY_FOR_STATE[dirt])
    )
    return [
        Action("CLEAN", (n,)) for n in cleanable if all((dirt, n) not in state.flags for dirt in DIRT_STATES)
    ][:1]


def build_action_pattern(objects: ObjectIndex) -> str:
    """Return a regular expression for constrained decoding that matches action answers over `objects`."""
    name, whitespace = f"({'|'.join(map(re.escape, objects.by_name))})", "[ \\n]{0,9}"
    verb = "|".join(VERBS)
    fields = f'"action": ?"({verb})",{whitespace}"object": ?"{name}(, ?{name})?"'
    step = rf"\{{{whitespace}{fields}{whitespace}\}}"
    return rf"\[{whitespace}{step}(,{whitespace}{step})*{whitespace}\]"
