"""Restricts a model step to the tasks that its model can answer."""

from dataclasses import dataclass
from typing import Any

from groundplan.config.schema import ModelStep
from groundplan.pipeline.proposers import Candidate, PartialProposer, Proposer
from groundplan.pipeline.tasks import ProblemTask, Task
from groundplan.runtime.context import Context


@dataclass(frozen=True)
class ConditionalStrategy(PartialProposer):
    """Makes a route skip `proposer` for the tasks that `step` excludes."""

    proposer: Proposer
    step: ModelStep

    def can_propose(self, task: Task[Any]) -> bool:
        """Return False for a typed `task` if the step is `benchmark_only`, and for `ordered_goals` if its
        prompt is `terse`: that notation cannot state them, and its students know no other.
        """
        if self.step.benchmark_only and task.prompt is None:
            return False
        has_order = isinstance(task, ProblemTask) and task.problem.goal.ordered_goals
        return not (has_order and self.step.prompt == "terse")

    async def propose_answer(self, task: Task[Any], context: Context) -> Candidate[Any]:
        """Return the candidate of `proposer` for `task`."""
        return await self.proposer.propose_answer(task, context)
