"""Explains a benchmark failure by executing the answer step by step in the world model."""

import re
from dataclasses import dataclass, field
from typing import Any

from groundplan.api import StepChange
from groundplan.errors import GroundplanError
from groundplan.logic.verdict import Verdict
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter
from groundplan.pipeline.prompting.answers import parse_model_answer
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, SubgoalsTask, Task, TransitionsTask
from groundplan.planning.operators import format_operators
from groundplan.planning.validation import validate_plan
from groundplan.planning.walkthrough import StepReport, build_step_reports
from groundplan.runtime.deadline import Deadline

_TIMEOUT_S = 5


@dataclass
class Failure:
    """A failed benchmark task, and the details that the report shows for it."""

    identifier: str
    reason: str
    answer: str
    matches: dict[str, list[str]]
    title: str = ""
    requested: list[str] = field(default_factory=list)
    steps: list[StepReport] = field(default_factory=list)
    verdict: Verdict | None = None
    operators: str = ""
    """The reference operators that `reason` mentions."""
    repairs: list[str] = field(default_factory=list)
    """The scorer's objections to the answer's format, which `steps` disregards."""
    trace_error: str = ""
    """The error that prevented tracing, if any."""


def trace_failure(failure: Failure, adapter: BenchmarkAdapter, prompt: str) -> None:
    """Fill in the details of `failure` from `prompt`. A parse error is stored in `failure.trace_error`."""
    try:
        if task := adapter.parse_prompt(prompt):
            failure.title = task.title
            if failure.answer and (reading := adapter.read_as_scorer(task, failure.answer)):
                failure.repairs = list(dict.fromkeys([*reading.faults, *reading.dropped_entries]))
            _add_task_details(failure, adapter, task)
    except (GroundplanError, ValueError) as error:
        failure.trace_error = str(error)


def _add_task_details(failure: Failure, adapter: BenchmarkAdapter, task: Task[Any]) -> None:
    match task:
        case GoalsTask():
            failure.requested = [task.instruction]
        case TransitionsTask():
            failure.requested = [", ".join(task.actions)]
            mentioned = [name for name in task.actions if name in re.split(r"[\s,;]+", failure.reason)]
            reference_operators = {
                name: operator
                for name in mentioned
                if adapter.operators and (operator := adapter.operators.find_operator(name))
            }
            failure.operators = format_operators(reference_operators)
        case ActionsTask() | SubgoalsTask():
            goal = task.problem.goal
            failure.requested = [
                *map(str, goal.conditions),
                *(f"perform {required_action}" for required_action in goal.must_do),
            ]
            if failure.answer:
                _execute_answer(failure, task, parse_model_answer(adapter, task, failure.answer))


def _execute_answer(failure: Failure, task: ActionsTask | SubgoalsTask, steps: list[Any]) -> None:
    deadline, changes = Deadline.from_timeout(_TIMEOUT_S), []
    if isinstance(task, SubgoalsTask):
        failure.verdict = task.validate_answer(steps, deadline).verdict
    else:
        failure.verdict, node = validate_plan(task.problem, steps, deadline)
        for before, action, after in node.iter_transitions():
            added, removed = (
                [*map(str, f)] for f in task.problem.scene.diff_states(before.state, after.state)
            )
            changes.append(StepChange(action=str(action), added=added, removed=removed))
    failure.steps = build_step_reports([*map(str, steps)], failure.verdict, changes)
