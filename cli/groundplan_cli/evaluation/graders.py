"""Scores a run's outputs: benchmark prompts with the official scorer, other tasks with the world model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from groundplan import Client
from groundplan.api.rewards import RewardResult
from groundplan.eai.referee.official import RefereeError, require_known_identifiers
from groundplan.eai.scoring import benchmark_prompts, detect_world, score_file
from groundplan.errors import InvalidRequest
from groundplan.io.files import normalize_whitespace
from groundplan.pages import render_page
from groundplan.score_report import load_benchmark_adapter, write_report
from groundplan.score_report.causes import get_error_type
from groundplan_cli.evaluation.prompt_rows import PromptRow
from groundplan_cli.evaluation.run_directory import RunDirectory

_MODULE_CODES: dict[str, str] = {"goals": "gi", "subgoals": "sd", "actions": "as", "transitions": "tm"}
# The spellings in the `error_info.json` of `eai-eval`. It has no error type for an unmet goal.
_OFFICIAL_ERROR_TYPES = {
    "parse_error": "parsing error",
    "hallucination": "hallucination error",
    "affordance": "affordance_error",
    "wrong_order": "wrong_temporal_order",
    **dict.fromkeys(("unmet_goal", "wrong_goals", "wrong_operators", "identical_to_gold")),
}


class TaskFailure(NamedTuple):
    """Why the answer to a task is wrong."""

    error_type: str
    reason: str


class Grades(NamedTuple):
    """The outcome of scoring a run."""

    summary: dict[str, Any]
    """`score` from 0 to 100, and the grader's own fields."""
    failures: dict[str, TaskFailure | None]
    """For each scored task, its failure, or None if its answer is correct."""
    error_info: dict[str, Any]
    write_report: Callable[[Mapping[str, Any]], object]
    """Writes the HTML report, given the run's summary."""
    task_counts: Mapping[str, list[int]] = {}
    """The counts from which `score` is computed, unless it is the success rate."""


class BenchmarkGrader:
    """Scores answers to the benchmark's `rows`. The constructor raises InvalidRequest if it could not."""

    def __init__(self, rows: Mapping[str, PromptRow], module: str | None) -> None:
        self._rows, self._world = rows, detect_world(rows)
        if module is None:
            prompt = normalize_whitespace(next(iter(rows.values())).prompt)
            if (task := load_benchmark_adapter(self._world).parse_prompt(prompt)) is None:
                raise InvalidRequest(
                    "the first prompt is none of the benchmark's; pass --module, or add `task`"
                )
            module = _MODULE_CODES[task.module]
        self._module = module
        try:
            require_known_identifiers(dict.fromkeys(rows, ""), list(benchmark_prompts(module, self._world)))
        except RefereeError as error:
            raise InvalidRequest(f"the official scorer cannot score these prompts: {error}") from None

    def grade_outputs(self, outputs: Mapping[str, str], run: RunDirectory) -> Grades:
        """Return the grades of `outputs`, which `run` stores."""
        scored = score_file(run.outputs_path, self._module, world=self._world, tasks=list(outputs))
        # The scorers report an empty output as a missing one.
        reasons = {
            task: "unparseable" if reason == "missing" else reason
            for task, reason in scored.findings["failures"].items()
        }
        failures = {
            task: TaskFailure(get_error_type(reasons[task]), reasons[task]) if task in reasons else None
            for task in self._rows
            if task in outputs and task not in scored.unscored_tasks
        }

        def write_benchmark_report(summary: Mapping[str, Any]) -> None:
            findings = {**summary, "failures": reasons}
            labelled = replace(scored, file=summary["model"], findings=findings)
            write_report([(labelled, "seen")], run.path / "report.html")

        summary = {name: value for name, value in scored.findings.items() if name != "failures"}
        return Grades(
            {"world": self._world, "module": self._module, **summary},
            failures,
            scored.error_info or {task: _build_error_info(outputs[task], f) for task, f in failures.items()},
            write_benchmark_report,
            scored.task_counts,
        )


class TaskGrader:
    """Scores plans for `rows` that contain their tasks. Raises InvalidRequest for an invalid task."""

    def __init__(self, rows: Mapping[str, PromptRow]) -> None:
        self._rows = rows
        self._score_outputs(dict.fromkeys(rows, ""))

    def grade_outputs(self, outputs: Mapping[str, str], run: RunDirectory) -> Grades:
        """Return the grades of `outputs`, which `run` stores."""
        results = self._score_outputs(outputs)
        failures = {
            task: TaskFailure(result.error_type, result.verdict.failure_message)
            if result.error_type
            else None
            for task, result in results.items()
        }
        summary = {
            "score": round(100 * list(failures.values()).count(None) / len(results), 4),
            "mean_reward": round(sum(result.reward for result in results.values()) / len(results), 4),
        }

        def write_task_report(summary: Mapping[str, Any]) -> None:
            page = render_page(__package__, "report.html", summary=summary, results=results, outputs=outputs)
            (run.path / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")

        error_info = {task: _build_error_info(outputs[task], failure) for task, failure in failures.items()}
        return Grades(summary, failures, error_info, write_task_report)

    def _score_outputs(self, outputs: Mapping[str, str]) -> dict[str, RewardResult]:
        results = {}
        with Client() as client:
            for identifier in filter(outputs.__contains__, self._rows):
                fields = self._rows[identifier].task or {}
                try:
                    [results[identifier]] = client.rewards(plans=[outputs[identifier]], **fields).results
                except InvalidRequest as error:
                    raise InvalidRequest(f"the task {identifier!r}: {error}") from None
        return results


def _build_error_info(output: str, failure: TaskFailure | None) -> dict[str, Any]:
    error_type = _OFFICIAL_ERROR_TYPES.get(failure.error_type, failure.error_type) if failure else None
    return {
        "executable": error_type is None,
        "actions": output,
        "error_type": error_type,
        "error_action": failure.reason if failure and error_type else None,
    }
