"""Validates and decodes image files, including camera and phone variants. Requires Pillow."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

from PIL import Image, UnidentifiedImageError

from groundplan.errors import TooLarge, create_field_error
from groundplan.vision.frames import MAX_PIXELS, MAX_SIDE_PIXELS, Frame
from groundplan.vision.preprocessing import (
    DEPTH_FORMAT_HINT,
    compute_scaled_size,
    encode_depth_image,
    encode_frame,
)

_FORMATS = ("PNG", "JPEG", "WEBP")
_PASSTHROUGH_FORMATS = ("PNG", "JPEG")  # Some model endpoints do not accept WebP.
# Other metadata may rotate the image or reveal its location.
_SAFE_METADATA_KEYS = {
    "jfif",
    "jfif_version",
    "jfif_unit",
    "jfif_density",
    "dpi",
    "progressive",
    "progression",
}
_MAX_ASPECT_RATIO = 100
_MAX_SCANS = 200  # Each scan of a progressive JPEG is a pass over all pixels. Cameras write about ten.
_START_OF_SCAN = b"\xff\xda"
_DECODE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, struct.error)


class ImageFile:
    """An image file from the request field `field`, checked against the limits before decoding."""

    def __init__(self, field: str, content: bytes) -> None:
        """Read the header of `content`. Raises `InvalidRequest` or `TooLarge` if it violates a limit."""
        self._field, self._content = field, content
        with self._translate_errors(), self._open_image() as header:
            width, height = header.size
            self._format, self.pixel_count = header.format, width * height
            # A JPEG with an embedded second image, such as a gain map, has the format MPO.
            is_animation = header.format != "MPO" and getattr(header, "is_animated", False)
            scan_count = content.count(_START_OF_SCAN) if header.info.get("progressive") else 1
        if self.pixel_count > MAX_PIXELS:
            raise self._create_size_error(f"{width} x {height} pixels")
        if max(width, height) > _MAX_ASPECT_RATIO * min(width, height):
            raise create_field_error(
                field, f"{width} x {height} exceeds the maximum aspect ratio of {_MAX_ASPECT_RATIO}"
            )
        if is_animation:
            raise create_field_error(
                field, "animations are not supported; send each frame as a separate image"
            )
        if scan_count > _MAX_SCANS:
            raise TooLarge(f"{field}: the limit is {_MAX_SCANS} scans in a JPEG", field=field)

    def to_frame(self) -> Frame:
        """Return the image as an RGB frame. A plain PNG or JPEG within the size limit is not re-encoded."""
        with self._translate_errors(), self._open_image() as image:
            is_large = max(image.size) > MAX_SIDE_PIXELS
            image.draft(None, compute_scaled_size(image))  # A large JPEG decodes much faster at reduced size.
            self._load_pixels(image)
            is_plain = image.mode == "RGB" and image.info.keys() <= _SAFE_METADATA_KEYS
            if is_plain and not is_large and self._format in _PASSTHROUGH_FORMATS:
                return Frame(self._content, Image.MIME[self._format], *image.size)
            return encode_frame(image, is_large=is_large)

    def to_depth_map(self) -> Frame:
        """Return the image in the 24-bit depth encoding. Raises `InvalidRequest` unless it is a PNG."""
        if self._format != "PNG":
            raise create_field_error(
                self._field, f"a depth map must be a PNG, got {self._format}; {DEPTH_FORMAT_HINT}"
            )
        with self._translate_errors(), self._open_image() as image:
            self._load_pixels(image)
            return encode_depth_image(image)

    def _open_image(self) -> Image.Image:
        return Image.open(BytesIO(self._content), formats=_FORMATS)

    def _load_pixels(self, image: Image.Image) -> None:
        if self._format == "PNG":
            self._open_image().verify()  # Decoding skips the checksums.
        image.load()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise self._create_size_error("too many pixels") from None
        except UnidentifiedImageError:
            raise create_field_error(
                self._field, "not a PNG, JPEG or WebP image, or the header is corrupt"
            ) from None
        except _DECODE_ERRORS:
            raise create_field_error(self._field, "the image is corrupt or truncated") from None

    def _create_size_error(self, size: str) -> TooLarge:
        return TooLarge(f"{self._field}: {size}; the limit is {MAX_PIXELS:,}", field=self._field)
