"""The model, datasets and reward that the trainer needs for a text recipe."""

from collections.abc import Callable
from typing import Any

from datasets import Dataset

from groundplan_training.common.causal_spec import CausalTrainingSpec
from groundplan_training.text.dataset import read_dataset
from groundplan_training.text.rewards import RecipeReward
from groundplan_training.text.run_paths import TextRunPaths


class TextTrainingSpec(CausalTrainingSpec):
    """`TrainingSpec` of the text recipe in `run_paths`."""

    def __init__(self, run_paths: TextRunPaths) -> None:
        super().__init__(run_paths.initial_weights)
        self._run_paths = run_paths

    def build_sft_dataset(self, objective: str) -> Dataset:
        """Return the tokenized examples for `objective`."""
        return Dataset.from_list(
            list(map(self.encoder.build_training_row, read_dataset(self._run_paths, objective)))
        )

    def build_grpo_inputs(self) -> tuple[Dataset, Callable[..., Any], int]:
        """Return GRPO's prompt dataset, reward function and maximum completion length in tokens."""
        examples = read_dataset(self._run_paths, "grpo")
        rows = Dataset.from_list([{"prompt": e.prompt, "route": e.route, "task": e.task} for e in examples])
        return (
            rows,
            RecipeReward(self._run_paths),
            self.encoder.compute_max_completion_tokens(examples),
        )


create_training_spec = TextTrainingSpec
