"""Parses and formats the benchmark's BEHAVIOR subgoal-decomposition prompts and answers."""

import json
import re
from collections.abc import Sequence

from groundplan.eai.prompt_text import split_sections
from groundplan.logic.atoms import Fact
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.problem import Problem
from groundplan.planning.subgoals import Subgoal, achieve_subgoals
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.behavior.eai.action_prompts import build_noop_plan
from groundplan.worlds.behavior.eai.task_text import (
    TaskSections,
    convert_fact_to_tree,
    format_task,
    parse_task,
)
from groundplan.worlds.behavior.effects import get_intended_effects
from groundplan.worlds.behavior.objects import Taxonomy
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.syntax import QUANTIFIERS, Tree, parse_expression
from groundplan.worlds.behavior.vocabulary import HAND_VERBS, HANDS, strip_separators

_HEADINGS = (
    "# Target Task:",
    "## Relevant objects in this scene",
    "## Initial States",
    "## Goal States",
    "## Output",
)
_REPLAY_TIMEOUT_S = 10


def is_subgoal_prompt(prompt: str) -> bool:
    """Return whether `prompt` is a BEHAVIOR subgoal prompt.

    VirtualHome's has the same headings but lists its objects in a table.
    """
    return _HEADINGS[0] in prompt and bool(re.match(r"\s*+\{", prompt.rpartition(_HEADINGS[1])[2]))


def split_subgoal_prompt(prompt: str) -> tuple[str, TaskSections]:
    """Return the title and the sections of the last task in `prompt`."""
    title, *parts = map(str.strip, split_sections("".join(prompt.rpartition(_HEADINGS[0])[1:]), _HEADINGS))
    return title, TaskSections(*parts)


def parse_subgoal_prompt(prompt: str, taxonomy: Taxonomy | None) -> Problem[State]:
    """Return the planning problem in `prompt`, with object properties from `taxonomy`.

    Raises InvalidRequest if `prompt` is malformed.
    """
    return parse_task(split_subgoal_prompt(prompt)[1], parse_expression, taxonomy)


def format_subgoal_task(problem: Problem[State]) -> TaskSections:
    """Return the objects, initial state and goals of `problem` in the subgoal prompt's format."""
    return format_task(problem, _format_call_syntax, _format_name)


def format_subgoal_answer(problem: Problem[State], subgoals: Sequence[Subgoal]) -> str:
    """Return `subgoals` for `problem` as the scorer's JSON.

    The scorer maps each literal to one fixed action, so the answer has an entry for every step of the plan
    through `subgoals`.
    """
    node, reached_count = achieve_subgoals(
        MeansEndsSearch(problem, Deadline.from_timeout(_REPLAY_TIMEOUT_S)), subgoals
    )
    lines: list[list[Fact]] = []
    for before, action, _ in node.iter_transitions():
        facts = get_intended_effects(before.state, action)
        if facts and lines and len(facts[0].args) == len(lines[-1][0].args) == 2:
            # The scorer would merge two consecutive placements.
            lines.append([Fact(HANDS[HAND_VERBS[action.verb][0]], facts[0].args[:1])])
        lines += [facts] if facts else []
    lines += [[subgoal] for subgoal in subgoals[reached_count:] if isinstance(subgoal, Fact)]
    lines = lines or [get_intended_effects(node.state, action) for action in build_noop_plan(node.state)]
    return json.dumps(
        {
            "output": [
                " and ".join(_format_call_syntax(convert_fact_to_tree(f)) for f in line) for line in lines
            ]
        }
    )


def _format_name(name: str) -> str:
    """Return `name` as subgoal prompts write it: the object `jar_0` as `jar.0`, and the category `jar.n.01`
    as `jar_n_01`.
    """
    bare_name = name.removeprefix("?").replace(".", "_")
    return bare_name if re.search(r"_n_\d\d$", bare_name) else re.sub(r"_(\d+)$", r".\1", bare_name)


def _format_call_syntax(tree: Tree, categories: dict[str, str] | None = None) -> str:
    """Return `tree` in call syntax.

    Each variable is written as its category; `categories` maps the variables in scope.
    """
    keyword, parts, scope = tree[0].lower(), tree[1:], categories or {}
    if keyword == "imply":
        return _format_call_syntax(["or", ["not", parts[0]], parts[1]], scope)
    if keyword in QUANTIFIERS:
        scope = scope | {part[0].removeprefix("?"): part[2] for part in parts[:-1] if "-" in part}
        heads = [_format_name(part if isinstance(part, str) else part[-1]) for part in parts[:-1]]
        return f"{keyword}({', '.join(heads)}, {_format_call_syntax(parts[-1], scope)})"
    if keyword in ("and", "or", "not"):
        inner = [_format_call_syntax(part, scope) for part in parts]
        text = f"not {inner[0]}" if keyword == "not" else f" {keyword} ".join(inner)
        return text if categories is None else f"({text})"
    names = (_format_name(scope.get(name.removeprefix("?")) or name) for name in parts)
    return f"{keyword if keyword in HANDS.values() else strip_separators(keyword)}({', '.join(names)})"
