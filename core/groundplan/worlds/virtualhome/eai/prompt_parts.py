"""Parsing helpers shared by the action-sequencing and subgoal-decomposition prompts."""

import re
from collections.abc import Sequence
from itertools import filterfalse, takewhile
from typing import cast

from groundplan.errors import TooLarge, attribute_errors_to_field, create_field_error, quote_text
from groundplan.logic.atoms import Fact, normalize_symbol
from groundplan.logic.goal import Goal
from groundplan.planning.problem import Problem, parse_planning_problem
from groundplan.worlds.virtualhome.partial_scene import PartialGraph, PartialScene
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import RELATIONS, STATES

_MAX_GOALS = 200
_MAX_OBJECTS = 1000
_WORD = re.compile(r"\w+")
_OR = re.compile(r"\||\bor\b", re.IGNORECASE)
_EMPTY_LINE = re.compile(r"[-| ]*+(none|there is no action requirement\.)?[-| ]*+", re.IGNORECASE)


def split_content_lines(section: str) -> list[str]:
    """Return the stripped lines of `section`, without blank lines, separators and empty-list placeholders."""
    return list(filterfalse(_EMPTY_LINE.fullmatch, filter(None, map(str.strip, section.splitlines()))))


def match_lines(pattern: re.Pattern[str], section: str, entry_type: str) -> list[re.Match[str]]:
    """Match each content line of `section` against `pattern`.

    Raises:
        InvalidRequest: A line does not match. The message calls it an `entry_type`.
    """
    line_matches = list(takewhile(bool, map(pattern.fullmatch, rows := split_content_lines(section))))
    if len(line_matches) < len(rows):
        raise create_field_error(
            "prompt", f"cannot read the {entry_type} {quote_text(rows[len(line_matches)])}"
        )
    return cast("list[re.Match[str]]", line_matches)


def parse_symbols(listing: str) -> frozenset[str]:
    """Return the upper-case names in `listing`, a list such as `['CAN_OPEN', 'HAS_PLUG']`."""
    return frozenset(_WORD.findall(listing.upper()))


def parse_alternatives(line: str) -> str:
    """Convert a `line` such as `RINSE or WASH` to the `must_do` entry `RINSE|WASH`."""
    return "|".join(map(normalize_symbol, _OR.split(line)))


def check_prompt_size(partial_graph: PartialGraph, goal_count: int = 0) -> None:
    """Raise `TooLarge` if `goal_count` exceeds `_MAX_GOALS` or `partial_graph` has more than `_MAX_OBJECTS`
    objects.
    """
    if goal_count > _MAX_GOALS or len(partial_graph.objects) > _MAX_OBJECTS:
        raise TooLarge(f"prompt: more than {_MAX_GOALS} goals, or more than {_MAX_OBJECTS} objects")


def build_partial_problem(
    partial_graph: PartialGraph, goals: Sequence[Fact], must_do: Sequence[str]
) -> Problem[State]:
    """Return the planning problem with `goals` and `must_do` in the completed `partial_graph`."""
    check_prompt_size(partial_graph, len(goals) + len(must_do))
    with attribute_errors_to_field("prompt"):
        scene = PartialScene(partial_graph, goals)
        facts = (goal if _is_canonical_fact(goal) else scene.parse_fact(str(goal)) for goal in goals)
        required_actions = parse_planning_problem(scene, [], must_do).goal.must_do if must_do else ()
        return Problem(scene, Goal(facts=tuple(dict.fromkeys(facts)), must_do=required_actions))


def _is_canonical_fact(fact: Fact) -> bool:
    return fact.predicate in (STATES if len(fact.args) == 1 else RELATIONS)
