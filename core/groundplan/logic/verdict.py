"""The result of checking an answer against a world's rules."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Status = Literal["rejected", "unchecked", "assumed", "verified"]
_STATUSES_BY_STRENGTH: tuple[Status, ...] = ("rejected", "unchecked", "assumed", "verified")
# The confidence of a single model sample, which gives no evidence of the model's certainty.
DEFAULT_CONFIDENCE = 0.5


class Verdict(BaseModel):
    """The result of checking an answer. A response includes only the fields that apply to `status`."""

    model_config = ConfigDict(frozen=True)

    status: Status
    assumptions: list[str] = Field(default=[], description="assumed: what has to hold for the plan to work")
    step: int | None = Field(default=None, description="rejected: the failing step; null for an unmet goal")
    reason: str | None = Field(default=None, description="rejected: what fails")
    confidence: float | None = Field(default=None, description="unchecked: from 0 to 1")

    @property
    def failure_message(self) -> str:
        """`reason`, prefixed with the 1-based number of the failing step if there is one."""
        return f"{'' if self.step is None else f'step {self.step + 1} fails: '}{self.reason}"


def create_accepted_verdict(assumptions: list[str]) -> Verdict:
    """Return an `assumed` verdict if there are `assumptions`, and otherwise a `verified` one."""
    return Verdict(status="assumed", assumptions=assumptions) if assumptions else Verdict(status="verified")


def create_rejected_verdict(step: int | None, reason: str) -> Verdict:
    """Return a `rejected` verdict with `reason`. `step` is the 0-based index of the failing step, or None."""
    return Verdict(status="rejected", step=step, reason=reason)


def create_unchecked_verdict(confidence: float) -> Verdict:
    """Return an `unchecked` verdict with `confidence` rounded to three decimals."""
    return Verdict(status="unchecked", confidence=round(confidence, 3))


def get_weakest_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the weakest of `verdicts`, in the order rejected, unchecked, assumed, verified."""
    return min(verdicts, key=lambda verdict: _STATUSES_BY_STRENGTH.index(verdict.status))
