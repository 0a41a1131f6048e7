"""The sections that action and subgoal prompts share: objects, initial facts and goals."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from groundplan.api import MAX_GOALS
from groundplan.errors import (
    InvalidRequest,
    TooLarge,
    attribute_errors_to_field,
    create_field_error,
    quote_text,
)
from groundplan.io.sexpr import format_expression
from groundplan.logic.atoms import Fact
from groundplan.logic.goal import Goal
from groundplan.planning.problem import Problem, parse_planning_problem
from groundplan.worlds.behavior.goals import parse_literal
from groundplan.worlds.behavior.initial_state import ObjectDeclaration, build_initial_conditions
from groundplan.worlds.behavior.objects import Taxonomy
from groundplan.worlds.behavior.partial_scene import PartialScene
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.syntax import Tree, parse_expression

_OBJECT = re.compile(
    r"""\{\s*+["']name["']:\s*+["']([\w.-]{1,200})["'],\s*+["']category["']:\s*+["']([\w.-]{1,200})["']\s*+\},?"""
)


class TaskSections(NamedTuple):
    """The three sections of a prompt that define its task."""

    objects: str
    state: str
    goals: str


def parse_task(
    text: TaskSections, parse_line: Callable[[str], Tree], taxonomy: Taxonomy | None
) -> Problem[State]:
    """Return the planning problem in `text`. `parse_line` parses one fact or goal, and `taxonomy` supplies
    object properties.

    Raises:
        InvalidRequest: A section is malformed.
        TooLarge: There are too many goals, objects or facts.
    """
    if len(list(_iter_lines(text.goals))) > MAX_GOALS:
        raise TooLarge(f"prompt: more than {MAX_GOALS} goals")
    with attribute_errors_to_field("prompt"):
        objects = [_parse_object(line) for line in _iter_lines(text.objects)]
        facts = [parse_literal(parse_line(line)) for line in _iter_lines(text.state)]
        goals = [format_expression(parse_line(line)) for line in _iter_lines(text.goals)]
    if not objects:
        raise create_field_error("prompt", "the object section lists no objects")
    try:
        start = build_initial_conditions(objects, facts, taxonomy)
        goal = parse_planning_problem(PartialScene(start, Goal()), goals).goal
    except InvalidRequest as error:
        raise create_field_error("prompt", error.detail) from None
    return Problem(PartialScene(start, goal), goal)


def format_task(
    problem: Problem[State], format_line: Callable[[Tree], str], format_name: Callable[[str], str]
) -> TaskSections:
    """Return the prompt sections of `problem`.

    `format_line` formats one fact or goal, and `format_name` an object or category name.
    """
    state, goal = problem.scene.initial_state, problem.goal
    return TaskSections(
        "\n".join(
            str({"name": format_name(t.name), "category": format_name(t.category)})
            for t in state.objects.declared
        ),
        "\n".join(
            format_line(convert_fact_to_tree(fact)) for fact in state.get_facts() + state.get_closed_facts()
        ),
        "\n".join(
            map(
                format_line,
                [*map(convert_fact_to_tree, goal.facts), *(parse_expression(f.text) for f in goal.formulas)],
            )
        ),
    )


def convert_fact_to_tree(fact: Fact) -> Tree:
    """Return the literal `fact` as a BDDL tree."""
    atom = [fact.predicate, *fact.args]
    return atom if fact.positive else ["not", atom]


def _iter_lines(section: str) -> Iterator[str]:
    return filter(None, map(str.strip, section.splitlines()))


def _parse_object(line: str) -> ObjectDeclaration:
    if object_match := _OBJECT.fullmatch(line):
        return ObjectDeclaration(object_match[1], object_match[2])
    raise ValueError(f"cannot read the object {quote_text(line)}")
