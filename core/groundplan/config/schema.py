"""Schema of the config file: the available models and the proposers of each route."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    Field,
    ValidationInfo,
    model_validator,
)

from groundplan.config.episodes import EpisodesConfig
from groundplan.config.section import (
    TEMPERATURE_DESCRIPTION,
    Section,
    create_max_tokens_field,
    omit_schema_default,
)
from groundplan.config.vision import VisionConfig
from groundplan.errors import InvalidRequest
from groundplan.hosting import HostedModel, ModelName, require_distinct_names
from groundplan.io.files import read_text
from groundplan.worlds.registry import WORLDS

BuiltinProposer = Literal["planner", "interpreter", "library", "learner", "template"]
TRAJECTORY_ROUTE = "robot/trajectories"
BUILTIN_PROPOSERS: dict[str, BuiltinProposer] = {
    "goals": "interpreter",
    "subgoals": "planner",
    "actions": "planner",
    "transitions": "library",
}
"""Keyed by module. The metadata of a world may override `transitions`."""
_REASONING_TIMEOUT_S = 600
TemplateName = Annotated[str, Field(pattern=r"^[\w-]+$")]


def get_builtin_proposer(route: str) -> BuiltinProposer:
    """Return the name of the built-in proposer for `route`, given as `world/module`."""
    if route == TRAJECTORY_ROUTE:
        return "template"
    world, _, module = route.partition("/")
    if module == "transitions" and world in WORLDS:
        return WORLDS[world].metadata.transition_proposer
    return BUILTIN_PROPOSERS[module]


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Return the absolute `path`, which is relative to the config file's directory in `info.context`."""
    return (Path(info.context or "") / path.expanduser()).absolute()


def _read_file_text(name: str, info: ValidationInfo) -> str:
    """Return the text of the file `name`, relative to the config file's directory in `info.context`."""
    try:
        return read_text(Path(info.context or "") / Path(name).expanduser())
    except InvalidRequest as error:
        raise ValueError(error.detail) from None


# Configured as a path and stored as the file's text, so that editing the file invalidates cached answers.
FileText = Annotated[str, AfterValidator(_read_file_text)]


class RemoteModel(Section):
    """A model behind any OpenAI-protocol endpoint."""

    url: AnyHttpUrl = Field(description="The base URL, usually ending in /v1.")
    model: str = Field(description="Its name at that endpoint.")
    api_key_env: str | None = Field(None, description="The environment variable that holds its API key.")
    revision: str = Field("", description="Change it when the model changes, to invalidate cached answers.")
    timeout_s: float = Field(
        120,
        gt=0,
        description="If unset, 120 for a hosted model and otherwise 600.",
        json_schema_extra=omit_schema_default,
    )
    retries: int = Field(2, ge=0, le=10)
    grammar: Literal["json_schema", "vllm", "none"] = "json_schema"
    options: dict[str, Any] = Field({}, description="Further fields for each request.")

    @property
    def call_timeout_s(self) -> float:
        """The time limit of one call. Unless `timeout_s` is set, it allows for a reasoning model."""
        return self.timeout_s if "timeout_s" in self.model_fields_set else _REASONING_TIMEOUT_S


class HostedEndpoint(RemoteModel):
    """The endpoint of a hosted model. `deployment` is the name of its base model."""

    deployment: str

    @property
    def call_timeout_s(self) -> float:
        """The time limit of one call."""
        return self.timeout_s


class Vote(Section):
    """The number of samples, and the votes required for each goal type.

    The default threshold is a majority.
    """

    samples: int = Field(ge=2, le=16)
    node: int | None = Field(None, ge=1)
    edge: int | None = Field(None, ge=1)
    action: int | None = Field(None, ge=1)
    permute: bool = Field(False, description="Plans, subgoals: one greedy answer, then reordered goals.")
    select: Literal["frequency", "overlap"] = Field(
        "frequency", description="Plans, subgoals: count equal answers, or shared steps."
    )

    @model_validator(mode="after")
    def _check_thresholds(self) -> Self:
        if max(self.node or 0, self.edge or 0, self.action or 0) > self.samples:
            raise ValueError(f"node, edge and action must not exceed samples={self.samples}")
        return self


class Refine(Section):
    """Refinement: the model revises its answer using feedback from the rules and from the critic models named
    here.
    """

    rounds: int = Field(1, ge=1, le=10)
    evaluator: ModelName | None = None
    second_opinion: ModelName | None = Field(None, description="If it agrees, the evaluator is overruled.")
    judge: ModelName | None = None
    retry: Literal["feedback", "permutation"] = Field(
        "feedback", description="Show the objection, or sample again with the goals reordered."
    )

    @model_validator(mode="after")
    def _check_second_opinion(self) -> Self:
        if self.second_opinion and not self.evaluator:
            raise ValueError("second_opinion needs an evaluator")
        return self


class ModelStep(Section):
    """A route step that calls a model, with its prompt style, sampling options and strategies."""

    model: Annotated[list[str], BeforeValidator(lambda name: [name] if isinstance(name, str) else name)] = (
        Field(min_length=1, description="One model name, or a list of fallbacks that are tried in order.")
    )
    prompt: TemplateName = Field("auto", description="auto, official, compact, rewritten, or your own.")
    temperature: float | None = Field(None, ge=0, description=TEMPERATURE_DESCRIPTION)
    top_p: float | None = Field(None, gt=0, le=1)
    max_tokens: int = create_max_tokens_field(2048)
    thinking: bool | None = Field(
        None, description="For Qwen's chat template. Default: the endpoint's setting."
    )
    examples: int = Field(0, ge=0, le=20, description="How many of the nearest solved tasks to show.")
    state_tool: bool = False
    two_step: bool = False
    per_action: bool = False
    vote: Vote | None = None
    refine: Refine | None = None
    repair: bool = False
    cleanup: bool = Field(False, description="Revert a valid answer's side effects and drop redundant steps.")
    benchmark_only: bool = Field(
        False, description="Typed requests skip this step, unless it is the only one."
    )
    known_prompts: Annotated[Path, AfterValidator(_resolve_path)] | None = Field(
        None, description="Goals: a run directory's train.jsonl. The model is asked only its prompts."
    )

    @property
    def model_names(self) -> list[str]:
        """The names of all models that this step calls, including critics."""
        critics = (
            (self.refine.evaluator, self.refine.second_opinion, self.refine.judge) if self.refine else ()
        )
        return [*self.model, *filter(None, critics)]


class Route(Section):
    """The proposers that answer one module of one world."""

    steps: list[BuiltinProposer | ModelStep] = Field(min_length=1, description="Tried in order.")
    rules: bool = Field(True, description="If false, verdicts are reported but do not select the answer.")

    @model_validator(mode="before")
    @classmethod
    def _accept_plain_list(cls, value: Any) -> Any:
        return {"steps": value} if isinstance(value, list) else value

    @property
    def model_steps(self) -> list[ModelStep]:
        """The steps that call a model."""
        return [step for step in self.steps if isinstance(step, ModelStep)]


class ExampleFiles(Section):
    """Files with an instruction and its PDDL problem."""

    instruction: FileText
    problem: FileText


class InstructionExample(Section):
    """An instruction and its goals. A `{slot}` in `instruction` matches the name of any one object."""

    instruction: str = Field(min_length=1)
    goals: list[str] = Field([])
    ordered_goals: list[list[str]] = Field([])
    must_do: list[str] = Field([])
    avoid: list[str] = Field([])


class Vocabulary(Section):
    """What people say in a domain, for the instruction parser."""

    version: Literal[1] = 1
    synonyms: dict[str, list[str]] = Field(
        {}, description="Other names for an object, type, predicate, function or action."
    )
    examples: list[InstructionExample] = Field([], description="Tried in order, before the parser.")


class Domain(Section):
    """A PDDL domain that requests can reference by name."""

    file: FileText
    example: ExampleFiles | None = Field(
        None, description="For a model that turns instructions into problems."
    )
    vocabulary: Vocabulary = Vocabulary()

    @model_validator(mode="before")
    @classmethod
    def _accept_plain_path(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value


class PlannerLimits(Section):
    """Resource limits for the PDDL engines, per gateway process."""

    processes: int = Field(4, ge=1, description="The maximum number of concurrent long searches.")
    memory_mb: int = Field(2048, ge=256, description="The memory limit of each search.")


class ControlConfig(Section):
    """The worker processes of `/v1/trajectories`, per gateway process, and its learned policies."""

    processes: int = Field(4, ge=1, description="The maximum number of concurrent solves.")
    memory_mb: int = Field(2048, ge=256, description="The heap limit of each worker.")
    policies: dict[str, Path] = Field({}, description="The policy file of each Meta-World task.")


class Config(Section):
    """The root of the config file."""

    version: Literal[1]
    hosted: list[HostedModel] = Field([])
    models: dict[ModelName, RemoteModel] = Field({})
    weights: dict[ModelName, str] = Field({}, description="Weights for a profile's unpublished models.")
    routes: dict[str, Route] = Field({}, description="By `world/module`.")
    domains: dict[TemplateName, Domain] = Field({})
    episodes: EpisodesConfig = EpisodesConfig()
    vision: VisionConfig | None = None
    planner: PlannerLimits = PlannerLimits()
    control: ControlConfig = ControlConfig()
    templates: Path | None = Field(None, description="A directory of templates that override built-in ones.")
    separator: str = Field("---", description="Between the fields of a compact prompt.")

    @model_validator(mode="after")
    def _check_model_names(self) -> Self:
        require_distinct_names(self.hosted)
        if both := sorted(self.models.keys() & self.hosted_by_name.keys()):
            raise ValueError(f"{both[0]!r} names both a hosted model and a remote one")
        return self

    @property
    def hosted_by_name(self) -> dict[str, HostedModel]:
        """The hosted models, keyed by each of their served names."""
        return {name: model for model in self.hosted for name in model.served_names}

    @property
    def used_model_names(self) -> set[str]:
        """The names of the models that a route, a policy, episode memory or vision uses."""
        steps = (step for route in self.routes.values() for step in route.model_steps)
        others = (*self.episodes.model_names, *(self.vision.model_names if self.vision else ()))
        return {*(name for step in steps for name in step.model_names), *others}
