"""Greedy action elimination: removes redundant actions from a plan."""

from contextlib import suppress

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.world import PreconditionError, S
from groundplan.planning.problem import Problem, SearchNode
from groundplan.runtime.deadline import Deadline

Step = tuple[Action, Fact | None, int]
"""An action, the goal fact of which it is the plan's last achiever, and the stage count after it."""


def eliminate_redundant_actions(
    problem: Problem[S], node: SearchNode[S], deadline: Deadline
) -> SearchNode[S]:
    """Return the final node of a plan for `problem` without the redundant actions of the plan that ends at
    `node`.

    Each attempt removes one action and the later actions that become inapplicable, until no attempt succeeds.
    """
    path, steps = node.get_path(), _annotate_steps(problem, node)
    index = consecutive_kept_count = 0
    while consecutive_kept_count < len(steps):
        deadline.raise_if_expired()
        index %= len(steps)
        if shorter := _replay_without_first_step(problem, path[index], steps[index:]):
            path, steps, consecutive_kept_count = shorter.get_path(), _annotate_steps(problem, shorter), 0
        else:
            index, consecutive_kept_count = index + 1, consecutive_kept_count + 1
    return path[-1]


def _replay_without_first_step(
    problem: Problem[S], node: SearchNode[S], steps: list[Step]
) -> SearchNode[S] | None:
    for position, (action, goal, stage_count) in enumerate(steps):
        if position:
            with suppress(PreconditionError):
                node = problem.apply_action(node, action)
        # Stopping at the first lost goal keeps action elimination close to linear time.
        if goal and not problem.scene.evaluate_fact(node.state, goal):
            return None
        if stage_count and problem.count_reached_stages(node) < stage_count:
            return None
    return None if problem.find_unsatisfied_goal(node) else node


def _annotate_steps(problem: Problem[S], node: SearchNode[S]) -> list[Step]:
    scene, plan = problem.scene, list(node.iter_transitions())
    last_achievers = {
        scene.get_primary_effect(before.state, action): i for i, (before, action, _) in enumerate(plan)
    }
    # Facts about the robot also become true as side effects, so no step is treated as their last achiever.
    facts = [fact for fact in problem.goal.facts if scene.robot not in fact.args]
    # A negated location is achieved by moving the object elsewhere, so the step's primary effect differs from
    # the goal.
    last_moves = {fact.args[0]: i for fact, i in last_achievers.items() if fact and len(fact.args) == 2}
    departures = (
        f
        for f in facts
        if not f.positive and len(f.args) == 2 and not scene.evaluate_fact(scene.initial_state, f)
    )
    goals = {last_moves.get(fact.args[0]): fact for fact in departures}
    goals |= {last_achievers.get(fact): fact for fact in facts}
    return [
        (action, goals.get(index), problem.count_reached_stages(after))
        for index, (_, action, after) in enumerate(plan)
    ]
