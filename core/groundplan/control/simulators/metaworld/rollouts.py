"""Simulates batches of Meta-World actions with `mujoco.rollout`, in a copy of the model that has sensors."""

import copy
import functools
from typing import Any

import mujoco
import numpy as np
from mujoco import rollout

from groundplan.control.expressions import Array, Values
from groundplan.control.simulators.metaworld.variables import Keypoint, VariableLayout

_STATE_SPEC = mujoco.mjtState.mjSTATE_FULLPHYSICS
_CONTROL_SPEC = (
    mujoco.mjtState.mjSTATE_CTRL.value
    | mujoco.mjtState.mjSTATE_MOCAP_POS.value
    | mujoco.mjtState.mjSTATE_MOCAP_QUAT.value
)
_CACHED_MODEL_COUNT = 2


class RolloutModel:
    """The scene of `environment`, with `substep_count` physics steps for each action.

    The environment takes 5. Fewer are faster, but make contacts softer. Keypoints lag by one physics step.
    """

    def __init__(self, environment: Any, layout: VariableLayout, substep_count: int) -> None:
        self._environment, self._layout, self._substep_count = environment, layout, substep_count
        self.model = copy.copy(_compile_sensor_model(environment.fullpath, layout.keypoints))
        # The environment's constructor and `reset` edit these fields of the compiled model.
        self.model.body_pos[:] = environment.model.body_pos
        self.model.eq_data[:] = environment.model.eq_data
        self.model.opt.timestep = environment.dt / substep_count
        # The Euler integrator adds `timestep * damping` to the inertia after the constraint solver has run,
        # which weakens the wrist's weld at long time steps. As armature, the term is visible to the solver.
        if substep_count < environment.frame_skip:
            self.model.dof_armature[:] += self.model.opt.timestep * self.model.dof_damping
            self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP.value
        self._data = mujoco.MjData(self.model)

    def get_state(self) -> Array:
        """Return the environment's current physics state, for `simulate_motions`."""
        state = np.empty(mujoco.mj_stateSize(self.model, _STATE_SPEC))
        mujoco.mj_getState(self._environment.model, self._environment.data, state, _STATE_SPEC)
        return state

    def simulate_motions(
        self, states: Array, mocap_positions: Array, grippers: Array
    ) -> tuple[Array, Values]:
        """Return the physics states and the variables after each step, with the batch shape of `grippers`.

        `states` is one initial state, or one for each sample. `mocap_positions` (sample count, step count, 3)
        has the targets of the wrist, and `grippers` (sample count, step count) the last action components.
        """
        controls = np.empty((*grippers.shape, 9))
        controls[..., 0], controls[..., 1] = grippers, -grippers
        controls[..., 2:5], controls[..., 5:] = mocap_positions, self._environment.data.mocap_quat[0]
        outputs = rollout.rollout(
            self.model,
            self._data,
            states,
            controls.repeat(self._substep_count, axis=1),
            control_spec=_CONTROL_SPEC,
        )
        next_states, sensors = (
            output[:, self._substep_count - 1 :: self._substep_count] for output in outputs
        )
        qpos = next_states[..., 1:]  # A state begins with the time.
        positions = sensors.reshape(*grippers.shape, -1, 3)
        return next_states, self._layout.build_values(positions, qpos, self._environment._target_pos.copy())


@functools.lru_cache(maxsize=_CACHED_MODEL_COUNT)
def _compile_sensor_model(path: str, keypoints: tuple[Keypoint, ...]) -> Any:
    """Return the model in the file `path`, with a position sensor for each of `keypoints`."""
    spec = mujoco.MjSpec.from_file(path)
    bodies = list(_iterate_bodies(spec.worldbody))
    for keypoint in keypoints:
        site = bodies[keypoint.body_id].add_site(name=f"keypoint/{keypoint.name}", pos=keypoint.offset)
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_FRAMEPOS, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site.name
        )
    return spec.compile()


def _iterate_bodies(body: Any) -> Any:
    """Yield `body` and its descendants in depth-first order, which is the order of their ids."""
    yield body
    for child in body.bodies:
        yield from _iterate_bodies(child)
