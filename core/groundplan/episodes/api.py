"""Request and response schemas of the episode endpoints."""

from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import AfterValidator, BaseModel, Field, StringConstraints, WithJsonSchema, model_validator

from groundplan.api import Body, Domain, Entry, Pddl, Request
from groundplan.errors import TooLarge, create_field_error
from groundplan.logic.observation import ObservationContent
from groundplan.runtime.trace import Entry as TraceEntry

MAX_GOAL_BYTES = 100_000
MAX_OBSERVATION_CHARS = 1_000_000
MAX_FACTS = 20_000
MAX_ACTIONS = 10_000
MAX_PAGE_SIZE = 200

EpisodeStatus = Literal["running", "succeeded", "failed", "ended"]

_STRING_SCHEMA, _OBJECT_SCHEMA = {"type": "string"}, {"type": "object"}


def _validate_goal(goal: Any) -> Any:
    if not isinstance(goal, str | list | dict) or not (goal.strip() if isinstance(goal, str) else goal):
        raise ValueError("expected a non-empty string, list or simulator goal object")
    if len(msgspec.json.encode(goal)) > MAX_GOAL_BYTES:
        raise TooLarge(f"goal: the limit is {MAX_GOAL_BYTES} bytes", field="goal")
    return goal


def _validate_observation(observation: Any) -> Any:
    is_fact_list = isinstance(observation, list) and all(isinstance(fact, str) for fact in observation)
    if not (is_fact_list or isinstance(observation, str | dict)):
        raise ValueError("expected the simulator's text, a list of facts, or a scene object")
    if is_fact_list and len(observation) > MAX_FACTS:
        raise TooLarge(f"observation: the limit is {MAX_FACTS} facts", field="observation")
    if (sum(map(len, observation)) if is_fact_list else len(observation)) > MAX_OBSERVATION_CHARS:
        raise TooLarge(f"observation: the limit is {MAX_OBSERVATION_CHARS} characters", field="observation")
    return observation


def check_page_bounds(start: object, limit: object) -> None:
    """Raise InvalidRequest unless `start` and `limit` are integers that select a page of a history."""
    if type(start) is not int or start < 0:
        raise create_field_error("start", "expected an integer of at least 0")
    if type(limit) is not int or not 0 <= limit <= MAX_PAGE_SIZE:
        raise create_field_error("limit", f"expected an integer from 0 to {MAX_PAGE_SIZE}")


_Goal = Annotated[
    Any,
    AfterValidator(_validate_goal),
    WithJsonSchema({"anyOf": [_STRING_SCHEMA, {"type": "array", "items": {}}, _OBJECT_SCHEMA]}),
]


class BeginRequest(Request):
    """Body of `POST /v1/episodes`: the world, goal and policy of a new episode."""

    goal: _Goal = Field(
        None, description="Text, a list of facts, or a goal object. Optional if the scene has a goal"
    )
    scene: Any = Field(None, description="The initial scene, if the first observation is not a whole scene")
    domain: Domain = None
    problem: Pddl | None = Field(None, description="With `domain`: a problem's text")
    policy: Annotated[str, StringConstraints(strip_whitespace=True, max_length=128)] | None = Field(
        None, description="One of `GET /v1/policies`"
    )


class StepRequest(Body):
    """Body of `POST /v1/episodes/{id}/steps`: one observation and the valid actions."""

    step: int = Field(ge=0, strict=True, description="Zero-based. A repeated request gets the same response")
    observation: Annotated[
        Any,
        AfterValidator(_validate_observation),
        WithJsonSchema(
            {"anyOf": [_STRING_SCHEMA, {"type": "array", "items": _STRING_SCHEMA}, _OBJECT_SCHEMA]}
        ),
    ] = Field(None, description="The simulator's own text, a list of facts, or a scene")
    scene_changes: Annotated[
        Any, WithJsonSchema({"anyOf": [_OBJECT_SCHEMA, {"type": "array", "items": _OBJECT_SCHEMA}]})
    ] = Field(None, description="With `domain`, in place of `observation`: all changes since the last step")
    goal: _Goal = Field(None, description="Replaces the episode's goal from this step on")
    valid_actions: list[Entry] = Field(
        [], max_length=MAX_ACTIONS, description="May be empty if the world model can generate actions"
    )
    failed: bool = Field(False, description="Whether the previous action failed")
    feasibility: dict[Entry, Annotated[float, Field(ge=0, le=1)]] = Field(
        {}, max_length=MAX_ACTIONS, description="Success probability of each action, for SayCan"
    )
    frames: list[str] = Field([], description="Images, as data URLs or base64. They are not stored")

    @model_validator(mode="after")
    def _require_observation(self) -> Self:
        if self.observation is None and self.scene_changes is None:
            raise create_field_error("observation", "Field required")
        if self.observation is not None and self.scene_changes is not None:
            raise create_field_error("scene_changes", "give either `observation` or `scene_changes`")
        return self

    @property
    def content(self) -> ObservationContent:
        """The `observation`, or an object that holds the `scene_changes`."""
        return {"scene_changes": self.scene_changes} if self.observation is None else self.observation


class EndRequest(Body):
    """Body of `POST /v1/episodes/{id}/end`."""

    success: bool | None = Field(None, description="Defaults to true if the goal was observed to hold")


class Summary(BaseModel):
    """An episode's id, goal, policy, status and step count."""

    id: str
    world: str
    goal: str = Field(description="The goal as text")
    policy: str
    status: EpisodeStatus = Field(description="`ended` means that success was not reported")
    next_step: int = Field(description="The number of steps so far")
    memory_pending: bool = Field(
        False, description="True if the memory bank has not stored this success; repeat `/end` to store it"
    )


class StepResponse(BaseModel):
    """The action selected at one step, and its source."""

    step: int
    action: str | None = Field(
        description="One of the valid actions. Null only if `done` and every valid action changes the state"
    )
    source: str = Field(description="`planner`, `model`, or `rules` once the goal holds")
    done: bool = Field(description="Whether the goal holds in the observed state")
    reason: str | None = None
    plan: list[str] = Field([], description="The planner's remaining actions after this one")
    trace: list[TraceEntry] = Field([], description="Stages in order of completion, if a model was called")


class PastStep(StepResponse):
    """A stored step: its response, its observation and the resulting state diff."""

    observation: str = Field(description="One fact per line, or a scene as JSON; truncated if long")
    failed: bool = Field(description="Whether the caller reported that the previous action failed")
    added: list[str] = Field(description="Facts added to the belief state since the previous step")
    removed: list[str]


class History(Summary):
    """An episode's summary and one page of its steps."""

    steps: list[PastStep] = Field(description="From `start`; a page may be shorter than `limit`")


class Offer(BaseModel):
    """The policies and worlds that are available for episodes."""

    default: str = Field(description="The policy used if a request specifies none")
    policies: dict[str, str] = Field(description="Maps each policy name to its `kind`")
    worlds: list[str]
