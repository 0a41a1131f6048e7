"""Records planner demonstrations, which train and evaluate the graph encoder."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

from groundplan.episodes.belief import Belief
from groundplan.episodes.simulator import Simulator
from groundplan.errors import NoPlan
from groundplan.logic.observation import Observation
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.registry import WORLDS

_STEP_TIMEOUT_S = 60


class DemonstrationStep(NamedTuple):
    """One step of a demonstration: the observation, the updated belief and the selected action."""

    observation: Observation
    belief: Belief
    action: str


def record_demonstration(
    task: Simulator, initial_actions: Sequence[str] = (), limit: int | None = None
) -> list[DemonstrationStep]:
    """Run `initial_actions` and then the planner on a copy of `task`, and return the steps.

    Returns an empty list if the goal is not reached within `limit` steps (default: `task.step_limit`).
    """
    world = WORLDS[task.world].create_world()
    simulator, belief = (
        deepcopy(task),
        Belief.from_goal(world, task.goal, Deadline.from_timeout(_STEP_TIMEOUT_S)),
    )
    steps: list[DemonstrationStep] = []
    while not simulator.is_won:
        if len(steps) == (limit or task.step_limit):
            return []
        last_action = steps[-1].action if steps else None
        observation = Observation(simulator.observation, list(simulator.valid_actions), last_action)
        updated_belief = belief = belief.update_state(
            observation, deadline := Deadline.from_timeout(_STEP_TIMEOUT_S)
        )
        if len(steps) < len(initial_actions):
            action = initial_actions[len(steps)]
        else:
            try:
                action, belief = belief.plan_next_action(observation.valid_actions, deadline)
            except NoPlan:
                return []
        steps.append(DemonstrationStep(observation, updated_belief, action))
        simulator.step(action)
    return steps
