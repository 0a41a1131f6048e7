"""The model, datasets and reward that the trainer needs for one kind of recipe."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from datasets import Dataset


class TrainingSpec(Protocol):
    """Supplies the trainer with the model, processor, datasets and reward of one kind of recipe."""

    processor: Any
    template_options: Mapping[str, Any]

    def load_model(self, weights: str, **options: Any) -> Any:
        """Return the model loaded from `weights`. `options` are passed to `from_pretrained`."""

    def get_lora_target_modules(self, model: Any) -> str | list[str]:
        """Return the modules of `model` that LoRA adapts, as PEFT's `target_modules`."""

    def build_sft_dataset(self, objective: str) -> Dataset:
        """Return the supervised dataset for a stage with `objective`."""

    def build_grpo_inputs(self) -> tuple[Dataset, Callable[..., Any], int]:
        """Return GRPO's prompt dataset, reward function and maximum completion length in tokens."""
