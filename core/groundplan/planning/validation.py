"""Validates a plan by executing it under a world's rules."""

from collections.abc import Sequence

from groundplan.logic.atoms import Action
from groundplan.logic.goal import GoalStage, RequiredAction
from groundplan.logic.verdict import Verdict, create_accepted_verdict, create_rejected_verdict
from groundplan.logic.world import PreconditionError, S
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.deadline import Deadline


def validate_plan(
    problem: Problem[S], plan: Sequence[Action], deadline: Deadline
) -> tuple[Verdict, SearchNode[S]]:
    """Execute `plan` on `problem`.

    Return the verdict and the last node reached, which precedes the failing step if there is one.
    """
    node = SearchNode(problem.scene.initial_state)
    if fact := problem.find_forbidden_fact(node.state):
        return create_rejected_verdict(None, f"{fact} is to be avoided, but holds from the start"), node
    for index, action in enumerate(plan):
        deadline.raise_if_expired()
        try:
            node = problem.apply_action(node, action)
        except PreconditionError as error:
            return create_rejected_verdict(index, error.reason), node
    return validate_final_state(problem, node), node


def validate_final_state(problem: Problem[S], node: SearchNode[S]) -> Verdict:
    """Return the verdict on a plan that executed completely and ended at `node`, by testing the goal of
    `problem`.
    """
    unsatisfied = problem.find_unsatisfied_goal(node)
    if unsatisfied is None:
        return create_accepted_verdict(
            problem.scene.get_assumptions(node.extract_plan(), node.state, problem.get_goal_facts(node.state))
        )
    if isinstance(unsatisfied, GoalStage):
        return create_rejected_verdict(None, _describe_unreached_stage(problem, node))
    if isinstance(unsatisfied, RequiredAction):
        order = (
            f" after {problem.goal.must_do[node.completed_required_count - 1]}"
            if node.completed_required_count
            else ""
        )
        return create_rejected_verdict(None, f"the plan never performs {unsatisfied}{order}")
    return create_rejected_verdict(None, f"{unsatisfied} does not hold at the end")


def _describe_unreached_stage(problem: Problem[S], end: SearchNode[S]) -> str:
    """Return the rejection reason for the first stage of `problem` that the path to `end` does not reach."""
    goal, index = problem.goal, problem.count_reached_stages(end)
    stage = goal.ordered_goals[index]
    node = next(node for node in end.get_path() if problem.count_reached_stages(node) == index)
    if not problem.find_unsatisfied_condition(node.state, stage) and (
        achiever := problem.find_early_achiever(node, index)
    ):
        return (
            f"ordered_goals[{index}] is achieved early: {achiever.action} makes {stage} true "
            f"before {goal.ordered_goals[index - 1]}"
        )
    verb = "never hold together" if len(stage.conditions) > 1 else "never holds"
    order = f" after {goal.ordered_goals[index - 1]}" if index else ""
    return f"ordered_goals[{index}] is not reached: {stage} {verb}{order}"
