"""Decides a goal on which best-first search stalls, by searching only its interacting conditions."""

from groundplan.logic.atoms import Fact
from groundplan.logic.goal import RequiredAction
from groundplan.logic.world import S
from groundplan.planning.conflicts import GoalConditions, create_no_plan_error, create_subset_search
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.problem import SearchNode
from groundplan.planning.search import BestFirstSearch, achieve_goals_greedily

_MAX_EXPANSIONS_PER_PROBE = 80
_MAX_EXPANSIONS_PER_CORE = 5000
_MAX_CORE_SIZE = 8
# Divided evenly among the subsets of the core's conditions.
_MAX_CORE_NODES = 256


def solve_conflict_core(means_ends: MeansEndsSearch[S], start: SearchNode[S]) -> SearchNode[S] | None:
    """Return a solution of the problem of `means_ends` that extends `start`, or None if it stays undecided.

    The conflict core is a minimal subset of the goal's conditions that a short search fails on. A search with
    limited width solves it. If that plan does not combine with the other conditions, the core grows.

    Raises:
        NoPlan: The width-limited search is exhausted.
    """
    problem, deadline = means_ends.problem, means_ends.deadline
    conditions: GoalConditions = list(dict.fromkeys((*problem.goal.facts, *problem.goal.must_do)))
    core = _find_conflict_core(means_ends, start, conditions)
    while len(core) <= _MAX_CORE_SIZE:
        search = BestFirstSearch(
            create_subset_search(problem, core, deadline), start, _MAX_CORE_NODES >> len(core)
        )
        if not (core_solution := search.expand_nodes(_MAX_EXPANSIONS_PER_CORE)):
            if search.is_exhausted:
                raise create_no_plan_error(
                    core,
                    "achieving one undoes or blocks another in every order tried; "
                    "the search was limited, so a plan may still exist",
                )
            break
        others = [condition for condition in conditions if condition not in core]
        prepared = achieve_goals_greedily(create_subset_search(problem, others, deadline), start)
        core_plan = core_solution.extract_plan()[len(start.extract_plan()) :]
        for node in (core_solution, means_ends.perform_actions(prepared, core_plan)):
            if solution := BestFirstSearch(means_ends, node).expand_nodes(_MAX_EXPANSIONS_PER_PROBE):
                return solution
        names = {name for condition in core for name in _get_arguments(condition)}
        core = [*core, *([other for other in others if names.intersection(_get_arguments(other))] or others)]
    return None


def _find_conflict_core(
    means_ends: MeansEndsSearch[S], start: SearchNode[S], conditions: GoalConditions
) -> GoalConditions:
    """Remove ever smaller blocks of `conditions` for as long as a short search from `start` still fails."""
    core, block_size = list(conditions), len(conditions)
    while block_size > 1:
        block_size, index = block_size // 2, 0
        while index < len(core):
            rest = core[:index] + core[index + block_size :]
            search = BestFirstSearch(
                create_subset_search(means_ends.problem, rest, means_ends.deadline), start
            )
            if search.expand_nodes(_MAX_EXPANSIONS_PER_PROBE + len(rest)):
                index += block_size
            else:
                core = rest
    return core


def _get_arguments(condition: Fact | RequiredAction) -> tuple[str, ...]:
    if isinstance(condition, Fact):
        return condition.args
    return tuple(name for option in condition.options for name in option.args)
