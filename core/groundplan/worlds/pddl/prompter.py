"""Builds prompts for PDDL tasks and parses model replies.

The replies are PDDL, so no JSON schema constrains them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from groundplan.errors import create_field_error, format_unknown_name
from groundplan.models.chain import ModelChain
from groundplan.pipeline.prompting.prompter import Prompt, Prompter
from groundplan.pipeline.proposers.conversations import Conversation
from groundplan.pipeline.tasks import Task
from groundplan.planning.operators import Operator, parse_operators
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.sentences.conversation import SENTENCES_STYLE, SentenceConversation
from groundplan.worlds.pddl.tasks import LearningTask, TranslationTask
from groundplan.worlds.pddl.translation import parse_translation


@dataclass(frozen=True)
class _OneShotPrompt(Prompt):
    turns: tuple[str, ...] = ()
    """Sent instead of `text`: the example's prompt, the example's answer, and the instruction."""


@dataclass(frozen=True)
class PddlPrompter(Prompter):
    """A prompter that uses only the PDDL templates and parses PDDL replies in the worker pool."""

    def check_module(self, module: str) -> None:
        """Raise InvalidRequest unless the style has a PDDL template for `module`.

        The general templates describe scenes and do not apply.
        """
        prefix = f"{self.adapter.world}/{module}."
        styles = [
            "auto",
            *(name.removeprefix(prefix) for name in self.templates.texts if name.startswith(prefix)),
        ]
        if self.style not in styles:
            raise create_field_error(
                "prompt", format_unknown_name(f"{self.adapter.world}/{module} prompt", self.style, styles)
            )

    def create_conversation(self, chain: ModelChain, module: str) -> Conversation:
        """Return the conversation in which the models of `chain` answer a task of `module`."""
        if (module, self.style) == ("goals", SENTENCES_STYLE):
            return SentenceConversation(chain, self.templates, self.separator)
        return super().create_conversation(chain, module)

    def build_prompt(self, task: Task[Any]) -> Prompt:
        """Return the prompt for `task`.

        A translation example becomes an earlier user and assistant exchange. The `sentences` style builds its
        own turns, and uses the `rewritten` prompt wherever a whole problem is requested or reviewed.
        """
        if isinstance(task, TranslationTask) and self.style == SENTENCES_STYLE:
            return replace(self, style="rewritten").build_prompt(task)
        text = super().build_prompt(task).text
        if not (isinstance(task, TranslationTask) and task.example):
            return Prompt(text, False)
        instruction, problem = task.example
        turns = (
            super().build_prompt(replace(task, instruction=instruction)).text,
            problem.strip(),
            task.instruction.strip(),
        )
        return _OneShotPrompt(text, False, turns=turns)

    def build_messages(
        self, prompt: Prompt, exchanges: Iterable[tuple[str, str]] = ()
    ) -> list[dict[str, Any]]:
        """Return the chat messages for `prompt` and `exchanges`, with the example's turns if there
        are any.
        """
        messages = super().build_messages(prompt, exchanges)
        if isinstance(prompt, _OneShotPrompt):
            roles = ("user", "assistant", "user")
            messages[:1] = ({"role": r, "content": text} for r, text in zip(roles, prompt.turns, strict=True))
        return messages

    async def parse_answer_async(self, prompt: Prompt, task: Task[Any], text: str, context: Context) -> Any:
        """Return the answer to `task` in the model reply `text`.

        Raises ValueError if the reply is invalid.
        """
        if isinstance(task, TranslationTask):
            return await context.worker_pool.run_job(
                parse_translation, task.domain, text, deadline=context.deadline
            )
        if isinstance(task, LearningTask):
            return await context.worker_pool.run_job(
                _parse_learned_operators, task, text, deadline=context.deadline
            )
        return await super().parse_answer_async(prompt, task, text, context)


def _parse_learned_operators(task: LearningTask, text: str, deadline: Deadline) -> dict[str, Operator]:
    traces = task.traces.load(deadline)
    predicates = {name: len(parameter_types) for name, parameter_types in traces.predicates.items()}
    operators = parse_operators(text, predicates, set[str]().union(*traces.objects)).by_name
    # Traces cannot validate an operator whose action never succeeded.
    successful_verbs = {attempt.action.verb for attempt in traces.attempts if not attempt.failed}
    names = [name for name in task.actions if name in successful_verbs]
    if missing := [name for name in names if name not in operators]:
        raise ValueError(f"the answer does not define {', '.join(missing)}")
    return {name: operators[name] for name in names}
