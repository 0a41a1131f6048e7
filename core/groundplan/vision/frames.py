"""A camera frame, and the limits on a request's frames."""

from base64 import b64encode
from typing import Any, NamedTuple

MAX_FRAMES = 8
"""Per request, including any depth map."""
MAX_IMAGE_BYTES = 8 * 2**20
MAX_PIXELS = 25_000_000
MAX_TOTAL_PIXELS = 100_000_000
MAX_SIDE_PIXELS = 1280
"""Larger frames are downscaled to this size, to limit their share of the model's context."""


class Frame(NamedTuple):
    """An encoded image, with its media type and size."""

    content: bytes
    """The bytes of an image file that is within the limits."""
    media_type: str
    width: int
    height: int

    def to_data_url(self) -> str:
        """Return the image as a base64 data URL."""
        return f"data:{self.media_type};base64,{b64encode(self.content).decode()}"

    def to_message_part(self) -> dict[str, Any]:
        """Return the image as an `image_url` part of an OpenAI chat message."""
        return {"type": "image_url", "image_url": {"url": self.to_data_url()}}
