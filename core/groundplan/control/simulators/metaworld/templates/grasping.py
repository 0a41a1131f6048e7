"""Finds grasps, and builds the template that carries a free object to the goal."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from groundplan.api.cost_programs import ProgramStage
from groundplan.control.expressions import Array
from groundplan.control.simulators.metaworld.templates.boxes import (
    COLLISION_WEIGHT,
    UP,
    compute_penetration,
    contains_point,
    find_route,
)
from groundplan.control.simulators.metaworld.templates.stages import (
    create_approach_stages,
    create_route_stages,
)
from groundplan.control.simulators.metaworld.templates.structure import (
    OPEN_HALF_WIDTH,
    SceneObject,
    SceneStructure,
)

_MIN_SEPARATION = 0.02
_GRASP_SPACING = 0.015
_LATERAL_SHIFTS = (0.0, -0.01, 0.01, -0.018, 0.018, -0.026, 0.026)
_RISES = (0.0, 0.015, 0.03)
_MIN_FINGER_OVERLAP = 0.012
_GRASP_COUNT = 4
# How far an opening in the object moves past the goal, so that it encloses or leaves what is there.
_THREADING_DEPTH = 0.04
_GOAL_SHIFTS = np.linspace(0, 0.05, 6)


class Grasp(NamedTuple):
    """The hand's `position`, the `half_width` of the part between the fingers, and a `cost` in metres."""

    cost: float
    position: Array
    half_width: float


def select_distinct_indices(costs: Array, positions: Array, count: int) -> list[int]:
    """Return the indices of the `count` lowest `costs` whose `positions` are not close to each other."""
    indices: list[int] = []
    for index in np.argsort(costs, kind="stable"):
        if (np.linalg.norm(positions[indices] - positions[index], axis=-1) >= _MIN_SEPARATION).all():
            indices.append(int(index))
            if len(indices) == count:
                break
    return indices


def find_grasps(
    scene: SceneStructure, item: SceneObject, preferred_point: Array, depth: float = 0.018
) -> list[Grasp]:
    """Return the best grasps of `item`: those that are free of collisions and near `preferred_point`.

    If there is room, the fingertips extend below the centre of the grasped part by `depth`.
    """
    candidates = []
    for lower, upper in item.boxes:
        center, half_size = (lower + upper) / 2, (upper - lower) / 2
        if half_size[1] >= OPEN_HALF_WIDTH:
            continue
        sample_count = int(max(half_size[0] - 0.01, 0) / _GRASP_SPACING)
        for x_index, shift, rise in product(range(-sample_count, sample_count + 1), _LATERAL_SHIFTS, _RISES):
            position = (center[0] + x_index * _GRASP_SPACING, center[1] + shift, center[2] - depth + rise)
            if position[2] <= upper[2] - _MIN_FINGER_OVERLAP:
                candidates.append((*position, half_size[1], abs(shift) + rise / 2))
    if not candidates:
        return []
    table = np.array(candidates)
    positions = table[:, :3].clip(scene.workspace[0] + 0.004 * UP, scene.workspace[1])
    obstacles = np.concatenate([item.boxes, item.obstacles])
    costs = (
        COLLISION_WEIGHT
        * compute_penetration(scene.build_gripper_boxes(OPEN_HALF_WIDTH - 0.002), obstacles, positions)
        + 2 * (np.linalg.norm(positions - table[:, :3], axis=1) + table[:, 4])
        + np.linalg.norm((positions - preferred_point) * [1, 1, 0.3], axis=1)
    )
    indices = select_distinct_indices(costs, positions, _GRASP_COUNT)
    return [Grasp(costs[index], positions[index], table[index, 3]) for index in indices]


def build_held_boxes(scene: SceneStructure, item: SceneObject, grasp: Grasp) -> Array:
    """Return the boxes of `item` and of the gripper that holds it by `grasp`, before either moves."""
    return np.concatenate([item.boxes, scene.build_gripper_boxes(grasp.half_width) + grasp.position])


def create_carry_stages(
    scene: SceneStructure, item: SceneObject, grasp: Grasp, keypoint: str, displacement: Array
) -> list[ProgramStage]:
    """Return stages that grasp `item` and translate it by `displacement`, controlling its `keypoint`."""
    max_lift = scene.workspace[1][2] - grasp.position[2]
    route = find_route(
        build_held_boxes(scene, item, grasp), item.obstacles, np.zeros(3), displacement, max_lift
    )
    return [
        *create_approach_stages(scene, grasp.position, OPEN_HALF_WIDTH, "open", grasp=keypoint),
        *create_route_stages("carry", keypoint, scene.values[keypoint] + route, "close"),
    ]


def propose_carries(scene: SceneStructure, item: SceneObject) -> Iterator[list[ProgramStage]]:
    """Yield programs that carry a keypoint of the free object `item` to the goal, the best first.

    The scene does not say which keypoint the goal refers to, so those that fit there come first.
    """
    positions = np.array([scene.values[name] for name in item.keypoints])
    indices = select_distinct_indices(np.zeros(len(positions)), positions, len(positions))
    candidates = []
    for grasp, index in product(find_grasps(scene, item, scene.values[item.name]), indices):
        displacement, cost = _find_placement(scene, item, grasp, positions[index])
        candidates.append((grasp.cost + cost + 0.01 * index, grasp, item.keypoints[index], displacement))
    for _, grasp, keypoint, displacement in sorted(candidates, key=lambda candidate: candidate[0]):
        yield create_carry_stages(scene, item, grasp, keypoint, displacement)


def _find_placement(
    scene: SceneStructure, item: SceneObject, grasp: Grasp, point: Array
) -> tuple[Array, float]:
    """Return the translation of `item` that brings its `point` nearest to the goal, and its cost."""
    displacement = scene.values["goal"] - point
    if _is_opening(item.boxes, point):
        is_threaded = contains_point(item.obstacles, point)
        return displacement + UP * (_THREADING_DEPTH if is_threaded else -_THREADING_DEPTH), -0.1
    backward = -displacement * [1, 1, 0] / max(np.linalg.norm(displacement[:2]), 1e-9)
    shifts = np.array([back * backward + up * UP for back, up in product(_GOAL_SHIFTS, repeat=2)])
    depths = compute_penetration(build_held_boxes(scene, item, grasp), item.obstacles, displacement + shifts)
    costs = COLLISION_WEIGHT * (depths - 0.003).clip(0) + np.linalg.norm(shifts, axis=1)
    return displacement + shifts[costs.argmin()], float(costs.min())


def _is_opening(boxes: Array, point: Array) -> bool:
    """Return whether `boxes` surround `point` horizontally, and leave the vertical line through it free."""
    columns = boxes + np.array([-UP, UP])
    sides: Iterable[Array] = (point + 0.04 * sign * axis for sign in (-1, 1) for axis in np.eye(3)[:2])
    return not contains_point(columns, point) and all(contains_point(columns, side) for side in sides)
