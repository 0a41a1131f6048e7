"""Validates a plan for a temporal or numeric problem, and computes its schedule and its cost."""

from collections.abc import Sequence
from typing import Any

from groundplan.api import ScheduleEntry
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.verdict import create_accepted_verdict
from groundplan.worlds.pddl.notation import get_timing
from groundplan.worlds.pddl.numeric import TOTAL_TIME, evaluate_expression, parse_template, round_number
from groundplan.worlds.pddl.problem import PddlProblem, get_scene
from groundplan.worlds.pddl.temporal.scheduling import parallelize_steps, search_schedule
from groundplan.worlds.pddl.temporal.simulation import Execution, execute_plan


def validate_schedule(problem: PddlProblem, plan: Sequence[Action]) -> Execution:
    """Return the execution of `plan` for `problem`, at its own start times or at computed ones.

    A plan without start times that is valid only if steps overlap or wait gets the verdict `assumed`.
    """
    if not get_scene(problem).is_temporal or any(get_timing(step)[0] is not None for step in plan):
        return execute_plan(problem, plan)
    sequential = execute_in_parallel(problem, plan)
    steps = None if sequential.is_valid else search_schedule(problem, plan)
    if steps and (scheduled := execute_plan(problem, steps)).is_valid:
        assumption = (
            f"the steps start as in `schedule`; one after another, {sequential.verdict.failure_message}"
        )
        return scheduled._replace(verdict=create_accepted_verdict([assumption]))
    return sequential


def execute_in_parallel(problem: PddlProblem, plan: Sequence[Action]) -> Execution:
    """Execute `plan`, which has no start times, one step after another. If it is valid, return it with
    independent steps scheduled in parallel.
    """
    sequential = execute_plan(problem, plan)
    if not (sequential.is_valid and get_scene(problem).is_temporal):
        return sequential
    steps = parallelize_steps(problem, sequential)
    if steps and execute_plan(problem, steps).is_valid:
        return sequential._replace(steps=steps)
    return sequential


def compute_cost(problem: PddlProblem, execution: Execution) -> float | None:
    """Return the metric of `problem` after `execution`, or None if it is undefined.

    Without a metric, the cost is the number of steps, and so is `total-time` without durative actions.
    """
    scene = get_scene(problem)
    if not scene.metric:
        return len(execution.steps)

    def get_value(term: Fact) -> float | None:
        if term.predicate != TOTAL_TIME:
            return scene.get_value(execution.node.state, term)
        return execution.makespan if scene.is_temporal else len(execution.steps)

    expression = scene.metric.expression
    cost = evaluate_expression(parse_template(expression.predicate), expression.args, get_value)
    return None if cost is None else round_number(cost)


def build_response_fields(problem: PddlProblem, execution: Execution) -> dict[str, Any]:
    """Return the `cost` of `execution` and, if `problem` is temporal, its `schedule` and `makespan`."""
    fields: dict[str, Any] = {"cost": compute_cost(problem, execution)}
    if get_scene(problem).is_temporal:
        fields["schedule"] = [
            ScheduleEntry(start=step.start or 0, duration=step.duration or 0, action=str(step))
            for step in execution.steps
        ]
        fields["makespan"] = execution.makespan
    return fields
