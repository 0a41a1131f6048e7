"""Decodes and resizes camera frames. Frames are always inline; the server never fetches a URL."""

import asyncio
import os
import re
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec

from groundplan.errors import TooLarge, Unavailable, create_field_error
from groundplan.vision.frames import MAX_FRAMES, MAX_IMAGE_BYTES, MAX_TOTAL_PIXELS, Frame

_DECODER_THREAD_COUNT = 2  # Each decode may use a few hundred megabytes.
_BASE64_CHUNK_BYTES = 2**20  # Each call holds the GIL.
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_DATA_URL = re.compile(r"\s*data:[^,]{0,200},", re.IGNORECASE)


async def decode_frames(
    field: str, inline_images: Mapping[str, str], depth: str | None = None
) -> list[Frame]:
    """Decode data URLs or base64 in a thread, into upright RGB frames without metadata.

    `inline_images` is keyed by the field path to report in errors, and `field` is reported for limits on the
    total. The `depth` map, if given, is last in the result.
    """
    return await _run_in_decoder_pool(lambda: _parse_frames(field, inline_images, depth))


async def downscale_frames(frames: Sequence[Frame], depth: Frame | None, max_side: int | None) -> list[Frame]:
    """Return `frames`, followed by `depth` if given, downscaled in a thread to at most `max_side` pixels."""
    images = [*frames, depth] if depth else list(frames)
    if not max_side or all(max(image.width, image.height) <= max_side for image in images):
        return images
    from groundplan.vision.preprocessing import downscale_frame

    return await _run_in_decoder_pool(
        lambda: [downscale_frame(max_side, image, is_depth=image is depth) for image in images]
    )


def index_by_field_path(field: str, inline_images: Sequence[str]) -> dict[str, str]:
    """Return `inline_images` keyed by field path: `field[0]`, `field[1]` and so on."""
    return {f"{field}[{index}]": text for index, text in enumerate(inline_images)}


def require_pillow() -> None:
    """Raise `Unavailable` if Pillow is not installed."""
    if not find_spec("PIL"):
        raise Unavailable(
            "images need an extra: run `pip install 'groundplan[vision]'`, then restart",
            reason="missing_extra",
        )


async def _run_in_decoder_pool(job: Callable[[], list[Frame]]) -> list[Frame]:
    return await asyncio.wrap_future(_get_decoder_pool(os.getpid()).submit(job))


@cache
def _get_decoder_pool(pid: int) -> ThreadPoolExecutor:
    """Return the thread pool of the process `pid`. A forked process inherits no threads."""
    return ThreadPoolExecutor(_DECODER_THREAD_COUNT, "frames")


def _parse_frames(field: str, inline_images: Mapping[str, str], depth: str | None) -> list[Frame]:
    if not inline_images and depth is None:
        return []
    require_pillow()
    from groundplan.vision.images import ImageFile

    if (count := len(inline_images) + (depth is not None)) > MAX_FRAMES:
        raise TooLarge(f"{field}: {count} images; the limit is {MAX_FRAMES}, with any depth map", field=field)
    files = [ImageFile(name, _decode_base64(name, text)) for name, text in inline_images.items()]
    depths = [] if depth is None else [ImageFile("depth", _decode_base64("depth", depth))]
    if sum(file.pixel_count for file in (*files, *depths)) > MAX_TOTAL_PIXELS:
        raise TooLarge(f"{field}: together, the limit is {MAX_TOTAL_PIXELS:,} pixels", field=field)
    return [file.to_frame() for file in files] + [file.to_depth_map() for file in depths]


def _decode_base64(field: str, text: str) -> bytes:
    """Return the bytes of `text`. A data URL's media type is often wrong, so it is ignored."""
    prefix = _DATA_URL.match(text)
    payload = text[prefix.end() if prefix else 0 :].encode(errors="replace")
    payload = payload.translate(_FROM_URL_SAFE, b" \t\r\n").rstrip(b"=")
    if len(payload) * 3 // 4 > MAX_IMAGE_BYTES:
        raise TooLarge(f"{field}: the limit is {MAX_IMAGE_BYTES // 2**20} MiB for one image", field=field)
    try:
        padded = payload.replace(b"=", b"!") + b"=" * (-len(payload) % 4)  # Only the end may have padding.
        starts = range(0, len(padded), _BASE64_CHUNK_BYTES)
        return b"".join(b64decode(padded[i : i + _BASE64_CHUNK_BYTES], validate=True) for i in starts)
    except ValueError:
        raise create_field_error(
            field, "invalid base64; send the image data, as no URL or path is ever fetched"
        ) from None
