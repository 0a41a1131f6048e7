"""Stage 2, storage: writes the examples that fit the context length and reports those that do not."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from groundplan.errors import create_field_error
from groundplan.io.atomic_writes import write_atomically
from groundplan_training.common.progress import track_progress
from groundplan_training.common.pruning import prune_model
from groundplan_training.common.tokens import ExampleEncoder
from groundplan_training.text.examples import Example
from groundplan_training.text.run_paths import TextRunPaths

EXAMPLE_TYPES_BY_OBJECTIVE = {
    "adaptation": ("adaptation",),
    "finetuning": ("answers", "verdicts", "corrections"),
    "grpo": ("answers",),
}
_log = logging.getLogger(__name__)


class DatasetSummary(msgspec.Struct):
    """Example counts by type, the total token count, and the examples that exceed the context length."""

    examples: dict[str, int]
    tokens: int
    too_long: list[dict[str, Any]]


def write_dataset(run_paths: TextRunPaths, examples: Sequence[Example]) -> DatasetSummary:
    """Write the `examples` that fit the recipe's context length to the run directory, and return a summary.

    If the recipe sets `shrink`, the base model is pruned first, because token counts depend on the new
    vocabulary.

    Raises:
        InvalidRequest: A training stage has no examples.
    """
    recipe = run_paths.recipe
    if recipe.shrink and not run_paths.pruned_model_directory.exists():
        texts = (
            text for e in examples for text in (*(message["content"] for message in e.prompt), e.completion)
        )
        with write_atomically(run_paths.pruned_model_directory) as temporary_path:
            prune_model(recipe.base, recipe.shrink, texts, temporary_path)

    encoder, summary = ExampleEncoder(run_paths.initial_weights), DatasetSummary(Counter(), 0, [])
    with write_atomically(run_paths.examples_path) as temporary_path, temporary_path.open("wb") as file:
        for example in track_progress(examples, "Measuring examples"):
            length = sum(map(len, encoder.encode(example)))
            if length > recipe.context:
                summary.too_long.append({"route": example.route, "task": example.task, "tokens": length})
                continue
            summary.examples[example.lesson] += 1
            summary.tokens += length
            file.write(msgspec.json.encode(example._asdict()) + b"\n")

    cause = "no task has a label that the rules accept"
    if summary.too_long:
        max_length = max(entry["tokens"] for entry in summary.too_long)
        cause = f"{len(summary.too_long)} examples are longer than the context, at up to {max_length} tokens"
        _log.warning("%s. They are excluded, and listed in report.json.", cause)
    for index, stage in enumerate(recipe.stages):
        if not any(
            example_type in summary.examples for example_type in EXAMPLE_TYPES_BY_OBJECTIVE[stage.objective]
        ):
            raise create_field_error(f"stages[{index}]", f"there is nothing to train on: {cause}")
    return summary


def read_dataset(run_paths: TextRunPaths, objective: str) -> list[Example]:
    """Return the examples stored under `run_paths` that a stage with `objective` trains on."""
    examples = (
        Example(**msgspec.json.decode(line)) for line in run_paths.examples_path.read_bytes().splitlines()
    )
    return [example for example in examples if example.lesson in EXAMPLE_TYPES_BY_OBJECTIVE[objective]]
