"""Sanitizes OpenAI chat messages with images: only text and inline images reach the model, never URLs."""

from collections.abc import Sequence
from typing import Any

from groundplan.api import MAX_PROMPT_LENGTH
from groundplan.errors import TooLarge, create_field_error
from groundplan.models.wire import Message
from groundplan.vision.frames import Frame

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


def has_images(messages: Sequence[Message]) -> bool:
    """Return whether any of `messages` has an `image_url` part."""
    contents = (content for message in messages if isinstance(content := message.get("content"), list))
    return any(isinstance(p, dict) and p.get("type") == "image_url" for parts in contents for p in parts)


class Conversation:
    """Validated chat `messages`, split into text and images. Raises `InvalidRequest` or `TooLarge`."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.images: dict[str, str] = {}
        """Inline image data, keyed by field path in the request."""
        self._character_count = 0
        self._turns = [
            self._parse_message(f"messages[{index}]", message) for index, message in enumerate(messages)
        ]
        if self._character_count > MAX_PROMPT_LENGTH:
            raise TooLarge(f"messages: the limit is {MAX_PROMPT_LENGTH} characters of text", field="messages")

    def build_messages(self, frames: Sequence[Frame]) -> list[Message]:
        """Return the messages, with each entry of `images` replaced by the corresponding one of `frames`."""
        remaining = iter(frames)

        def build_content(texts: list[str | None]) -> str | list[dict[str, Any]]:
            if None not in texts:
                return "\n".join(filter(None, texts))
            return [
                next(remaining).to_message_part() if t is None else {"type": "text", "text": t} for t in texts
            ]

        return [{"role": role, "content": build_content(texts)} for role, texts in self._turns]

    def _parse_message(self, field: str, message: Message) -> tuple[str, list[str | None]]:
        if not (role := _ROLES.get(str(message.get("role")))):
            raise create_field_error(
                f"{field}.role", f"with images, the role must be one of {', '.join(_ROLES)}"
            )
        content = message.get("content")
        parts = content if isinstance(content, list) else [{"text": content}]
        return role, [self._parse_part(f"{field}.content[{index}]", part) for index, part in enumerate(parts)]

    def _parse_part(self, field: str, part: Any) -> str | None:
        """Return the text of `part`. For an image, record it in `images` and return None."""
        match part:
            case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
                self.images[field] = url
                return None
            case {"text": str(text)}:
                self._character_count += len(text)
                return text
        raise create_field_error(field, "expected a text part, or an `image_url` part with a data URL")
