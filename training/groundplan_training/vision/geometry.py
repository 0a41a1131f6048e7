"""Bounding box, centre and depth statistics of an object, from its mask and a depth map."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MIN_DEPTH_READINGS = 12
_MIN_FILL_RATIO = 0.1


class DepthStatistics(NamedTuple):
    """Depths of an object in metres. If its mask is unreliable, all fields equal `centre`."""

    centre: float
    near: float
    mean: float
    far: float


def compute_bounding_box(mask: NDArray[np.bool_]) -> list[float]:
    """Return the left, top, right and bottom edges of `mask`, normalized to the frame size."""
    (rows, columns), (height, width) = mask.nonzero(), mask.shape
    edges = (
        columns.min() / width,
        rows.min() / height,
        (columns.max() + 1) / width,
        (rows.max() + 1) / height,
    )
    return [float(edge) for edge in edges]


def compute_centre(mask: NDArray[np.bool_]) -> list[float]:
    """Return the normalized `[x, y]` of the pixel of `mask` nearest its centroid, which lies on the object
    even if it is a ring.
    """
    row, column = _find_central_pixel(mask)
    return [(column + 0.5) / mask.shape[1], (row + 0.5) / mask.shape[0]]


def compute_depth_statistics(
    depth: NDArray[np.float32], mask: NDArray[np.bool_], is_boxed: bool = False
) -> DepthStatistics | None:
    """Return the statistics of `depth` within `mask`, or None if no pixel there has a reading.

    `near` and `far` are the 5th and 95th percentiles. Only the centre is used if the mask is sparse or
    `is_boxed`.
    """
    if not (valid_mask := mask & (depth > 0)).any():
        return None
    centre, readings = float(depth[_find_central_pixel(valid_mask)]), depth[valid_mask]
    left, top, right, bottom = compute_bounding_box(mask)
    fill_ratio = readings.size / ((right - left) * (bottom - top) * mask.size)
    if is_boxed or readings.size < _MIN_DEPTH_READINGS or fill_ratio < _MIN_FILL_RATIO:
        return DepthStatistics(centre, centre, centre, centre)
    near, far = np.percentile(readings, (5, 95))
    return DepthStatistics(centre, float(near), float(readings.mean()), float(far))


def _find_central_pixel(mask: NDArray[np.bool_]) -> tuple[int, int]:
    pixels = np.argwhere(mask)
    row, column = pixels[np.square(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()]
    return int(row), int(column)
