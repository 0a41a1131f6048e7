"""The verdict on a trajectory: a replay of its actions in a simulation that no solver has used."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from groundplan.api.trajectories import TrajectoryStep
from groundplan.control.expressions import Values
from groundplan.control.programs import (
    CompiledStage,
    Violation,
    compute_penalty,
    create_violation_error,
    find_violation,
)
from groundplan.control.solvers import IDLE_STEP_COUNT, ControlProblem, Solution
from groundplan.errors import TooLarge
from groundplan.runtime.deadline import Deadline

_DECIMALS = 5
_MAX_STEP_VALUES = 250_000


def replay_solution(problem: ControlProblem, solution: Solution, deadline: Deadline) -> list[Values]:
    """Apply `solution` to the simulation of `problem`, and return the initial state and each later one.

    Raises NoTrajectory unless all of these hold:
    - Each step satisfies the scene's safety rules and the path constraints of its stage.
    - The subgoal constraints of each stage held at some step before a later stage began.
    - The goal holds after the last action, and again after `IDLE_STEP_COUNT` idle steps, which satisfy the
      safety rules and the request's path constraints.
    """
    simulation, stages = problem.simulation, problem.stages
    _check_actions(problem, solution)
    states = [simulation.get_values()]
    stage_index, is_subgoal_met = 0, False
    for step, (action, next_index) in enumerate(zip(solution.actions, solution.stage_indices, strict=True)):
        deadline.raise_if_expired()
        if next_index != stage_index:
            _check_subgoals(stages[stage_index + is_subgoal_met : next_index], states[-1], step - 1)
            stage_index, is_subgoal_met = next_index, False
        stage = stages[stage_index]
        simulation.apply_action(action)
        states.append(values := simulation.get_values())
        if violation := simulation.find_safety_violation() or find_violation(stage.path_constraints, values):
            raise create_violation_error(stage.definition.name, violation, step)
        is_subgoal_met = is_subgoal_met or not find_violation(stage.subgoal_constraints, values)
    last_step, stage_name = len(solution.actions) - 1, stages[stage_index].definition.name
    if not simulation.has_goal:  # Otherwise reaching the goal makes the remaining stages unnecessary.
        _check_subgoals(stages[stage_index + is_subgoal_met :], states[-1], last_step)
    if violation := problem.find_goal_violation():
        raise create_violation_error(stage_name, violation, last_step)
    idle_action = simulation.get_idle_action(solution.actions[-1])
    for _ in range(IDLE_STEP_COUNT):
        simulation.apply_action(idle_action)
        values = simulation.get_values()
        if violation := simulation.find_safety_violation() or find_violation(
            problem.path_constraints, values
        ):
            break
    if violation := violation or problem.find_goal_violation():
        name = f"{violation.constraint}, after {IDLE_STEP_COUNT} idle steps"
        raise create_violation_error(stage_name, violation._replace(constraint=name))
    return states


def _check_actions(problem: ControlProblem, solution: Solution) -> None:
    step_count, max_steps = len(solution.actions), problem.simulation.max_steps
    violations = (
        Violation("at least 1 action", 1 - step_count),
        Violation(f"at most {max_steps} actions", step_count - max_steps),
        Violation("finite actions", int(np.count_nonzero(~np.isfinite(solution.actions)))),
    )
    for violation in violations:
        if violation.amount > 0:
            raise create_violation_error(problem.stages[-1].definition.name, violation)


def _check_subgoals(stages: Sequence[CompiledStage], values: Values, step: int) -> None:
    for stage in stages:
        if stage.definition.on_step_limit == "fail" and (
            violation := find_violation(stage.subgoal_constraints, values)
        ):
            raise create_violation_error(stage.definition.name, violation, step if step >= 0 else None)


def describe_steps(
    problem: ControlProblem, solution: Solution, states: Sequence[Values]
) -> list[TrajectoryStep]:
    """Return the costs, keypoints and joints of `states`, the result of replaying `solution` to `problem`.

    Raises TooLarge if they have too many values for a response.
    """
    joint_names = [name for name, value in states[0].items() if not np.ndim(value)]
    keypoint_names = [
        name for name, value in states[0].items() if np.ndim(value) and problem.simulation.is_position(name)
    ]
    if (count := len(states) * (len(joint_names) + len(keypoint_names))) > _MAX_STEP_VALUES:
        cause = f"the steps have {count} keypoints and joints in total; the limit is {_MAX_STEP_VALUES}"
        raise TooLarge(f"include_steps: {cause}", field="include_steps")
    steps = []
    for stage_index, values in zip([solution.stage_indices[0], *solution.stage_indices], states, strict=True):
        stage, costs = problem.stages[stage_index], defaultdict[str, float](float)
        for term in stage.costs:
            costs[term.name] += term.weight * float(term.expression.evaluate(values))
        steps.append(
            TrajectoryStep(
                stage=stage_index,
                costs=_round_values(costs, costs),
                subgoal_violation=round(float(compute_penalty(stage.subgoal_constraints, values)), _DECIMALS),
                keypoints=_round_values(values, keypoint_names),
                joints=_round_values(values, joint_names),
            )
        )
    return steps


def _round_values(values: Values, names: Iterable[str]) -> dict[str, Any]:
    return {name: np.round(values[name], _DECIMALS).tolist() for name in names}
