"""The planning pipeline: consistency check, search, action elimination and side-effect cleanup."""

from dataclasses import replace

from groundplan.errors import NoPlan
from groundplan.logic.atoms import Action
from groundplan.logic.world import S
from groundplan.planning.action_elimination import eliminate_redundant_actions
from groundplan.planning.conflict_core import solve_conflict_core
from groundplan.planning.conflicts import (
    check_goal_conflicts,
    check_goal_consistency,
    create_unreachable_error,
)
from groundplan.planning.grounding import GoalGrounder
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.problem import Problem, SearchNode
from groundplan.planning.search import BestFirstSearch, achieve_goals_greedily
from groundplan.planning.side_effect_cleanup import revert_side_effects
from groundplan.planning.stages import Solution, StagePlanner
from groundplan.runtime.deadline import Deadline

# A search retains its frontier, so the expansion limit bounds its memory.
_MAX_EXPANSIONS = 100_000
_MAX_EXPANSIONS_BEFORE_CORE = 250
# Each expansion evaluates the whole goal, which dominates the cost for a large goal.
_GREEDY_PASS_THRESHOLD = 20
_MAX_EXPANSIONS_AFTER_GREEDY_PASS = 20


def find_plan(problem: Problem[S], deadline: Deadline) -> list[Action]:
    """Return a plan for `problem`.

    Raise NoPlan if the goal is unreachable, or TimedOut at `deadline` or the expansion limit.
    """
    return find_solution_node(problem, deadline).extract_plan()


def find_solution_node(problem: Problem[S], deadline: Deadline) -> SearchNode[S]:
    """Return the final search node of a plan for `problem`. Raises as `find_plan` does."""
    means_ends = MeansEndsSearch(problem, deadline)
    return complete_plan(means_ends, SearchNode(means_ends.heuristic.get_initial_state()))


def complete_plan(means_ends: MeansEndsSearch[S], start: SearchNode[S]) -> SearchNode[S]:
    """Return the final node of a plan that begins with the useful actions of `start`.

    Raises as `find_plan` does.
    """
    problem, deadline = means_ends.problem, means_ends.deadline
    if problem.goal.ordered_goals:
        check_goal_consistency(problem)
        problem, node = StagePlanner(problem, _solve_final_goal, deadline).find_solution(start)
    else:
        problem, node = _solve_final_goal(problem, start, deadline)
    return revert_side_effects(problem, node, deadline) if problem.scene.is_complete else node


def _solve_final_goal(problem: Problem[S], start: SearchNode[S], deadline: Deadline) -> Solution[S]:
    """Extend `start`, which has reached all stages of `problem`, and remove the redundant actions."""
    check_goal_consistency(problem)
    if problem.goal.formulas:
        return _solve_with_grounding(problem, start, deadline)
    means_ends = MeansEndsSearch(problem, deadline)
    search = BestFirstSearch(means_ends, start)
    if len(search.fewest_unsatisfied) > _GREEDY_PASS_THRESHOLD:
        greedy_search = BestFirstSearch(means_ends, achieve_goals_greedily(means_ends, start))
        search = greedy_search if greedy_search.expand_nodes(_MAX_EXPANSIONS_AFTER_GREEDY_PASS) else search
    if not search.expand_nodes(20 + 4 * len(search.fewest_unsatisfied)):
        # The first short search almost always succeeds. Look for a goal conflict before starting a long one.
        check_goal_conflicts(problem, search.fewest_unsatisfied, deadline)
        if not search.expand_nodes(_MAX_EXPANSIONS_BEFORE_CORE) and not search.is_exhausted:
            search.solution = solve_conflict_core(means_ends, start)
        search.expand_nodes(_MAX_EXPANSIONS)
    if search.solution is None:
        raise (
            create_unreachable_error(search.fewest_unsatisfied)
            if search.is_exhausted
            else deadline.create_timeout_error()
        )
    return Solution(problem, eliminate_redundant_actions(problem, search.solution, deadline))


def _solve_with_grounding(problem: Problem[S], start: SearchNode[S], deadline: Deadline) -> Solution[S]:
    """Plan for each grounding of the formulas in turn.

    A failure excludes all groundings with the same conflicting facts.
    """
    grounder, cause = GoalGrounder(problem, start.state, deadline), "every choice contradicts the other goals"
    while (facts := grounder.select_facts()) is not None:
        try:
            grounded_problem = Problem(problem.scene, replace(problem.goal, facts=facts, formulas=()))
            return _solve_final_goal(grounded_problem, start, deadline)
        except NoPlan as error:
            conflicting_facts = [fact for fact in facts if str(fact) in error.extra["goals"]]
            if set(conflicting_facts) <= set(problem.goal.facts):
                raise
            grounder.add_nogood(conflicting_facts)
            cause = f"no choice works; for the last one, {error.detail}"
    raise NoPlan(
        f"no plan reaches {grounder.blocking_formula}: {cause}", goals=[str(grounder.blocking_formula)]
    )
