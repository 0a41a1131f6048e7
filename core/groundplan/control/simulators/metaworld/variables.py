"""The variables that cost expressions can read in a Meta-World scene."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from groundplan.control.expressions import Array

OBJECT_NAMES = ("object", "second_object")
"""The keypoints of the one or two objects in the environment's observation."""
_FINGER_SITES = {"left_finger": "leftEndEffector", "right_finger": "rightEndEffector"}
_JOINT_PERTURBATION = 0.01


class Keypoint(NamedTuple):
    """A point at `offset` in the frame of the body `body_id`."""

    name: str
    body_id: int
    offset: tuple[float, ...]


@dataclass(frozen=True)
class VariableLayout:
    """The `keypoints` of a scene, and the index in `qpos` of each hinge or slide joint of its objects."""

    keypoints: tuple[Keypoint, ...]
    joint_addresses: dict[str, int]

    def build_values(self, positions: Array, qpos: Array, goal: Array) -> dict[str, Any]:
        """Return the variables for `positions` (*batch, keypoint count, 3), `qpos` and `goal`."""
        values = {keypoint.name: positions[..., index, :] for index, keypoint in enumerate(self.keypoints)}
        left_finger, right_finger = (values[name] for name in _FINGER_SITES)
        return {
            "hand": (left_finger + right_finger) / 2,
            "goal": goal,
            "gripper_opening": left_finger[..., 1] - right_finger[..., 1],
            **values,
            **{name: qpos[..., address] for name, address in self.joint_addresses.items()},
        }


def find_variables(environment: Any) -> VariableLayout:
    """Return the variables of `environment`, whose kinematics must be up to date.

    The keypoints are the fingertips, the observed objects, and the sites on the objects' bodies.
    """
    model, data = environment.model, environment.data

    def create_keypoint(name: str, body_id: int, position: Array) -> Keypoint:
        offset = (position - data.xpos[body_id]) @ data.xmat[body_id].reshape(3, 3)
        return Keypoint(name, int(body_id), tuple(offset.round(6).tolist()))

    robot_id = model.body("hand").rootid[0]
    joint_ids = np.flatnonzero(model.body_rootid[model.jnt_bodyid] != robot_id)
    object_positions = environment._get_pos_objects().reshape(-1, 3).copy()
    body_ids = _find_object_bodies(environment, joint_ids, object_positions)
    keypoints = [
        create_keypoint(name, model.site(site).bodyid[0], data.site(site).xpos)
        for name, site in _FINGER_SITES.items()
    ]
    keypoints += map(create_keypoint, OBJECT_NAMES, body_ids, object_positions)
    keypoints += [
        create_keypoint(_create_identifier("site", model.site(site_id)), body_id, data.site_xpos[site_id])
        for site_id, body_id in enumerate(model.body_weldid[model.site_bodyid])
        if body_id in body_ids
    ]
    joint_addresses = {
        _create_identifier("joint", model.joint(joint_id)): int(model.jnt_qposadr[joint_id])
        for joint_id in joint_ids
        if model.jnt_type[joint_id] != mujoco.mjtJoint.mjJNT_FREE
    }
    return VariableLayout(tuple(keypoints), joint_addresses)


def _find_object_bodies(environment: Any, joint_ids: Any, object_positions: Array) -> list[int]:
    """Return, for each of `object_positions`, the body of the last of `joint_ids` that moves it."""
    model, data = environment.model, environment.data
    qpos = data.qpos.copy()
    body_ids = np.zeros(len(object_positions), dtype=int)
    for joint_id in joint_ids:
        data.qpos[model.jnt_qposadr[joint_id]] += _JOINT_PERTURBATION
        mujoco.mj_kinematics(model, data)
        is_moved = (environment._get_pos_objects().reshape(-1, 3) != object_positions).any(axis=1)
        body_ids[is_moved] = model.jnt_bodyid[joint_id]
        data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    return list(body_ids)


def _create_identifier(kind: str, element: Any) -> str:
    return f"{kind}_" + re.sub(r"\W", "_", element.name or str(element.id))
