"""The geometric and kinematic structure of a scene, which is all that the templates read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from groundplan.control.expressions import Array, Values
from groundplan.control.simulators.metaworld.variables import OBJECT_NAMES, VariableLayout

# The distance from the hand to the inner face of a finger.
OPEN_HALF_WIDTH, CLOSED_HALF_WIDTH = 0.044, 0.009
FINGER_THICKNESS = 0.009
_FINGER_HALF_DEPTH, _FINGER_LENGTH = 0.015, 0.09


class Joint(NamedTuple):
    """A hinge or a slide in world coordinates. `name` is the variable of its position."""

    name: str
    is_hinge: bool
    axis: Array
    anchor: Array


class SceneObject(NamedTuple):
    """A rigid body. It is free if it has no `joints`. `keypoints` are on it, and begin with `name`."""

    name: str
    keypoints: list[str]
    joints: list[Joint]
    boxes: Array
    obstacles: Array
    """The boxes of everything else, except the robot."""
    center_of_mass: Array


@dataclass(frozen=True)
class SceneStructure:
    """The observed `objects`, the variables, the bounds of the hand, and the palm relative to the hand."""

    objects: list[SceneObject]
    values: Values
    workspace: tuple[Array, Array]
    palm_boxes: Array

    def build_gripper_boxes(self, half_width: float) -> Array:
        """Return the boxes of the gripper relative to the hand, with each finger `half_width` from it."""
        finger = np.array(
            [
                [-_FINGER_HALF_DEPTH, half_width, 0],
                [_FINGER_HALF_DEPTH, half_width + FINGER_THICKNESS, _FINGER_LENGTH],
            ]
        )
        return np.array([finger, np.sort(finger * [1, -1, 1], axis=0), *self.palm_boxes])


def describe_structure(
    environment: Any, layout: VariableLayout, values: Values, workspace: tuple[Array, Array]
) -> SceneStructure:
    """Return the structure of the current state of `environment`, whose variables are `values`."""
    model, data = environment.model, environment.data
    # A geom collides with the gripper if it shares a contact bit with it. The gripper has only the first.
    is_solid = ((model.geom_contype | model.geom_conaffinity) & 1 == 1) & (
        model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE.value
    )
    hand_body = model.body("hand")
    is_robot = model.body_rootid[model.geom_bodyid] == hand_body.rootid[0]
    weld_ids = model.body_weldid[model.geom_bodyid]
    geom_boxes = {geom_id: _bound_geom(model, data, int(geom_id)) for geom_id in np.flatnonzero(is_solid)}

    def collect_boxes(mask: Any) -> Array:
        return np.array([box for geom_id in np.flatnonzero(mask & is_solid) for box in geom_boxes[geom_id]])

    joint_names = {address: name for name, address in layout.joint_addresses.items()}
    objects = []
    for name, body_id, _ in layout.keypoints:
        if name not in OBJECT_NAMES:
            continue
        joints = [
            Joint(
                joint_names[address],
                model.jnt_type[joint_id] == mujoco.mjtJoint.mjJNT_HINGE.value,
                data.xaxis[joint_id].copy(),
                data.xanchor[joint_id].copy(),
            )
            for joint_id, address in enumerate(model.jnt_qposadr)
            if model.jnt_bodyid[joint_id] == body_id and address in joint_names
        ]
        keypoints = [keypoint.name for keypoint in layout.keypoints if keypoint.body_id == body_id]
        boxes, obstacles = (
            collect_boxes(weld_ids == body_id),
            collect_boxes((weld_ids != body_id) & ~is_robot),
        )
        objects.append(
            SceneObject(name, keypoints, joints, boxes, obstacles, data.subtree_com[body_id].copy())
        )
    palm_boxes = collect_boxes(weld_ids == hand_body.weldid[0]) - values["hand"]
    return SceneStructure(objects, values, workspace, palm_boxes)


def _bound_geom(model: Any, data: Any, geom_id: int) -> list[Array]:
    """Return boxes that cover the geom `geom_id`. An oblique capsule gets several, for a tighter fit."""
    position, rotation = data.geom_xpos[geom_id], data.geom_xmat[geom_id].reshape(3, 3)
    geom_type, size = mujoco.mjtGeom(model.geom_type[geom_id]), model.geom_size[geom_id]
    if geom_type == mujoco.mjtGeom.mjGEOM_MESH:
        mesh = model.mesh(model.geom_dataid[geom_id])
        vertices = model.mesh_vert[mesh.vertadr[0] : mesh.vertadr[0] + mesh.vertnum[0]] @ rotation.T
        return [position + np.array([vertices.min(axis=0), vertices.max(axis=0)])]
    axis = rotation[:, 2]
    centers, half_size = [position], np.abs(rotation) @ model.geom_aabb[geom_id, 3:]
    if geom_type == mujoco.mjtGeom.mjGEOM_SPHERE:
        half_size = size[0]
    elif geom_type == mujoco.mjtGeom.mjGEOM_CYLINDER:
        half_size = size[1] * np.abs(axis) + size[0] * np.sqrt((1 - axis**2).clip(0))
    elif geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE:
        if np.abs(axis).max() > 0.95:
            half_size = size[1] * np.abs(axis) + size[0]
        else:
            centers, half_size = [position + sign * size[1] * axis for sign in (-1, 0, 1)], size[0]
    return [np.array([center - half_size, center + half_size]) for center in centers]
