"""Restricts a model that has only memorized its training set to the prompts of that set."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundplan.errors import Unsure, create_field_error
from groundplan.io.files import parse_json_documents, read_text
from groundplan.pipeline.proposers import Candidate, Proposer
from groundplan.pipeline.proposers.model import ModelProposer
from groundplan.pipeline.tasks import Task
from groundplan.runtime.context import Context


def read_prompt_texts(path: Path) -> frozenset[str]:
    """Return the first message of each conversation in `path`, a run directory's train.jsonl.

    Raises:
        InvalidRequest: The file is unreadable or has another format.
    """
    try:
        return frozenset(row["prompt"][0]["content"] for row in parse_json_documents(read_text(path)))
    except (LookupError, TypeError, ValueError):
        raise create_field_error("known_prompts", f"{path} is not a run directory's train.jsonl") from None


@dataclass(frozen=True)
class KnownPromptFilter:
    """Calls `inner` only for a task whose prompt from `model_proposer` is one of `prompt_texts`."""

    inner: Proposer
    model_proposer: ModelProposer
    prompt_texts: frozenset[str]

    async def propose_answer(self, task: Task[Any], context: Context) -> Candidate[Any]:
        """Return the candidate of `inner` for `task`.

        Raise Unsure if the prompt is new, or if `task.leave_out` excludes what the model has memorized.
        """
        if task.leave_out:
            raise Unsure(
                "leave_one_out excludes the model's training tasks, and it knows no other", readings=[]
            )
        if (await self.model_proposer.build_prompt(task, context)).text not in self.prompt_texts:
            raise Unsure("the prompt is not among the model's known_prompts", readings=[])
        return await self.inner.propose_answer(task, context)
