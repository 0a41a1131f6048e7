"""Subgoal decomposition: the task success rate."""

import argparse
import ast
import json
import random
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .official import (
    GOLD_DIRECTORY,
    PACKAGE_DIRECTORY,
    Answers,
    Json,
    RefereeError,
    import_official_script,
    run_official_scorer,
)


def format_subgoal_failure(report: str) -> str:
    """Return a short failure reason for `report`, the scorer's `info` text for a failed task."""
    error_type, detail, *rest = ast.literal_eval(report)
    if error_type == "Runtime":
        detail = sorted({name for error in rest[0] for name in error["error_info"]["error_type"]})
    elif isinstance(detail, dict):
        detail = [value for key, value in detail.items() if value and key not in ("scene_id", "file_id")]
    return error_type if error_type == "GoalUnreachable" else f"{error_type}: {detail!s:.120}"


def score_subgoal_decomposition(tasks: list[str], answers: Answers) -> Json:
    """Return the success rate of `answers` on `tasks`, the official summary, and the failure reason of each
    failed task.
    """
    official = import_official_script("sd")
    evaluate_task = official.evaluate_task
    from virtualhome_eval.evaluation.subgoal_decomposition.checkers import load_motion_planner

    # The scorer reports its own errors as unparseable answers, so check first that it can load its data.
    data = argparse.Namespace(
        dataset_dir=str(PACKAGE_DIRECTORY / "dataset"), resource_dir=str(GOLD_DIRECTORY.parent)
    )
    load_motion_planner(*official.get_scene_id_and_file_id(tasks[0]), data)

    def evaluate_with_fixed_seed(*args: Any) -> Any:
        random.seed(0)  # The scorer picks one side of each "or" at random.
        return evaluate_task(*args)

    with patch.object(official, "evaluate_task", evaluate_with_fixed_seed):
        run = run_official_scorer("sd", answers or {tasks[0]: ""})
    if run.crash:
        raise RefereeError(f"the official scorer crashed: {run.crash!r}")
    reports = json.loads(Path("run/error_info.json").read_text())
    failures = dict.fromkeys(set(tasks) - set(answers), "missing")
    failures |= {task: format_subgoal_failure(r["info"]) for task, r in reports.items() if not r["success"]}
    return {"score": 100 - 100 * len(failures) / len(tasks), "official": run.summary, "failures": failures}
