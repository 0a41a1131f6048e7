"""Request and response models of `/v1/trajectories`."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, ValidationError, model_validator

from groundplan.api import Body, Entries, OrderedGoals, PlanSteps, SourcedResponse, convert_validation_error
from groundplan.api.cost_programs import (
    CASE_INSENSITIVE,
    PROGRAM_FIELD_NAMES,
    Constraints,
    CostProgram,
    Name,
    SolverName,
    StrictModel,
)
from groundplan.api.mujoco_scenes import MujocoScene
from groundplan.errors import TooLarge, create_field_error, format_unknown_name

MAX_INSTRUCTION_LENGTH = 2000
_MAX_SCENE_VALUES = 500_000
EXAMPLE_REQUEST: dict[str, Any] = {"scene": {"simulator": "metaworld", "task": "reach-v3", "seed": 0}}

Instruction = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_INSTRUCTION_LENGTH)
]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class MetaWorldScene(StrictModel):
    """The state after `gymnasium.make("Meta-World/MT1", env_name=task, seed=seed).reset(seed=seed)`."""

    simulator: Literal["metaworld"]
    task: Annotated[Name, CASE_INSENSITIVE] = Field(description="For example, `pick-place-v3`")
    seed: Seed = 0


_SCENE_MODELS: dict[str, type[BaseModel]] = {"metaworld": MetaWorldScene, "mujoco": MujocoScene}


def _validate_field(field: str, model: type[BaseModel], value: Any, known_names: Iterable[str]) -> Any:
    """Return `value` as a `model`, or raise an error that names its part of the request's `field`."""
    try:
        return model.model_validate(value)
    except ValidationError as validation_error:
        error = convert_validation_error(validation_error, known_names)
    inner_field = error.extra["field"]
    path = field if inner_field == "body" else f"{field}.{inner_field}"
    raise type(error)(path + error.detail.removeprefix(inner_field), field=path)


def _parse_scene(scene: Any) -> Any:
    if isinstance(scene, msgspec.Raw):  # The transports leave a scene undecoded.
        if sum(map(bytes(scene).count, b",[{")) > _MAX_SCENE_VALUES:
            raise TooLarge(f"scene: the limit is {_MAX_SCENE_VALUES} values", field="scene")
        try:
            scene = msgspec.json.decode(scene)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise create_field_error("scene", f"invalid JSON: {error}") from None
    if isinstance(scene, BaseModel):
        return scene
    if not (isinstance(scene, dict) and isinstance(scene.get("simulator"), str)):
        raise create_field_error(
            "scene", f"expected an object with `simulator`: {' or '.join(_SCENE_MODELS)}"
        )
    if (simulator := scene["simulator"].strip().lower()) not in _SCENE_MODELS:
        raise create_field_error(
            "scene.simulator", format_unknown_name("simulator", simulator, _SCENE_MODELS)
        )
    model = _SCENE_MODELS[simulator]
    return _validate_field("scene", model, scene | {"simulator": simulator}, model.model_fields)


def _parse_program(program: Any) -> Any:
    return _validate_field("cost_program", CostProgram, program, PROGRAM_FIELD_NAMES)


class TrajectoryRequest(Body, defer_build=True):
    """A simulated scene, and what the robot must do in it."""

    scene: Annotated[MetaWorldScene | MujocoScene, BeforeValidator(_parse_scene)]
    instruction: Instruction | None = None
    plan: PlanSteps | None = None
    goals: Entries = Field(default=[], description="Symbolic facts that must hold at the end")
    ordered_goals: OrderedGoals = Field(default=[])
    avoid: Entries = Field(default=[], description="Objects not to touch, and facts that must never hold")
    cost_program: Annotated[CostProgram, BeforeValidator(_parse_program)] | None = None
    goal_constraints: Constraints = Field(
        default=[], description="They add to a symbolic task, and replace a Meta-World task's goal"
    )
    path_constraints: Constraints = Field(default=[], description="They hold after every step")
    solver: Annotated[SolverName, CASE_INSENSITIVE] | None = Field(
        default=None, description="By default, the simulator chooses"
    )
    solver_seed: Seed = Field(default=0, description="The seed of a sampling solver")
    include_steps: bool = Field(default=False, description="Also return `trajectory.steps`")

    @property
    def has_symbolic_task(self) -> bool:
        """Whether the request has plan steps or symbolic goals."""
        return bool(self.plan or self.goals or self.ordered_goals)

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        """Reject a field that would have no effect."""
        if self.plan == []:
            raise create_field_error("plan", "it has no steps")
        for name in ("plan", "goals", "ordered_goals", "cost_program"):
            if getattr(self, name) and self.instruction is not None:
                raise create_field_error("instruction", f"send either it or `{name}`, not both")
        for name in ("plan", "goals", "ordered_goals", "avoid"):
            if getattr(self, name) and isinstance(self.scene, MetaWorldScene):
                raise create_field_error(
                    name,
                    "a Meta-World scene has no symbolic objects; omit it to get the task's own goal, or send "
                    "goal_constraints and path_constraints",
                )
        return self


class TrajectoryStep(BaseModel, defer_build=True):
    """One state of the replay."""

    stage: int = Field(description="The index in `cost_program.stages`")
    costs: dict[str, float] = Field(description="The weighted value of each cost term of the stage")
    subgoal_violation: float = Field(description="The sum over the stage's unmet subgoal constraints")
    keypoints: dict[str, list[float]] = Field(description="Positions in metres")
    joints: dict[str, float] = Field(description="Joint positions and other scalars")


class Trajectory(BaseModel, defer_build=True):
    """The actions to send to the simulator."""

    actions: list[list[float]]
    step_duration_s: float = Field(description="The simulated time of one action")
    steps: list[TrajectoryStep] | None = Field(
        default=None, description="With `include_steps`: the initial state, then the state after each action"
    )


class TrajectoryResponse(SourcedResponse, defer_build=True):
    """A trajectory that achieved the goal when it was replayed in a fresh simulator."""

    source: str = Field(
        description="The origin of `cost_program`: `request`, `template`, `model` or `policy`"
    )
    trajectory: Trajectory
    cost_program: CostProgram
    solver: SolverName
    plan: list[str] | None = Field(default=None, description="The symbolic plan that the trajectory executes")
    goals: list[str] = Field(default=[], description="The symbolic goals, such as those of the instruction")
    ordered_goals: list[list[str]] = Field(default=[], description="Lists of facts that held in turn")
    avoid: list[str] = Field(
        default=[], description="Objects that nothing touched, and facts that never held"
    )
