"""Detects vision-language models and decodes request images, independently of the engine."""

import json
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from groundplan.errors import GroundplanError, TooLarge
from groundplan.hosting import HostedModel
from groundplan.vision.decoding import decode_frames, index_by_field_path
from groundplan.vision.frames import Frame
from groundplan_services.protocol import ApiError, create_request_error

# Supported values of `model_type`, each with overrides of the model's saved processor options.
VISION_FAMILIES: dict[str, dict[str, Any]] = {
    # SmolVLM would split even a small frame into 17 tiles.
    "idefics3": {"do_image_splitting": False},
    "qwen3_vl": {},
    "qwen3_vl_moe": {},
}


class VisionConfig(NamedTuple):
    """The model type, placeholder token ids and processor options of a vision-language model."""

    family: str
    image_token: int
    video_token: int | None
    processor_args: dict[str, Any]


def read_vision_config(model: HostedModel) -> VisionConfig | None:
    """Return the vision config of the downloaded `model`, or None if it is served as text-only."""
    file = Path(model.weights, "config.json")
    config = json.loads(file.read_bytes()) if file.exists() else {}
    if (family := config.get("model_type")) not in VISION_FAMILIES:
        return None
    options = VISION_FAMILIES[family] | model.processor_args
    return VisionConfig(family, config["image_token_id"], config.get("video_token_id"), options)


async def decode_image_urls(urls: Sequence[str]) -> list[Frame]:
    """Return a frame for each data URL in `urls`.

    Raises ApiError: 413 if a limit is exceeded, 400 if an image is invalid.
    """
    try:
        return await decode_frames("images", index_by_field_path("images", urls))
    except TooLarge as error:
        raise ApiError(413, "too_large", error.detail, "messages") from None
    except GroundplanError as error:
        raise create_request_error(error.detail, "messages") from None


def load_rgb_image(frame: Frame) -> Any:
    """Return `frame` as a Pillow RGB image."""
    from PIL import Image  # Text-only models do not require Pillow.

    return Image.open(BytesIO(frame.content)).convert("RGB")


def create_grey_frame() -> Frame:
    """Return a uniform 64x64 PNG frame for the startup request."""
    from PIL import Image

    Image.new("RGB", (64, 64), "grey").save(file := BytesIO(), "PNG")
    return Frame(file.getvalue(), "image/png", 64, 64)
