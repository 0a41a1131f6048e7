"""Collision estimates and routes among axis-aligned boxes.

An array of boxes has the shape (box count, 2, 3): the lower and the upper corner of each.
"""

from itertools import product

import numpy as np

from groundplan.control.expressions import Array

UP = np.array([0.0, 0.0, 1.0])
COLLISION_WEIGHT = 20.0
"""The cost of a metre of penetration, in metres of distance."""
# The cost of a metre of a route that comes within a margin of an obstacle: near it, and inside it.
_MARGIN_WEIGHTS = ((0.01, 4.0), (-0.004, 200.0))
_WAYPOINT_COST = 0.03
_LIFT_HEIGHTS = (0.0, 0.03, 0.06, 0.1, 0.15, 0.2, 0.26)
_ENTRY_OFFSETS = [
    np.zeros(3),
    *(sign * length * axis for sign, length, axis in product((-1, 1), (0.07, 0.14), np.eye(3)[:2])),
]


def contains_point(boxes: Array, point: Array) -> bool:
    """Return whether `point` is in any of `boxes`."""
    return bool(((boxes[:, 0] <= point) & (point <= boxes[:, 1])).all(axis=1).any())


def compute_penetration(moving_boxes: Array, obstacles: Array, positions: Array) -> Array:
    """Return the deepest overlap with `obstacles` of `moving_boxes`, translated by each of `positions`."""
    lower, upper = _expand_obstacles(moving_boxes, obstacles, positions)
    points = positions[..., None, :]
    return np.asarray(np.minimum(points - lower, upper - points).min(axis=-1).max(axis=-1, initial=0))


def find_route(moving_boxes: Array, obstacles: Array, start: Array, end: Array, max_height: float) -> Array:
    """Return the waypoints after `start`, up to `end`, of a short path of `moving_boxes` among `obstacles`.

    The candidates rise to at most `max_height`, traverse, descend, and may enter along a horizontal axis.
    """
    candidates = [[start, start, start, start, end]]
    for height, offset in product(_LIFT_HEIGHTS, _ENTRY_OFFSETS):
        z = min(max(start[2], end[2]) + height, max_height)
        entry = end + offset
        above_entry = np.array([*entry[:2], z])
        candidates += [[start, via, above_entry, entry, end] for via in (start, np.array([*start[:2], z]))]
    paths = np.array(candidates)
    lengths = np.linalg.norm(np.diff(paths, axis=1), axis=-1)
    costs = lengths + _WAYPOINT_COST * (lengths > 0)
    for margin, weight in _MARGIN_WEIGHTS:
        padded_boxes = moving_boxes + np.array([[-margin], [margin]])
        costs += weight * lengths * _compute_blocked_fractions(padded_boxes, obstacles, paths)
    best_index = costs.sum(axis=1).argmin()
    is_waypoint = [*(lengths[best_index, :-1] > 0), True]
    waypoints = paths[best_index, 1:][is_waypoint]
    return np.array([*(point for point in waypoints[:-1] if not np.array_equal(point, end)), end])


def _compute_blocked_fractions(moving_boxes: Array, obstacles: Array, paths: Array) -> Array:
    """Return the fraction of each segment of `paths` that is in collision, summed over pairs of boxes."""
    origins, segments = paths[:, :-1, None], np.diff(paths, axis=1)[:, :, None]
    segments[segments == 0] = 1e-12
    lower, upper = _expand_obstacles(moving_boxes, obstacles, paths)
    crossings = [(corner - origins) / segments for corner in (lower, upper)]
    entries, exits = np.minimum(*crossings).max(axis=-1), np.maximum(*crossings).min(axis=-1)
    # Boxes that overlap at the start bound shapes that fit together, such as a plug and its socket.
    is_separate = ~((lower < paths[0, 0]) & (paths[0, 0] < upper)).all(axis=1)
    return np.asarray((exits.clip(0, 1) - entries.clip(0, 1)).clip(0) @ is_separate)


def _expand_obstacles(moving_boxes: Array, obstacles: Array, positions: Array) -> tuple[Array, Array]:
    """Return the corners of the regions near `positions` in which a moving box overlaps an obstacle."""
    lower = (obstacles[:, None, 0] - moving_boxes[:, 1]).reshape(-1, 3)
    upper = (obstacles[:, None, 1] - moving_boxes[:, 0]).reshape(-1, 3)
    points = positions.reshape(-1, 3)
    is_near = ((lower < points.max(axis=0)) & (upper > points.min(axis=0))).all(axis=1)
    return lower[is_near], upper[is_near]
