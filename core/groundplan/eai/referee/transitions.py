"""Transition modeling: the mean of F1 and the planner's success rate."""

import json
import multiprocessing
import re
import shlex
import sys
import tempfile
from contextlib import suppress
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .official import (
    FAST_DOWNWARD_PATH,
    GOLD_DIRECTORY,
    WORKER_COUNT,
    Answers,
    Json,
    MatchCounts,
    RefereeError,
    import_official_script,
    load_gold_data,
    run_official_scorer,
)


def create_planner() -> Any:
    """Return the official planner wrapper, with its search options and the packaged Fast Downward."""
    from virtualhome_eval.simulation.evolving_graph.pddlgym_planners.fd import FD

    class PackagedFastDownward(FD):  # type: ignore[misc]
        def _install_fd(self) -> None:
            """Nothing to download or build."""

        def _cleanup(self) -> None:
            """Each search has a directory of its own inside the scratch directory."""

        def _get_cmd_str(self, domain: str, problem: str, timeout: int) -> str:
            arguments = ["timeout", timeout, sys.executable, FAST_DOWNWARD_PATH, *self._alias_flag.split()]
            arguments += ["--plan-file", f"{domain}.plan", domain, problem]
            return f"cd {shlex.quote(tempfile.mkdtemp(dir='.'))} && {shlex.join(map(str, arguments))}"

    return PackagedFastDownward()


def find_planning_error(task: str, operators: Json) -> str | None:
    """Plan `task` with only `operators`. Return the planner's error message, or None if it finds a plan."""
    directory = Path(tempfile.mkdtemp(dir=".")).resolve()
    domain = import_official_script("tm").complete_pddl_domain(
        operators, {}, GOLD_DIRECTORY / "virtualhome_pd.pddl", task, directory
    )
    problem = (
        GOLD_DIRECTORY / "problem_pddl" / "_".join(load_gold_data("id2task")[task].split()) / f"{task}.pddl"
    )
    try:
        create_planner().plan_from_pddl(domain, problem)
    except Exception as error:
        return str(error)
    return None


def is_solved_by_requested_operators(task: str, operators: Json) -> bool:
    """Return whether the requested operators among `operators` suffice to solve `task`, which the scorer
    accepted.
    """
    requested = set(load_gold_data("id2action")[task])
    if not requested <= operators.keys():
        return False
    plan = Path(f"resources/virtualhome/pddl_files/predicted_run/{task}.pddl.plan").read_text()
    used = set(re.findall(r"^\(([^\s)]+)", plan, re.MULTILINE))
    if used <= requested - {name.lower() for name in operators.keys() - requested}:  # PDDL ignores case.
        return True
    return (
        find_planning_error(task, {name: operators[name] for name in operators if name in requested}) is None
    )


def extract_operators(text: str) -> Json:
    """Return the operators that the official scorer finds in the answer `text`, by name; empty if it is
    unparseable.
    """
    if text.startswith("```json"):
        text = text.removeprefix("```json").strip("`")
    text = text.strip().replace("\n", "").replace("'", '"')
    with suppress(ValueError, LookupError, TypeError):  # Bare PDDL is accepted too.
        text = json.loads(text)["output"]
    try:
        return dict(import_official_script("tm").extract_action_details(content=text))
    except Exception:
        return {}


def match_operator(name: str, operator: Json | None, counts: MatchCounts) -> bool:
    """Compare `operator` with the gold operator `name`, and add the predicate matches to `counts`. Return
    whether they match exactly.

    It uses the official matching, but also counts the errors that the official scorer ignores.
    """
    compare = import_official_script("tm").calculate_logic_score
    previous_error_count = counts.false_positives + counts.false_negatives
    for part in ("action_preconditions", "action_effects"):
        reference = load_gold_data("gold_action")[name][part]
        expected = compare(reference, reference)[1] - {"()"}
        _, matched, surplus, missed = compare(operator[part] if operator else "()", reference)
        counts.true_positives += len(matched & expected)
        counts.false_positives += len((surplus | (matched - expected)) - {"()"})
        counts.false_negatives += len((missed | (expected - matched)) - {"()"})
    return previous_error_count == counts.false_positives + counts.false_negatives


def run_job_safely(worker: Any, job: tuple[Any, ...]) -> Any:
    """Return `worker(job)`, or a crash log entry if it raises, so that one answer cannot abort the official
    worker pool.
    """
    try:
        return worker(job)
    except Exception:
        return None, f"Crashed on task {job[0]['identifier']}\n"


class BoundedPool:
    """Replaces the scorer's pool of 32 processes, which cause planner timeouts on a small machine."""

    def __init__(self, processes: int) -> None:
        self.pool = multiprocessing.Pool(min(processes, WORKER_COUNT))
        self.close, self.join = self.pool.close, self.pool.join

    def map(self, worker: Any, jobs: list[tuple[Any, ...]]) -> list[Any]:
        """Return the result of `worker` for each of `jobs`, like `multiprocessing.Pool.map`, catching each
        job's exceptions.
        """
        return self.pool.map(partial(run_job_safely, worker), jobs, chunksize=1)


def score_transition_modeling(tasks: list[str], answers: Answers) -> Json:
    """Return the mean of F1 and planner success rate for `answers` on `tasks`, both components, the official
    summary, and the failure reasons.
    """
    if error := find_planning_error("11_1", load_gold_data("gold_action")):
        raise RefereeError(f"the planner cannot solve a gold problem: {error[-500:]}")
    with patch.multiple(import_official_script("tm"), FD=create_planner, Pool=BoundedPool):
        run = run_official_scorer("tm", answers)
    if run.crash:
        raise RefereeError(f"the official scorer crashed: {run.crash!r}")
    log = "\n".join(run.log)
    crashed = re.findall(r"Crashed on task (\w+)$", log, re.MULTILINE)
    accepted = re.findall(r"^Holistic test: task (\w+) succeeded$", log, re.MULTILINE)

    total_counts, task_counts, solved_count, failures = MatchCounts(), {}, 0, {}
    for task in tasks:
        operators = {} if task in crashed else extract_operators(answers.get(task, ""))
        has_plan = task in accepted and is_solved_by_requested_operators(task, operators)
        solved_count += has_plan
        counts, reasons = MatchCounts(), [] if has_plan else ["no plan"]
        for name in load_gold_data("id2action")[task]:
            if not match_operator(name, operators.get(name), counts):
                reasons.append(f"{name} {'differs' if name in operators else 'omitted'}")
        total_counts, task_counts[task] = total_counts + counts, (*astuple(counts), int(has_plan))
        if not operators:
            reasons = ["crashes the official scorer" if task in crashed else "unparseable"]
        if reasons:
            failures[task] = ", ".join(reasons)
    success_rate = 100 * solved_count / len(tasks)
    return {
        "score": (total_counts.compute_f1() + success_rate) / 2,
        "f1": round(total_counts.compute_f1(), 4),
        "planner_success_rate": round(success_rate, 4),
        "official": run.summary,
        "failures": failures,
        "task_counts": task_counts,
    }
