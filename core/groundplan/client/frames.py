"""Encodes frames and depth maps as base64 strings for requests."""

import os
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from groundplan.errors import TooLarge, create_field_error
from groundplan.vision.decoding import require_pillow
from groundplan.vision.frames import MAX_IMAGE_BYTES

ImageInput: TypeAlias = Any
"""A path, an image file's bytes, an open file, a data URL, a PIL image or an array."""

# The data URL scheme, and the base64 signatures of PNG, JPEG and WebP.
_INLINE_PREFIXES = ("data:", "iVBORw0KGgo", "/9j/", "UklGR")


def encode_frames(frames: ImageInput | Iterable[ImageInput]) -> list[str]:
    """Return `frames`, one image or an iterable of images, as base64 strings or data URLs."""
    is_single_image = isinstance(frames, str | bytes | bytearray | memoryview) or hasattr(frames, "read")
    if is_single_image or not isinstance(frames, Iterable) or getattr(frames, "ndim", 4) < 4:
        frames = [frames]
    return [_encode_image_input(f"frames[{index}]", frame) for index, frame in enumerate(frames)]


def encode_depth_map(depth: ImageInput | None) -> str | None:
    """Return `depth` as a base64 string or data URL, or None if it is None."""
    return None if depth is None else _encode_image_input("depth", depth)


def _encode_image_input(field: str, image: ImageInput) -> str:
    if isinstance(image, str) and image.startswith(_INLINE_PREFIXES):
        return image
    if isinstance(image, str | os.PathLike):
        try:
            with Path(image).expanduser().open("rb") as file:
                return _encode_image_input(field, file)
        except OSError as error:
            raise create_field_error(
                field, f"cannot read the file {str(image)[:200]}: {error.strerror}"
            ) from None
    if hasattr(image, "read"):
        image = image.read(MAX_IMAGE_BYTES + 1)
    if not isinstance(image, bytes | bytearray | memoryview):
        require_pillow()
        from groundplan.client.pixels import encode_pixels

        return encode_pixels(field, image).to_data_url()
    if len(image) > MAX_IMAGE_BYTES:
        raise TooLarge(f"{field}: the limit is {MAX_IMAGE_BYTES // 2**20} MiB for one image", field=field)
    return b64encode(image).decode()
