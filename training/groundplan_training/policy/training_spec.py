"""The stored rollouts of a policy run, and the dataset that the trainer draws from them."""

from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from datasets import Dataset

from groundplan.models.wire import Message
from groundplan_training.common.causal_spec import CausalTrainingSpec
from groundplan_training.common.journal import Journal
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.policy.recipe import PolicyRecipe
from groundplan_training.policy.rollouts import Rollout


class _Example(NamedTuple):
    prompt: list[Message]
    completion: str
    lesson: str = "finetuning"


def open_rollouts(run_paths: RunPaths[PolicyRecipe], index: int) -> Journal[Rollout]:
    """Return the journal of the episodes that are played before stage `index` of the run at `run_paths`."""
    return Journal(run_paths.training_directory / f"rollouts-{index + 1}.jsonl", Rollout)


def read_examples(run_paths: RunPaths[PolicyRecipe], index: int) -> list[tuple[str, str]]:
    """Return the (prompt, reply) pairs of `open_rollouts(run_paths, index)`, in the order of the tasks."""
    rollouts = open_rollouts(run_paths, index).entries
    return [example for name in sorted(rollouts) for example in rollouts[name].examples]


class PolicyTrainingSpec(CausalTrainingSpec):
    """`TrainingSpec` of the policy recipe in `run_paths`."""

    def __init__(self, run_paths: RunPaths[PolicyRecipe]) -> None:
        super().__init__(run_paths.initial_weights)
        self._run_paths = run_paths

    def build_sft_dataset(self, objective: str) -> Dataset:
        """Return the examples of the first unfinished stage, and `replay` times as many earlier ones.

        Those longer than the recipe's `context` are excluded. `objective` is always `finetuning`.
        """
        run_paths, recipe = self._run_paths, self._run_paths.recipe
        index = sum(
            run_paths.get_stage_weights_directory(each).exists() for each in range(len(recipe.stages))
        )
        pairs = read_examples(run_paths, index)
        earlier = [pair for each in range(index) for pair in read_examples(run_paths, each)]
        pairs += Random(recipe.seed + index).sample(earlier, min(len(earlier), recipe.replay * len(pairs)))
        rows = (
            self.encoder.build_training_row(_Example([{"role": "user", "content": prompt}], reply))
            for prompt, reply in pairs
        )
        return Dataset.from_list([row for row in rows if len(row["input_ids"]) <= recipe.context])

    def build_grpo_inputs(self) -> tuple[Dataset, Callable[..., Any], int]:
        """Raise ValueError: a policy recipe has no GRPO stage."""
        raise ValueError("a policy recipe has no stage with objective=grpo")


create_training_spec = PolicyTrainingSpec
