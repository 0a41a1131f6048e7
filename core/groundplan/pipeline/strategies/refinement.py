"""Iterative refinement: the proposer revises its answer using critic feedback."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from groundplan.errors import GroundplanError
from groundplan.pipeline.proposers import Candidate, Proposer
from groundplan.pipeline.proposers.model import UnparsableAnswerError
from groundplan.pipeline.strategies.critics import Critic
from groundplan.pipeline.strategies.permutation import permute_task
from groundplan.pipeline.tasks import Task
from groundplan.runtime.context import Context, FeedbackTurn


@dataclass(frozen=True)
class RefinementStrategy:
    """Lets `proposer` revise its answer up to `rounds` times, until all `critics` accept it."""

    proposer: Proposer
    critics: Sequence[Critic]
    rounds: int
    resampler: Proposer | None = None
    """If set, it answers a permutation of the task in each later round, without feedback. That suits a small
    model, which makes little use of feedback.
    """

    async def propose_answer(self, task: Task[Any], context: Context) -> Candidate[Any]:
        """Return the first candidate for `task` that all critics accept, or else the one that passed the
        most critics: the latest revision, or with `resampler` the earliest.
        """
        best: tuple[int, Candidate[Any]] | None = None
        for round_index in range(self.rounds + 1):
            proposer, round_task = self.proposer, task
            if self.resampler and round_index:
                proposer, round_task = self.resampler, permute_task(task, round_index)
            try:
                candidate = await proposer.propose_answer(round_task, context)
            except GroundplanError as error:
                if isinstance(error, UnparsableAnswerError) and round_index < self.rounds:
                    context = self._append_feedback(context, error.text, error.cause)
                    continue
                if best is None:
                    raise
                break
            passed_count, objection = await self._review_candidate(round_task, candidate, context)
            if objection is None:
                return candidate
            if best is None or passed_count > best[0] or (passed_count == best[0] and not self.resampler):
                best = passed_count, candidate
            context = self._append_feedback(context, candidate.text, objection)
        assert best is not None  # The last round either raised or left a candidate.
        return best[1]

    async def _review_candidate(
        self, task: Task[Any], candidate: Candidate[Any], context: Context
    ) -> tuple[int, str | None]:
        """Return the number of critics that accept `candidate` before the first objection, and that objection
        or None.
        """
        for index, critic in enumerate(self.critics):
            if objection := await critic.find_objection(task, candidate, context):
                return index, objection
        return len(self.critics), None

    def _append_feedback(self, context: Context, answer: str, feedback: str) -> Context:
        if self.resampler:
            return context
        return replace(context, feedback_turns=(*context.feedback_turns, FeedbackTurn(answer, feedback)))
