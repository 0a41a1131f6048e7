"""Repairs an invalid plan, keeping its useful actions."""

from collections.abc import Sequence
from contextlib import suppress

from groundplan.errors import NoPlan
from groundplan.logic.atoms import Action
from groundplan.logic.world import S
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.planner import complete_plan
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.deadline import Deadline


def repair_plan(problem: Problem[S], plan: Sequence[Action], deadline: Deadline) -> list[Action]:
    """Return a valid plan for `problem` based on `plan`.

    Missing preconditions are achieved, inapplicable actions are dropped, and search achieves the remaining
    goals.
    """
    means_ends = MeansEndsSearch(problem, deadline)
    root = SearchNode(means_ends.heuristic.get_initial_state())
    prefix = means_ends.perform_actions(root, plan)
    if not problem.goal.ordered_goals:
        return complete_plan(means_ends, prefix).extract_plan()
    with suppress(NoPlan):  # `plan` may have made a skipped stage unreachable.
        return complete_plan(means_ends, prefix).extract_plan()
    return complete_plan(means_ends, root).extract_plan()
