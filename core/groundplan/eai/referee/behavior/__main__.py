"""Reads one job from a JSON file: a `command`, its `problems`, and its `inputs` by identifier."""

import json
import multiprocessing
import sys
from pathlib import Path
from typing import Any

from ..official import Answers, Json, RefereeError, enter_scratch_directory
from . import igibson_stub, simulator
from .scores import (
    map_in_parallel,
    score_action_sequencing,
    score_goal_interpretation,
    score_subgoal_decomposition,
)
from .transitions import score_transition_modeling

_SCORERS = {
    "gi": score_goal_interpretation,
    "sd": score_subgoal_decomposition,
    "as": score_action_sequencing,
    "tm": score_transition_modeling,
}


def score_answers(module: str, answers: Answers) -> Json:
    """Return the score report of `module` for `answers`, with each failure reason cut to one line of 200
    characters.
    """
    report = _SCORERS[module](answers)
    failures = {
        i: " ".join(reason.split())[:200] if answers[i] else "missing"
        for i, reason in report["failures"].items()
    }
    return {"score": round(report.pop("score"), 4), "tasks": len(answers), **report, "failures": failures}


def run_command(command: str, inputs: dict[str, Any]) -> Any:
    """Return the result of `command` for `inputs` by task identifier: a module's score report, prompts,
    traces or timings.
    """
    if command in _SCORERS:
        return score_answers(command, inputs)
    if command == "prompts":
        return dict(zip(inputs, map_in_parallel(simulator.generate_prompts, inputs), strict=True))
    run_task = simulator.trace_plans if command == "trace" else simulator.measure_plan_seconds
    return {identifier: run_task(identifier, task_input) for identifier, task_input in inputs.items()}


def main(file: str) -> None:
    """Run the job in the JSON `file` and print its result as JSON."""
    multiprocessing.set_start_method("fork")  # Workers have to inherit the iGibson stub.
    job = json.loads(Path(file).read_bytes())
    try:
        with enter_scratch_directory():
            igibson_stub.install_stub(
                {name: igibson_stub.Problem(*fields) for name, fields in job["problems"].items()}
            )
            result = run_command(job["command"], job["inputs"])
    except RefereeError as error:
        sys.exit(str(error))
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
