"""Derives subgoals from a plan, and validates subgoals by achieving them in order."""

from collections.abc import Sequence

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.verdict import Verdict, create_rejected_verdict
from groundplan.logic.world import S
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.planner import complete_plan, find_solution_node
from groundplan.planning.problem import Problem, SearchNode
from groundplan.planning.validation import validate_final_state
from groundplan.runtime.deadline import Deadline

Subgoal = Fact | Action


def find_subgoals(problem: Problem[S], deadline: Deadline) -> list[Subgoal]:
    """Plan for `problem` and return the primary effect of each action.

    An action remains in the result if no fact is equivalent to it.
    """
    return _derive_subgoals(MeansEndsSearch(problem, deadline), find_solution_node(problem, deadline))


def clean_up_subgoals(problem: Problem[S], subgoals: Sequence[Subgoal], deadline: Deadline) -> list[Subgoal]:
    """Return the valid `subgoals` of `problem` without redundant steps, and with their side effects reverted.

    They are unchanged if the plan that achieves them has neither.
    """
    means_ends = MeansEndsSearch(problem, deadline)
    node, _ = achieve_subgoals(means_ends, subgoals)
    cleaned_node = complete_plan(means_ends, node)
    if cleaned_node.extract_plan() == node.extract_plan():
        return list(subgoals)
    return _derive_subgoals(means_ends, cleaned_node)


def _derive_subgoals(means_ends: MeansEndsSearch[S], final_node: SearchNode[S]) -> list[Subgoal]:
    problem, scene = means_ends.problem, means_ends.problem.scene
    stage_facts = {fact for stage in problem.goal.ordered_goals for fact in stage.facts}
    listed_goals = [fact for fact in problem.goal.all_facts if len(fact.args) == 1 or fact in stage_facts]
    subgoals: list[Subgoal] = []
    for before, action, after in final_node.iter_transitions():
        fact = (
            scene.get_primary_effect(before.state, action)
            if after.completed_required_count == before.completed_required_count
            else None
        )
        reached = _achieve_subgoal(means_ends, before, fact) if fact else None
        is_equivalent = reached is not None and (
            (reached.parent is before and reached.action == action)
            or reached.state.get_key() == after.state.get_key()
        )
        subgoals.append(fact if fact and is_equivalent else action)
        subgoals += [
            goal
            for goal in listed_goals
            if goal != subgoals[-1]
            and scene.evaluate_fact(after.state, goal)
            and not scene.evaluate_fact(before.state, goal)
        ]
    return subgoals


def validate_subgoals(problem: Problem[S], subgoals: Sequence[Subgoal], deadline: Deadline) -> Verdict:
    """Return the verdict on achieving `subgoals` in order and then testing the goal of `problem`."""
    means_ends = MeansEndsSearch(problem, deadline)
    node, achieved_count = achieve_subgoals(means_ends, subgoals)
    if achieved_count < len(subgoals):
        return create_rejected_verdict(
            achieved_count, means_ends.failure_reason or f"no action brings about {subgoals[achieved_count]}"
        )
    return validate_final_state(problem, node)


def achieve_subgoals(
    means_ends: MeansEndsSearch[S], subgoals: Sequence[Subgoal]
) -> tuple[SearchNode[S], int]:
    """Achieve `subgoals` in order until one is unreachable. Return the last node and the number achieved."""
    node = SearchNode(means_ends.heuristic.get_initial_state())
    for index, subgoal in enumerate(subgoals):
        means_ends.failure_reason = None
        reached = _achieve_subgoal(means_ends, node, subgoal)
        if reached is None:
            return node, index
        node = reached
    return node, len(subgoals)


def _achieve_subgoal(
    means_ends: MeansEndsSearch[S], node: SearchNode[S], subgoal: Subgoal
) -> SearchNode[S] | None:
    if isinstance(subgoal, Action):
        return next(means_ends.perform_action(node, subgoal), None)
    return next(means_ends.achieve_fact(node, subgoal), None)
