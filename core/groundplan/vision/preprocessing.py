"""Converts PIL images to the frames and depth maps that a model receives. Requires Pillow."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageOps

from groundplan.errors import create_field_error
from groundplan.vision.depth import FARTHEST_M, encode_depth
from groundplan.vision.frames import MAX_SIDE_PIXELS, Frame

DEPTH_FORMAT_HINT = "send a 16-bit greyscale PNG in millimetres, or a PNG in the 24-bit encoding"


def encode_frame(image: Image.Image, *, is_large: bool = False) -> Frame:
    """Return `image` as an upright RGB frame: PNG, or JPEG if it is downscaled.

    `is_large` indicates that the decoder has already downscaled it.
    """
    rgb_image = _convert_to_rgb(ImageOps.exif_transpose(image))
    image_format = "JPEG" if is_large or compute_scaled_size(rgb_image) != rgb_image.size else "PNG"
    return _encode_image(
        rgb_image.resize(compute_scaled_size(rgb_image), Image.Resampling.BICUBIC, reducing_gap=2),
        image_format,
    )


def encode_depth_image(image: Image.Image) -> Frame:
    """Return `image` in the 24-bit depth encoding.

    Integer pixels are millimetres, float pixels are metres, and colour pixels are taken as already encoded.
    """
    upright = ImageOps.exif_transpose(image)
    # Interpolation would create distances that were never measured.
    image = upright.resize(compute_scaled_size(upright), Image.Resampling.NEAREST)
    if image.mode[0] in "IF":
        metres = np.asarray(image) / (1 if image.mode == "F" else 1000)
        pixels = encode_depth(metres)
        if not pixels.any() and (np.isfinite(metres) & (metres > 0)).any():
            raise create_field_error("depth", f"every value is at least {FARTHEST_M} m; check its unit")
    else:
        pixels = np.asarray(image.convert("RGBA"))[..., :3]
        if pixels.any() and (pixels == pixels[..., :1]).all():
            raise create_field_error("depth", f"8-bit greyscale has no metric scale; {DEPTH_FORMAT_HINT}")
    return _encode_image(Image.fromarray(pixels), "PNG")


def downscale_frame(max_side: int, frame: Frame, *, is_depth: bool) -> Frame:
    """Return `frame` with its longer side at most `max_side`, resampled as in training."""
    if max(frame.width, frame.height) <= max_side:
        return frame
    with Image.open(BytesIO(frame.content)) as image:
        method = Image.Resampling.NEAREST if is_depth else Image.Resampling.LANCZOS
        return _encode_image(image.resize(compute_scaled_size(image, max_side), method), "PNG")


def compute_scaled_size(image: Image.Image, max_side: int = MAX_SIDE_PIXELS) -> tuple[int, int]:
    """Return the (width, height) of `image` after downscaling its longer side to at most `max_side`."""
    scale = min(1, max_side / max(image.size))
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    image = image.convert("RGBA")
    if not image.getbbox():  # Some cameras write a zero padding channel that is not alpha.
        return image.convert("RGB")
    background = Image.new("RGB", image.size, "white")
    background.paste(image, mask=image)
    return background


def _encode_image(image: Image.Image, image_format: str) -> Frame:
    image.info = {}
    image.save(file := BytesIO(), image_format, compress_level=1, quality=92)
    return Frame(file.getvalue(), Image.MIME[image_format], *image.size)
