"""Vision pipeline: questions, training, evaluation and report. Each stage resumes after an interruption."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import transformers
import yaml

from groundplan.io.atomic_writes import write_atomically
from groundplan_training.common.run_directory import (
    lock_run_directory,
    prepare_run_directory,
    save_recipe,
    write_with_backup,
)
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.common.serving import build_hosting_section, parse_serve_yaml
from groundplan_training.common.trainer import train_stage
from groundplan_training.vision.dataset import filter_by_context_length, split_samples
from groundplan_training.vision.inference import generate_replies
from groundplan_training.vision.pruning import prune_vision_model
from groundplan_training.vision.recipe import VisionRecipe
from groundplan_training.vision.report import write_report
from groundplan_training.vision.review import write_review
from groundplan_training.vision.samples import Sample, write_samples
from groundplan_training.vision.scoring import (
    compute_blind_scores,
    is_correct_answer,
    parse_reply_value,
    summarize_scores,
)
from groundplan_training.vision.sources import collect_samples
from groundplan_training.vision.validation import validate_recipe


def distill_student(recipe: VisionRecipe, output_directory: Path, *, retrain: bool = False) -> dict[str, Any]:
    """Train and evaluate the vision student of `recipe` in `output_directory`, and return the content of
    report.json.

    `retrain` allows discarding weights that were trained from other samples or settings.
    """
    run_paths = RunPaths(output_directory.absolute(), recipe)
    transformers.logging.disable_progress_bar()
    with lock_run_directory(run_paths):
        parse_serve_yaml(serve_yaml := _format_serve_yaml(run_paths))
        validate_recipe(recipe)

        collected = collect_samples(run_paths)
        selected_samples, test_samples = split_samples(recipe, collected.samples)
        prepare_run_directory(run_paths, selected_samples, retrain=retrain)
        if recipe.shrink and not run_paths.pruned_model_directory.exists():
            prune_vision_model(run_paths, recipe.shrink, selected_samples)
        write_samples(
            run_paths.examples_path, training_samples := filter_by_context_length(run_paths, selected_samples)
        )
        write_samples(run_paths.examples_path.with_name("test.jsonl"), test_samples)
        write_review(run_paths, training_samples, collected.dropped)
        save_recipe(run_paths)

        stages = []
        for index, stage in enumerate(recipe.stages):
            log = train_stage(run_paths, index)
            stages.append(
                {"objective": stage.objective, **_evaluate_stage(run_paths, index, test_samples), "log": log}
            )
        write_with_backup(run_paths.root / "serve.yaml", serve_yaml)
        base, blind = (
            _evaluate_stage(run_paths, None, test_samples),
            summarize_scores(test_samples, compute_blind_scores(test_samples)),
        )
        return write_report(
            run_paths,
            before=base["score"],
            blind=blind["score"],
            after=stages[-1]["score"],
            test={
                "cases": len(test_samples),
                "episodes": len({sample.episode for sample in test_samples}),
                "labels": Counter(sample.origin for sample in test_samples),
                "seen": False,
            },
            baselines={"base": base, "blind": blind},
            data={
                "examples": Counter(sample.family for sample in training_samples),
                "episodes": len({sample.episode for sample in training_samples}),
                "labels": Counter(sample.origin for sample in training_samples),
                "too_long": len(selected_samples) - len(training_samples),
                "left_out": collected.dropped,
                "dollars": round(collected.dollars, 6),
            },
            stages=stages,
        )


def _evaluate_stage(
    run_paths: RunPaths[VisionRecipe], stage: int | None, test_samples: Sequence[Sample]
) -> dict[str, Any]:
    """Score the model after `stage`, or the base model if it is None.

    An unparsable reply of the base model gets the blind baseline's score, so that learning only the answer
    format shows no gain.
    """
    replies = generate_replies(run_paths, stage, test_samples)
    values = list(map(parse_reply_value, replies, test_samples))
    fallback_scores = compute_blind_scores(test_samples) if stage is None else [0.0] * len(test_samples)
    scores = [
        fallback_score if value is None else float(is_correct_answer(value, sample))
        for value, sample, fallback_score in zip(values, test_samples, fallback_scores, strict=True)
    ]
    answers = [
        {
            "frames": s.images,
            "question": s.format_prompt(reasoned=False),
            "label": s.answer,
            "reply": r,
            "score": score,
        }
        for s, r, score in zip(test_samples, replies, scores, strict=True)
    ]
    with write_atomically(
        run_paths.root / f"answers-{'before' if stage is None else 'after'}.json"
    ) as temporary_path:
        temporary_path.write_text(json.dumps(answers, indent=1))
    return summarize_scores(test_samples, scores) | {"unreadable": values.count(None)}


def _format_serve_yaml(run_paths: RunPaths[VisionRecipe]) -> str:
    recipe = run_paths.recipe
    reasoned = recipe.is_reasoned(len(recipe.stages) - 1)
    vision = {
        "model": recipe.name,
        "reasoned": reasoned,
        "max_tokens": recipe.answer_tokens,
        "frame_size": recipe.frame_size,
    }
    return yaml.safe_dump(
        build_hosting_section(run_paths) | {"vision": vision | recipe.serve.step}, sort_keys=False
    )
