"""Scores a model on a recipe's test set, using the route that serve.yaml configures for it."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from groundplan.config.schema import Route
from groundplan.eai.scoring import score_file
from groundplan.errors import GroundplanError, Unsure, create_field_error
from groundplan.models.chain import Model, ModelChain
from groundplan.models.wire import Query
from groundplan.pipeline.proposers import Candidate
from groundplan.pipeline.proposers.conversations import DirectConversation
from groundplan.pipeline.proposers.model import ModelProposer
from groundplan.pipeline.strategies.critics import ModelCritic
from groundplan.pipeline.tasks import Task
from groundplan_training.common.local_model import EVALUATION_CONCURRENCY
from groundplan_training.common.progress import run_concurrently
from groundplan_training.text.examples import ExampleBuilder
from groundplan_training.text.labels import LabelledTask, LabelStore
from groundplan_training.text.metrics import score_answer
from groundplan_training.text.recipe import VERIFIABLE_MODULES
from groundplan_training.text.reviews import Review
from groundplan_training.text.scores import Score, score_cases, summarize_errors
from groundplan_training.text.sources import MODULE_ABBREVIATIONS, TaskSources
from groundplan_training.text.training_context import TaskItem, TrainingContext


class Evaluation:
    """The test set of a recipe (benchmark prompts or held-out tasks) and the method that scores it."""

    def __init__(
        self,
        training_context: TrainingContext,
        sources: TaskSources,
        labels: LabelStore,
        examples: ExampleBuilder,
    ) -> None:
        """Select the test cases. `examples` must already have generated the training set, so that overlap can
        be detected.

        Raises:
            InvalidRequest: No labelled held-out task remains.
        """
        self._training_context, self._test, self._examples = (
            training_context,
            training_context.recipe.test,
            examples,
        )
        self._prompter = training_context.prompters[self._test.world]
        self._training_prompts = examples.prompt_texts
        is_benchmark_test = self._test.tasks != "held_out"
        self._benchmark_items = [
            item
            for item in (sources.load_benchmark_items(self._test) if is_benchmark_test else ())
            if self._test.tasks == "benchmark" or sources.is_held_out(item)
        ]
        self._held_out = [] if is_benchmark_test else self._select_held_out_entries(sources, labels)
        is_verdict_test = self._test.of == "verdicts"
        self._reviews = [
            case for entry in self._held_out if is_verdict_test for case in self._build_verdict_cases(entry)
        ]
        if not (self._reviews if is_verdict_test else self._benchmark_items or self._held_out):
            raise create_field_error(
                "held_out", "no labelled task is left for the test set; increase held_out or add tasks"
            )
        self.is_seen = any(
            map(examples.is_in_training_set, self._benchmark_items or [e.item for e in self._held_out])
        )
        self.duplicate_prompt_count = sum(
            self._is_training_prompt(item.task) for item in self._benchmark_items
        )

    @property
    def method(self) -> str:
        """Description of the scoring method, for the report."""
        if self._test.tasks == "benchmark_held_out":
            title_count = len({item.task.title for item in self._benchmark_items})
            return (
                f"the official scorer, on the benchmark's held-out prompts, which have {title_count} titles"
            )
        if self._benchmark_items:
            return "the official scorer, on the benchmark's public prompts"
        if self._test.of == "verdicts":
            return "verdicts that agree with the rules, on held-out tasks with as many right answers as wrong"
        is_checked = self._test.module in VERIFIABLE_MODULES
        return (
            f"{'answers that the rules accept' if is_checked else 'F1 against the labels'}, on held-out tasks"
        )

    async def score_model(self, model: Model, route: Route, title: str, answers_path: Path) -> Score:
        """Return the score of `model` on the test set, answering through `route`.

        `title` labels the progress bar. For a benchmark test, the model's outputs are written to
        `answers_path`.
        """
        if self._test.of == "verdicts":
            return await self._score_verdicts(model, title)
        strategy = self._training_context.build_strategy(self._test, route, {model.name: model})

        async def propose_answer(task: Task[Any]) -> Any:
            return (
                await strategy.propose_answer(task, self._training_context.create_request_context())
            ).value

        if self._benchmark_items:
            return await self._score_benchmark(propose_answer, title, answers_path)

        async def score_entry(entry: LabelledTask) -> tuple[float, str | None]:
            return score_answer(entry.item.task, await propose_answer(entry.item.task), entry.answer)

        return await score_cases([(entry.item.name, entry) for entry in self._held_out], score_entry, title)

    async def _score_benchmark(
        self, propose_answer: Callable[[Task[Any]], Awaitable[Any]], title: str, path: Path
    ) -> Score:
        outputs, errors = {item.name: "" for item in self._benchmark_items}, {}

        async def collect_output(item: TaskItem) -> None:
            try:
                outputs[item.name] = self._training_context.adapters[item.task.world].format_answer(
                    item.task, await propose_answer(item.task)
                )
            except GroundplanError as error:
                errors[item.name] = error.detail

        await run_concurrently(self._benchmark_items, collect_output, title, EVALUATION_CONCURRENCY)
        return self._run_official_scorer(outputs, errors, path)

    def _run_official_scorer(self, outputs: dict[str, str], errors: dict[str, str], path: Path) -> Score:
        path.write_text(
            json.dumps([{"identifier": name, "llm_output": text} for name, text in outputs.items()])
        )
        tasks = list(outputs) if self._test.tasks == "benchmark_held_out" else None
        module = MODULE_ABBREVIATIONS[self._test.module]
        report = score_file(path, module, world=self._test.world, tasks=tasks).findings
        failures = {name: errors.get(name, str(cause)) for name, cause in report.get("failures", {}).items()}
        return Score(report["score"], report["tasks"], summarize_errors((failures or errors).items()))

    async def _score_verdicts(self, model: Model, title: str) -> Score:
        chain = ModelChain([model])
        proposer = ModelProposer(DirectConversation(chain), self._prompter, Query([]))
        critic = ModelCritic("evaluator", chain, proposer)

        async def score_verdict(case: tuple[Task[Any], Review]) -> tuple[float, str | None]:
            task, review = case
            objection = await critic.find_objection(
                task, Candidate(review.answer, "model"), self._training_context.create_request_context()
            )
            if review.is_correct == (objection is None):
                return 1, None
            return 0, "a right answer is flagged" if review.is_correct else "a wrong answer is passed"

        return await score_cases(self._reviews, score_verdict, title)

    def _build_verdict_cases(self, entry: LabelledTask) -> list[tuple[str, tuple[Task[Any], Review]]]:
        """Return the named verdict cases of `entry`, or an empty list if an answer cannot be written in the
        prompt's notation.
        """
        task, prompt = entry.item.task, self._prompter.build_prompt(entry.item.task)
        try:
            reviews = self._examples.build_balanced_reviews(prompt, entry)
            for review in reviews:
                self._prompter.format_answer(prompt, task, review.answer)
        except ValueError:
            return []
        return [(entry.item.name, (task, review)) for review in reviews]

    def _select_held_out_entries(self, sources: TaskSources, labels: LabelStore) -> list[LabelledTask]:
        """Return held-out entries, excluding those whose prompt equals a training prompt, which is common
        with terse prompts.
        """
        entries_by_prompt: dict[str, LabelledTask] = {}
        route_sources = (
            source for source in self._training_context.recipe.sources if source.route == self._test.route
        )
        for entry in (
            entry for source in route_sources if source.teaches for entry in labels.get_labelled_tasks(source)
        ):
            if len(entries_by_prompt) == self._test.count:
                break
            if entry.answer is not None and sources.is_held_out(entry.item):
                with suppress(Unsure):
                    text = self._prompter.build_prompt(entry.item.task).text
                    if text not in self._training_prompts and self._can_format_answer(entry):
                        entries_by_prompt.setdefault(text, entry)
        return list(entries_by_prompt.values())

    def _can_format_answer(self, entry: LabelledTask) -> bool:
        """Return False in a verdict test if the answer refers to an object that has no identifier in the
        prompt.
        """
        try:
            self._prompter.format_answer(
                self._prompter.build_prompt(entry.item.task), entry.item.task, entry.answer
            )
        except ValueError:
            return self._test.of == "answers"
        return True

    def _is_training_prompt(self, task: Task[Any]) -> bool:
        return self._prompter.build_prompt(task).text in self._training_prompts
