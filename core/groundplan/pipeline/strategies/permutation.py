"""Equivalent orderings of a task. A model often leaves out a goal in one ordering and not in another."""

from dataclasses import dataclass, replace
from random import Random
from typing import Any

from groundplan.logic.goal import RequiredAction
from groundplan.pipeline.proposers import Candidate
from groundplan.pipeline.proposers.model import ModelProposer
from groundplan.pipeline.tasks import ProblemTask, Task
from groundplan.runtime.concurrency import gather_successes
from groundplan.runtime.context import Context


def permute_task(task: Task[Any], seed: int) -> Task[Any]:
    """Return `task` with its goal facts, and the options of each required action, shuffled by `seed`.

    Both tasks have the same valid answers. A task without a planning problem is returned unchanged.
    """
    if not isinstance(task, ProblemTask):
        return task
    goal = task.problem.goal
    rng = Random(f"{seed}/{goal.facts}")
    return task.replace_goal(
        facts=tuple(rng.sample(goal.facts, len(goal.facts))),
        must_do=tuple(
            RequiredAction(tuple(rng.sample(entry.options, len(entry.options)))) for entry in goal.must_do
        ),
    )


def replace_temperature(proposer: ModelProposer, temperature: float) -> ModelProposer:
    """Return a copy of `proposer` that samples at `temperature`."""
    template = proposer.query_template
    unset_fields = template.unset_fields - {"temperature"}
    return replace(
        proposer, query_template=replace(template, temperature=temperature, unset_fields=unset_fields)
    )


@dataclass(frozen=True)
class PermutingSampler:
    """Draws each sample of `proposer` from a different ordering of the task."""

    proposer: ModelProposer

    async def sample_candidates(self, task: Task[Any], context: Context, count: int) -> list[Candidate[Any]]:
        """Return 1 to `count` candidates: the greedy answer to `task`, then samples for its permutations.

        Raise if every call fails.
        """
        return await gather_successes(
            [
                replace_temperature(self.proposer, 0).propose_answer(task, context),
                *(
                    self.proposer.propose_answer(permute_task(task, seed), context)
                    for seed in range(1, count)
                ),
            ]
        )
