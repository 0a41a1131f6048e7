"""The part of a `TrainingSpec` that all recipes for causal language models share."""

from typing import Any

from transformers import AutoModelForCausalLM

from groundplan_training.common.tokens import ExampleEncoder


class CausalTrainingSpec:
    """Loads causal language models, and encodes examples with the tokenizer of `initial_weights`."""

    def __init__(self, initial_weights: str) -> None:
        self.encoder = ExampleEncoder(initial_weights)
        self.processor = self.encoder.tokenizer
        self.template_options = {"enable_thinking": False}

    def load_model(self, weights: str, **options: Any) -> Any:
        """Return the causal language model loaded from `weights` with `options`."""
        return AutoModelForCausalLM.from_pretrained(weights, **options)

    def get_lora_target_modules(self, model: Any) -> str:
        """Return PEFT's selector for all linear layers of `model`."""
        return "all-linear"
