"""The per-request trace: the outcome and duration of each pipeline stage."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from groundplan.errors import GroundplanError

Stage = Literal[
    "model", "reading", "tool", "vote", "rules", "evaluator", "judge", "filter", "repair", "fallback",
    "planner", "interpreter", "library", "learner", "template", "cleanup",
]  # fmt: skip

# A retry might succeed after these outcomes, so the fallback answer is not cached.
_TRANSIENT_OUTCOMES = frozenset(
    {"down", "rate_limited", "circuit_open", "refused", "timed_out", "cut_off", "empty", "overloaded"}
    | {"prompt_truncated"}
)


class Entry(BaseModel):
    """The outcome, duration and token usage of one stage."""

    module: str
    stage: Stage
    round: int = Field(description="The refinement round, from 0; each feedback message starts a new one")
    outcome: str
    seconds: float
    detail: str | None = None
    model: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    votes: dict[str, int] = Field(default_factory=dict)


Observer = Callable[[Entry], None]


@dataclass
class Trace:
    """The completed stages of one request. `observer` receives each entry when its stage ends."""

    observer: Observer | None = None
    entries: list[Entry] = field(default_factory=list)

    def record_stage(self, module: str, stage: Stage, round_index: int) -> AbstractContextManager[Entry]:
        """Return a context manager that times `stage` of `module` and yields its entry.

        A GroundplanError raised in the block becomes the outcome.
        """
        return _StageTimer(
            self, Entry(module=module, stage=stage, round=round_index, outcome="ok", seconds=0)
        )

    @property
    def has_model_stage(self) -> bool:
        """Whether a model call or a fallback occurred."""
        return any(entry.stage in ("model", "fallback") for entry in self.entries)

    @property
    def is_degraded(self) -> bool:
        """Whether a stage had a transient failure."""
        return any(entry.outcome in _TRANSIENT_OUTCOMES for entry in self.entries)


class _StageTimer:
    def __init__(self, trace: Trace, entry: Entry) -> None:
        self._trace, self._entry, self._started = trace, entry, time.monotonic()

    def __enter__(self) -> Entry:
        return self._entry

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        entry = self._entry
        if isinstance(error, GroundplanError):
            entry.outcome, entry.detail = error.reason, error.detail
        entry.seconds = round(time.monotonic() - self._started, 4)
        self._trace.entries.append(entry)
        if self._trace.observer:
            self._trace.observer(entry)
