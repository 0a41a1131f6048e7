"""Stored form of a question about frames, with its answer."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from groundplan.io.atomic_writes import write_atomically
from groundplan.vision.questions import Question, format_tagged_reply
from groundplan_training.vision.recording import Origin

Family = Literal["static", "spatial", "dynamics", "decision"]
TEACHER_QUESTION_PREFIX = "further"
"""Prefix of `Sample.kind` for questions that the teacher wrote."""


class Sample(msgspec.Struct, frozen=True):
    """One training or test question.

    The field names are stored in the dataset and hashed into the run's digest.
    """

    episode: str
    family: Family
    kind: str
    question: Question
    answer: str
    """In the format that a model should generate."""
    reason: str
    frames: tuple[str, ...]
    """File names in the `FrameStore`."""
    origin: Origin
    topic: str
    """Identical for all paraphrases of a question."""
    outcome: str
    """The answer, or its bin for a number or a position. Each topic is balanced by outcome."""
    depth: str | None = None
    region: list[float] | None = None
    """For a point: the normalized box within which an answer is correct."""

    @property
    def images(self) -> list[str]:
        """File names of the frames, followed by that of the depth map if there is one."""
        return [*self.frames, *filter(None, [self.depth])]

    def format_prompt(self, *, reasoned: bool) -> str:
        """Return the prompt text, which asks for a reason if `reasoned`."""
        return self.question.format_prompt(has_depth=bool(self.depth), reasoned=reasoned)

    def format_reply(self, *, reasoned: bool) -> str:
        """Return the target completion: the answer, with the reason and tags if `reasoned`."""
        return format_tagged_reply(self.reason, self.answer) if reasoned else self.answer


def write_samples(path: Path, samples: Iterable[Sample]) -> None:
    """Write `samples` to `path` atomically, as JSON Lines."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(msgspec.json.encode(sample) + b"\n" for sample in samples)


def read_samples(path: Path) -> list[Sample]:
    """Return the samples in the JSON Lines file at `path`."""
    return msgspec.json.Decoder(Sample).decode_lines(path.read_bytes())
