"""Runs the official scorer and reads its gold data."""

import argparse
import importlib
import json
import logging
import operator
import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import astuple, dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from .rates import allow_empty_categories, replace_undefined_rates

MODULES = {
    "gi": "goal_interpretation",
    "sd": "subgoal_decomposition",
    "as": "action_sequencing",
    "tm": "transition_modeling",
}
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
PACKAGE_DIRECTORY = SITE_PACKAGES / "virtualhome_eval"
GOLD_DIRECTORY = PACKAGE_DIRECTORY / "resources/virtualhome"
FAST_DOWNWARD_PATH = SITE_PACKAGES / "up_fast_downward/downward/fast-downward.py"
WORKER_COUNT = min(os.cpu_count() or 1, 8)
NO_SCORED_TASK_MESSAGE = "the official scorer skips all of the selected tasks"

Answers = dict[str, str]  # identifier -> llm_output
Json = dict[str, Any]


class RefereeError(Exception):
    """The input or the installation is unusable, so there is no score."""


@dataclass
class MatchCounts:
    """True positives, false positives and false negatives, summed over tasks."""

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0

    def __add__(self, other: "MatchCounts") -> "MatchCounts":
        return MatchCounts(*map(operator.add, astuple(self), astuple(other)))

    def compute_f1(self) -> float:
        """Return the F1 score on a scale from 0 to 100."""
        return (
            200
            * self.true_positives
            / max(1, 2 * self.true_positives + self.false_positives + self.false_negatives)
        )


@dataclass
class ScorerRun:
    """The output of one call of the official scorer: its summary, its log and any exception."""

    summary: Json = field(default_factory=dict)
    log: list[str] = field(default_factory=list)
    crash: Exception | None = None

    def split_log_by_task(self) -> dict[str, list[str]]:
        """Return the log lines by task identifier.

        Valid for the scorers that process tasks sequentially (gi, as).
        """
        tasks: dict[str, list[str]] = {}
        lines: list[str] = []
        for line in self.log:
            if start := re.fullmatch(r"Task is .*, file_id is (\w+)", line):
                lines = tasks[start[1]] = []
            lines.append(line)
        return tasks


def require_known_identifiers(answers: Answers, known: list[str]) -> None:
    """Raise RefereeError if `answers` has a task identifier that is not in `known`."""
    if unknown := [task for task in answers if task not in known]:
        raise RefereeError(f"{len(unknown)} unknown identifiers, such as {unknown[0]!r}")


@contextmanager
def enter_scratch_directory() -> Iterator[None]:
    """Change to a temporary working directory, and discard the stdout and stderr of this process and its
    children.
    """
    saved_descriptors = {fd: os.dup(fd) for fd in (1, 2)}
    with tempfile.TemporaryDirectory() as directory, chdir(directory), Path(os.devnull).open("w") as sink:
        try:
            for fd in saved_descriptors:
                os.dup2(sink.fileno(), fd)
            # The official code writes next to its data, so it runs on a tree of symbolic links.
            Path("resources/virtualhome").mkdir(parents=True)
            for source in (*GOLD_DIRECTORY.parent.glob("*.json"), *GOLD_DIRECTORY.iterdir()):
                if source.name != "pddl_files":
                    Path(source.relative_to(PACKAGE_DIRECTORY)).symlink_to(source)
            Path("evaluation", MODULES["sd"], "prompts").mkdir(parents=True)
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            for fd, original in saved_descriptors.items():
                os.dup2(original, fd)
                os.close(original)


def import_official_script(module: str, mode: str = "evaluate_results") -> ModuleType:
    """Import and return the official script `mode` of the benchmark module `module`."""
    return importlib.import_module(f"virtualhome_eval.evaluation.{MODULES[module]}.scripts.{mode}")


def call_official_script(module: str, mode: str) -> Any:
    """Call the official entry point `mode` of `module` with the settings that `eai-eval` passes, and return
    its result.
    """
    working_directory = Path.cwd()
    settings = argparse.Namespace(
        mode=mode,
        eval_type=MODULES[module],
        dataset="virtualhome",
        scene_id=1,
        num_workers=WORKER_COUNT,
        dataset_dir=str(PACKAGE_DIRECTORY / "dataset"),
        resource_dir=str(working_directory / "resources"),
        evaluation_dir=str(working_directory / "evaluation"),
        llm_response_path=str(working_directory / "answers"),
        output_dir=str(working_directory),
    )
    return allow_empty_categories(getattr(import_official_script(module, mode), mode))(settings)


def find_logged_value(lines: list[str], prefix: str) -> str | None:
    """Return the text after `prefix` in the last of `lines` that starts with it, or None."""
    return next((line[len(prefix) :] for line in reversed(lines) if line.startswith(prefix)), None)


def run_official_scorer(module: str, answers: Answers) -> ScorerRun:
    """Score `answers` with the official scorer of `module` in the working directory.

    An exception is returned in `ScorerRun.crash`, not raised.
    """
    directory = Path("answers/virtualhome", MODULES[module])
    directory.mkdir(parents=True, exist_ok=True)
    rows = [{"identifier": task, "llm_output": text} for task, text in answers.items()]
    (directory / "run_outputs.json").write_text(json.dumps(rows))

    run = ScorerRun()
    handler = logging.Handler()
    handler.emit = lambda record: run.log.append(record.getMessage())  # type: ignore[method-assign]
    logger = import_official_script(module).logger
    logger.setLevel(logging.INFO)
    with patch.object(logger, "handlers", [handler]):
        try:
            call_official_script(module, "evaluate_results")
            run.summary = replace_undefined_rates(json.loads(Path("run/summary.json").read_text()))
        except Exception as error:
            # The tm summary has no categories if no answer is parseable.
            if find_logged_value(run.log, "Total tasks: "):
                run.summary = {"error": f"no official summary for these rows: {error!r}"}
            else:
                run.crash = error
    return run


def run_scorer_isolating_crashes(module: str, answers: Answers) -> tuple[ScorerRun, dict[str, str]]:
    """Score `answers` for `module` (gi, as), replacing each answer that crashes the scorer with an empty one.

    Return the final run and a failure reason for each crashing task. Raises RefereeError if the scorer still
    crashes.
    """
    crashes: dict[str, str] = {}
    remaining_answers = answers
    while (run := run_official_scorer(module, remaining_answers)).crash:
        started_tasks = list(run.split_log_by_task())
        if not started_tasks:
            break
        crashes[started_tasks[-1]] = f"crashes the official scorer: {run.crash!r:.80}"
        remaining_answers = {
            task: text for task, text in remaining_answers.items() if task not in started_tasks
        }
    if crashes:
        run = run_official_scorer(module, answers | dict.fromkeys(crashes, ""))
    if run.crash:
        raise RefereeError(f"the official scorer crashed: {run.crash!r}")
    return run, crashes


@cache
def load_gold_data(name: str) -> Any:
    """Return the parsed VirtualHome gold file `{name}.json`. The result is cached."""
    return json.loads((GOLD_DIRECTORY / f"{name}.json").read_text())


def get_gold_goals(task: str) -> tuple[set[Any], set[Any], set[Any]]:
    """Return the gold node goals, edge goals and action goals of `task`."""
    goal = load_gold_data("task_state_LTL_formula_accurate")["scene_1"][load_gold_data("id2task")[task]][
        task
    ]["vh_goal"]
    nodes = {(g["id"], g["class_name"], g["state"]) for g in goal["goal"] if "state" in g}
    edges = {(g["from_id"], g["relation_type"], g["to_id"]) for g in goal["goal"] if "to_id" in g}
    return nodes, edges, set(goal["actions"])
