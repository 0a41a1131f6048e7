"""Runs the official BEHAVIOR simulator and scorers on arbitrary activities, in the scorer's environment."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from groundplan.eai.scorer_environment import run_referee
from groundplan.logic.atoms import Action
from groundplan.worlds.behavior.activity import Activity


class Simulator:
    """Client of the official simulator for `activities`, keyed by identifier.

    Each identifier must contain its activity's title.
    """

    def __init__(self, activities: Mapping[str, Activity]) -> None:
        self._activities = activities

    def generate_prompts(self) -> dict[str, dict[str, str]]:
        """Return, by identifier, the official `as` prompt and the task section of the `sd` prompt."""
        return self._run_command("prompts", dict.fromkeys(self._activities))

    def score_answers(self, module: str, answers: Mapping[str, str]) -> dict[str, Any]:
        """Return the official scorer's report on `answers` for `module`. A missing answer counts as wrong."""
        return self._run_command(
            module, {identifier: answers.get(identifier, "") for identifier in self._activities}
        )

    def trace_plans(self, plans: Mapping[str, Sequence[Sequence[Action]]]) -> dict[str, list[dict[str, Any]]]:
        """Return, by identifier, a trace of each of `plans`: the initial facts, each step's outcome and
        changes, and goal success.
        """
        return self._run_command("trace", plans)

    def time_plans(self, plans: Mapping[str, Sequence[Action]]) -> float:
        """Return the total time, in seconds, that the simulator takes to execute `plans`."""
        return float(sum(self._run_command("time", plans).values()))

    def _run_command(self, command: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
        with TemporaryDirectory() as directory:
            job_path = Path(directory, "job.json")
            job_path.write_text(
                json.dumps({"command": command, "problems": self._activities, "inputs": inputs})
            )
            return dict(json.loads(run_referee("referee.behavior", str(job_path))))
