"""Stage 1: labels each task with a gold answer, the planner's, or a teacher's from the gateway's refinement
loop.
"""

from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from groundplan.config.schema import ModelStep, Refine, Route, get_builtin_proposer
from groundplan.errors import GroundplanError, InvalidRequest, Unavailable, Unsure
from groundplan.io.disk_cache import compute_digest
from groundplan.pipeline.prompting.answers import format_plain_answer, parse_model_answer
from groundplan.pipeline.proposers import Proposer
from groundplan_training.common.journal import Journal
from groundplan_training.common.progress import run_concurrently
from groundplan_training.common.teacher import TEACHER, get_teacher_identity, open_teacher, require_api_key
from groundplan_training.common.token_limit import GrowingLimitModel
from groundplan_training.text.metrics import normalize_error
from groundplan_training.text.recipe import Source
from groundplan_training.text.sources import TaskSources
from groundplan_training.text.training_context import (
    RecordingContext,
    TaskItem,
    TrainingContext,
    compute_verdict,
)

_DEFAULT_ROUNDS = {"actions": 8}
_OUTAGE_OUTCOMES = ("prompt_truncated", "down", "rate_limited", "circuit_open", "refused", "timed_out")
# A teacher may permanently refuse a few tasks (length, content policy). More indicate a misconfiguration.
_MAX_REFUSED_FRACTION = 0.1
# Omitted from the keys of labels, so that those stored by version 1 are still found.
_LATER_STEP_FIELDS = {"benchmark_only", "cleanup", "known_prompts"}


class Label(msgspec.Struct):
    """Journal entry of one task: its answer and the answers of the refinement rounds, in the plain answer
    format.
    """

    answer: str | None
    fault: str | None = None
    """Why there is no answer, or why the world model rejects the best one."""
    rounds: list[str] = []


_REFUSED_LABEL = Label(None, "the teacher refuses the task")
"""Placeholder for a task with no journal entry. It is not stored, so the next run retries the task."""


class LabelledTask(NamedTuple):
    """A task with its parsed answer and the parsed answers of its refinement rounds."""

    item: TaskItem
    answer: Any
    """None unless the label is valid."""
    rounds: list[Any]


class LabelStore:
    """Creates the labels of the tasks in `sources` and stores them in the run directory."""

    def __init__(self, training_context: TrainingContext, sources: TaskSources) -> None:
        self._training_context = training_context
        self._sources = sources
        self._journal = Journal(training_context.directory / "labels" / "labels.jsonl", Label)
        self._validated_keys: set[str] = set()
        self.cost_dollars = 0.0

    async def create_labels(self) -> None:
        """Label every task that has no valid stored label.

        Raises:
            Unavailable: The teacher is unavailable, refuses too many tasks, or would exceed its budget.
            InvalidRequest: A gold answer cannot be parsed, or the teacher's API key is not set.
        """
        async with open_teacher(
            self._training_context.recipe.teacher, self._training_context.directory / "labels" / "calls.jsonl"
        ) as teacher:
            for source in self._training_context.recipe.sources:
                if source.teaches:
                    await self._label_source(source, teacher)
            self.cost_dollars = teacher.spent_dollars if teacher else 0

    def get_labelled_tasks(self, source: Source) -> list[LabelledTask]:
        """Return the tasks of `source` with their parsed labels."""
        return [self._load_label(source, item) for item in self._sources.get_items(source)]

    def count_errors(self) -> Counter[str]:
        """Return the number of tasks without a valid label, by normalized error message."""
        sources = (source for source in self._training_context.recipe.sources if source.teaches)
        keys = {
            self._compute_key(source, item) for source in sources for item in self._sources.get_items(source)
        }
        errors = (self._journal.entries.get(key, _REFUSED_LABEL).fault for key in keys)
        return Counter(map(normalize_error, filter(None, errors)))

    def _load_label(self, source: Source, item: TaskItem) -> LabelledTask:
        adapter, label = (
            self._training_context.adapters[source.world],
            self._journal.entries.get(self._compute_key(source, item), _REFUSED_LABEL),
        )
        answer = (
            parse_model_answer(adapter, item.task, label.answer) if label.answer and not label.fault else None
        )
        return LabelledTask(
            item, answer, [parse_model_answer(adapter, item.task, text) for text in label.rounds]
        )

    def _compute_key(self, source: Source, item: TaskItem) -> str:
        teacher = self._training_context.recipe.teacher if source.labels == TEACHER else None
        teacher_identity = teacher and [
            get_teacher_identity(teacher),
            self._build_route(source).model_dump(mode="json", exclude={"steps": {0: _LATER_STEP_FIELDS}}),
        ]
        digest = compute_digest([teacher_identity, item.content_digest, item.task.prompt])
        return f"{source.route}/{source.labels}/{item.name}/{digest}"

    def _build_route(self, source: Source) -> Route:
        teacher = self._training_context.recipe.teacher
        if not (teacher and source.labels == TEACHER):
            return Route(steps=[get_builtin_proposer(source.route)])  # Goals and transitions: a gold lookup.
        retries = (teacher.rounds or _DEFAULT_ROUNDS.get(source.module, 4)) - 1
        step_options = teacher.model_dump(include={"prompt", "examples", "max_tokens"})
        return Route(
            steps=[
                ModelStep(model=[TEACHER], refine=Refine(rounds=retries) if retries else None, **step_options)
            ]
        )

    async def _label_source(self, source: Source, teacher: GrowingLimitModel | None) -> None:
        strategy = self._training_context.build_strategy(
            source, self._build_route(source), {TEACHER: teacher}
        )
        teacher_config = self._training_context.recipe.teacher if source.labels == TEACHER else None
        outages: list[tuple[str, str]] = []

        async def label_item(item: TaskItem) -> None:
            if self._is_labelled(source, item):
                return
            require_api_key(teacher_config)
            context = self._training_context.create_request_context()
            new_label = await self._create_label(source, strategy, item, context)
            if failed := [
                e for e in context.trace.entries if e.stage == "model" and e.outcome in _OUTAGE_OUTCOMES
            ]:
                outages.append((failed[0].outcome, failed[0].detail or failed[0].outcome))
            else:
                self._journal.add(key := self._compute_key(source, item), new_label)
                self._validated_keys.add(key)

        items = self._sources.get_items(source)
        await run_concurrently(
            items,
            label_item,
            f"Labels for {source.route}",
            teacher_config.concurrency if teacher_config else 1,
        )
        if len(outages) > _MAX_REFUSED_FRACTION * len(items) or any(
            outcome != "refused" for outcome, _ in outages
        ):
            raise Unavailable(f"{len(outages)} tasks have no label yet: {outages[0][1]}. Run again to resume")

    def _is_labelled(self, source: Source, item: TaskItem) -> bool:
        """Revalidate a stored label and discard it if invalid: a new release may generate other tasks or
        validate differently.
        """
        key = self._compute_key(source, item)
        if key in self._validated_keys or key not in self._journal.entries:
            return key in self._validated_keys
        with suppress(ValueError, Unsure):
            answer = self._load_label(source, item).answer
            if answer is None or not _get_label_error(source, item, answer):
                self._validated_keys.add(key)
                return True
        del self._journal.entries[key]
        return False

    async def _create_label(
        self, source: Source, strategy: Proposer, item: TaskItem, context: RecordingContext
    ) -> Label:
        task = item.task
        if source.labels == "gold" and item.gold is not None:
            try:
                answer = parse_model_answer(self._training_context.adapters[task.world], task, item.gold)
            except (ValueError, Unsure) as error:
                raise InvalidRequest(
                    f"{source.tasks}: the answer to {item.name} is unreadable: {error}"
                ) from None
        else:
            try:
                answer = (await strategy.propose_answer(task, context)).value
            except GroundplanError as error:
                return Label(None, error.detail)
        rounds = [format_plain_answer(task, round_answer) for round_answer in context.validated_answers]
        return Label(format_plain_answer(task, answer), _get_label_error(source, item, answer), rounds)


def _get_label_error(source: Source, item: TaskItem, answer: Any) -> str | None:
    """Return why the world model rejects `answer`, or None.

    The benchmark's gold labels are not validated, since they may name objects that the prompt omits.
    """
    return (
        None if source.labels == "gold" and not source.is_file else compute_verdict(item.task, answer).reason
    )
