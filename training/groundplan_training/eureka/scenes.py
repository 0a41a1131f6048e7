"""Simulates many scenes of one Meta-World task in lockstep, at one physics step per action."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from groundplan.control.expressions import Array, Values
from groundplan.control.simulators.metaworld.environment import create_environment
from groundplan.control.simulators.metaworld.rollouts import RolloutModel
from groundplan.control.simulators.metaworld.simulation import MetaWorldSimulation

_STATE_SPEC = mujoco.mjtState.mjSTATE_INTEGRATION
_HAND_QUATERNION = (1, 0, 1, 0)  # The environment's `step` always sets this orientation.
_SOLVER_TOLERANCE = 1e-6


class Scene(NamedTuple):
    """What `reset` randomizes. It is a few kilobytes, whereas an environment with its model is 20 MB."""

    physics_state: Array
    body_positions: Array
    site_positions: Array
    attributes: dict[str, Any]
    """The environment's numeric attributes, such as the goal, which its success test reads."""


def create_scene(task: str, seed: int) -> Scene:
    """Return the initial state of `task` for `seed`."""
    environment = create_environment(task, seed)
    model = environment.model
    attributes = {
        name: copy.copy(value)
        for name, value in vars(environment).items()
        if isinstance(value, np.ndarray | np.number | float)
    }
    return Scene(
        _get_state(model, environment.data), model.body_pos.copy(), model.site_pos.copy(), attributes
    )


def _get_state(model: Any, data: Any) -> Array:
    state = np.empty(mujoco.mj_stateSize(model, _STATE_SPEC))
    mujoco.mj_getState(model, data, state, _STATE_SPEC)
    return state


class SceneBatch:
    """Parallel episodes of `task`, which share one model. Each action is applied `action_repeat` times."""

    def __init__(self, task: str, action_repeat: int) -> None:
        self._simulation = simulation = MetaWorldSimulation(task, seed=0)
        self._model = RolloutModel(simulation.environment, simulation.layout, substep_count=1).model
        self._model.opt.tolerance = _SOLVER_TOLERANCE
        # These feed only the shaped reward, which the success test computes too. They take most of its time.
        orientations = simulation.environment._get_quat_objects().copy()
        simulation.environment._get_quat_objects = lambda: orientations
        simulation.environment._gripper_caging_reward = lambda *_, **__: 0.0
        self._action_repeat = action_repeat
        self._scenes: Sequence[Scene] = ()
        self._data: list[Any] = []
        self.example_values = simulation.get_values()
        """The variables of one initial state, for compiling expressions."""
        self.variable_descriptions = simulation.describe_variables()

    def reset(self, scenes: Sequence[Scene]) -> Values:
        """Start one episode in each of `scenes`, and return the batched variables."""
        self._scenes = scenes
        self._data += [mujoco.MjData(self._model) for _ in range(len(scenes) - len(self._data))]
        for scene, data in self._iterate_episodes():
            mujoco.mj_setState(self._model, data, scene.physics_state, _STATE_SPEC)
            data.mocap_quat[:] = _HAND_QUATERNION
        self._mocap_positions = np.array([data.mocap_pos[0] for _, data in self._iterate_episodes()])
        self._goals = np.array([scene.attributes["_target_pos"] for scene in scenes])
        return self._read_values()

    def step(self, actions: Array) -> Values:
        """Apply one row of `actions` in each episode, and return the batched variables."""
        environment, model = self._simulation.environment, self._model
        distances = environment.action_scale * np.arange(1, self._action_repeat + 1)[:, None]
        paths = self._mocap_positions[:, None] + distances * actions[:, None, :3]
        paths = paths.clip(environment.mocap_low, environment.mocap_high)
        self._mocap_positions = paths[:, -1]
        for (_, data), path, gripper in zip(self._iterate_episodes(), paths, actions[:, 3], strict=True):
            data.ctrl[:] = gripper, -gripper
            mocap_position = data.mocap_pos
            for position in path:
                mocap_position[0] = position
                mujoco.mj_step(model, data)
        return self._read_values()

    def get_success_flags(self) -> NDArray[np.bool_]:
        """Return the environment's own `success` flag for the current state of each episode."""
        environment, flags = self._simulation.environment, []
        model = environment.model
        for scene, data in self._iterate_episodes():
            vars(environment).update(scene.attributes)
            model.body_pos[:], model.site_pos[:] = scene.body_positions, scene.site_positions
            mujoco.mj_setState(model, environment.data, _get_state(self._model, data), _STATE_SPEC)
            mujoco.mj_forward(model, environment.data)
            flags.append(self._simulation.find_goal_violation() is None)
        return np.array(flags)

    def _iterate_episodes(self) -> Iterable[tuple[Scene, Any]]:
        """Yield the scene and the MjData of each episode, with the shared model set to that scene."""
        body_positions = self._model.body_pos
        for scene, data in zip(self._scenes, self._data, strict=False):
            body_positions[:] = scene.body_positions
            yield scene, data

    def _read_values(self) -> Values:
        site_positions, joint_positions = [], []
        for _, data in self._iterate_episodes():
            mujoco.mj_kinematics(self._model, data)
            site_positions.append(data.site_xpos)
            joint_positions.append(data.qpos)
        keypoints = np.array(site_positions)[:, self._model.sensor_objid]
        return self._simulation.layout.build_values(keypoints, np.array(joint_positions), self._goals)
