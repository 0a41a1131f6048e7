"""Eureka pipeline: reward search, test in the unmodified simulator, and report."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.policies import ControlPolicy
from groundplan.control.simulators.metaworld.environment import TASK_NAMES
from groundplan.control.solving import find_trajectory
from groundplan.errors import NoTrajectory, Rejected, create_field_error, format_unknown_name
from groundplan.io.atomic_writes import write_atomically
from groundplan.pages import render_page
from groundplan.runtime.deadline import Deadline
from groundplan_training.common.journal import Journal
from groundplan_training.common.progress import track_progress
from groundplan_training.common.run_directory import (
    lock_run_directory,
    prepare_run_directory,
    save_recipe,
    write_with_backup,
)
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.common.teacher import get_teacher_identity
from groundplan_training.eureka.learner import PolicyLearner, draw_scene_seeds
from groundplan_training.eureka.recipe import EurekaRecipe
from groundplan_training.eureka.search import RewardSearch

_METHOD = "the policy's trajectory passes the replay of /v1/trajectories in the unmodified simulator"
_POLICY_FILE = "policy.npz"
_SOLVE_TIMEOUT_S = 600
_VERIFIED = "verified"


def distill_student(recipe: EurekaRecipe, output_directory: Path, *, retrain: bool = False) -> dict[str, Any]:
    """Run the reward search of `recipe` in `output_directory`, and return the content of report.json.

    `retrain` allows discarding a policy that was trained with other settings.
    """
    if recipe.task not in TASK_NAMES:
        raise create_field_error("task", format_unknown_name("task", recipe.task, TASK_NAMES))
    run_paths = RunPaths(output_directory.absolute(), recipe)
    with lock_run_directory(run_paths):
        teacher_identity = recipe.teacher and get_teacher_identity(recipe.teacher)
        prepare_run_directory(run_paths, [teacher_identity], retrain=retrain)
        save_recipe(run_paths)
        learner = PolicyLearner(recipe)
        search = RewardSearch(run_paths, learner)
        trials = search.run_generations()
        best_key = max(reversed(trials), key=lambda key: trials[key].fitness)
        if error := trials[best_key].error:
            raise Rejected(f"no candidate reward could be trained; the last error: {error}")
        policy = learner.export_policy(search.get_checkpoint_path(best_key), trials[best_key].costs)
        with write_atomically(run_paths.weights_directory / _POLICY_FILE) as temporary_path:
            policy.save(temporary_path)
        write_with_backup(run_paths.root / "serve.yaml", _format_serve_yaml(run_paths))

        iteration_count = sum(len(trial.success_curve) for trial in trials.values())
        success, failures = _test_policy(run_paths, best_key, policy)
        report: dict[str, Any] = {
            "version": 1,
            "name": recipe.name,
            "task": recipe.task,
            "after": success,
            "test": {"method": _METHOD, "cases": recipe.test.scenes, "seen": False, "failures": failures},
            "policy_steps": iteration_count * recipe.learner.iteration_steps,
            "selected": best_key,
            "trials": {key: trial.model_dump() for key, trial in trials.items()},
        }
        if recipe.test.sparse_baseline:
            trial, checkpoint_path = search.train_sparse_baseline(iteration_count)
            report["sparse"], _ = _test_policy(
                run_paths, "sparse", learner.export_policy(checkpoint_path, [])
            )
            report["sparse_trial"] = trial.model_dump()
        page = render_page(__package__, "report.html", **report)
        for name, text in (("report.html", page), ("report.json", json.dumps(report, indent=1))):
            with write_atomically(run_paths.root / name) as temporary_path:
                temporary_path.write_text(text, "utf-8")
        return report


def _test_policy(
    run_paths: RunPaths[EurekaRecipe], key: str, policy: ControlPolicy
) -> tuple[float, dict[str, int]]:
    """Return the percentage of test scenes that `policy`, of the trial `key`, solves, and counts of the
    others by violated constraint.
    """
    recipe, journal = run_paths.recipe, Journal(run_paths.training_directory / f"test-{key}.jsonl", str)
    seeds = draw_scene_seeds(recipe.seed, "test", recipe.test.scenes)
    outcomes = Counter(
        journal.entries.get(str(seed)) or journal.add(str(seed), _solve_scene(policy, seed))
        for seed in track_progress(seeds, f"Testing `{key}`")
    )
    return round(100 * outcomes.pop(_VERIFIED, 0) / len(seeds), 1), dict(outcomes)


def _solve_scene(policy: ControlPolicy, seed: int) -> str:
    scene = {"simulator": "metaworld", "task": policy.metadata.task, "seed": seed}
    request = TrajectoryRequest.from_fields({"scene": scene, "solver": "policy"})
    try:
        find_trajectory(request, Deadline.from_timeout(_SOLVE_TIMEOUT_S), policy)
    except NoTrajectory as error:
        return str(error.extra["constraint"])
    return _VERIFIED


def _format_serve_yaml(run_paths: RunPaths[EurekaRecipe]) -> str:
    policies = {run_paths.recipe.task: f"./{run_paths.weights_directory.name}/{_POLICY_FILE}"}
    return yaml.safe_dump({"version": 1, "control": {"policies": policies}}, sort_keys=False)
