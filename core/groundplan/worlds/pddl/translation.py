"""Extracts the PDDL problem from a model reply and validates it against the domain."""

import re

from groundplan.errors import InvalidRequest
from groundplan.io.sexpr import iter_list_ends
from groundplan.logic.verdict import DEFAULT_CONFIDENCE
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.formatter import format_typed_list
from groundplan.worlds.pddl.notation import Atom
from groundplan.worlds.pddl.problem import get_scene, parse_pddl_problem
from groundplan.worlds.pddl.scene import create_value_fact
from groundplan.worlds.pddl.tasks import Translation

_PROBLEM_START = re.compile(r"\(\s*+define\s*+\(\s*+problem\b", re.I)
_PDDL_CONTINUATION = re.compile(r"\s*+(?:\)|\(\s*+:)")


def parse_translation(domain: str, text: str, deadline: Deadline) -> Translation:
    """Return the problem in the model reply `text`, validated against `domain` before `deadline`.

    Raises ValueError with a message suitable as feedback to the model.
    """
    problem_text = _extract_problem(text, deadline)
    try:
        problem = parse_pddl_problem(domain, problem_text, deadline)
    except InvalidRequest as error:
        raise ValueError(error.detail) from None
    if not (goals := tuple(map(str, problem.goal.conditions))):
        raise ValueError("the problem's :goal is empty")
    scene = get_scene(problem)
    init = [str(Atom(*fact)) for fact in scene.initial_facts]
    init += [str(create_value_fact(*entry)) for entry in scene.function_values.items()]
    objects = format_typed_list(dict(sorted(scene.objects.items())))
    canonical_form = (
        f"(:objects {objects}) (:init {' '.join(sorted(init))}) (:goal (and {' '.join(sorted(goals))}))"
    )
    return Translation(
        goals,
        confidence=DEFAULT_CONFIDENCE,
        source="model",
        problem=problem_text,
        canonical_form=canonical_form,
    )


def _extract_problem(text: str, deadline: Deadline) -> str:
    """Return the last problem definition in `text`, without trailing prose.

    A model may repeat the example first.
    """
    if not (starts := [match.start() for match in _PROBLEM_START.finditer(text)]):
        raise ValueError("the answer contains no `(define (problem NAME) ...)`")
    remainder = text[starts[-1] :].partition("```")[0].rstrip()
    for end in iter_list_ends(remainder):
        deadline.raise_if_expired()
        # If more PDDL follows, the parentheses are unbalanced; the parser reports the line.
        if not _PDDL_CONTINUATION.match(remainder, end):
            return remainder[:end]
    return remainder
