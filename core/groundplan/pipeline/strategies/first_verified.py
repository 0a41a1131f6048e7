"""Tries proposers in order until a candidate passes validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from groundplan.errors import GroundplanError
from groundplan.pipeline.proposers import Candidate, PartialProposer, Proposer
from groundplan.pipeline.tasks import Task
from groundplan.runtime.context import Context

# A proposer that hangs must leave time for the remaining ones.
_TIME_FRACTION = 0.8


@dataclass(frozen=True)
class FirstVerified:
    """Falls back to the next of `proposers` after an error or a rejected candidate."""

    proposers: Sequence[Proposer]
    skip_rejected: bool = True
    """If False, the first candidate is returned whatever its verdict, as in the paper."""

    async def propose_answer(self, task: Task[Any], context: Context) -> Candidate[Any]:
        """Return the first accepted candidate for `task`.

        The last proposer's candidate or error is passed on unchecked.
        """
        applicable = [p for p in self.proposers if not isinstance(p, PartialProposer) or p.can_propose(task)]
        *proposers, last = applicable or self.proposers
        for proposer in proposers:
            try:
                candidate = await proposer.propose_answer(task, context.allocate_time(_TIME_FRACTION))
                if not (self.skip_rejected and await candidate.is_rejected(task, context)):
                    return candidate
                reason, detail = (
                    "rejected",
                    (await candidate.get_validation_result(task, context)).verdict.failure_message,
                )
            except GroundplanError as error:
                reason, detail = error.reason, error.detail
            with context.record_stage(task.module, "fallback") as entry:
                entry.outcome, entry.detail = reason, detail
        return await last.propose_answer(task, context)
