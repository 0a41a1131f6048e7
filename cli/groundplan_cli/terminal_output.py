"""Prints tasks, plans and verdicts in human-readable form."""

from collections.abc import Sequence

import typer

from groundplan import api
from groundplan.client.scenes import StringOrStrings, to_list
from groundplan.io.request_files import Fields
from groundplan.logic.verdict import Verdict
from groundplan.planning.walkthrough import build_step_reports
from groundplan_cli.app import escape_control_characters

_COLOURS = {"verified": "green", "assumed": "yellow", "unchecked": "yellow", "rejected": "red"}
_MAX_STEP_WIDTH = 44


def print_task(fields: Fields, plan_response: api.PlanResponse | None = None) -> None:
    """Print the goals and constraints in `fields`.

    `plan_response` is the response that they came from, if they were parsed from an instruction.
    """
    note = (
        plan_response
        and f"unchecked: the {plan_response.stages['goals'].source}'s reading, "
        f"confidence {plan_response.confidence:g}"
    )
    stages = [
        f"{index + 1}. {' and '.join(stage)}" for index, stage in enumerate(fields.get("ordered_goals") or ())
    ]
    _print_list("Ordered goals", stages, "" if fields.get("goals") else note or "")
    if plan_response and plan_response.problem:
        _print_list("Problem", plan_response.problem.expandtabs().splitlines(), note or "")
    else:
        _print_list("Goals", fields.get("goals"), note or "")
    _print_list("Must do", fields.get("must_do"))
    _print_list("Avoid", fields.get("avoid"))


def print_plan(
    plan: Sequence[str], verification: api.VerifyResponse, answer: api.ActionsResponse | None = None
) -> None:
    """Print each step of `plan` with its effects from `verification`.

    `answer` adds the plan's source and optimality.
    """
    remarks = (
        f"{len(plan)} step{'s' * (len(plan) != 1)}",
        answer and f"from the {answer.source}",
        verification.cost is not None and f"cost {verification.cost}",
        answer and answer.optimal and "optimal",
    )
    _print_heading("Plan", ", ".join(remark for remark in remarks if isinstance(remark, str)))
    steps = build_step_reports(plan, verification.verdict, verification.changes)
    width = min(
        _MAX_STEP_WIDTH, max((len(escape_control_characters(step.text)) for step in steps), default=0)
    )
    for number, step in enumerate(steps, start=1):
        prefix = f"{number:>{len(str(len(steps))) + 2}}  {escape_control_characters(step.text):<{width}}  "
        notes = {
            "ran": step.notes,
            "fails": [f"FAILS: {verification.verdict.reason}"],
            "not reached": ["not reached"],
        }
        colour = "red" if step.outcome == "fails" else None
        lines = (
            typer.style(escape_control_characters(note), fg=colour, dim=not colour)
            for note in notes[step.outcome]
        )
        typer.echo((typer.style(prefix, fg=colour) + f"\n{' ' * len(prefix)}".join(lines)).rstrip())
    if verification.verdict.status != "rejected":
        _print_list("Side effects", verification.side_effects)


def print_verdict(verdict: Verdict, has_goals: bool = True) -> None:
    """Print the assumptions and status of `verdict`. `has_goals` is whether the task had any goal."""
    _print_list("Assumptions", verdict.assumptions)
    reached = "the goals hold at the end" if has_goals else "no goal was given"
    cause = verdict.failure_message if verdict.status == "rejected" else f"every step runs, and {reached}"
    _print_status(verdict.status, cause)


def print_translation_notice() -> None:
    """Print that the preceding verdict applies to a model's problem, not to the user's description."""
    _print_status("unchecked", "a model wrote the problem above; compare it with your description")


def _print_status(status: str, cause: str) -> None:
    styled_status = typer.style(status, fg=_COLOURS[status], bold=True)
    typer.echo(f"{styled_status}: {escape_control_characters(cause)}")


def _print_list(heading: str, entries: StringOrStrings | None, note: str = "") -> None:
    if entries:
        _print_heading(heading, note)
        for entry in to_list(entries):
            typer.echo(f"  {escape_control_characters(entry)}")


def _print_heading(heading: str, note: str) -> None:
    typer.echo(typer.style(heading, bold=True) + f" ({escape_control_characters(note)})" * bool(note))
