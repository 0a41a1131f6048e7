"""Converts any model's answer to a benchmark prompt into the fields of the typed endpoints."""

import re
from dataclasses import replace
from typing import Any

from pydantic import Field

from groundplan import api
from groundplan.errors import attribute_errors_to_field
from groundplan.logic.verdict import Verdict, create_accepted_verdict, create_rejected_verdict
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter, ScorerReading
from groundplan.pipeline.prompting.answers import (
    iter_candidate_fields,
    parse_answer_steps,
    parse_model_answer,
)
from groundplan.pipeline.tasks import ActionsTask, GoalsTask, Module, SubgoalsTask, Task, TransitionsTask
from groundplan.planning.means_ends import MeansEndsSearch
from groundplan.planning.operators import format_operators
from groundplan.planning.subgoals import achieve_subgoals
from groundplan.playground.scorer_prediction import (
    extract_answer_parts,
    predict_plan_verdict,
    predict_subgoal_verdict,
)
from groundplan.runtime.deadline import Deadline


class ParsedAnswerResponse(api.Response):
    """A parsed benchmark answer. For a plan or subgoals, `verdict` predicts the official scorer."""

    world: str
    module: Module
    title: str
    instruction: str | None = None
    goals: list[str] = Field([])
    must_do: list[str] = Field([])
    subgoals: list[str] = Field([])
    plan: list[str] = Field([], description="For subgoals, the actions that achieve them")
    operators: str | None = None
    unknown: list[str] = Field([], description="The requested actions that the answer does not define")
    repairs: list[str] = Field([], description="What was tolerated to read the answer, but not by the scorer")
    repaired_verdict: Verdict | None = Field(None, description="With `repairs`: the verdict once repaired")
    missing: list[str] = Field([], description="Goals, operators: parts of the service's own answer only")
    extra: list[str] = Field([], description="Goals, operators: parts of this answer only")


def parse_model_output(
    adapter: BenchmarkAdapter, task: Task[Any], output: str
) -> tuple[Any, ScorerReading | None]:
    """Return `output` parsed as an answer to `task`, and the scorer's reading of it if that is modelled.

    Steps that the scorer can read are parsed as it reads them. Unlike a strategy, this accepts an incomplete
    set of operators.
    """
    reading = adapter.read_as_scorer(task, output)
    if reading and reading.steps and not reading.faults:
        with attribute_errors_to_field("output"):
            return parse_answer_steps(task, reading.steps), reading
    if isinstance(task, TransitionsTask):
        defined = set(re.findall(r":action\s+([\w-]+)", output))
        task = replace(task, actions=tuple(name for name in task.actions if name in defined) or task.actions)
    with attribute_errors_to_field("output"):
        return parse_model_answer(adapter, task, output), reading


def build_invalid_step_response(
    adapter: BenchmarkAdapter, task: Task[Any], output: str
) -> ParsedAnswerResponse | None:
    """Return the steps or subgoals in `output`, rejected at the first one that is invalid in `task`'s scene.

    Return None if `output` has no such entry, for example because it is in no known format.
    """
    if not isinstance(task, ActionsTask | SubgoalsTask):
        return None
    key = "plan" if isinstance(task, ActionsTask) else "subgoals"
    fields = next(iter_candidate_fields(adapter.decode_answer, task, output), None)
    entries = fields.get(key, [])[: api.MAX_STEPS] if fields else []
    for index, entry in enumerate(entries):
        try:
            parse_answer_steps(task, [entry])
        except ValueError as error:
            verdict = create_rejected_verdict(index, re.sub(r"^\w+\[\d+\]: ", "", str(error)))
            response = ParsedAnswerResponse(
                verdict=verdict, world=task.world, module=task.module, title=task.title
            )
            return response.model_copy(update={key: entries})
    return None


def build_answer_response(
    task: Task[Any], answer: Any, reading: ScorerReading | None, reference: Any, deadline: Deadline
) -> ParsedAnswerResponse:
    """Validate the parsed `answer` to `task`, and return it with its verdict.

    `reading` is the scorer's reading of the answer, and `reference` the goals or operators to compare it
    with. Each may be None.
    """
    fields: dict[str, Any]
    verdict = None
    match task:
        case GoalsTask():
            fields = {"instruction": task.instruction, "goals": answer.goals, "must_do": answer.must_do}
        case SubgoalsTask():
            if reading and (translate := reading.translate_subgoal):
                verdict, plan = predict_subgoal_verdict(task.problem, answer, translate, deadline)
            else:
                plan = achieve_subgoals(MeansEndsSearch(task.problem, deadline), answer)[0].extract_plan()
            fields = {"subgoals": list(map(str, answer)), "plan": list(map(str, plan))}
        case ActionsTask():
            verdict = predict_plan_verdict(task.problem, answer, deadline) if reading else None
            fields = {"plan": list(map(str, answer))}
        case TransitionsTask():
            unknown = [name for name in task.actions if name not in answer]
            fields = {"operators": format_operators(answer), "unknown": unknown}
    verdict = verdict or task.validate_answer(answer, deadline).verdict
    notes = list(reading.dropped_entries) if reading else []
    if reading and reading.faults:
        fields |= {"repairs": list(dict.fromkeys(reading.faults)), "repaired_verdict": verdict}
        verdict = create_rejected_verdict(None, f"the official scorer fails this answer: {reading.faults[0]}")
    if reference is not None:
        actual, expected = extract_answer_parts(answer), extract_answer_parts(reference)
        differences = {"missing": sorted(expected - actual), "extra": sorted(actual - expected)}
        fields |= differences
        notes += (
            f"{label}, compared with groundplan's own answer: {', '.join(parts)}"
            for label, parts in differences.items()
            if parts
        )
    return ParsedAnswerResponse(
        verdict=_add_notes(verdict, notes), world=task.world, module=task.module, title=task.title, **fields
    )


def _add_notes(verdict: Verdict, notes: list[str]) -> Verdict:
    if not notes:
        return verdict
    if verdict.status in ("assumed", "verified"):
        return create_accepted_verdict([*notes, *verdict.assumptions])
    return verdict.model_copy(update={"reason": "; ".join(filter(None, [verdict.reason, *notes]))})
