"""Decoding of image files in real-world formats and encodings."""

import asyncio
import random
import struct
import textwrap
import zlib
from base64 import urlsafe_b64encode
from contextlib import suppress
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageFile

from groundplan.errors import InvalidRequest, TooLarge, Unavailable
from groundplan.vision import decoding, frames, images
from groundplan.vision.decoding import decode_frames, index_by_field_path
from groundplan.vision.depth import decode_depth, encode_depth
from support.images import (
    create_depth_image,
    create_test_image,
    encode_with_exif_rotation,
    to_base64_image,
    to_image_bytes,
)

REFERENCE_IMAGE = create_test_image()
GREY = REFERENCE_IMAGE.convert("L")
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8))


def decode_inline_frames(field, texts):
    return asyncio.run(decode_frames(field, index_by_field_path(field, texts)))


def get_pixels(frame):
    return np.asarray(Image.open(BytesIO(frame.content))).astype(int)


def add_alpha_channel(alpha):
    image = REFERENCE_IMAGE.copy()
    image.putalpha(alpha)
    return image


def make_png_with_declared_size(width, height):
    """Return a base64 PNG whose header declares `width` and `height`."""
    content = bytearray(to_image_bytes(REFERENCE_IMAGE))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return to_base64_image(bytes(content))


def parse_depth_map(content):
    return images.ImageFile("depth", content).to_depth_map()


EQUIVALENT_ENCODINGS = {
    "wrong type": (f"data:image/jpeg;base64,{to_base64_image()}", REFERENCE_IMAGE),
    "wrapped": ("\r\n".join(textwrap.wrap(to_base64_image(NOISE), 76)) + "\n", NOISE),
    "url-safe": (urlsafe_b64encode(to_image_bytes(NOISE)).decode().rstrip("="), NOISE),
    "webp": (to_base64_image(REFERENCE_IMAGE, "WEBP", lossless=True), REFERENCE_IMAGE),
    "turned jpeg": (to_base64_image(encode_with_exif_rotation(REFERENCE_IMAGE)), REFERENCE_IMAGE),
    "turned png": (to_base64_image(encode_with_exif_rotation(REFERENCE_IMAGE, "PNG")), REFERENCE_IMAGE),
    "opaque": (to_base64_image(add_alpha_channel(255)), REFERENCE_IMAGE),
    "padded": (to_base64_image(add_alpha_channel(0)), REFERENCE_IMAGE),
    "palette": (to_base64_image(REFERENCE_IMAGE.quantize(2)), REFERENCE_IMAGE),
    "grey": (to_base64_image(GREY), GREY),
    "16 bits": (to_base64_image(create_depth_image(np.asarray(GREY, np.uint16) * 257)), GREY),
    "cmyk": (to_base64_image(REFERENCE_IMAGE.convert("CMYK"), "JPEG", quality=100), REFERENCE_IMAGE),
    "progressive": (
        to_base64_image(REFERENCE_IMAGE, "JPEG", quality=100, subsampling=0, progressive=True),
        REFERENCE_IMAGE,
    ),
    "two pictures": (
        to_base64_image(
            REFERENCE_IMAGE, "MPO", quality=100, subsampling=0, save_all=True, append_images=[GREY]
        ),
        REFERENCE_IMAGE,
    ),
}


@pytest.mark.parametrize("form", EQUIVALENT_ENCODINGS)
def test_equivalent_encodings_decode_to_same_frame(form):
    text, expected = EQUIVALENT_ENCODINGS[form]
    (frame,) = decode_inline_frames("frames", [text])
    assert np.abs(get_pixels(frame) - np.asarray(expected.convert("RGB"))).max() <= 3
    assert b"a maker" not in frame.content
    assert decode_inline_frames("frames", [frame.to_data_url()]) == [frame]


def test_transparent_pixels_become_white():
    (frame,) = decode_inline_frames("frames", [to_base64_image(REFERENCE_IMAGE, transparency=(0, 0, 255))])
    assert (get_pixels(frame)[0, 0].tolist(), get_pixels(frame)[-1, -1].tolist()) == ([255, 0, 0], [255] * 3)


def test_large_exif_photo_is_rotated_and_downscaled():
    (frame,) = decode_inline_frames(
        "frames", [to_base64_image(encode_with_exif_rotation(create_test_image(1500, 3000)))]
    )
    assert (frame.width, frame.height) == (640, 1280)
    assert (get_pixels(frame)[10, 10].argmax(), get_pixels(frame)[10, -10].argmax()) == (0, 2)


INVALID_INPUTS_BY_ERROR = {
    "no URL or path": ["http://127.0.0.1:9/a.png", "file:///a.png", "frames/a.png", "é"],
    "not a PNG, JPEG or WebP": [
        "",
        "data:,",
        to_base64_image(REFERENCE_IMAGE, "GIF"),
        to_base64_image(REFERENCE_IMAGE, "TIFF"),
        to_base64_image(b"<svg/>"),
    ],
    "truncated": [to_base64_image(to_image_bytes(NOISE, form)[:-200]) for form in ("PNG", "JPEG", "WEBP")],
    "animation": [to_base64_image(REFERENCE_IMAGE, save_all=True, append_images=[NOISE])],
    "aspect ratio": [make_png_with_declared_size(1, 1_000_000)],
}


@pytest.mark.parametrize("cause", INVALID_INPUTS_BY_ERROR)
def test_invalid_frame_error_names_field_and_cause(cause):
    for text in INVALID_INPUTS_BY_ERROR[cause]:
        with pytest.raises(InvalidRequest, match=rf"^frames\[1\]: .*{cause}"):
            decode_inline_frames("frames", [to_base64_image(), text])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_limits_are_checked_before_decoding(monkeypatch):
    oversized_inputs = [
        *([to_base64_image(), make_png_with_declared_size(side, side)] for side in (5001, 10_000, 60_000)),
        [make_png_with_declared_size(5000, 5000)] * 5,
        [to_base64_image()] * 9,
        [to_base64_image(to_image_bytes(REFERENCE_IMAGE) + bytes(frames.MAX_IMAGE_BYTES))],
        [to_base64_image(to_image_bytes(REFERENCE_IMAGE, "JPEG", progressive=True) + b"\xff\xda" * 300)],
    ]
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: pytest.fail("decoded"))
    for texts in oversized_inputs:
        with pytest.raises(TooLarge, match="the limit is"):
            decode_inline_frames("frames", texts)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("form", ["PNG", "JPEG", "WEBP"])
def test_corrupted_image_is_decoded_or_rejected(form):
    original, rng, decoded_frames = encode_with_exif_rotation(REFERENCE_IMAGE, form), random.Random(0), []
    for _ in range(400):
        content = bytearray(original)
        content[rng.randrange(len(original))] ^= rng.randrange(1, 256)
        with suppress(InvalidRequest, TooLarge):
            decoded_frames += decode_inline_frames("frames", [to_base64_image(bytes(content))])
    assert 0 < len(decoded_frames) < 400
    if form == "PNG":  # Only PNG has checksums.
        assert all(np.array_equal(get_pixels(frame), REFERENCE_IMAGE) for frame in decoded_frames)


def test_depth_map_is_converted_to_24_bit_encoding():
    metres = np.array([[0, 0.001, 1.234], [15.999, 0, 0]])
    frame = parse_depth_map(to_image_bytes(create_depth_image([[0, 1, 1234], [15999, 16000, 65535]])))
    assert np.allclose(decode_depth(get_pixels(frame)), metres, atol=1e-6)
    assert parse_depth_map(to_image_bytes(Image.fromarray(encode_depth(metres)))) == frame
    large = parse_depth_map(to_image_bytes(create_depth_image(np.tile([500, 2000, 2000], (30, 500)))))
    assert (large.width, set(decode_depth(get_pixels(large)).flat)) == (1280, {0.5, 2})


def test_non_metric_depth_map_is_rejected():
    for content in (
        to_image_bytes(GREY),
        to_image_bytes(GREY.convert("RGB")),
        to_image_bytes(REFERENCE_IMAGE, "JPEG"),
    ):
        with pytest.raises(InvalidRequest, match=r"^depth: .*16-bit"):
            parse_depth_map(content)


def test_missing_pillow_error_names_extra(monkeypatch):
    monkeypatch.setattr(decoding, "find_spec", lambda name: None)
    assert decode_inline_frames("frames", []) == []
    with pytest.raises(Unavailable, match=r"groundplan\[vision\]"):
        decode_inline_frames("frames", [to_base64_image()])
