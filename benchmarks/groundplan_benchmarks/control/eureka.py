"""Eureka's reward search beside the sparse reward, with the same number of training steps."""

import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

from groundplan_benchmarks.control import ControlOptions
from groundplan_training.common.recipe_files import load_recipe, run_pipeline

_RECIPE = Path("cpu-eureka-push")
_DEFAULT_TASKS = ("push-v3",)
_DEFAULT_SEED_COUNT = 3


def measure_part(options: ControlOptions) -> dict[str, Any]:
    """Return, for each task of `options`, the percentage of unseen scenes solved with each reward."""
    seeds = range(options.seed, options.seed + (options.seed_count or _DEFAULT_SEED_COUNT))
    results = {}
    for task in options.tasks or _DEFAULT_TASKS:
        reports = [_run_recipe(task, seed) for seed in seeds]
        results[task] = {
            "eureka": [report["after"] for report in reports],
            "sparse": [report["sparse"] for report in reports],
            "mean_gain": round(mean(report["after"] - report["sparse"] for report in reports), 1),
            "failures": [report["test"]["failures"] for report in reports],
            "sparse_training_success": [
                round(100 * mean(report["sparse_trial"]["success_curve"]), 2) for report in reports
            ],
            "policy_steps": reports[0]["policy_steps"],
            "test_scenes": reports[0]["test"]["cases"],
        }
    return results


def _run_recipe(task: str, seed: int) -> dict[str, Any]:
    recipe = load_recipe(_RECIPE, [f"task={task}", f"seed={seed}", "test.sparse_baseline=true"])
    with tempfile.TemporaryDirectory() as directory:
        return run_pipeline(recipe, Path(directory))
