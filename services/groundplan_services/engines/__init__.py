"""The inference engine interface: prompt tokens in, generated tokens out. Callers do all text processing."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from groundplan.vision.frames import Frame
from groundplan_services.protocol import Constraint

FinishReason = Literal["stop", "length"]


@dataclass(frozen=True)
class SamplingOptions:
    """Generation options for one sample."""

    max_tokens: int
    adapter: str | None = None
    temperature: float = 0
    top_p: float = 1
    seed: int | None = None
    top_logprobs: int | None = None  # None disables logprobs
    end_tokens: frozenset[int] = frozenset()
    constraint: Constraint | None = None


class Token(NamedTuple):
    """One generated token. `finish_reason` is set on the last token of a sample."""

    id: int
    finish_reason: FinishReason | None = None
    logprob: float = 0  # raw: before temperature and top-p
    top_logprobs: Sequence[tuple[int, float]] = ()


class Engine(Protocol):
    """An inference backend for one base model and its adapters."""

    async def preprocess_images(self, prompt: list[int], frames: Sequence[Frame]) -> tuple[list[int], Any]:
        """Preprocess `frames`. Return `prompt` with each image placeholder expanded, and the `image_inputs`
        for `generate_tokens` and `score_answers`.
        """

    def generate_tokens(
        self, prompt: list[int], sampling: SamplingOptions, image_inputs: Any = None
    ) -> AsyncGenerator[Token, None]:
        """Yield the tokens of one sample for `prompt`, according to `sampling`.

        Concurrent calls share a batch, and equal prompts share a prefill. Closing the generator cancels the
        generation.
        """

    async def score_answers(
        self, prompt: list[int], answers: list[list[int]], adapter: str | None, image_inputs: Any = None
    ) -> list[float]:
        """Return the summed token logprobs of each of `answers` after `prompt`, with `adapter` applied.

        The prompt is prefilled once.
        """

    async def check_health(self) -> None:
        """Raise an exception if the engine can no longer generate."""

    def close(self) -> None:
        """Stop the engine."""
