"""Requests one operator per model call, and merges the answers."""

from dataclasses import dataclass, replace

from groundplan.pipeline.proposers import Candidate, Proposer
from groundplan.pipeline.tasks import TransitionsTask
from groundplan.planning.operators import Operator, format_operators
from groundplan.runtime.concurrency import gather_all
from groundplan.runtime.context import Context

_MAX_CONCURRENT_CALLS = 16


@dataclass(frozen=True)
class PerActionStrategy:
    """Splits a transitions task into one task per action for `inner`."""

    inner: Proposer

    async def propose_answer(self, task: TransitionsTask, context: Context) -> Candidate[dict[str, Operator]]:
        """Return the merged operators for all actions of `task`."""
        # The benchmark's prompt covers all actions, so each subtask needs a new prompt.
        subtasks = [replace(task, actions=(name,), prompt=None) for name in task.actions]
        merged: dict[str, Operator] = {}
        for start in range(0, len(subtasks), _MAX_CONCURRENT_CALLS):
            for candidate in await gather_all(
                self.inner.propose_answer(subtask, context)
                for subtask in subtasks[start : start + _MAX_CONCURRENT_CALLS]
            ):
                merged |= candidate.value
        return Candidate(merged, "model", format_operators(merged))
