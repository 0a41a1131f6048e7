"""The protocol of a simulation whose hand follows Cartesian targets, which the motion solvers require."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundplan.control.expressions import Array, Values
from groundplan.control.simulators import Simulation

APPROACH_AXIS = "hand_approach_axis"
"""The variable for the unit vector from the wrist towards the fingertips."""
CLOSING_AXIS = "hand_closing_axis"
"""The variable for the unit vector along which the fingers move."""
_DOWNWARD_ROTATION = np.diag([-1.0, 1.0, -1.0])


class HandPose(NamedTuple):
    """The `position` of the keypoint `hand`, and a `rotation` matrix whose columns are the normal, closing
    and approach axes. Both may have leading batch axes.
    """

    position: Array
    rotation: Array


def create_hand_rotation(closing_axis: Array, approach_axis: Array) -> Array:
    """Return the `HandPose.rotation` for the orthogonal unit vectors `closing_axis` and `approach_axis`."""
    return np.column_stack([np.cross(closing_axis, approach_axis), closing_axis, approach_axis])


class HandTarget(NamedTuple):
    """The pose that the hand moves toward. A `rotation` of None keeps the current orientation."""

    position: Array
    rotation: Array | None
    is_gripper_closed: bool


class Prediction(NamedTuple):
    """The outcome of sampled motions, with the batch shape (sample count, step count).

    `safety_violations` is positive where a step breaks a safety rule of the scene, and 0 elsewhere.
    """

    values: Values
    safety_violations: Array


class CartesianSimulation(Simulation):
    """A simulation of an arm that is commanded by the position of its hand."""

    workspace: tuple[Array, Array]
    """The lower and upper bounds of `hand`."""
    max_hand_speed: float = 0.5
    """In metres per second."""
    gripper_step_count: int
    """The number of steps in which the gripper opens or closes."""
    can_rotate_hand: bool = False
    """If true, `APPROACH_AXIS` and `CLOSING_AXIS` are variables."""

    @abstractmethod
    def compute_action(self, target: HandTarget) -> Array:
        """Return the action that moves `hand` toward `target` for one step, at a limited speed."""

    def get_hand_pose(self, values: Values) -> HandPose:
        """Return the pose of the hand in `values`, a result of `get_values` for the current state."""
        return HandPose(values["hand"], _DOWNWARD_ROTATION)

    def compute_reach_violation(self, positions: Array) -> Array:
        """Return the distance by which each of `positions` is outside the hand's reach; negative inside
        it.
        """
        low, high = self.workspace
        violation: Array = np.maximum(low - positions, positions - high).max(axis=-1)
        return violation

    def list_attached_variables(self, keypoint: str) -> tuple[Sequence[str], Sequence[str]]:
        """Return the keypoints, and the direction vectors, that move rigidly with `keypoint`."""
        return [keypoint], []

    def apply_planning_action(self, action: Array) -> None:
        """Reach the same state as `apply_action`. An override omits work that only a replay needs."""
        self.apply_action(action)

    def predict_motions(self, hand_positions: Array, grippers: NDArray[np.bool_]) -> Prediction:
        """Return the outcome of each sampled motion from the current state, which does not change.

        `hand_positions` (sample count, step count, 3) and `grippers` (sample count, step count) are the
        hand targets, with True for a closed gripper. An override may approximate the physics.
        """
        state = self.save_state()
        states, safety_violations = [], np.zeros(grippers.shape)
        for sample_index, step_index in np.ndindex(grippers.shape):
            if step_index == 0:
                self.restore_state(state)
            index = sample_index, step_index
            target = HandTarget(hand_positions[index], None, bool(grippers[index]))
            self.apply_planning_action(self.compute_action(target))
            states.append(self.get_values())
            if violation := self.find_safety_violation():
                safety_violations[index] = violation.amount
        self.restore_state(state)
        values = {
            name: np.reshape([values[name] for values in states], grippers.shape + np.shape(value))
            for name, value in states[0].items()
        }
        return Prediction(values, safety_violations)
