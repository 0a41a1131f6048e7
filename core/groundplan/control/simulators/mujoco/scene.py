"""A compiled model with its bindings and its initial state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import mujoco
import numpy as np

from groundplan.api.mujoco_scenes import MujocoScene
from groundplan.control.expressions import Array
from groundplan.control.simulators.mujoco.geometry import get_id, is_scalar_joint
from groundplan.control.simulators.mujoco.mjcf import compile_model
from groundplan.control.simulators.mujoco.objects import SceneObject, bind_objects, get_object
from groundplan.control.simulators.mujoco.robot import Robot, bind_robot
from groundplan.control.simulators.mujoco.servo import Servo
from groundplan.errors import attribute_errors_to_field, create_field_error

CONTROL_PERIOD_S = 0.02
_SETTLING_DURATION_S = 0.4
_JOINT_RANGE_TOLERANCE = 0.01
_ROUND_GEOM_TYPES = [
    getattr(mujoco.mjtGeom, f"mjGEOM_{name}").value for name in ("SPHERE", "CAPSULE", "CYLINDER")
]


@dataclass(frozen=True)
class BoundScene:
    """The immutable parts of a simulation of `definition`."""

    definition: MujocoScene
    model: Any
    robot: Robot
    servo: Servo
    objects: dict[str, SceneObject]
    obstacles: list[SceneObject]

    @property
    def substep_count(self) -> int:
        """The number of calls to `mj_step` per action."""
        return max(1, round(CONTROL_PERIOD_S / float(self.model.opt.timestep)))

    def create_data(self) -> Any:
        """Return a new `MjData` in the initial state, with up-to-date derived quantities."""
        return _create_initial_data(self.model, self.definition)

    def list_objects(self, *kinds: str) -> list[SceneObject]:
        """Return the objects whose kind is one of `kinds`."""
        return [scene_object for scene_object in self.objects.values() if scene_object.kind in kinds]

    def is_hinge(self, item: SceneObject) -> bool:
        """Return whether the joint of the articulated `item` is a hinge, as opposed to a slide."""
        return bool(self.model.jnt_type[item.joint] == mujoco.mjtJoint.mjJNT_HINGE)

    def can_roll(self, item: SceneObject) -> bool:
        """Return whether `item` consists of round geoms only."""
        return bool(np.isin(self.model.geom_type[item.geoms], _ROUND_GEOM_TYPES).all())

    @cached_property
    def settled_data(self) -> Any:
        """The initial state after objects have come to rest with the robot held still. Do not modify it."""
        model, data = self.model, self.create_data()
        is_robot_joint = self.robot.body_mask[model.jnt_bodyid]
        addresses, is_robot_dof = model.jnt_qposadr[is_robot_joint], is_robot_joint[model.dof_jntid]
        positions: Array = data.qpos[addresses]
        for _ in range(round(_SETTLING_DURATION_S / model.opt.timestep)):
            with report_engine_errors():
                mujoco.mj_step(model, data)
            data.qpos[addresses], data.qvel[is_robot_dof] = positions, 0
        if data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number:
            raise create_field_error(
                "scene.mjcf",
                "the simulation diverges with the robot at rest; check gravity, masses and timestep",
            )
        mujoco.mj_forward(model, data)
        return data


@contextmanager
def report_engine_errors() -> Iterator[None]:
    """Convert an error of MuJoCo's engine in the block, such as a full arena, to InvalidRequest."""
    try:
        yield
    except mujoco.FatalError as error:
        raise create_field_error("scene.mjcf", f"MuJoCo cannot simulate it: {error}") from None


def load_scene(definition: MujocoScene) -> BoundScene:
    """Return the scene for `definition`, or raise InvalidRequest or TooLarge. The last result is cached."""
    with report_engine_errors():
        return _load_scene_json(definition.model_dump_json())


@lru_cache(maxsize=1)
def _load_scene_json(text: str) -> BoundScene:
    # The default handler appends to a file in the working directory. The safety monitor reads the counters.
    mujoco.set_mju_user_warning(lambda _: None)
    definition = MujocoScene.model_validate_json(text)
    model = compile_model(definition)
    data = _create_initial_data(model, definition)
    robot = bind_robot(model, data, definition)
    with attribute_errors_to_field("scene.joint_positions"):
        for joint in robot.joints[model.jnt_limited[robot.joints].astype(bool)]:
            position, (low, high) = data.qpos[model.jnt_qposadr[joint]], model.jnt_range[joint]
            if not low - _JOINT_RANGE_TOLERANCE <= position <= high + _JOINT_RANGE_TOLERANCE:
                raise ValueError(
                    f"the joint {model.joint(joint).name!r} starts at {position:.4g}, outside its range of "
                    f"{low:.4g} to {high:.4g}; set the arm's initial pose here or in a keyframe"
                )
    objects = bind_objects(model, data, robot, definition)
    names = [name for name in objects if "obstacle" in name]
    with attribute_errors_to_field("scene.obstacles"):
        obstacles = [
            get_object(objects, n) for n in (names if definition.obstacles is None else definition.obstacles)
        ]
    with attribute_errors_to_field("scene.disturbances"):
        for disturbance in definition.disturbances:
            if get_object(objects, disturbance.object).kind != "free":
                raise ValueError(f"{disturbance.object!r} has no free joint")
    return BoundScene(definition, model, robot, Servo(model, robot, data.qpos), objects, obstacles)


def _create_initial_data(model: Any, definition: MujocoScene) -> Any:
    data = mujoco.MjData(model)
    with attribute_errors_to_field("scene.keyframe"):
        if definition.keyframe or model.nkey:
            key = get_id(model, "key", definition.keyframe) if definition.keyframe else 0
            mujoco.mj_resetDataKeyframe(model, data, key)
    with attribute_errors_to_field("scene.joint_positions"):
        for name, position in definition.joint_positions.items():
            if not is_scalar_joint(model, joint := get_id(model, "joint", name)):
                raise ValueError(f"{name!r} is not a hinge or slide joint")
            data.qpos[model.jnt_qposadr[joint]] = position
    # A user's replay does not call `mj_forward`, which would change the solver's warm start.
    warm_start = np.array(data.qacc_warmstart)
    mujoco.mj_forward(model, data)
    data.qacc_warmstart[:] = warm_start
    return data
