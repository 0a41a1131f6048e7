"""A Meta-World environment behind the simulation protocol."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from groundplan.control.cartesian import CartesianSimulation, HandTarget, Prediction
from groundplan.control.expressions import Array, Values
from groundplan.control.programs import Violation
from groundplan.control.simulators import Proposal
from groundplan.control.simulators.metaworld.environment import create_environment
from groundplan.control.simulators.metaworld.gripper import Gripper
from groundplan.control.simulators.metaworld.rollouts import RolloutModel
from groundplan.control.simulators.metaworld.templates import propose_templates
from groundplan.control.simulators.metaworld.templates.structure import describe_structure
from groundplan.control.simulators.metaworld.variables import OBJECT_NAMES, find_variables
from groundplan.control.solvers import IDLE_STEP_COUNT

MAX_EXCESS_SPEED = 0.5
"""An object that is faster than the hand by more than this, in m/s, counts as thrown."""
MAX_FALL_SPEED = 1.2
"""An object that descends faster than this, in m/s, counts as dropped. It is a fall of 7 cm."""
# Some tasks create their objects above or inside the table. These steps are exempt from the speed limits.
_SETTLING_STEP_COUNT = 16
# The wrist is welded to a mocap body by a soft constraint. It hangs below the mocap body by this distance,
_WRIST_SAG = np.array([0, 0, 0.0045])
# and the force is proportional to the distance by which it trails, which is limited to this one.
_MAX_MOCAP_LEAD = 0.15
_ACTION_DECIMALS = 4
_STATE_SPEC = mujoco.mjtState.mjSTATE_INTEGRATION
_CAMERA_AZIMUTH, _CAMERA_ELEVATION, _CAMERA_DISTANCE = 140.0, -25.0, 1.1
_CAMERA_TARGET = (0.0, 0.68, 0.15)


class _Snapshot(NamedTuple):
    physics_state: Array
    step_count: int
    values: Values
    previous_values: Values


def _limit_length(vector: Array, max_length: float) -> Array:
    return vector * (max_length / max(float(np.sqrt(vector @ vector)), max_length))


class MetaWorldSimulation(CartesianSimulation):
    """The scene of `task` and `seed`. An action is the argument of the environment's `step`."""

    default_solver = "mpc"
    has_goal = True
    max_hand_speed = 0.7
    gripper_step_count = 14

    def __init__(self, task: str, seed: int) -> None:
        self.environment = environment = create_environment(task, seed)
        self._model, self._data = environment.model, environment.data
        # `reset` can leave stale positions. `mj_forward` would also change the solver's warm start.
        mujoco.mj_kinematics(self._model, self._data)
        self.layout = find_variables(environment)
        self.step_duration_s = environment.dt
        self.max_steps = environment.max_path_length - IDLE_STEP_COUNT
        self._body_ids = np.array([keypoint.body_id for keypoint in self.layout.keypoints])
        self._offsets = np.array([keypoint.offset for keypoint in self.layout.keypoints])[..., None]
        self._wrist_position = self._data.xpos[self._model.body("hand").id]
        self._values = self._previous_values = self._read_values()
        mocap_offset = self._wrist_position + _WRIST_SAG - self._values["hand"]
        self.workspace = (environment.mocap_low - mocap_offset, environment.mocap_high - mocap_offset)
        self._gripper = Gripper(self._model, self._data)
        self._renderer: Any = None

    def get_values(self) -> Values:
        """Return the current variables."""
        return dict(self._values)

    def apply_action(self, action: Array) -> None:
        """Call the environment's `step` with `action`."""
        self.environment.step(action)
        self._update_values()

    def apply_planning_action(self, action: Array) -> None:
        """Run the physics of the environment's `step`, without its observation and its reward."""
        self.environment.set_xyz_action(action[:3])
        self._data.ctrl[:] = action[3], -action[3]
        mujoco.mj_step(self._model, self._data, self.environment.frame_skip)
        mujoco.mj_forward(self._model, self._data)
        self.environment.curr_path_length += 1
        self._update_values()

    def compute_action(self, target: HandTarget) -> Array:
        """Return the action that moves the mocap body to where it holds `hand` at `target.position`.

        The hand cannot rotate.
        """
        gripper = self._gripper.compute_closing_effort() if target.is_gripper_closed else -1.0
        lead = _limit_length(target.position - self._values["hand"], _MAX_MOCAP_LEAD)
        displacement = _limit_length(
            self._wrist_position + _WRIST_SAG + lead - self._data.mocap_pos[0],
            self.max_hand_speed * self.step_duration_s,
        )
        return (
            np.array([*(displacement / self.environment.action_scale), gripper])
            .clip(-1, 1)
            .round(_ACTION_DECIMALS)
        )

    def predict_motions(self, hand_positions: Array, grippers: NDArray[np.bool_]) -> Prediction:
        """Return the outcome of the sampled motions in `mujoco.rollout`, at one physics step per action."""
        environment = self.environment
        targets = hand_positions + (self._wrist_position + _WRIST_SAG - self._values["hand"])
        targets = targets.clip(environment.mocap_low, environment.mocap_high)
        mocap_position, step_length = self._data.mocap_pos[0], environment.action_scale
        for step_targets in targets.swapaxes(0, 1):
            step_targets[:] = step_targets.clip(mocap_position - step_length, mocap_position + step_length)
            mocap_position = step_targets
        model = self._rollout_model
        _, values = model.simulate_motions(model.get_state(), targets, np.where(grippers, 1.0, -1.0))
        names = [name for name in ("hand", *OBJECT_NAMES) if name in values]
        displacements = {name: np.diff(values[name], axis=1, prepend=values[name][:, :1]) for name in names}
        return Prediction(values, np.maximum(self._compute_speed_violation(displacements), 0))

    def list_attached_variables(self, keypoint: str) -> tuple[Sequence[str], Sequence[str]]:
        """Return the keypoints on the body of `keypoint`. The scene has no direction variables."""
        body_ids = {point.name: point.body_id for point in self.layout.keypoints}
        return [name for name, body_id in body_ids.items() if body_id == body_ids.get(keypoint)], []

    def get_idle_action(self, last_action: Array) -> Array:
        """Return the action with no displacement and the gripper command of `last_action`."""
        return np.array([0.0, 0.0, 0.0, last_action[3]])

    def save_state(self) -> _Snapshot:
        """Return a snapshot for `restore_state`."""
        state = np.empty(mujoco.mj_stateSize(self._model, _STATE_SPEC))
        mujoco.mj_getState(self._model, self._data, state, _STATE_SPEC)
        return _Snapshot(state, self.environment.curr_path_length, self._values, self._previous_values)

    def restore_state(self, state: _Snapshot) -> None:
        """Return to the snapshot `state`."""
        physics_state, self.environment.curr_path_length, self._values, self._previous_values = state
        mujoco.mj_setState(self._model, self._data, physics_state, _STATE_SPEC)
        mujoco.mj_forward(self._model, self._data)
        # `mj_forward` has overwritten the warm start, on which the last bits of the next step depend.
        mujoco.mj_setState(self._model, self._data, physics_state, _STATE_SPEC)

    def find_goal_violation(self) -> Violation | None:
        """Return a violation unless the environment's `success` flag is set in the current state."""
        _, info = self.environment.evaluate_state(self.environment._get_obs(), np.zeros(4))
        return None if info["success"] else Violation("the task's success flag", 1.0)

    def find_safety_violation(self) -> Violation | None:
        """Return a violation if an object was thrown or dropped in the last step."""
        if self.environment.curr_path_length <= _SETTLING_STEP_COUNT:
            return None
        displacements = {
            name: self._values[name] - self._previous_values[name]
            for name in ("hand", *OBJECT_NAMES)
            if name in self._values
        }
        amount = float(self._compute_speed_violation(displacements))
        return Violation("no object is thrown or dropped", amount) if amount > 0 else None

    def render_frame(self, width: int, height: int) -> NDArray[np.uint8]:
        """Return an image of the table from a fixed camera."""
        if self._renderer is None or (self._renderer.width, self._renderer.height) != (width, height):
            self.close()
            self._model.vis.global_.offwidth, self._model.vis.global_.offheight = width, height
            self._model.vis.quality.shadowsize = self._model.vis.quality.offsamples = 0
            self._renderer = mujoco.Renderer(self._model, height, width)
        camera = mujoco.MjvCamera()
        camera.azimuth, camera.elevation = _CAMERA_AZIMUTH, _CAMERA_ELEVATION
        camera.distance, camera.lookat[:] = _CAMERA_DISTANCE, _CAMERA_TARGET
        self._renderer.update_scene(self._data, camera)
        self._renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        return np.asarray(self._renderer.render(), dtype=np.uint8)

    def propose_programs(self) -> Iterator[Proposal]:
        """Yield the templates that fit the structure of the scene, once its objects have come to rest."""
        state = self.save_state()
        for _ in range(_SETTLING_STEP_COUNT):
            self.apply_planning_action(np.array([0.0, 0.0, 0.0, -1.0]))
        structure = describe_structure(self.environment, self.layout, self._values, self.workspace)
        self.restore_state(state)
        for program in propose_templates(structure):
            yield Proposal(program, "mpc")

    def describe_variables(self) -> dict[str, str]:
        """Return descriptions of the variables that every task has."""
        descriptions = {
            "hand": "the midpoint of the fingertips; the gripper points down and closes along y",
            "goal": "the task's target position",
            "gripper_opening": "the distance between the fingertips: 0.1 when open, 0.03 when closed",
            "object": "the task's object, or the handle of its mechanism",
            "second_object": "the object that `object` acts on as a tool",
        }
        return {name: text for name, text in descriptions.items() if name in self._values}

    def close(self) -> None:
        """Release the renderer."""
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    @cached_property
    def _rollout_model(self) -> RolloutModel:
        return RolloutModel(self.environment, self.layout, substep_count=1)

    def _read_values(self) -> Values:
        rotations = self._data.xmat[self._body_ids].reshape(-1, 3, 3)
        positions = self._data.xpos[self._body_ids] + (rotations @ self._offsets)[..., 0]
        return self.layout.build_values(
            positions, self._data.qpos.copy(), self.environment._target_pos.copy()
        )

    def _update_values(self) -> None:
        self._previous_values, self._values = self._values, self._read_values()

    def _compute_speed_violation(self, displacements: Values) -> Any:
        """Return the largest excess over a speed limit, for the keypoints' `displacements` in one step."""
        velocities = np.array(list(displacements.values())) / self.step_duration_s
        fall_speeds = np.maximum(-velocities[1:, ..., 2], 0)
        velocities[1:, ..., 2] += fall_speeds
        speeds = np.sqrt((velocities**2).sum(axis=-1))
        return np.maximum(speeds[1:] - speeds[0] - MAX_EXCESS_SPEED, fall_speeds - MAX_FALL_SPEED).max(axis=0)
