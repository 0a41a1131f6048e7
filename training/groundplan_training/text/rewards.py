"""The GRPO reward of a text recipe."""

from collections.abc import Mapping
from typing import Any

from groundplan import PlanReward
from groundplan.errors import GroundplanError
from groundplan.pipeline.prompting.prompter import Prompt, Prompter
from groundplan.pipeline.rewards import AnswerScorer
from groundplan.pipeline.tasks import ActionsTask
from groundplan.runtime.deadline import Deadline
from groundplan_training.text.labels import LabelStore
from groundplan_training.text.metrics import score_answer
from groundplan_training.text.run_paths import TextRunPaths
from groundplan_training.text.sources import TaskSources
from groundplan_training.text.training_context import TrainingContext

_FORMAT_BONUS = 0.1
_TIMEOUT_S = 60


class RecipeReward(PlanReward):
    """`PlanReward` for the labelled tasks of the run at `run_paths`, which a row names instead of containing.

    An answer that is not a plan gets its test score, plus a bonus if it can be parsed.
    """

    task_columns = ("route", "task", "prompts")

    def __init__(self, run_paths: TextRunPaths) -> None:
        super().__init__()
        self.__name__ = "reward"
        training_context = TrainingContext(run_paths.recipe, run_paths.root)
        labels = LabelStore(training_context, TaskSources(training_context))
        self._prompters = training_context.prompters
        # Two files may share an identifier and two tasks a prompt, so the key includes both.
        self._labelled_tasks = {
            (
                source.route,
                entry.item.name,
                self._prompters[source.world].build_prompt(entry.item.task).text,
            ): entry
            for source in run_paths.recipe.sources
            if "answers" in source.teaches
            for entry in labels.get_labelled_tasks(source)
        }

    def score_texts(self, task: Mapping[str, Any], texts: list[str]) -> list[float]:
        """Return the reward of each of `texts` for the labelled task that the row values `task` name."""
        item, label, _ = self._labelled_tasks[task["route"], task["task"], task["prompts"][0]["content"]]
        prompter = self._prompters[item.task.world]
        prompt = prompter.build_prompt(item.task)
        if isinstance(item.task, ActionsTask):
            scorer = AnswerScorer(
                item.task, prompter.adapter.decode_answer, Deadline.from_timeout(_TIMEOUT_S)
            )
            return [scorer.score_answer(_decode_notation(prompt, text)).reward for text in texts]
        return [_score_against_label(prompter, prompt, item.task, text, label) for text in texts]


def _decode_notation(prompt: Prompt, text: str) -> str | list[str] | None:
    """Return the steps of `text` if `prompt` has its own notation, or None if that fails; else `text`."""
    try:
        return prompt.notation.parse_steps(text) if prompt.notation else text
    except ValueError:
        return None


def _score_against_label(prompter: Prompter, prompt: Prompt, task: Any, text: str, label: Any) -> float:
    try:
        return _FORMAT_BONUS + score_answer(task, prompter.parse_answer(prompt, task, text), label)[0]
    except (ValueError, GroundplanError):
        return 0
