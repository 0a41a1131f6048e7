"""Paths of the files in a run directory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from groundplan_training.common.recipe import BaseRecipe, FinetuneRecipe

R = TypeVar("R", bound=BaseRecipe, covariant=True)


@dataclass(frozen=True)
class RunPaths(Generic[R]):
    """The `root` of a run directory, the run's `recipe`, and the paths derived from them."""

    root: Path
    recipe: R

    @property
    def examples_path(self) -> Path:
        """JSON Lines file of the training examples."""
        return self.root / "datasets" / "train.jsonl"

    @property
    def training_directory(self) -> Path:
        """Directory of checkpoints, logs and other intermediate training state."""
        return self.root / "training"

    @property
    def weights_directory(self) -> Path:
        """Directory of the final weights."""
        return self.root / "weights"

    @property
    def pruned_model_directory(self) -> Path:
        """Directory of the pruned base model."""
        return self.training_directory / "shrunken"

    @property
    def initial_weights(self: "RunPaths[FinetuneRecipe]") -> str:
        """Path or hub id of the model that training starts from: the pruned model if the recipe sets
        `shrink`, else the base.
        """
        return str(self.pruned_model_directory) if self.recipe.shrink else self.recipe.base

    def get_stage_directory(self, index: int) -> Path:
        """Return the directory of the training stage with zero-based `index`."""
        return self.training_directory / f"stage-{index + 1}"

    def get_stage_weights_directory(self: "RunPaths[FinetuneRecipe]", index: int) -> Path:
        """Return the directory of the weights that stage `index` produces.

        It exists only once the stage is complete.
        """
        return (
            self.weights_directory
            if index == len(self.recipe.stages) - 1
            else self.get_stage_directory(index) / "weights"
        )
