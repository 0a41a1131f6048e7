"""Handles vision requests: decodes the frames, queries the model and builds the response."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from groundplan.api import PromptResponse
from groundplan.config.vision import VisionConfig
from groundplan.errors import Unavailable
from groundplan.logic.verdict import create_unchecked_verdict
from groundplan.models.chain import Model
from groundplan.models.wire import Message
from groundplan.runtime.context import Context
from groundplan.vision.api import AskRequest, AskResponse
from groundplan.vision.conversation import Conversation
from groundplan.vision.decoding import decode_frames, index_by_field_path
from groundplan.vision.frames import Frame
from groundplan.vision.model_client import VisionAnswer, VisionModelClient


class VisionService:
    """Serves `/v1/ask` and chat requests with images. `create_context` maps a `deadline_s` to a `Context`."""

    def __init__(
        self,
        config: VisionConfig | None,
        endpoints: Mapping[str, Model],
        create_context: Callable[[float | None], Context],
    ) -> None:
        self._client = VisionModelClient(config, endpoints) if config else None
        self._create_context = create_context
        self.has_model = config is not None

    async def answer_question(self, request: AskRequest) -> AskResponse:
        """Return the answer to `request`. Raises `Unavailable` if no vision model is configured."""
        question, context = request.to_question(), self._create_context(request.deadline_s)
        frames = await _await_frames(
            decode_frames("frames", index_by_field_path("frames", request.frames), request.depth), context
        )
        depth = None if request.depth is None else frames.pop()
        answer = await self._require_client().answer_question(question, frames, depth, context)
        return AskResponse(
            reason=answer.reason,
            answer=answer.value,
            type=question.type,
            **_build_source_fields(answer, context),
        )

    async def complete_chat(self, messages: Sequence[Message]) -> PromptResponse:
        """Return the vision model's reply to `messages`. Raises `Unavailable` if no model is configured."""
        conversation, context = Conversation(messages), self._create_context(None)
        frames = await _await_frames(decode_frames("messages", conversation.images), context)
        answer = await self._require_client().complete_chat(conversation, frames, context)
        return PromptResponse(output=answer.text, **_build_source_fields(answer, context))

    def _require_client(self) -> VisionModelClient:
        if not self._client:
            raise Unavailable(
                "no vision model is set up: serve with --model-url, a `vision` section in the config, or "
                "--profile cpu or gpu and --vision. Each needs `pip install 'groundplan[vision]'`",
                reason="missing_model",
            )
        return self._client


async def _await_frames(decoding: Awaitable[list[Frame]], context: Context) -> list[Frame]:
    try:
        async with asyncio.timeout(context.deadline.remaining_s):
            return await decoding
    except TimeoutError:
        raise context.deadline.create_timeout_error() from None


def _build_source_fields(answer: VisionAnswer, context: Context) -> dict[str, Any]:
    return {
        "verdict": create_unchecked_verdict(answer.confidence),
        "source": "model",
        "trace": context.trace.entries,
        "is_cacheable": not context.trace.is_degraded,
    }
