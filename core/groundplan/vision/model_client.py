"""Queries the vision model about frames, and parses its replies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from groundplan.config.vision import VisionConfig
from groundplan.logic.verdict import DEFAULT_CONFIDENCE
from groundplan.models.chain import Model, ModelChain
from groundplan.models.defaults import build_query_template
from groundplan.models.wire import Message
from groundplan.pipeline.proposers.model import UnparsableAnswerError
from groundplan.runtime.context import Context
from groundplan.runtime.offloading import run_offloaded
from groundplan.vision.answers import AnswerValue, ParsedAnswer, parse_vision_reply
from groundplan.vision.conversation import Conversation
from groundplan.vision.decoding import downscale_frames
from groundplan.vision.frames import Frame
from groundplan.vision.questions import Question
from groundplan.vision.voting import aggregate_answers

_MODULE = "ask"


class VisionAnswer(NamedTuple):
    """A parsed answer, with its votes and confidence."""

    reason: str
    text: str
    """The answer text as the model wrote it."""
    value: AnswerValue
    votes: Mapping[str, int]
    """Empty unless voting is enabled."""
    confidence: float


class VisionModelClient:
    """Calls the models that the `vision` config lists, with optional voting over samples."""

    def __init__(self, config: VisionConfig, endpoints: Mapping[str, Model]) -> None:
        self._config = config
        self._chain = ModelChain([endpoints[name] for name in config.model])

    async def answer_question(
        self, question: Question, frames: Sequence[Frame], depth: Frame | None, context: Context
    ) -> VisionAnswer:
        """Return the answer to `question` about `frames` and the optional `depth` map.

        Raises `ModelFailed` if the call fails or no sample is an answer of the question's type.
        """
        prompt = question.format_prompt(has_depth=depth is not None, reasoned=self._config.reasoned)
        images = [
            frame.to_message_part()
            for frame in await downscale_frames(frames, depth, self._config.frame_size)
        ]
        message = {"role": "user", "content": [*images, {"type": "text", "text": prompt}]}
        return await self._sample_answer(
            [message], lambda reply: parse_vision_reply(reply, question), context
        )

    async def complete_chat(
        self, conversation: Conversation, frames: Sequence[Frame], context: Context
    ) -> VisionAnswer:
        """Send `conversation` with its decoded `frames`, and return the model's unparsed reply."""
        messages = conversation.build_messages(await downscale_frames(frames, None, self._config.frame_size))
        return await self._sample_answer(messages, lambda reply: ParsedAnswer("", reply, reply), context)

    async def _sample_answer(
        self, messages: list[Message], parse_reply: Callable[[str], ParsedAnswer], context: Context
    ) -> VisionAnswer:
        vote = self._config.vote
        query = replace(
            build_query_template(self._config), messages=messages, count=vote.samples if vote else 1
        )
        replies = await self._chain.generate_replies(query, _MODULE, context)
        with context.record_stage(_MODULE, "reading") as entry:
            answers = []
            for reply in replies:
                try:
                    answers.append(await run_offloaded(parse_reply, reply.text))
                except ValueError as error:
                    entry.outcome, entry.detail = "unreadable", str(error)
            if not answers:
                raise UnparsableAnswerError(replies[-1].text, entry.detail or "")
        if not vote:
            return VisionAnswer(*answers[0], {}, DEFAULT_CONFIDENCE)
        with context.record_stage(_MODULE, "vote") as entry:
            winner, support, entry.votes = aggregate_answers(answers)
        return VisionAnswer(*winner, entry.votes, support / vote.samples)
