"""Stage 2: converts labelled tasks to training conversations, with the prompt code that serving uses."""

from collections import Counter
from collections.abc import Iterator
from inspect import getsource
from itertools import chain, islice
from random import Random
from typing import Any, NamedTuple, cast

from groundplan.errors import Unsure
from groundplan.io.disk_cache import compute_digest
from groundplan.models.wire import Message
from groundplan.pipeline.prompting import terse
from groundplan.pipeline.prompting.prompter import Prompt
from groundplan.pipeline.tasks import ActionsTask, SubgoalsTask, Task, TransitionsTask
from groundplan.planning.operators import get_canonical_action_name
from groundplan_training.common.journal import Journal
from groundplan_training.common.progress import track_progress
from groundplan_training.text import negative_sampling, reviews
from groundplan_training.text.labels import LabelledTask, LabelStore
from groundplan_training.text.negative_sampling import generate_omissions, generate_perturbations
from groundplan_training.text.recipe import ExampleType, Source
from groundplan_training.text.reviews import Review, build_review
from groundplan_training.text.sources import TaskSources
from groundplan_training.text.training_context import TaskItem, TrainingContext

_MODULE_NAMES = {
    "goals": "goal_interpretation",
    "subgoals": "subgoal_decomposition",
    "actions": "action_sequencing",
    "transitions": "transition_modeling",
}
_PERTURBATION_ATTEMPT_COUNT = 6
_REVIEW_TEMPLATE_PREFIXES = ("evaluator", "feedback")

PromptCompletion = tuple[list[Message], str]


class Example(NamedTuple):
    """One training example. `lesson` is its type and `task` the name of its task.

    The field names are stored in train.jsonl.
    """

    lesson: str
    route: str
    task: str
    prompt: list[Message]
    completion: str


class ExampleBuilder:
    """Builds the training examples of a recipe from its `sources` and `labels`."""

    def __init__(self, training_context: TrainingContext, sources: TaskSources, labels: LabelStore) -> None:
        self._training_context = training_context
        self._sources = sources
        self._labels = labels
        self._cache = Journal(training_context.directory / "datasets" / "made.jsonl", list[PromptCompletion])
        self._source_code_digest = compute_digest(
            [getsource(module) for module in (negative_sampling, reviews, terse)]
            + [getsource(ExampleBuilder)]
        )
        self._trained_task_keys: set[tuple[str, str]] = set()
        self.skipped_counts = Counter[str]()
        self.prompt_texts: set[str] = set()
        """Prompt text of every task in the training set."""

    def generate_training_examples(self) -> Iterator[Example]:
        """Yield the examples of every source, excluding held-out tasks."""
        has_adaptation = any(
            stage.objective == "adaptation" for stage in self._training_context.recipe.stages
        )
        for source in self._training_context.recipe.sources:
            yield from self._generate_adaptation_examples(source) if has_adaptation else ()
            labelled = self._labels.get_labelled_tasks(source) if source.teaches else []
            training_entries = [entry for entry in labelled if not self._sources.is_held_out(entry.item)]
            source_prompts: set[str] = set()
            for entry in (
                track_progress(training_entries, f"Examples for {source.route}") if training_entries else ()
            ):
                self._trained_task_keys |= self._get_task_keys(entry.item)
                if source.distinct:
                    if (text := self._build_prompt(entry.item.task).text) in source_prompts:
                        continue
                    source_prompts.add(text)
                for example_type in source.teaches:
                    yield from self._build_examples(source, example_type, entry) * source.repeat

    def is_in_training_set(self, item: TaskItem) -> bool:
        """Return whether a label of `item` is in the training set, from any source and in any module."""
        return not self._trained_task_keys.isdisjoint(self._get_task_keys(item))

    def _get_task_keys(self, item: TaskItem) -> set[tuple[str, str]]:
        """Return keys that identify `item` across sources.

        Transition tasks are keyed by action, whose schema is the same in every task.
        """
        task, library = item.task, self._training_context.adapters[item.task.world].operators
        if isinstance(task, TransitionsTask):
            return {
                (f"{task.world} action", get_canonical_action_name(library, name)) for name in task.actions
            }
        return {(task.world, key) for key in (self._sources.get_split_key(item), task.prompt) if key}

    def build_balanced_reviews(
        self, prompt: Prompt, entry: LabelledTask, omissions: float = 0
    ) -> list[Review]:
        """Return equally many reviews of correct and incorrect answers to `entry`, in the notation of
        `prompt`.

        Answers from the refinement rounds take precedence over perturbations of the label. With
        probability `omissions`, an answer that leaves out a goal precedes the perturbations.
        """
        task, rng = cast(ActionsTask | SubgoalsTask, entry.item.task), Random(entry.item.name)
        rounds = [build_review(prompt, task, answer) for answer in entry.rounds]
        answers = list(generate_perturbations(task, entry.answer or [], rng, _PERTURBATION_ATTEMPT_COUNT))
        if omissions and rng.random() < omissions:
            answers[:0] = islice(generate_omissions(task, rng), 1)
        if entry.answer is not None:
            # Valid perturbations count as correct; otherwise the evaluator would only learn the planner's
            # style.
            answers.insert(0 if rng.random() < 0.5 else len(answers), entry.answer)
        pair_count = max(1, sum(not review.is_correct for review in rounds))
        correct: dict[str, Review] = {}
        incorrect: dict[str, Review] = {}
        for review in chain(rounds, (build_review(prompt, task, answer) for answer in answers)):
            (correct if review.is_correct else incorrect)[str(review.answer)] = review
            if min(len(correct), len(incorrect)) == pair_count:  # Reviews are slow, so stop early.
                break
        pairs = zip(correct.values(), incorrect.values(), strict=False)
        return [review for pair in pairs for review in pair]

    def _build_prompt(self, task: Task[Any]) -> Prompt:
        prompt = self._training_context.prompters[task.world].build_prompt(task)
        self.prompt_texts.add(prompt.text)
        return prompt

    def _generate_adaptation_examples(self, source: Source) -> Iterator[Example]:
        prompter = self._training_context.prompters[source.world]
        for item in self._sources.get_items(source):
            if not self._sources.is_held_out(item):
                messages = prompter.build_messages(self._build_prompt(item.task))
                yield Example("adaptation", source.route, item.name, messages, _MODULE_NAMES[source.module])

    def _build_examples(
        self, source: Source, example_type: ExampleType, entry: LabelledTask
    ) -> list[Example]:
        try:
            prompt = self._build_prompt(entry.item.task)
            generate = (
                self._generate_conversations
                if example_type == "answers"
                else self._generate_cached_conversations
            )
            conversations = list(generate(prompt, example_type, entry, source.omissions))
        except ValueError:
            self.skipped_counts["the answer names a thing that the prompt does not show"] += 1
            return []
        except Unsure as error:
            self.skipped_counts[error.detail] += 1
            return []
        return [
            Example(example_type, source.route, entry.item.name, *conversation)
            for conversation in conversations
        ]

    def _generate_cached_conversations(
        self, prompt: Prompt, example_type: ExampleType, entry: LabelledTask, omissions: float
    ) -> Iterator[PromptCompletion]:
        """Cache `_generate_conversations`, because validating perturbations is slow.

        The key covers all inputs and the source code.
        """
        item, prompter = entry.item, self._training_context.prompters[entry.item.task.world]
        template_texts = [
            text
            for name, text in prompter.templates.texts.items()
            if name.startswith(_REVIEW_TEMPLATE_PREFIXES)
        ]
        answers = repr((entry.answer, entry.rounds))
        key = compute_digest(
            [
                self._source_code_digest,
                example_type,
                item.name,
                item.content_digest,
                prompt.text,
                answers,
                template_texts,
                omissions,
            ]
        )
        if key not in self._cache.entries:
            self._cache.add(key, list(self._generate_conversations(prompt, example_type, entry, omissions)))
        yield from self._cache.entries[key]

    def _generate_conversations(
        self, prompt: Prompt, example_type: ExampleType, entry: LabelledTask, omissions: float
    ) -> Iterator[PromptCompletion]:
        prompter, task = self._training_context.prompters[entry.item.task.world], entry.item.task

        def format_completion(answer: Any) -> str:
            return prompter.format_answer(prompt, task, answer)

        if example_type == "verdicts":
            for candidate in self.build_balanced_reviews(prompt, entry, omissions):
                yield (
                    prompter.build_review_messages("evaluator", prompt, task, candidate.answer),
                    candidate.text,
                )
        elif example_type == "answers" and entry.answer is not None:
            yield prompter.build_messages(prompt), format_completion(entry.answer)
        elif entry.answer is not None:
            for candidate in self.build_balanced_reviews(prompt, entry, omissions):
                if not candidate.is_correct:
                    yield (
                        prompter.build_messages(
                            prompt, [(format_completion(candidate.answer), candidate.text)]
                        ),
                        format_completion(entry.answer),
                    )
