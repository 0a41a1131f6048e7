"""Encodes PIL images and arrays as image files. Requires Pillow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundplan.errors import attribute_errors_to_field
from groundplan.vision.frames import Frame
from groundplan.vision.preprocessing import encode_depth_image, encode_frame

_CHANNEL_COUNTS = (1, 3, 4)


def encode_pixels(field: str, image: Any) -> Frame:
    """Encode `image`, a PIL image or an array, as a frame; as a depth map if `field` is `depth`."""
    is_depth = field == "depth"
    if not isinstance(image, Image.Image):
        with attribute_errors_to_field(field):
            pixels = _to_channels_last(np.asarray(image))
            image = Image.fromarray(
                _convert_depth_array(pixels) if is_depth else _convert_color_array(pixels)
            )
    return encode_depth_image(image) if is_depth else encode_frame(image)


def _to_channels_last(pixels: NDArray[Any]) -> NDArray[Any]:
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNEL_COUNTS and pixels.shape[0] in _CHANNEL_COUNTS:
        pixels = pixels.transpose(1, 2, 0)  # PyTorch uses channels-first order.
    has_valid_shape = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in _CHANNEL_COUNTS)
    if not (has_valid_shape and pixels.size and pixels.dtype.kind in "uif"):
        raise ValueError("expected a path, bytes, a PIL image, or an array of height x width x channels")
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def _convert_color_array(pixels: NDArray[Any]) -> NDArray[Any]:
    max_value = 1 if pixels.dtype.kind == "f" else 65535 if pixels.dtype == np.uint16 else 255
    if not (pixels.min() >= 0 and pixels.max() <= max_value):
        raise ValueError(f"an array of {pixels.dtype} must hold values from 0 to {max_value}")
    return (pixels if max_value == 255 else np.rint(pixels * (255 / max_value))).astype(np.uint8)


def _convert_depth_array(pixels: NDArray[Any]) -> NDArray[Any]:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.ndim != 2:
        raise ValueError("expected one value per pixel: metres as floats, or millimetres as integers")
    return pixels.astype(np.float32 if pixels.dtype.kind == "f" else np.int32)
