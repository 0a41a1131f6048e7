"""The proposer that queries a language model."""

from dataclasses import dataclass, replace
from typing import Any

import anyio.to_thread

from groundplan.errors import ModelFailed
from groundplan.models.wire import Query
from groundplan.pipeline.prompting.few_shot import FewShotSelector
from groundplan.pipeline.prompting.prompter import BasePrompter, Prompt
from groundplan.pipeline.proposers import Candidate
from groundplan.pipeline.proposers.conversations import Conversation
from groundplan.pipeline.tasks import Task
from groundplan.runtime.concurrency import gather_successes
from groundplan.runtime.context import Context
from groundplan.runtime.offloading import run_offloaded


class UnparsableAnswerError(ModelFailed):
    """The model's output `text` cannot be parsed as an answer to the task. `cause` says why."""

    def __init__(self, text: str, cause: str) -> None:
        super().__init__(f"the model's answer cannot be read: {cause}", reason="unreadable")
        self.text = text
        self.cause = cause


@dataclass(frozen=True)
class ModelProposer:
    """Builds a prompt for a task, queries a model and parses its replies."""

    conversation: Conversation
    prompter: BasePrompter
    query_template: Query
    """The sampling settings of every query. Its `messages` is empty."""
    few_shot_selector: FewShotSelector | None = None

    async def propose_answer(self, task: Task[Any], context: Context) -> Candidate[Any]:
        """Return one sampled answer to `task`."""
        return (await self.sample_candidates(task, context, 1))[0]

    async def sample_candidates(self, task: Task[Any], context: Context, count: int) -> list[Candidate[Any]]:
        """Return 1 to `count` independent candidates for `task`, omitting unparsable replies and abstentions.
        Raise if none remains.
        """
        prompt = await self.build_prompt(task, context)
        query = replace(
            self.query_template,
            messages=self.prompter.build_messages(prompt, context.feedback_turns),
            count=count,
            schema=prompt.schema,
            pattern=prompt.pattern,
        )

        async def parse_candidate(text: str) -> Candidate[Any]:
            with context.record_stage(task.module, "reading"):
                try:
                    return Candidate(
                        await self.prompter.parse_answer_async(prompt, task, text, context), "model", text
                    )
                except ValueError as error:
                    raise UnparsableAnswerError(text, str(error)) from None

        return await gather_successes(
            map(parse_candidate, await self.conversation.generate_answers(query, task, context))
        )

    async def build_prompt(self, task: Task[Any], context: Context) -> Prompt:
        """Return the prompt for `task`, with few-shot examples if they are configured."""

        def render_prompt() -> Prompt:
            prompt = self.prompter.build_prompt(task)
            shots = (
                self.few_shot_selector.format_examples(prompt, task, context.deadline)
                if self.few_shot_selector
                else ""
            )
            return replace(prompt, text=prompt.text + shots)

        # Sentence encoding and trace formatting justify a thread even for a small request.
        is_slow = self.few_shot_selector or task.module in ("goals", "transitions")
        return await (anyio.to_thread.run_sync(render_prompt) if is_slow else run_offloaded(render_prompt))
