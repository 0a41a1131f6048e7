"""Validates a recipe before any episode is rendered or any paid teacher call is made."""

from transformers import AutoConfig

from groundplan.errors import create_field_error
from groundplan_training.common.launch import require_launcher
from groundplan_training.vision.models import load_processor
from groundplan_training.vision.recipe import VisionRecipe


def validate_recipe(recipe: VisionRecipe) -> None:
    """Check that the launcher, base model and reward embedder of `recipe` are usable.

    Raises:
        InvalidRequest: The base model does not support a setting, or the embedder cannot be loaded.
        Unavailable: The recipe requires DeepSpeed, which is not installed.
    """
    require_launcher(recipe)
    load_processor(recipe.base)
    if AutoConfig.from_pretrained(recipe.base).model_type != "idefics3":
        if recipe.shrink:
            raise create_field_error("shrink", "only SmolVLM can be pruned; use `lora`")
        if recipe.cache_frames:
            raise create_field_error("cache_frames", "only SmolVLM's encoder can be cached")
    if any(stage.objective == "grpo" for stage in recipe.stages):
        try:
            AutoConfig.from_pretrained(recipe.reward.embedder)
        except (OSError, ValueError) as error:
            raise create_field_error("reward.embedder", str(error).partition("\n")[0]) from None
