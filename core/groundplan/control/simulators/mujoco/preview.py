"""A kinematic copy of the scene, in which the templates test poses and predict the effect of each step."""

import copy
from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np

from groundplan.control.cartesian import HandPose
from groundplan.control.expressions import Array
from groundplan.control.simulators.mujoco.geometry import (
    UP,
    compute_corners,
    compute_surface_points,
    get_collision_mask,
)
from groundplan.control.simulators.mujoco.objects import SceneObject
from groundplan.control.simulators.mujoco.safety import SafetyRules
from groundplan.control.simulators.mujoco.scene import BoundScene

CLEARANCE = 0.003
"""The hand's minimum distance from everything else, in a pose that counts as free."""
_RAY_GROUPS = np.array([1, 0, 0, 0, 0, 0], np.uint8)


class Preview:
    """Starts in the settled state of `scene`. The fingers are always open, and `carried` follows the hand."""

    def __init__(self, scene: BoundScene, rules: SafetyRules) -> None:
        self.scene, self._rules, self.model = scene, rules, copy.copy(scene.model)
        model, robot = self.model, scene.robot
        self._is_robot = robot.body_mask[model.geom_bodyid]
        self._is_scenery = get_collision_mask(model) & ~self._is_robot
        model.geom_margin[self._is_robot] = model.body_margin[robot.body_mask] = CLEARANCE
        model.geom_rgba[:], model.geom_matid[:] = 1, -1  # Rays pass through transparent geoms.
        self.data = mujoco.MjData(model)
        self.data.mocap_pos[:], self.data.mocap_quat[:] = (
            scene.settled_data.mocap_pos,
            scene.settled_data.mocap_quat,
        )
        self.data.qpos[:] = scene.settled_data.qpos
        self.data.qpos[robot.gripper.joint_addresses] = robot.gripper.open_positions
        self.restore_state(self.data.qpos)
        self.home_pose = self.hand_pose
        self.carried: SceneObject | None = None
        self.failure = ""
        """Why the last pose that was tested is not free."""

    @property
    def hand_pose(self) -> HandPose:
        """The current pose of the hand."""
        return self.scene.robot.get_hand_pose(self.data)

    def save_state(self) -> Array:
        """Return a snapshot for `restore_state`."""
        return np.array(self.data.qpos)

    def restore_state(self, state: Array) -> None:
        """Return to the snapshot `state`."""
        self.data.qpos[:] = state
        mujoco.mj_kinematics(self.model, self.data)

    def move_hand(self, poses: Iterable[HandPose]) -> bool:
        """Move the hand through `poses`, and return whether each is reachable and free of contacts."""
        for pose in poses:
            before = self.hand_pose
            if not self.scene.servo.solve_pose(self.data, pose):
                self.failure = self.failure or "it is out of reach"
                return False
            if self.carried:
                self._transform_object(self.carried, before, pose)
            mujoco.mj_kinematics(self.model, self.data)
            mujoco.mj_collision(self.model, self.data)
            if (pair := self._find_contact()) is not None:
                self.failure = " would touch ".join(map(self._rules.describe_geom, pair))
                return False
        return True

    def set_opening(self, item: SceneObject, opening: float) -> HandPose:
        """Move the joint of `item` and its contents to `opening`. Return the pose of a hand that moved with
        it.
        """
        data, hand = self.data, self.hand_pose
        before = HandPose(item.get_centre(data), item.get_rotation(data).copy())
        contents = [
            other
            for other in self.scene.list_objects("free")
            if (np.abs((other.get_centre(data) - before.position) @ before.rotation) < item.half_size).all()
        ]
        closed, opened = item.get_joint_limits(self.model)
        data.qpos[self.model.jnt_qposadr[item.joint]] = closed + opening * (opened - closed)
        mujoco.mj_kinematics(self.model, data)
        after = HandPose(item.get_centre(data), item.get_rotation(data).copy())
        for other in contents:
            self._transform_object(other, before, after)
        mujoco.mj_kinematics(self.model, data)
        return _transform_pose(hand, before, after)

    def cast_rays(self, origins: Array) -> tuple[Array, Any]:
        """Return the height and the geom of the first surface below each of `origins`, or -inf and -1."""
        self.model.geom_group[:] = ~self._get_scenery_mask()
        heights, geoms = np.zeros(len(origins)), np.zeros((len(origins), 1), np.int32)
        for index, origin in enumerate(origins):
            distance = mujoco.mj_ray(self.model, self.data, origin, -UP, _RAY_GROUPS, 1, -1, geoms[index])
            heights[index] = origin[2] - distance if distance >= 0 else -np.inf
        return heights, geoms[:, 0]

    def list_boxes(self) -> list[tuple[str, Array, Array]]:
        """Return the name and the lowest and highest corner of each body and world geom that the hand
        avoids.
        """
        geoms = np.flatnonzero(self._get_scenery_mask())
        corners, bodies = compute_corners(self.model, self.data, geoms), self.model.geom_bodyid[geoms]
        is_plane = self.model.geom_type[geoms] == mujoco.mjtGeom.mjGEOM_PLANE
        corners[is_plane, :, 2] = self.data.geom_xpos[geoms[is_plane], None, 2]
        groups = np.where(bodies == 0, -1 - geoms, bodies)
        masks = [groups == group for group in np.unique(groups)]
        return [
            (
                self._rules.describe_geom(geoms[mask][0]),
                corners[mask].min(axis=(0, 1)),
                corners[mask].max(axis=(0, 1)),
            )
            for mask in masks
        ]

    def measure_hand(self, rotation: Array) -> tuple[float, float]:
        """Return how far the hand and its load extend sideways and downwards if the hand has `rotation`."""
        geoms = np.flatnonzero(self.scene.robot.gripper.geom_mask & get_collision_mask(self.model))
        geoms = np.concatenate([geoms, self.carried.geoms]) if self.carried else geoms
        pose = self.hand_pose
        offsets = (
            (compute_surface_points(self.model, self.data, geoms) - pose.position)
            @ pose.rotation
            @ rotation.T
        )
        return float(np.linalg.norm(offsets[:, :2], axis=1).max()), float(-offsets[:, 2].min())

    def _get_scenery_mask(self) -> Any:
        mask = self._is_scenery.copy()
        mask[self.carried.geoms if self.carried else []] = False
        return mask

    def _transform_object(self, item: SceneObject, before: HandPose, after: HandPose) -> None:
        pose = _transform_pose(
            HandPose(self.data.xpos[item.body], item.get_rotation(self.data)), before, after
        )
        qpos = self.data.qpos[self.model.jnt_qposadr[item.joint] :]
        qpos[:3] = pose.position
        mujoco.mju_mat2Quat(qpos[3:7], pose.rotation.ravel())

    def _find_contact(self) -> Any:
        """Return the geoms of a contact that the robot or its load should not have, or None."""
        pairs, distances = self.data.contact.geom, self.data.contact.dist
        is_robot, is_scenery = self._is_robot[pairs], self._get_scenery_mask()[pairs].any(axis=1)
        is_hand = self.scene.robot.gripper.geom_mask[pairs].any(axis=1)
        is_load = np.isin(pairs, self.carried.geoms if self.carried else []).any(axis=1)
        is_forbidden = self._rules.forbidden_pairs[pairs[:, 0], pairs[:, 1]] & is_robot.any(axis=1)
        is_invalid = (is_scenery & is_hand) | ((is_forbidden | (is_scenery & is_load)) & (distances < 0))
        return pairs[is_invalid.argmax()] if is_invalid.any() else None


def _transform_pose(pose: HandPose, before: HandPose, after: HandPose) -> HandPose:
    """Return `pose` after the rigid motion that takes the frame `before` to `after`."""
    rotation = after.rotation @ before.rotation.T
    return HandPose(after.position + rotation @ (pose.position - before.position), rotation @ pose.rotation)
