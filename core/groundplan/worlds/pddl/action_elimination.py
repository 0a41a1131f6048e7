"""Greedy action elimination for the plans of greedy searches.

It runs on the grounded task, where a step is cheap to simulate.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from groundplan.runtime.deadline import Deadline


def eliminate_actions(task: Any, plan: list[Any], deadline: Deadline) -> list[Any]:
    """Return `plan` without redundant operators.

    Each step is removed, together with the later steps that become inapplicable, if the goal of `task` still
    holds. Stops at `deadline`.
    """
    offsets = [0, *accumulate(task.variables.ranges)]

    def encode_assignments(assignments: Iterable[tuple[int, int]]) -> int:
        return sum(1 << offsets[variable] + value for variable, value in set(assignments) if value >= 0)

    def encode_operator(operator: Any) -> tuple[int, int, int, Any]:
        preconditions = encode_assignments(
            [*operator.prevail, *((variable, old) for variable, old, _, _ in operator.pre_post)]
        )
        effects = [(variable, new) for variable, _, new, _ in operator.pre_post]
        cleared = sum((1 << offsets[variable + 1]) - (1 << offsets[variable]) for variable in dict(effects))
        return preconditions, ~cleared, encode_assignments(effects), operator

    steps, goal = list(map(encode_operator, plan)), encode_assignments(task.goal.pairs)
    start, index = encode_assignments(enumerate(task.init.values)), 0
    while index < len(steps) and deadline.remaining_s > 0:
        state, kept = start, []
        for later_step in steps[index + 1 :]:
            if state & later_step[0] == later_step[0]:
                state = state & later_step[1] | later_step[2]
                kept.append(later_step)
        if state & goal == goal:
            steps[index:] = kept
        else:
            start, index = start & steps[index][1] | steps[index][2], index + 1
    return [operator for *_, operator in steps]
