"""Repairs a rejected plan by search."""

from dataclasses import dataclass

from groundplan.logic.atoms import Action
from groundplan.pipeline.proposers import Candidate, Proposer, RepairCapableProposer
from groundplan.pipeline.tasks import ActionsTask
from groundplan.runtime.context import Context


@dataclass(frozen=True)
class RepairStrategy:
    """Passes the rejected plans of `inner` to `planner` for repair."""

    inner: Proposer
    planner: RepairCapableProposer

    async def propose_answer(self, task: ActionsTask, context: Context) -> Candidate[list[Action]]:
        """Return the plan of `inner` for `task`, repaired if validation rejects it."""
        candidate = await self.inner.propose_answer(task, context.allocate_time(0.9))
        if not await candidate.is_rejected(task, context):
            return candidate
        with context.record_stage(task.module, "repair"):
            plan = await self.planner.repair_plan(task, candidate.value, context)
        return Candidate(plan, "repair")
