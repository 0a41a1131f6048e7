"""Builds responses from validated answers."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from groundplan import api
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.verdict import Verdict
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline

if TYPE_CHECKING:
    from groundplan.pipeline.tasks import ActionsTask

R = TypeVar("R", bound=api.SourcedResponse)


class Answer(NamedTuple):
    """A proposer's answer with its source and validation result."""

    value: Any
    source: str
    verdict: Verdict
    side_effects: tuple[Fact, ...]
    details: Mapping[str, Any]
    text: str = ""
    """The answer as a model wrote it, if one did."""


def build_sourced_response(response_class: type[R], answer: Answer, context: Context, **fields: Any) -> R:
    """Return a `response_class` instance for `answer`, with the extra `fields`.

    It includes the trace of `context` if a model was involved.
    """
    if context.trace.has_model_stage:
        fields |= {"trace": context.trace.entries, "is_cacheable": not context.trace.is_degraded}
    return response_class(verdict=answer.verdict, source=answer.source, **answer.details, **fields)


def build_goal_fields(answer: Answer) -> dict[str, Any]:
    """Return the response fields for `answer`, whose value is an interpretation."""
    goals, must_do, avoid = answer.value.goals, answer.value.must_do, answer.value.avoid
    return {
        "goals": goals,
        "ordered_goals": answer.value.ordered_goals,
        "must_do": must_do,
        "avoid": avoid,
        "confidence": round(answer.value.confidence, 3),
        "clauses": [api.Clause(text=text, entries=list(entries)) for text, entries in answer.value.clauses],
    }


def build_plan_fields(answer: Answer) -> dict[str, Any]:
    """Return the response fields for `answer`, whose value is a plan."""
    return {"plan": to_strings(answer.value), "side_effects": to_strings(answer.side_effects)}


def to_strings(items: Iterable[object]) -> list[str]:
    """Return `str` of each of `items`."""
    return [str(item) for item in items]


def build_verify_response(
    task: "ActionsTask", plan: list[Action], with_changes: bool, deadline: Deadline
) -> api.VerifyResponse:
    """Validate `plan` against `task` and return the response.

    If `with_changes`, include the state diff of each executed step.
    """
    (verdict, side_effects, details), node = task.execute_plan(plan, deadline)
    response = api.VerifyResponse(verdict=verdict, side_effects=to_strings(side_effects), **details)
    if with_changes:
        response.changes = []
        for before, action, after in node.iter_transitions():
            deadline.raise_if_expired()
            added, removed = map(to_strings, task.problem.scene.diff_states(before.state, after.state))
            response.changes.append(api.StepChange(action=str(action), added=added, removed=removed))
    return response
