"""Reasoning traces from the teacher.

The label is withheld, and a trace is kept only if it reaches that answer.
"""

from collections import Counter
from random import Random

from msgspec.structs import replace

from groundplan.vision.answers import ParsedAnswer, parse_vision_reply
from groundplan_training.common.progress import run_concurrently
from groundplan_training.vision.balancing import select_balanced_samples
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.samples import Sample
from groundplan_training.vision.scoring import is_correct_answer
from groundplan_training.vision.tags import has_tags
from groundplan_training.vision.teaching.teacher_client import (
    RejectedOutputError,
    TeacherClient,
    count_rejections,
)

_REPLY_OVERHEAD_TOKENS, _TOKENS_PER_WORD, _MIN_WORD_LIMIT = 24, 1.5, 6


class Reasoner:
    """Requests reasoned answers through `teacher_client` about frames in `frame_store`, with reasons that fit
    in `answer_tokens`.
    """

    def __init__(self, teacher_client: TeacherClient, frame_store: FrameStore, answer_tokens: int) -> None:
        self.teacher_client, self.frame_store = teacher_client, frame_store
        self.max_words = max(
            _MIN_WORD_LIMIT, int((answer_tokens - _REPLY_OVERHEAD_TOKENS) / _TOKENS_PER_WORD)
        )
        """A longer reason would leave the student no tokens for its answer."""

    async def request_answer(self, sample: Sample) -> ParsedAnswer:
        """Return the teacher's parsed reply to the frames and question of `sample`.

        Raise `RejectedOutputError` if it cannot be parsed.
        """
        prompt = (
            f"{sample.format_prompt(reasoned=True)}\nSay what you see, in {self.max_words} words at most."
        )
        reply = await self.teacher_client.request_text(
            list(map(self.frame_store.load_frame, sample.images)), prompt
        )
        try:
            return parse_vision_reply(reply, sample.question)
        except ValueError:
            raise RejectedOutputError("gets an answer that is not of its type") from None

    def validate_reason(self, reason: str) -> str:
        """Return `reason` with normalized whitespace.

        Raise `RejectedOutputError` if it is empty, too long or contains tags.
        """
        if has_tags(reason):
            raise RejectedOutputError("carries tags")
        if not (words := reason.split()):
            raise RejectedOutputError("has no reason")
        if len(words) > self.max_words:
            raise RejectedOutputError("is too long for answer_tokens")
        return " ".join(words)


async def add_teacher_reasons(
    reasoner: Reasoner, samples: list[Sample], count: int, rng: Random, dropped: Counter[str]
) -> list[Sample]:
    """Return `samples`, with the reasons of up to `count` of them, chosen with `rng`, replaced by those from
    `reasoner`.

    A sample whose trace is rejected stays unchanged, and is counted in `dropped`.
    """
    reasoned: dict[int, Sample] = {}

    async def request_reason(sample: Sample) -> None:
        with count_rejections(dropped, "a reasoning trace"):
            parsed_reply = await reasoner.request_answer(sample)
            if not is_correct_answer(parsed_reply.value, sample):
                raise RejectedOutputError("ends at a wrong answer")
            reasoned[id(sample)] = replace(
                sample, reason=reasoner.validate_reason(parsed_reply.reason), origin="model"
            )

    chosen = select_balanced_samples(samples, count, rng)
    chosen = rng.sample(chosen, min(count, len(chosen)))
    await run_concurrently(
        chosen, request_reason, "The teacher's reasons", reasoner.teacher_client.settings.concurrency
    )
    return [reasoned.get(id(sample), sample) for sample in samples]
