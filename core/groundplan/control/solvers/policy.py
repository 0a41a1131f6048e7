"""Runs a policy that an Eureka recipe trained, until the goal holds."""

import numpy as np

from groundplan.control.cartesian import CartesianSimulation
from groundplan.control.expressions import Array
from groundplan.control.programs import Violation, create_violation_error
from groundplan.control.solvers import IDLE_STEP_COUNT, ControlProblem, Solution
from groundplan.errors import create_field_error
from groundplan.runtime.deadline import Deadline


def solve_program(problem: ControlProblem, deadline: Deadline) -> Solution:
    """Return the actions of `problem.policy`, up to the first state in which the goal outlasts idle steps.

    Raises NoTrajectory if there is no such state within the stage's step limit, or TimedOut at `deadline`.
    """
    simulation, policy, stage = problem.simulation, problem.policy, problem.stages[0].definition
    if policy is None or not isinstance(simulation, CartesianSimulation):
        raise create_field_error("solver", "`policy` needs a Meta-World scene and a policy for its task")
    action_repeat = policy.metadata.action_repeat
    actions: list[Array] = []
    values = previous_values = simulation.get_values()
    violation: Violation | None = Violation("the stage's max_steps allows an action", 1)
    for _ in range(min(stage.max_steps, simulation.max_steps) // action_repeat):
        deadline.raise_if_expired()
        action = policy.compute_action(values, previous_values)
        for _ in range(action_repeat):
            simulation.apply_planning_action(action)
            actions.append(action)
        values, previous_values = simulation.get_values(), values
        violation = problem.find_goal_violation() or _find_idle_violation(problem, simulation, action)
        if not violation:
            return Solution(np.array(actions), [0] * len(actions))
    assert violation
    raise create_violation_error(stage.name, violation, len(actions) - 1 if actions else None)


def _find_idle_violation(
    problem: ControlProblem, simulation: CartesianSimulation, last_action: Array
) -> Violation | None:
    """Return the goal violation after the verdict's idle steps, and restore the state of `simulation`."""
    state, idle_action = simulation.save_state(), simulation.get_idle_action(last_action)
    for _ in range(IDLE_STEP_COUNT):
        simulation.apply_planning_action(idle_action)
    violation = problem.find_goal_violation()
    simulation.restore_state(state)
    return violation
