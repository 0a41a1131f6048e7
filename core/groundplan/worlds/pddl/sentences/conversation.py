"""The conversation that asks a model for the objects and facts of one sentence at a time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import cycle

from groundplan.errors import quote_text
from groundplan.io.sexpr import format_expression
from groundplan.models.chain import ModelChain
from groundplan.models.wire import Query
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.pipeline.proposers.conversations import DirectConversation
from groundplan.pipeline.proposers.model import UnparsableAnswerError
from groundplan.runtime.concurrency import gather_successes
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.sentences.example import align_example, split_sentences
from groundplan.worlds.pddl.sentences.replies import NO_FACTS, assemble_problem, validate_last_reply
from groundplan.worlds.pddl.syntax import iter_sections, parse_definition
from groundplan.worlds.pddl.tasks import TranslationTask

SENTENCES_STYLE = "sentences"
_MAX_ATTEMPTS = 2
_ROLES = ("user", "assistant")
_TASK_PREFIX = "New task: "
_DOMAIN_DECLARATIONS = (":types", ":constants", ":predicates", ":functions")


@dataclass(frozen=True)
class SentenceConversation:
    """Gives each sentence its own turn, so that the model of `chain` cannot skip one and writes little at
    a time. Each request extends the previous one, which suits a server's prefix cache.
    """

    chain: ModelChain
    templates: Templates
    separator: str

    async def generate_answers(self, query: Query, task: TranslationTask, context: Context) -> list[str]:
        """Return 1 to `query.count` problems for `task`.

        The messages of `query` ask for a whole problem. They are sent only to revise a problem after
        feedback, or to add a goal to a scene.
        """
        if context.feedback_turns or task.scene_instruction:
            return await DirectConversation(self.chain).generate_answers(query, task, context)
        sentences, example_pairs, declarations = await context.worker_pool.run_job(
            _prepare_task, task.domain, task.instruction, task.example, deadline=context.deadline
        )
        # A small model invents facts for a sentence that has none, so it is not asked about a known one.
        skipped = {text for text, reply in example_pairs if reply == NO_FACTS}
        skipped -= {text for text, reply in example_pairs if reply != NO_FACTS}

        def build_turns(replies: list[str]) -> list[str]:
            turns = [
                *_format_turns(example_pairs),
                *_format_turns(zip(sentences, [*replies, ""], strict=False)),
            ]
            fields = {"domain": declarations, "instruction": turns[0], "separator": self.separator}
            return [
                self.templates.render_template(f"{task.world}/goals.{SENTENCES_STYLE}", fields),
                *turns[1:-1],
            ]

        async def translate_sentences() -> str:
            replies: list[str] = []
            for sentence in sentences:
                if sentence in skipped:
                    replies.append(NO_FACTS)
                    continue
                try:
                    replies.append(
                        await self._request_reply(query, task, build_turns(replies), replies, context)
                    )
                except UnparsableAnswerError as error:
                    raise UnparsableAnswerError(
                        error.text, f"for {quote_text(sentence)}, {error.cause}"
                    ) from None
            return await context.worker_pool.run_job(
                assemble_problem, task.domain, sentences, replies, deadline=context.deadline
            )

        return await gather_successes(translate_sentences() for _ in range(query.count))

    async def _request_reply(
        self,
        query: Query,
        task: TranslationTask,
        turns: list[str],
        earlier_replies: list[str],
        context: Context,
    ) -> str:
        """Return the model's reply to `turns`, which must be consistent with `earlier_replies`.

        An invalid reply gets feedback once. Raises UnparsableAnswerError if the next reply is invalid too.
        """
        for _ in range(_MAX_ATTEMPTS):
            messages = [{"role": role, "content": text} for role, text in zip(cycle(_ROLES), turns)]
            (reply,) = await self.chain.generate_replies(
                replace(query, messages=messages, count=1), task.module, context
            )
            try:
                await context.worker_pool.run_job(
                    validate_last_reply,
                    task.domain,
                    [*earlier_replies, reply.text],
                    deadline=context.deadline,
                )
            except ValueError as error:
                cause = str(error)
                turns = [*turns, reply.text, self.templates.render_template("feedback", {"feedback": cause})]
            else:
                return reply.text
        raise UnparsableAnswerError(reply.text, cause)


def _format_turns(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Return the sentences and replies in `pairs` as the alternating turns of one task."""
    turns = [turn for pair in pairs for turn in pair]
    return [_TASK_PREFIX + turns[0], *turns[1:]] if turns else []


def _prepare_task(
    domain: str, instruction: str, example: tuple[str, str] | None, deadline: Deadline
) -> tuple[list[str], list[tuple[str, str]], str]:
    """Return the sentences of `instruction`, those of `example` with their replies, and the declarations of
    `domain`.
    """
    sections = iter_sections(parse_definition(domain, "domain", deadline))
    declarations = (section for section in sections if section.head in _DOMAIN_DECLARATIONS)
    return (
        split_sentences(instruction, "instruction"),
        align_example(domain, *example, deadline) if example else [],
        "\n".join(map(format_expression, declarations)),
    )
