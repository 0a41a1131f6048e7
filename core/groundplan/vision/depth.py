"""Lossless encoding of metric depth as a 24-bit RGB image, for input to a vision model."""

import numpy as np
from numpy.typing import NDArray

FARTHEST_M = 16
STEP_M = FARTHEST_M / 2**24
"""The depth resolution: about one micrometre."""
_SHIFTS = np.array([16, 8, 0], np.uint32)


def encode_depth(metres: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Return the RGB encoding of the depth array `metres`. Red is the most significant channel.

    Black means no measurement: 0, NaN, or at least `FARTHEST_M`.
    """
    steps = np.rint(metres.astype(np.float64) / STEP_M)
    quantized = np.where((steps > 0) & (steps < 2**24), steps, 0).astype(np.uint32)
    return (quantized[..., None] >> _SHIFTS).astype(np.uint8)


def decode_depth(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the depth in metres for the RGB array `pixels`. This is the inverse of `encode_depth`."""
    return np.asarray((pixels.astype(np.uint32) << _SHIFTS).sum(axis=-1) * STEP_M, np.float32)
