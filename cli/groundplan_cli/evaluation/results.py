"""Writes the results of a run, and compares those of two runs."""

from collections import Counter
from collections.abc import Mapping
from statistics import mean
from typing import Any

from groundplan.errors import InvalidRequest
from groundplan_cli.evaluation.graders import Grades
from groundplan_cli.evaluation.prompt_rows import PromptRow
from groundplan_cli.evaluation.run_directory import FORMAT_VERSION, RunDirectory
from groundplan_cli.evaluation.statistics import (
    compute_bootstrap_interval,
    compute_f1_score,
    compute_mcnemar_p_value,
    compute_permutation_p_value,
    compute_wilson_interval,
)


def write_results(
    run: RunDirectory, model: str, rows: Mapping[str, PromptRow], grades: Grades, unanswered_count: int
) -> dict[str, Any]:
    """Write the result files of `run` for the `grades` of `model` on `rows`, and return the summary.

    `unanswered_count` of the rows have no output, and are not part of any score.
    """
    error_counts = Counter(failure.error_type for failure in grades.failures.values() if failure)
    task_count = len(grades.failures)
    correct_count = task_count - error_counts.total()
    summary = {
        "score": grades.summary["score"],
        "confidence_interval": compute_bootstrap_interval(list(grades.task_counts.values()))
        if grades.task_counts
        else compute_wilson_interval(correct_count, task_count),
        "success_rate": round(100 * correct_count / task_count, 4),
        "model": model,
        "tasks": task_count,
        "unanswered_tasks": unanswered_count,
        "unscored_tasks": len(rows) - task_count - unanswered_count,
        "errors": dict(error_counts.most_common()),
        **grades.summary,
    }
    tasks = {
        task: {
            "prompt_digest": rows[task].digest,
            "failure": failure and failure._asdict(),
            "counts": grades.task_counts.get(task),
        }
        for task, failure in grades.failures.items()
    }
    run.write_json("error_info.json", grades.error_info)
    run.write_json(
        "results.json", {"version": FORMAT_VERSION, "module": summary.get("module"), "tasks": tasks}
    )
    run.write_json("summary.json", {"version": FORMAT_VERSION, **summary})
    grades.write_report(summary)
    return summary


def compare_runs(first_run: RunDirectory, second_run: RunDirectory) -> dict[str, Any]:
    """Return the scores of both runs on the tasks that they share, a paired test, and the changed tasks.

    `improved` and `regressed` map each changed task to a description. Raises InvalidRequest if the runs share
    no task.
    """
    results = [run.read_json("results.json") for run in (first_run, second_run)]
    if (modules := [result["module"] or "generated" for result in results])[0] != modules[1]:
        raise InvalidRequest(f"the runs have different modules: {modules[0]} and {modules[1]}")
    first, second = (result["tasks"] for result in results)
    if not (shared_tasks := [task for task in first if task in second]):
        raise InvalidRequest("the runs have no task in common")
    improved, regressed = dict[str, str](), dict[str, str]()
    for task in shared_tasks:
        if (gain := _score_task(second[task]) - _score_task(first[task])) != 0:
            change = f"{_describe_task(first[task])} -> {_describe_task(second[task])}"
            (improved if gain > 0 else regressed)[task] = change
    if first[shared_tasks[0]].get("counts"):
        counts = [[tasks[task]["counts"] for task in shared_tasks] for tasks in (first, second)]
        scores = list(map(compute_f1_score, counts))
        test_name, p_value = "permutation", compute_permutation_p_value(*counts)
    else:
        scores = [
            round(mean(_score_task(tasks[task]) for task in shared_tasks), 4) for tasks in (first, second)
        ]
        test_name, p_value = "mcnemar", compute_mcnemar_p_value(len(improved), len(regressed))
    return {
        "tasks": len(shared_tasks),
        "unpaired_tasks": len(first.keys() ^ second.keys()),
        "scores": scores,
        "test": test_name,
        "p_value": p_value,
        "changed_prompts": sum(first[t]["prompt_digest"] != second[t]["prompt_digest"] for t in shared_tasks),
        "improved": improved,
        "regressed": regressed,
    }


def _score_task(result: Mapping[str, Any]) -> float:
    if not result["failure"]:
        return 100.0
    return compute_f1_score([result["counts"]]) if result.get("counts") else 0.0


def _describe_task(result: Mapping[str, Any]) -> str:
    return str(result["failure"]["reason"]) if result["failure"] else "correct"
