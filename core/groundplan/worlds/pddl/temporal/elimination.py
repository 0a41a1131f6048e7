"""Greedy action elimination for temporal and numeric plans, which have no grounded task to run it on."""

from collections.abc import Sequence
from contextlib import suppress

from groundplan.logic.world import PreconditionError
from groundplan.planning.problem import SearchNode
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.notation import ScheduledStep
from groundplan.worlds.pddl.problem import PddlProblem


def remove_redundant_steps(
    problem: PddlProblem, plan: Sequence[ScheduledStep], deadline: Deadline
) -> list[ScheduledStep]:
    """Return `plan` without the steps that `problem` does not need, as far as found by `deadline`.

    Each step is removed, with the later steps that become inapplicable, if the goal still holds. Steps run
    one after another and without a clock, so the caller must validate the result.
    """
    steps, start, index = list(plan), SearchNode(problem.scene.initial_state), 0
    with suppress(PreconditionError):  # The rest of a plan whose steps must overlap is kept.
        while index < len(steps):
            node, kept = start, []
            for step in steps[index + 1 :]:
                if deadline.remaining_s <= 0:
                    return steps
                with suppress(PreconditionError):
                    node = problem.apply_action(node, step)
                    kept.append(step)
            if problem.find_unsatisfied_goal(node) is None:
                steps[index:] = kept
            else:
                start, index = problem.apply_action(start, steps[index]), index + 1
    return steps
