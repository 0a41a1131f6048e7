"""Removes the redundant steps of a model's valid answer, and reverts its side effects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from groundplan.pipeline.proposers import Candidate, Proposer
from groundplan.pipeline.tasks import ActionsTask, SubgoalsTask
from groundplan.planning.repair import repair_plan
from groundplan.planning.subgoals import clean_up_subgoals
from groundplan.runtime.context import Context


@dataclass(frozen=True)
class CleanupStrategy:
    """Applies the planner's action elimination and side-effect cleanup to the valid answers of `inner`."""

    inner: Proposer

    async def propose_answer(self, task: ActionsTask | SubgoalsTask, context: Context) -> Candidate[Any]:
        """Return the answer of `inner` to `task`, with the source `repair` if the cleanup changes it.

        An answer to a benchmark prompt is not changed, since the prompt hides part of the scene.
        """
        candidate = await self.inner.propose_answer(task, context.allocate_time(0.9))
        if task.prompt or candidate.source != "model" or await candidate.is_rejected(task, context):
            return candidate
        job: Callable[..., Any] = repair_plan if isinstance(task, ActionsTask) else clean_up_subgoals
        with context.record_stage(task.module, "cleanup"):
            steps = await context.worker_pool.run_job(
                job, task.problem, candidate.value, deadline=context.deadline
            )
        return candidate if steps == candidate.value else Candidate(steps, "repair")
