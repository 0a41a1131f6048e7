"""Text pipeline: labels, dataset, training and report. Each stage resumes after an interruption."""

import asyncio
import logging
from pathlib import Path
from typing import Any

import msgspec
import transformers

from groundplan.hosting import HostedModel
from groundplan_services.weights import fetch_weights, get_context_length, open_weights, read_base_config
from groundplan_training.common.call_cache import CachedModel
from groundplan_training.common.launch import require_launcher
from groundplan_training.common.local_model import load_checkpoint
from groundplan_training.common.run_directory import (
    lock_run_directory,
    prepare_run_directory,
    save_recipe,
    write_with_backup,
)
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.common.tokens import ExampleEncoder
from groundplan_training.common.trainer import train_stage
from groundplan_training.text.dataset import write_dataset
from groundplan_training.text.evaluation import Evaluation
from groundplan_training.text.examples import Example, ExampleBuilder
from groundplan_training.text.labels import LabelStore
from groundplan_training.text.recipe import Recipe
from groundplan_training.text.report import write_report
from groundplan_training.text.run_paths import TextRunPaths
from groundplan_training.text.scores import Score
from groundplan_training.text.serving import build_model_only_route, build_serve_config, format_serve_yaml
from groundplan_training.text.sources import TaskSources
from groundplan_training.text.training_context import TrainingContext

_log = logging.getLogger(__name__)


def distill_student(recipe: Recipe, output_directory: Path, *, retrain: bool = False) -> dict[str, Any]:
    """Train and evaluate the student of `recipe` in `output_directory`, and return the content of
    report.json.

    `retrain` allows discarding weights that were trained from other examples or settings.
    """
    run_paths = RunPaths(output_directory.absolute(), recipe)
    transformers.logging.disable_progress_bar()
    training_context = TrainingContext(recipe, run_paths.root)
    with lock_run_directory(run_paths):
        _validate_recipe(run_paths)
        labels = LabelStore(training_context, sources := TaskSources(training_context))
        asyncio.run(labels.create_labels())

        examples = ExampleBuilder(training_context, sources, labels)
        training_examples = list(examples.generate_training_examples())
        excluded_counts = (labels.count_errors() + examples.skipped_counts).most_common()
        if excluded_counts:
            count = sum(count for _, count in excluded_counts)
            _log.warning("%d labels are not trained on; most common cause: %s.", count, excluded_counts[0][0])
        evaluation = Evaluation(training_context, sources, labels, examples)
        prepare_run_directory(run_paths, training_examples, retrain=retrain)
        dataset = write_dataset(run_paths, training_examples)
        save_recipe(run_paths)

        logs = [train_stage(run_paths, index) for index in range(len(recipe.stages))]
        max_tokens = ExampleEncoder(run_paths.initial_weights).compute_max_completion_tokens(
            training_examples
        )
        write_with_backup(run_paths.root / "serve.yaml", format_serve_yaml(run_paths, max_tokens))

        def score_checkpoint(phase: str, checkpoint: Path | None) -> Score:
            return asyncio.run(_score_model(run_paths, evaluation, training_examples, phase, checkpoint))

        after, before, before_grpo = score_checkpoint("after", run_paths.weights_directory), None, None
        objectives = [stage.objective for stage in recipe.stages]
        if "grpo" in objectives and (grpo_index := objectives.index("grpo")):
            checkpoint = run_paths.get_stage_weights_directory(grpo_index - 1)
            before_grpo = score_checkpoint("before-grpo", checkpoint).value
        if recipe.test.before:
            before = score_checkpoint("before", None).value
        return write_report(
            run_paths,
            before=before,
            before_grpo=before_grpo,
            after=after.value,
            test={
                "route": recipe.test.route,
                "method": evaluation.method,
                "cases": after.case_count,
                "seen": evaluation.is_seen,
                "worded_as_in_training": evaluation.duplicate_prompt_count,
            },
            errors=after.errors,
            data=msgspec.to_builtins(dataset)
            | {"left_out": dict(excluded_counts), "dollars": round(labels.cost_dollars, 6)},
            stages=[
                {"objective": s.objective, "log": log} for s, log in zip(recipe.stages, logs, strict=True)
            ],
        )


def _validate_recipe(run_paths: TextRunPaths) -> None:
    """Raise for errors in the recipe before any paid teacher call is made."""
    require_launcher(run_paths.recipe)
    (hosted,) = build_serve_config(run_paths, max_tokens=1).hosted
    base = fetch_weights(HostedModel(name="base", weights=run_paths.recipe.base))
    with open_weights(base) as source:
        get_context_length(hosted, read_base_config(source))
    ExampleEncoder(base.weights)


async def _score_model(
    run_paths: TextRunPaths,
    evaluation: Evaluation,
    training_examples: list[Example],
    phase: str,
    checkpoint: Path | None,
) -> Score:
    """Score the weights in `checkpoint`, or the unpruned base model if it is None, with the same prompts and
    route. `phase` names the answers' file and the cached calls.
    """
    recipe = run_paths.recipe
    weights = str(checkpoint) if checkpoint and not recipe.lora else recipe.base
    max_tokens = ExampleEncoder(weights).compute_max_completion_tokens(training_examples)
    route = build_model_only_route(build_serve_config(run_paths, max_tokens).routes[recipe.test.route])
    async with load_checkpoint(recipe, checkpoint, max_tokens) as model:
        cached_model = CachedModel(model, phase, run_paths.training_directory / "tests" / "calls.jsonl")
        title = f"Testing the {'student' if checkpoint else 'base model'}"
        return await evaluation.score_model(
            cached_model, route, title, run_paths.root / f"answers-{phase}.json"
        )
