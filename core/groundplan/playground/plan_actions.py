"""Verifies and exports the plan that the playground shows, which the user may have edited."""

from typing import Any

from pydantic import Field

from groundplan import api
from groundplan.api.responses import build_verify_response
from groundplan.errors import Rejected
from groundplan.logic.atoms import Action
from groundplan.pipeline.exports import ExportTask, run_export
from groundplan.pipeline.tasks import ActionsTask
from groundplan.playground.goal_failures import explain_verdict
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.protocol import World


class ExportRequest(api.VerifyRequest):
    """A problem, a plan, and the format to write the plan in."""

    export_format: str = Field(max_length=100)


class ExportResponse(api.Response):
    """The text of an exported plan."""

    export: str


def build_explained_response(task: ActionsTask, plan: list[Action], deadline: Deadline) -> api.VerifyResponse:
    """Return the response of `/v1/verify` with state changes. A failed quantified goal names its objects."""
    response = build_verify_response(task, plan, True, deadline)
    if response.verdict.status == "rejected" and response.verdict.step is None and task.problem.goal.formulas:
        _, node = task.execute_plan(plan, deadline)
        response.verdict = explain_verdict(response.verdict, task.get_bounded_problem(deadline), node)
    return response


def build_export_response(
    world: World[Any, Any], task: ActionsTask, plan: list[Action], export_format: str, deadline: Deadline
) -> ExportResponse:
    """Return `plan` in `export_format`. Raises Rejected unless `plan` is valid for `task`."""
    (verdict, _, details), _ = task.execute_plan(plan, deadline)
    if verdict.status == "rejected":
        raise Rejected(f"an invalid plan has no export: {verdict.failure_message}")
    text = run_export(world, ExportTask(export_format, task.problem, plan, details.get("schedule")), deadline)
    return ExportResponse(verdict=verdict, export=text)
