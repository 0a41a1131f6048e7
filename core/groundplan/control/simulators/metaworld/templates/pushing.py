"""The templates that move an object along its joints' path, by pushing, dragging or grasping it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from groundplan.api.cost_programs import ProgramStage
from groundplan.control.expressions import Array
from groundplan.control.simulators.metaworld.templates.boxes import COLLISION_WEIGHT, UP, compute_penetration
from groundplan.control.simulators.metaworld.templates.grasping import (
    find_grasps,
    select_distinct_indices,
)
from groundplan.control.simulators.metaworld.templates.stages import (
    create_approach_stages,
    create_stage,
    create_translation_stage,
    format_vector,
)
from groundplan.control.simulators.metaworld.templates.structure import (
    CLOSED_HALF_WIDTH,
    FINGER_THICKNESS,
    OPEN_HALF_WIDTH,
    Joint,
    SceneObject,
    SceneStructure,
)

STANDOFFS = np.arange(0, 0.2, 0.004)
"""The distances at which a pusher is tested for contact with an object."""
_APPROACH_GAP = 0.012
_DRAG_DEPTH = 0.01
# How far the fingertips extend below the point that they push, and below a handle, which can slip.
_FINGERTIP_OVERLAP, _GRASP_DEPTH = 0.012, 0.04
_PUSH_LEAD, _GRASP_LEAD = 0.02, 0.04
_MAX_ANGULAR_LEAD = 0.5
_CHECKED_PATH_FRACTIONS = np.linspace(0, 0.8, 5)
_CONTACT_COUNT = 2
_DRAG_COST, _GRASP_COST, _OPEN_GRIPPER_COST = 0.12, 0.08, 0.03
# The opening of the gripper, and the offset along y from the hand to the finger that pushes.
_FINGER_CHOICES = (
    (CLOSED_HALF_WIDTH, 0.0),
    *((OPEN_HALF_WIDTH, sign * (OPEN_HALF_WIDTH + FINGER_THICKNESS / 2)) for sign in (-1, 1)),
)


@dataclass(frozen=True)
class ObjectMotion:
    """The rigid motion that brings an object nearest to the goal: `angle` about `hinge`, or `translation`."""

    translation: Array
    hinge: Joint | None = None
    angle: float = 0.0

    def split_point(self, point: Array) -> tuple[Array, Array, Array]:
        """Return the centre of the circle of `point` about `hinge`, its radius vector, and the tangent."""
        assert self.hinge is not None
        axis, anchor = self.hinge.axis, self.hinge.anchor
        center = anchor + ((point - anchor) @ axis)[..., None] * axis
        return center, point - center, np.cross(axis, point - center)

    def move_point(self, point: Array, fractions: Array) -> Array:
        """Return the position of `point` after each of `fractions` of the motion, on a new first axis."""
        if self.hinge is None:
            return np.asarray(point + np.multiply.outer(fractions, self.translation + 0 * point))
        center, radius, tangent = self.split_point(point)
        angles = fractions * self.angle
        return np.asarray(
            center + np.multiply.outer(np.cos(angles), radius) + np.multiply.outer(np.sin(angles), tangent)
        )

    def compute_direction(self, point: Array, fraction: float) -> Array:
        """Return the unit direction in which `point` moves after `fraction` of the motion."""
        before, after = self.move_point(point, np.array([fraction, fraction + 1e-3]))
        return np.asarray((after - before) / (np.linalg.norm(after - before, axis=-1, keepdims=True) + 1e-12))


class _Contact(NamedTuple):
    """The hand approaches at `start`, then stays at `offset` from `point`, which moves with the object."""

    cost: float
    start: Array
    point: Array
    offset: Array
    half_width: float
    is_grasp: bool = False


def find_motion(scene: SceneStructure, item: SceneObject) -> ObjectMotion:
    """Return the motion of `item` toward the goal along its joints. A free object slides horizontally.

    Joint limits are ignored: they are soft constraints, and some goals lie beyond them.
    """
    position, goal = scene.values[item.name], scene.values["goal"]
    hinge = next((joint for joint in item.joints if joint.is_hinge), None)
    if hinge is None:
        axes = np.array([joint.axis for joint in item.joints]) if item.joints else np.eye(3)[:2]
        return ObjectMotion(axes @ (goal - position) @ axes)
    angles = np.linspace(-np.pi, np.pi, 361)
    positions = ObjectMotion(np.zeros(3), hinge, 1.0).move_point(position, angles)
    return ObjectMotion(np.zeros(3), hinge, angles[np.linalg.norm(positions - goal, axis=1).argmin()])


def propose_pushes(scene: SceneStructure, item: SceneObject) -> Iterator[list[ProgramStage]]:
    """Yield programs that move `item` toward the goal along its joints, the best first."""
    motion = find_motion(scene, item)
    contacts = list(_find_finger_contacts(scene, item, motion))
    if item.joints:
        for cost, position, half_width in find_grasps(scene, item, scene.values[item.name], _GRASP_DEPTH):
            point = position + _GRASP_DEPTH * UP
            cost += _GRASP_COST + float(_compute_path_cost(scene, item, motion, point, position, half_width))
            contacts.append(_Contact(cost, position, point, position - point, OPEN_HALF_WIDTH, True))
    for contact in sorted(contacts, key=lambda contact: contact.cost):
        gripper = "open" if contact.half_width == OPEN_HALF_WIDTH else "close"
        grasp = "hand" if contact.is_grasp else None
        yield [
            *create_approach_stages(scene, contact.start, contact.half_width, gripper, grasp=grasp),
            _create_motion_stage(scene, item, motion, contact),
        ]


def _find_finger_contacts(
    scene: SceneStructure, item: SceneObject, motion: ObjectMotion
) -> Iterator[_Contact]:
    """Yield the best contacts for each finger: pushes along the motion, and drags by friction across it."""
    keypoint = scene.values[item.name]
    centers = item.boxes.mean(axis=1)
    insets = np.minimum((item.boxes[:, 1] - item.boxes[:, 0]) / 2, 0.012)
    leading_point = keypoint + 0.1 * motion.compute_direction(keypoint, 0)
    nearest = [
        point.clip(item.boxes[:, 0] + insets, item.boxes[:, 1] - insets)
        for point in (keypoint, leading_point)
    ]
    points = np.concatenate([centers, *nearest])
    points = points[select_distinct_indices(np.linalg.norm(points - keypoint, axis=1), points, 10)]
    tangents = motion.compute_direction(points, 0)
    presses = [(tangents, False)]
    if item.joints:
        drags = (-UP + 0 * points, motion.compute_direction(points, 1))
        presses += [(drag, True) for drag in drags if abs(drag[0] @ tangents[0]) < 0.5]
    for (directions, is_drag), (half_width, finger_y) in product(presses, _FINGER_CHOICES):
        gripper_boxes = scene.build_gripper_boxes(half_width)
        finger_offset = np.array([0, finger_y, _FINGERTIP_OVERLAP])
        probes = (points - finger_offset - np.multiply.outer(STANDOFFS, directions)).clip(*scene.workspace)
        depths = compute_penetration(gripper_boxes, item.boxes, probes)
        positions = probes[depths.argmin(axis=0), np.arange(len(points))]
        starts = (positions - _APPROACH_GAP * directions).clip(*scene.workspace)
        # A pushing finger revolves with a hinged object, whereas a dragging one stays on the same side of it.
        # The same holds for the top of the palm, which lifts an object from below.
        is_revolving = (directions[:, 2:] < 0.5) & (not is_drag)
        followed_points = np.where(is_revolving, positions + finger_offset, points)
        if is_drag:
            positions = positions + _DRAG_DEPTH * directions
        costs = (
            _compute_path_cost(scene, item, motion, followed_points, positions, half_width)
            + COLLISION_WEIGHT * compute_penetration(gripper_boxes, item.boxes, starts)
            + COLLISION_WEIGHT * compute_penetration(gripper_boxes, item.obstacles, starts)
            + np.linalg.norm(followed_points - keypoint, axis=1)
            + (depths[0] == 0)  # The finger misses the object.
            + _DRAG_COST * is_drag
            + _OPEN_GRIPPER_COST * (finger_y != 0)
        )
        for index in select_distinct_indices(costs, starts, _CONTACT_COUNT):
            point = followed_points[index]
            yield _Contact(costs[index], starts[index], point, positions[index] - point, half_width)


def _compute_path_cost(
    scene: SceneStructure,
    item: SceneObject,
    motion: ObjectMotion,
    points: Array,
    hand_positions: Array,
    half_width: float,
) -> Array:
    """Return the cost of obstacles and workspace limits for a hand that follows each of `points`."""
    paths = motion.move_point(points, _CHECKED_PATH_FRACTIONS) + hand_positions - points
    depths = compute_penetration(scene.build_gripper_boxes(half_width), item.obstacles, paths)
    excesses = np.linalg.norm(paths - paths.clip(*scene.workspace), axis=-1)
    return np.asarray(COLLISION_WEIGHT * (depths + excesses).mean(axis=0))


def _create_motion_stage(
    scene: SceneStructure, item: SceneObject, motion: ObjectMotion, contact: _Contact
) -> ProgramStage:
    """Return the stage in which the hand pursues a point slightly ahead of `contact` on its path."""
    lead = _GRASP_LEAD if contact.is_grasp else _PUSH_LEAD
    if motion.hinge is None:
        position = scene.values[item.name]
        offset = contact.point + contact.offset - position
        return create_translation_stage("hand", offset, item, position + motion.translation, lead)
    center, radius, tangent = motion.split_point(contact.point)
    lead = min(lead / max(float(np.linalg.norm(radius)), 1e-9), _MAX_ANGULAR_LEAD)
    joint = motion.hinge.name
    start = f"{scene.values[joint]:.3f}"
    progress = f"{joint} - {start}" if motion.angle > 0 else f"{start} - {joint}"
    angle = f"{progress} + {lead:.3f}"
    target = (
        f"{format_vector(center + contact.offset)} + cos({angle}) * {format_vector(radius)}"
        f" + sin({angle}) * {format_vector(np.sign(motion.angle) * tangent)}"
    )
    return create_stage("turn the object", "hand", target, f"{progress} >= {abs(motion.angle) - 0.02:.3f}")
