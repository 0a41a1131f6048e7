"""The simulation protocol. Each module or subpackage is named after a value of `scene.simulator`, and has a
function `create_simulation(request)`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundplan.api.cost_programs import CostProgram, SolverName
from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.expressions import Array, Values
from groundplan.control.programs import Violation


class Proposal(NamedTuple):
    """A cost program and the solver for it. The request's `solver` takes precedence."""

    program: CostProgram
    solver: SolverName


class Simulation(ABC):
    """One scene in a physics simulator. The same actions from the same state give the same result."""

    step_duration_s: float
    max_steps: int
    """The maximum number of actions in a trajectory."""
    default_solver: SolverName
    """The solver for programs from a request or a model."""
    has_goal: bool
    """Whether the scene or the request's plan defines a goal, which `find_goal_violation` tests."""

    @abstractmethod
    def get_values(self) -> Values:
        """Return a copy of the current variables by identifier: keypoints of shape (3,), joints as scalars.

        The keypoint `hand` is the grasp centre of the gripper.
        """

    @abstractmethod
    def apply_action(self, action: Array) -> None:
        """Advance the simulation by one step with `action`."""

    @abstractmethod
    def get_idle_action(self, last_action: Array) -> Array:
        """Return the action that holds the arm still after `last_action`, with the same gripper command."""

    @abstractmethod
    def save_state(self) -> Any:
        """Return a snapshot for `restore_state`."""

    @abstractmethod
    def restore_state(self, state: Any) -> None:
        """Return to the snapshot `state`."""

    @abstractmethod
    def find_goal_violation(self) -> Violation | None:
        """Return an unmet part of the goal in the current state, or None. It does not depend on any costs."""

    def find_safety_violation(self) -> Violation | None:
        """Return a rule of the scene that the last step broke, such as a collision or a thrown object."""
        return None

    @abstractmethod
    def render_frame(self, width: int, height: int) -> NDArray[np.uint8]:
        """Return an RGB image of the current state, of shape (`height`, `width`, 3)."""

    @abstractmethod
    def propose_programs(self) -> Iterator[Proposal]:
        """Yield template programs for the goal, the most promising first.

        The simulation is in its initial state whenever the generator runs.
        """

    def describe_variables(self) -> dict[str, str]:
        """Return a short description of the variables that need one, by name, for a model's prompt."""
        return {}

    def is_position(self, name: str) -> bool:
        """Return whether the vector variable `name` is a position, as opposed to a direction or a size."""
        return True

    def build_plan_fields(self) -> dict[str, Any] | None:
        """Return the fields of a `/v1/plan` request for this scene, except `instruction`.

        None means that the scene has no symbolic description.
        """
        return None

    def close(self) -> None:  # noqa: B027
        """Release any resources, such as a renderer."""


def create_simulation(request: TrajectoryRequest) -> Simulation:
    """Return a new simulation in the initial state of `request.scene`, with the goal of `request.plan`.

    Raises InvalidRequest if the scene or the plan is invalid.
    """
    simulation: Simulation = import_module(f"{__name__}.{request.scene.simulator}").create_simulation(request)
    return simulation
