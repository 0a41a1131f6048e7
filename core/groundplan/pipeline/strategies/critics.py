"""Critics review a candidate and return feedback that its proposer can act on."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from groundplan.errors import GroundplanError, ModelFailed
from groundplan.models.chain import ModelChain
from groundplan.models.defaults import DEFAULT_QUERY
from groundplan.pipeline.prompting.answers import format_plain_answer
from groundplan.pipeline.proposers import Candidate, Proposer
from groundplan.pipeline.proposers.model import ModelProposer
from groundplan.pipeline.tasks import Task
from groundplan.runtime.context import Context

APPROVAL = "CORRECT"
_APPROVAL_PATTERN = re.compile(
    r"\W*+(?:(?:verdict|answer)\W++)?correct\b(?!.*\b(?:but|however|except|false)\b)", re.I | re.S
)
_MAX_FEEDBACK_LENGTH = 2000


def is_approval(review: str) -> bool:
    """Return whether `review` starts with an unqualified "correct", or has `APPROVAL` as its last line."""
    return bool(_APPROVAL_PATTERN.match(review)) or review.rpartition("\n")[2].strip() == APPROVAL


class Critic(Protocol):
    """Reviews candidate answers."""

    async def find_objection(
        self, task: Task[Any], candidate: Candidate[Any], context: Context
    ) -> str | None:
        """Return feedback on `candidate` for `task`, or None if it is acceptable."""


class RuleCritic:
    """Objects to candidates that fail validation."""

    async def find_objection(
        self, task: Task[Any], candidate: Candidate[Any], context: Context
    ) -> str | None:
        """Return the failure message if validation rejects `candidate`, and otherwise None."""
        verdict = (await candidate.get_validation_result(task, context)).verdict
        return verdict.failure_message if verdict.status == "rejected" else None


@dataclass(frozen=True)
class ModelCritic:
    """A model as critic. The learned evaluator and the rubric-based judge differ only in model and
    template.
    """

    role: Literal["evaluator", "judge"]
    chain: ModelChain
    proposer: ModelProposer

    async def find_objection(
        self, task: Task[Any], candidate: Candidate[Any], context: Context
    ) -> str | None:
        """Return the model's review of `candidate`, or None if it approves or the call fails."""
        prompter, prompt = (
            self.proposer.prompter,
            await replace(self.proposer, few_shot_selector=None).build_prompt(task, context),
        )
        messages = prompter.build_review_messages(self.role, prompt, task, candidate.value)
        query = replace(DEFAULT_QUERY, messages=messages)
        # A failed critic call must not discard the answer.
        with suppress(ModelFailed), context.record_stage(task.module, self.role) as entry:
            (reply,) = await self.chain.generate_replies(query, task.module, context.allocate_time(0.5))
            if not is_approval(reply.text):
                entry.outcome, entry.detail = "flagged", reply.text[:_MAX_FEEDBACK_LENGTH]
                return entry.detail
        return None


@dataclass(frozen=True)
class ConfidenceFilter:
    """Keeps an objection of `critic` unless `second_proposer` independently gives the same answer."""

    critic: Critic
    second_proposer: Proposer

    async def find_objection(
        self, task: Task[Any], candidate: Candidate[Any], context: Context
    ) -> str | None:
        """Return the objection of `critic` to `candidate`, or None if there is none or the second opinion
        agrees with `candidate`.
        """
        objection = await self.critic.find_objection(task, candidate, context)
        if objection:
            with suppress(GroundplanError), context.record_stage(task.module, "filter") as entry:
                other = await self.second_proposer.propose_answer(
                    task, replace(context.allocate_time(0.5), feedback_turns=())
                )
                agrees = format_plain_answer(task, other.value) == format_plain_answer(task, candidate.value)
                entry.outcome = "agrees" if agrees else "differs"
                return None if agrees else objection
        return objection
