"""Keeps the hand and its load clear of the bounding boxes of the scenery while it travels."""

import numpy as np

from groundplan.api.cost_programs import Constraint
from groundplan.control.cartesian import HandPose
from groundplan.control.expressions import Array
from groundplan.control.simulators.mujoco.preview import Preview

MIN_STANDOFF = 0.07
_MAX_STANDOFF = 0.25
_HEADROOM = 0.03
_MAX_AVOIDED_BOXES = 8


def format_offset(name: str, offset: float) -> str:
    """Return the expression for the variable `name` plus `offset`."""
    return f"{name} {'-' if offset < 0 else '+'} {abs(offset):.4f}"


def measure_standoff(preview: Preview, pose: HandPose, extra_clearance: float) -> float:
    """Return the rise from `pose` after which the hand and its load are above everything beside them, plus
    `extra_clearance`.
    """
    radius, depth = preview.measure_hand(pose.rotation)
    rises = [
        high[2] + depth + _HEADROOM - pose.position[2]
        for _, low, high in preview.list_boxes()
        if _measure_gap(pose.position, low, high) < radius + _HEADROOM
    ]
    rise = max([MIN_STANDOFF, *(rise for rise in rises if rise <= _MAX_STANDOFF)])
    return float(rise + extra_clearance)


def create_avoidance_constraints(
    preview: Preview, start: HandPose, end: HandPose, extra_clearance: float
) -> list[Constraint]:
    """Return constraints that keep the hand beside or above the nearest boxes, from `start` to `end`.
    `extra_clearance` enlarges the boxes.
    """
    radius, depth = np.max([preview.measure_hand(pose.rotation) for pose in (start, end)], axis=0)
    ends, ranked = np.array([start.position, end.position]), []
    for name, low, high in preview.list_boxes():
        top = high[2] + depth + extra_clearance / 2
        # The padding shrinks so that both ends satisfy the constraint.
        gaps = [
            _measure_gap(point, low, high) - _HEADROOM for point in ends if point[2] < top + _HEADROOM / 2
        ]
        padding = min([radius + extra_clearance, *gaps])
        if padding < 0 or low[2] > ends[:, 2].max() + _MAX_STANDOFF:
            continue
        centre, half_size = (low + high) / 2, (high - low) / 2 + padding
        sides = [
            f"abs({format_offset(f'hand.{axis}', -centre[i])}) >= {half_size[i]:.4f}"
            for i, axis in enumerate("xy")
        ]
        constraint = Constraint(
            name=f"clear of {name[:180]}", expression=" or ".join([f"hand.z >= {top:.4f}", *sides])
        )
        distance = min(
            max(_measure_gap(point, low, high), point[2] - top) for point in np.linspace(ends[0], ends[1], 8)
        )
        ranked.append((distance, constraint))
    return [constraint for _, constraint in sorted(ranked, key=lambda entry: entry[0])[:_MAX_AVOIDED_BOXES]]


def _measure_gap(point: Array, low: Array, high: Array) -> float:
    """Return the horizontal Chebyshev distance from `point` to the box from `low` to `high`; negative
    inside.
    """
    return float(np.maximum(low - point, point - high)[:2].max())
