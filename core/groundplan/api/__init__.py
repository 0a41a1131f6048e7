"""Request and response models of the typed endpoints."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from groundplan.errors import (
    InvalidRequest,
    TooLarge,
    attribute_errors_to_field,
    create_field_error,
    format_unknown_name,
)
from groundplan.io.plan_text import normalize_plan, parse_plan_text
from groundplan.io.sexpr import has_definition
from groundplan.logic.verdict import Verdict
from groundplan.runtime.trace import Entry as TraceEntry

MAX_GOALS = 500
MAX_STAGES = 100
MAX_STEPS = 5000
MAX_PROMPT_LENGTH = 500_000
MAX_PDDL_LENGTH = 2_000_000
_NANOSECOND = 1e-9

Entry = Annotated[str, StringConstraints(max_length=1000)]
GoalEntry = Annotated[str, StringConstraints(max_length=20_000)]  # It may be a whole BDDL goal.
Entries = Annotated[list[Entry], Field(max_length=MAX_GOALS)]
OrderedGoals = Annotated[
    list[Annotated[list[GoalEntry], Field(min_length=1, max_length=MAX_GOALS)]],
    Field(
        max_length=MAX_STAGES,
        description="Lists of facts. The plan must achieve each list in some state, in the order given",
    ),
]
Pddl = Annotated[str, StringConstraints(max_length=MAX_PDDL_LENGTH)]
Domain = Annotated[Pddl | None, Field(description="A PDDL domain's text, or a name from the config")]

_STRING_LIST_SCHEMA = {"type": "array", "items": {"type": "string"}}
_STEPS_SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": dict.fromkeys(("state", "next_state", "added", "removed"), _STRING_LIST_SCHEMA)
        | {"action": {"type": "string"}, "failed": {"type": "boolean"}},
        "required": ["action"],
    },
}
_OBJECTS_SCHEMA = {"type": "object", "additionalProperties": {"type": "string"}}
_TRACE_WITH_OBJECTS_SCHEMA = {
    "type": "object",
    "properties": {"objects": _OBJECTS_SCHEMA, "steps": _STEPS_SCHEMA},
    "required": ["steps"],
}
# This only documents the schema. Traces can be large, so a worker validates them.
Trace = Annotated[Any, WithJsonSchema({"anyOf": [_STEPS_SCHEMA, _TRACE_WITH_OBJECTS_SCHEMA]})]


def _extract_plan_steps(plan: Any) -> Any:
    if isinstance(plan, str):
        if len(plan) > MAX_PDDL_LENGTH:
            raise TooLarge(f"plan: {len(plan)} characters; the limit is {MAX_PDDL_LENGTH}", field="plan")
        with attribute_errors_to_field("plan"):
            return parse_plan_text(plan)["plan"]
    is_text = isinstance(plan, list | tuple) and all(isinstance(entry, str) for entry in plan)
    return normalize_plan(plan) if is_text and sum(map(len, plan)) <= MAX_STEPS * 1000 else plan


PlanSteps = Annotated[
    list[Entry],
    Field(max_length=MAX_STEPS, description="Steps, the lines of a plan file, or its whole text"),
    BeforeValidator(_extract_plan_steps, json_schema_input_type=list[str] | str),
]


class Example(BaseModel):
    """An instruction and its PDDL problem, shown to a model as an example."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    instruction: Annotated[str, StringConstraints(max_length=MAX_PROMPT_LENGTH)]
    problem: Annotated[str, StringConstraints(max_length=MAX_PROMPT_LENGTH)]


class Body(BaseModel):
    """Base class of request bodies. Unknown fields are rejected."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    deadline_s: float | None = Field(None, gt=0, description="A shorter deadline than the server's")

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Return the request with `fields`, treating null as absent.

        Raise InvalidRequest or TooLarge, naming the field and the cause.
        """
        present_fields = {
            name: value for name, value in fields.items() if value is not None or name not in cls.model_fields
        }
        try:
            request = cls.model_validate(present_fields)
        except ValidationError as error:
            raise convert_validation_error(error, cls.model_fields) from None
        if request.deadline_s and request.deadline_s < _NANOSECOND:  # A 504 would imply a server fault.
            raise create_field_error(
                "deadline_s", f"{request.deadline_s} is too small; the minimum is {_NANOSECOND}"
            )
        return request


class Request(Body):
    """A request body that names a world."""

    world: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=100)]


class SceneRequest(Request):
    """A request with a scene or, in its place, a domain."""

    scene: Any = Field(
        None,
        description="In the simulator's native format: a graph `{nodes, edges}`, `{objects, facts}`, "
        "or a BDDL problem as text. A request with `domain` has `problem` instead",
    )
    domain: Domain = None


class GoalsRequest(SceneRequest):
    """An instruction to interpret in a scene."""

    instruction: Annotated[str, StringConstraints(max_length=MAX_PROMPT_LENGTH)]
    # Inlined, since a `$ref` would not resolve once this schema is embedded in the OpenAPI document.
    example: Annotated[Example, WithJsonSchema(Example.model_json_schema())] | None = Field(
        None, description="With `domain`: an instruction and its problem, for the model to follow"
    )


class ConstraintFields(BaseModel):
    """The request fields that constrain a plan."""

    must_do: Entries = Field([], description="Verbs or actions to perform, in order; `A|B` for either")
    avoid: Entries = Field([], description="Objects not to handle, and facts that must never hold")
    skills: Entries | None = Field(None, description="The verbs that the robot has; all by default")


class SearchFields(BaseModel):
    """The request fields that select the search mode and the export format."""

    search: Literal["first", "best"] = Field(
        "first", description="With `domain`: the first plan found, or the cheapest found by the deadline"
    )
    export: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=100)] | None = (
        Field(None, description="Also return the plan in this format of the world, such as `behaviortree`")
    )


class PlanRequest(SearchFields, ConstraintFields, GoalsRequest):
    """An instruction to interpret and plan for."""


class ProblemRequest(ConstraintFields, SceneRequest):
    """A scene and goals, or a PDDL problem."""

    goals: list[GoalEntry] = Field(
        [], max_length=MAX_GOALS, description="Facts that must hold at the end, such as `ON(television.410)`"
    )
    ordered_goals: OrderedGoals = []
    problem: Pddl | None = Field(
        None, description="With `domain`: a problem's text, in place of `scene` and `goals`"
    )

    @model_validator(mode="before")
    @classmethod
    def _share_combined_definitions(cls, fields: Any) -> Any:
        """Fill in `domain` or `problem` if the text of the other holds both definitions."""
        for missing, given in (("domain", "problem"), ("problem", "domain")):
            text = fields.get(given) if isinstance(fields, dict) and fields.get(missing) is None else None
            if isinstance(text, str) and has_definition(text[:MAX_PDDL_LENGTH], missing):
                return fields | {missing: text}
        return fields


class ActionsRequest(SearchFields, ProblemRequest):
    """A problem to plan for. It requires `goals`, `ordered_goals`, `must_do`, or a scene with goals."""


class VerifyRequest(ProblemRequest):
    """A problem and a plan to validate."""

    plan: PlanSteps
    changes: bool = Field(False, description="Also return what each step changes")


class TransitionsRequest(Request):
    """The actions to return operators for, or traces to learn operators from."""

    actions: Entries | None = Field(
        None,
        min_length=1,
        description="Names of actions, such as `switch_on`. pddl: by default, all actions in the traces",
    )
    traces: list[Trace] | None = Field(
        None, min_length=1, max_length=20_000, description="Attempted actions and their outcomes"
    )
    domain: Domain = None
    types: dict[Entry, Entry | Entries] = Field(
        {}, max_length=MAX_GOALS, description="With `traces`: each type's parent"
    )
    objects: Annotated[Any, WithJsonSchema(_OBJECTS_SCHEMA)] = Field(
        None, description="With `traces`: each object's type"
    )


# Endpoint name to the name of the `Service` method that handles it.
SERVICE_METHODS = {
    "plan": "create_plan",
    "goals": "interpret_instruction",
    "subgoals": "find_subgoals",
    "actions": "find_actions",
    "verify": "verify_plan",
    "transitions": "model_transitions",
    "ask": "answer_question",
}
REQUEST_MODELS: dict[str, type[Request]] = {
    "plan": PlanRequest,
    "goals": GoalsRequest,
    "subgoals": ActionsRequest,
    "actions": ActionsRequest,
    "verify": VerifyRequest,
    "transitions": TransitionsRequest,
}


class Response(BaseModel):
    """Base class of responses that carry a verdict."""

    verdict: Verdict
    cached: bool = False
    scene_id: str | None = Field(None, description="The id of the scene that the answer applies to")
    is_cacheable: bool = Field(True, exclude=True, description="False if a transient failure affected it")


class SourcedResponse(Response):
    """A response that names the component that produced the answer."""

    source: str = Field(
        description="The producer: `model`, `repair`, `planner`, `interpreter`, `library` or `learner`"
    )
    trace: list[TraceEntry] = Field([], description="If a model was called: the stages, in completion order")


class Clause(BaseModel):
    """One command of an instruction, and the goals and constraints that it produced."""

    text: str = Field(description="The command's words, as the parser normalized them")
    entries: list[str] = Field(description="Its entries in `goals`, `ordered_goals`, `must_do` and `avoid`")


class GoalsResponse(SourcedResponse):
    """The goals and constraints extracted from an instruction."""

    goals: list[str]
    ordered_goals: list[list[str]] = Field([], description="Lists of facts that hold in turn, before `goals`")
    must_do: list[str]
    avoid: list[str]
    confidence: float
    clauses: list[Clause] = Field([], description="From the built-in parser: the origin of the goals")
    problem: str | None = Field(None, description="With `domain`: the problem that the model wrote")
    notice: str | None = Field(None, description="With `domain`: a warning that the translation is unchecked")


class SubgoalsResponse(SourcedResponse):
    """An ordered list of subgoals."""

    subgoals: list[str] = Field(description="Facts to achieve and actions to perform, in order")


class ScheduleEntry(BaseModel):
    """One step of a plan with its start time and duration, in the domain's time unit."""

    start: float
    duration: float
    action: str


class ActionsResponse(SourcedResponse):
    """A validated plan."""

    plan: list[str]
    side_effects: list[str] = Field(description="Facts that the plan changes although no goal requires it")
    cost: int | float | None = Field(
        None, description="With `domain`: by the problem's metric, or else the number of steps"
    )
    optimal: bool | None = Field(
        None, description="With `domain` and `best`: whether the plan is proven to be optimal"
    )
    export: str | None = Field(None, description="The plan in the format that the request's `export` names")
    schedule: list[ScheduleEntry] | None = Field(
        None, description="With durative actions: the steps of `plan`, in order"
    )
    makespan: float | None = Field(
        None, description="With durative actions: the time at which the last step ends"
    )


class TransitionsResponse(SourcedResponse):
    """PDDL operators for the requested actions."""

    operators: str = Field(description="The action schemas, in PDDL")
    retrieved: list[str] = Field(description="The actions whose schemas were looked up, not inferred")
    unknown: list[str] = Field(description="The actions for which there is no schema")
    domain: str | None = Field(None, description="With `traces`: a whole domain with these operators")
    uncertain: dict[str, list[str]] = Field(
        {},
        description="With `traces`: by action, the preconditions that no failed attempt shows to be needed",
    )
    unexplained: list[str] = Field(
        [], description="With `traces`: the failed attempts that the operators allow"
    )


class Stage(BaseModel):
    """The verdict and source of one stage of a plan response."""

    verdict: Verdict
    source: str


class PlanResponse(ActionsResponse, SubgoalsResponse, GoalsResponse):
    """`verdict` is the weakest of the stages' verdicts, and `source` is that of the plan."""

    stages: dict[str, Stage]


class StepChange(BaseModel):
    """The facts that one action adds and removes."""

    action: str
    added: list[str]
    removed: list[str]


class VerifyResponse(Response):
    """The verdict on a submitted plan."""

    side_effects: list[str]
    cost: int | float | None = Field(None, description="With `domain`: of the steps that ran")
    schedule: list[ScheduleEntry] | None = Field(
        None, description="With durative actions: the steps that ran"
    )
    makespan: float | None = Field(
        None, description="With durative actions: the time at which the last step ends"
    )
    changes: list[StepChange] = Field([], description="On request: one entry for each step that ran")


class PromptResponse(SourcedResponse):
    """The answer to a benchmark prompt."""

    output: str = Field(description="The answer in the benchmark's format")
    repairs: list[str] = Field(
        [],
        description="What the official scorer would object to in the model's own text; `output` corrects it",
    )


def convert_validation_error(
    error: ValidationError, known_fields: Iterable[str]
) -> InvalidRequest | TooLarge:
    """Convert the most informative entry of pydantic's `error` to a request error.

    An unknown field takes precedence, since a misspelling also explains a missing field. Suggestions come
    from `known_fields`.
    """
    entries = error.errors(include_input=False)
    selected_entry = min(entries, key=lambda entry: (entry["type"] != "extra_forbidden", -len(entry["loc"])))
    # For a union, pydantic adds the name of the attempted member to the location.
    parts = (part for part in selected_entry["loc"] if not re.fullmatch(r"ModelStep|literal\[.*", str(part)))
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
    field = path.removeprefix(".")[:200] or "body"
    if selected_entry["type"] == "extra_forbidden":
        return create_field_error(
            field, format_unknown_name("field", str(selected_entry["loc"][-1]), known_fields)
        )
    if selected_entry["type"].endswith("too_long"):
        return TooLarge(f"{field}: {selected_entry['msg']}", field=field)
    return create_field_error(field, selected_entry["msg"])
