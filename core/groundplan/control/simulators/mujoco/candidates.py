"""Generates grasp poses and placement poses from the geometry, the most promising first."""

import re
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from groundplan.control.cartesian import HandPose, create_hand_rotation
from groundplan.control.expressions import Array
from groundplan.control.simulators.mujoco.geometry import (
    UP,
    Indices,
    compute_surface_points,
    normalize_vector,
)
from groundplan.control.simulators.mujoco.objects import SceneObject
from groundplan.control.simulators.mujoco.preview import Preview

PUSH_GAP = 0.035
_HANDLE_NAME = re.compile(r"handle|knob", re.IGNORECASE)
_MAX_PARTS = 4
_MAX_HANDLE_RADIUS = 0.03
_FINGER_GAP = 0.008
_MAX_GRASP_DEPTH = 0.035
_DEPTHS_PAST_CENTRE = (0.012, 0.003)
_FINGERTIP_CLEARANCE = 0.006
_HANDLE_TILTS = np.radians([0, 25, 50, 70, 90])
_OBJECT_TILTS = np.radians([0, 35])
_PLACEMENT_GRID_SIZE = 11
_MAX_PLACEMENT_RANGE = 0.25
_WALL_CLEARANCE = 0.015
RELEASE_HEIGHT = 0.004
_DROP_HEIGHTS = (0.0, 0.02, 0.038)
_MAX_PLACEMENT_POSITIONS = 24
_HEIGHT_TOLERANCE = 0.003
_MIN_CONTAINER_DEPTH = 0.008
_PLACEMENT_YAWS = np.radians([0, 90, -90, 45, -45])
_SQUARE_CORNERS = np.array([[-1, -1, 0], [-1, 1, 0], [1, -1, 0], [1, 1, 0]])


def generate_object_grasps(preview: Preview, item: SceneObject) -> Iterator[HandPose]:
    """Yield grasps from above of the free object `item`: of all of it, and then of its single geoms."""
    data = preview.data
    outward = normalize_vector(
        (item.get_centre(data) - data.xanchor[preview.scene.robot.joints[0]]) * [1, 1, 0]
    )
    axes = [axis for axis in item.get_rotation(data).T.copy() if abs(axis[2]) < 0.8]
    axes += [axes[0] + axes[1], axes[0] - axes[1]]
    parts = [item.geoms]
    if len(item.geoms) > 1:
        parts += _rank_parts(preview, item, data.geom_xpos[item.geoms, 2])
    point_sets = [compute_surface_points(preview.model, data, geoms) for geoms in parts]
    for tilt, points in product(_OBJECT_TILTS, point_sets):
        yield from _generate_grasps(
            preview, points, np.sin(tilt) * outward - np.cos(tilt) * UP, axes, rests_on_surface=True
        )


def generate_handle_grasps(preview: Preview, item: SceneObject) -> Iterator[HandPose]:
    """Yield grasps of the handle of the articulated `item`.

    That is a geom named like a handle, or else a slender one that protrudes in the direction in which `item`
    opens.
    """
    model, data = preview.model, preview.data
    axis, centres = _get_opening_axis(preview, item), data.geom_xpos[item.geoms]
    is_hinge = preview.scene.is_hinge(item)
    normal = (
        normalize_vector(np.cross(axis, item.get_centre(data) - data.xanchor[item.joint]))
        if is_hinge
        else axis
    )
    scores = centres @ normal
    if is_hinge:  # A handle is also far from the hinge.
        scores += 0.2 * np.linalg.norm(np.cross(axis, centres - data.xanchor[item.joint]), axis=1)
    # The hand comes from where a drawer or a hinged door moves to, or faces a sliding door or a lid.
    outward = item.get_centre(data) - data.xanchor[preview.scene.robot.joints[0]]
    axes = [sign * axis for axis in item.get_rotation(data).T for sign in (1, -1) if abs(axis[2]) < 0.5]
    facing = min(
        axes, key=lambda axis: (axis @ outward < 0, np.abs(axis @ item.get_rotation(data)) @ item.half_size)
    )
    directions = [-normal] * bool(abs(normal[2]) < 0.5) + [facing] * bool(facing @ -normal < 0.9)
    is_slender = np.sort(model.geom_aabb[item.geoms, 3:], axis=1)[:, 1] < _MAX_HANDLE_RADIUS
    parts = _rank_parts(preview, item, scores + is_slender)
    point_sets = [compute_surface_points(model, data, geoms) for geoms in parts]
    for points, direction, tilt in product(point_sets, directions, _HANDLE_TILTS):
        inward = normalize_vector(direction * [1, 1, 0])
        approach_axis, sideways = np.sin(tilt) * inward - np.cos(tilt) * UP, np.cross(UP, inward)
        closing_axes = [sideways, np.cross(approach_axis, sideways)]
        yield from _generate_grasps(preview, points, approach_axis, closing_axes, rests_on_surface=False)


def generate_pushes(preview: Preview, item: SceneObject) -> Iterator[HandPose]:
    """Yield poses at `PUSH_GAP` in front of the drawer `item`, from which the fingers can push it shut."""
    direction = _get_opening_axis(preview, item)
    points = compute_surface_points(preview.model, preview.data, item.geoms)
    front = points[points @ direction > (points @ direction).max() - _HEIGHT_TOLERANCE].mean(axis=0)
    sideways = normalize_vector(np.cross(UP, direction))
    for tilt, sign in product(_HANDLE_TILTS if sideways.any() else [], (1, -1)):
        approach_axis = np.sin(tilt) * np.cross(UP, sideways) - np.cos(tilt) * UP
        yield HandPose(front + PUSH_GAP * direction, create_hand_rotation(sign * sideways, approach_axis))


def _get_opening_axis(preview: Preview, item: SceneObject) -> Array:
    """Return the axis of the joint of `item`, signed so that a positive motion opens it."""
    closed, opened = item.get_joint_limits(preview.model)
    return np.asarray(preview.data.xaxis[item.joint] * np.sign(opened - closed))


def _rank_parts(preview: Preview, item: SceneObject, scores: Array) -> list[Indices]:
    """Return single geoms of `item`: those named like a handle first, and then by descending `scores`."""
    model = preview.model
    names = [model.geom(geom).name + model.body(model.geom_bodyid[geom]).name for geom in item.geoms]
    is_unnamed = [not _HANDLE_NAME.search(name) for name in names]
    return [item.geoms[[index]] for index in np.lexsort([-scores, np.array(is_unnamed)])[:_MAX_PARTS]]


def _generate_grasps(
    preview: Preview, points: Array, approach_axis: Array, axes: list[Array], rests_on_surface: bool
) -> Iterator[HandPose]:
    """Yield grasps of the convex hull of `points` that close along one of `axes`, the deepest and narrowest
    first.
    """
    gripper, grasps = preview.scene.robot.gripper, []
    for axis, sign, overlap in product(axes, (1, -1), _DEPTHS_PAST_CENTRE):
        closing_axis = sign * normalize_vector(axis - (axis @ approach_axis) * approach_axis)
        rotation = create_hand_rotation(closing_axis, approach_axis)
        low, high = (points @ rotation).min(axis=0), (points @ rotation).max(axis=0)
        if (width := high[1] - low[1]) > gripper.max_opening - _FINGER_GAP:
            continue
        centre = (low + high) / 2
        depth = min(centre[2] + overlap, low[2] + _MAX_GRASP_DEPTH)
        centre[2] = (
            min(depth, high[2] - _FINGERTIP_CLEARANCE) if rests_on_surface else depth
        ) - gripper.fingertip_offset
        turn = 3 - np.trace(rotation @ preview.home_pose.rotation.T)  # From 0 to 4.
        grasps.append((width + 0.008 * turn - 10 * overlap, HandPose(rotation @ centre, rotation)))
    yield from (pose for _, pose in sorted(grasps, key=lambda grasp: grasp[0]))


def generate_placements(
    preview: Preview, destination: SceneObject, is_inside: bool, is_shared: bool
) -> Iterator[HandPose]:
    """Yield poses of the hand that put its load on an unoccupied, level part of `destination`.

    If `is_inside`, that part is below the rim. If `is_shared`, the load leaves the centre free for another
    object.
    """
    item, data, hand = preview.carried, preview.data, preview.hand_pose
    assert item is not None
    centre, extent = item.get_centre(data), item.get_extent(data)
    bottom = compute_surface_points(preview.model, data, item.geoms)[:, 2].min()
    surface_centre, surface_extent = destination.get_centre(data), destination.get_extent(data)
    is_large = surface_extent[:2].min() > _MAX_PLACEMENT_RANGE
    spans = np.minimum(surface_extent[:2], _MAX_PLACEMENT_RANGE)
    grid_centre = (
        np.clip(centre, surface_centre - surface_extent, surface_centre + surface_extent)
        if is_large
        else surface_centre
    )
    rim = surface_centre[2] + surface_extent[2]
    grid = np.linspace(grid_centre[:2] - spans, grid_centre[:2] + spans, _PLACEMENT_GRID_SIZE)
    origins = np.array([(x, y, rim + 2 * extent[2] + 0.1) for x, y in product(*grid.T)])
    radius = extent[:2].max()
    probes = np.vstack(
        [[0, 0, 0], _SQUARE_CORNERS * radius / 3, _SQUARE_CORNERS * (radius + _WALL_CLEARANCE)]
    )
    positions = []
    for origin in origins:
        heights, geoms = preview.cast_rays(origin + probes)
        if geoms[0] not in destination.geoms or (is_inside and heights[0] > rim - _MIN_CONTAINER_DEPTH):
            continue
        # The load needs level support under its middle, and nothing higher around it.
        if np.ptp(heights[:5]) < _HEIGHT_TOLERANCE and heights.max() < heights[0] + _HEIGHT_TOLERANCE:
            positions.append([*origin[:2], heights[0] + centre[2] - bottom + RELEASE_HEIGHT])
    if not positions:
        preview.failure = (
            f"{destination.name} has no free, level area for {item.name} that is open from above"
        )
        return
    preferred = (centre if is_large else np.mean(positions, axis=0))[:2]
    if is_shared and not is_large:
        preferred = preferred + 0.4 * spans * np.eye(2)[np.ptp(positions, axis=0)[:2].argmax()]
    rotations = Rotation.from_rotvec(_PLACEMENT_YAWS[:, None] * UP).as_matrix()
    positions.sort(key=lambda position: float(np.linalg.norm(position[:2] - preferred)))
    # If the hand does not fit into a container, the load falls a short way.
    drops = _DROP_HEIGHTS if is_inside else (0.0,)
    for drop, position, rotation in product(drops, positions[:_MAX_PLACEMENT_POSITIONS], rotations):
        yield HandPose(position + drop * UP + rotation @ (hand.position - centre), rotation @ hand.rotation)
