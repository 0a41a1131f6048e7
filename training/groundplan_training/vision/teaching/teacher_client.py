"""Sends frames and prompts to the teacher, and counts its rejected output."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from typing import Any

from PIL import Image

from groundplan.errors import ModelFailed, Unavailable
from groundplan.io.json_extraction import iter_json_values
from groundplan.models.chain import Model
from groundplan.models.defaults import DEFAULT_QUERY
from groundplan.runtime.deadline import Deadline
from groundplan.vision.frames import Frame
from groundplan_training.common.recipe import Teacher
from groundplan_training.common.teacher import require_api_key

_MAX_IMAGE_SIDE = 1024
# A teacher may permanently refuse a few frames. More indicate a misconfiguration, such as a text-only model.
_ALLOWED_REFUSAL_COUNT, _ALLOWED_REFUSAL_FRACTION = 3, 0.1


class RejectedOutputError(Exception):
    """The teacher's output failed validation.

    The message is the cause, and becomes part of a key in report.json.
    """


@contextmanager
def count_rejections(dropped: Counter[str], subject: str) -> Iterator[None]:
    """Suppress a `RejectedOutputError` in the block, and count it in `dropped` under `subject` and
    its cause.
    """
    try:
        yield
    except RejectedOutputError as cause:
        dropped[f"{subject} {cause}"] += 1


class TeacherClient:
    """Calls the teacher `model` with the concurrency, timeout and token limit of `settings`.

    Raises `InvalidRequest` if its API key is not set.
    """

    def __init__(self, model: Model, settings: Teacher) -> None:
        require_api_key(settings)
        self._model, self.settings = model, settings
        self._semaphore = asyncio.Semaphore(settings.concurrency)
        self._answered_count = self._refused_count = 0

    async def request_text(self, images: Sequence[Image.Image], text: str) -> str:
        """Return the teacher's reply to `images` and the prompt `text`.

        Raises:
            RejectedOutputError: The request is refused or the reply is truncated.
            Unavailable: The teacher is unavailable or refuses too many requests.
        """
        async with self._semaphore:
            content = [
                *(_encode_frame(image).to_message_part() for image in images),
                {"type": "text", "text": text},
            ]
            query = replace(
                DEFAULT_QUERY,
                messages=[{"role": "user", "content": content}],
                max_tokens=self.settings.max_tokens,
            )
            try:
                completion = await self._model.create_completion(
                    query, Deadline.from_timeout(self.settings.call_timeout_s)
                )
            except ModelFailed as failure:
                if failure.reason != "refused":
                    raise Unavailable(
                        f"{failure.detail}. Completed calls are cached: run again to resume"
                    ) from None
                self._refused_count += 1
                if (
                    self._refused_count
                    > _ALLOWED_REFUSAL_COUNT + _ALLOWED_REFUSAL_FRACTION * self._answered_count
                ):
                    raise Unavailable(
                        f"{failure.detail} ({self._refused_count} requests refused); "
                        "check that teacher.model accepts images"
                    ) from None
                raise RejectedOutputError("is refused by the teacher") from None
        self._answered_count += 1
        if not completion.choices or completion.choices[0].finish_reason == "length":
            raise RejectedOutputError("is cut off at teacher.max_tokens")
        return completion.choices[0].message.text

    async def request_list(self, image: Image.Image, text: str, key: str) -> list[Any]:
        """Return the first JSON list, top-level or under `key`, in the reply to `image` and `text`.

        Raise `RejectedOutputError` if there is none.
        """
        for value in iter_json_values(await self.request_text([image], text)):
            if isinstance(entries := value.get(key) if isinstance(value, dict) else value, list):
                return entries
        raise RejectedOutputError("is unreadable")


def _encode_frame(image: Image.Image) -> Frame:
    image = image.copy()
    image.thumbnail((_MAX_IMAGE_SIDE, _MAX_IMAGE_SIDE))
    image.save(file := BytesIO(), "PNG", compress_level=1)
    return Frame(file.getvalue(), "image/png", *image.size)
