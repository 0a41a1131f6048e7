"""The cost program: the representation of a manipulation task that every trajectory solver accepts."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

MAX_EXPRESSION_LENGTH = 1000
MAX_PROGRAM_STAGES = 100
MAX_TERMS = 32
MAX_STAGE_STEPS = 2000

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
ExpressionText = Annotated[str, StringConstraints(min_length=1, max_length=MAX_EXPRESSION_LENGTH)]
SolverName = Literal["mpc", "value_map", "keypoint", "policy"]
CASE_INSENSITIVE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class StrictModel(BaseModel):
    """Base class of immutable models that reject unknown fields and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class CostTerm(StrictModel):
    """A named scalar to minimize."""

    name: Name
    expression: ExpressionText = Field(description="For example, `norm(hand - object)`")
    weight: float = Field(default=1.0, ge=-1e6, le=1e6)


class Constraint(StrictModel):
    """A named condition on the state."""

    name: Name
    expression: ExpressionText = Field(
        description="An inequality, such as `object.z >= 0.1`, or a scalar that must be at most 0"
    )


Constraints = Annotated[list[Constraint], Field(max_length=MAX_TERMS)]


class ProgramStage(StrictModel):
    """One phase of a motion. It ends when its subgoal constraints hold, or after `max_steps`."""

    name: Name
    costs: list[CostTerm] = Field(default=[], max_length=MAX_TERMS, description="Minimized as a weighted sum")
    subgoal_constraints: Constraints = Field(default=[], description="They all hold when the stage ends")
    path_constraints: Constraints = Field(default=[], description="They hold after every step of the stage")
    gripper: Annotated[Literal["open", "close", "keep", "free"], CASE_INSENSITIVE] = Field(
        default="keep", description="During the stage. `keep`: as before; `free`: the solver chooses"
    )
    grasp: Name | None = Field(default=None, description="The keypoint to grasp when the stage ends")
    release: bool = Field(default=False, description="Whether to open the gripper when the stage ends")
    max_steps: int = Field(default=200, ge=1, le=MAX_STAGE_STEPS)
    on_step_limit: Annotated[Literal["fail", "continue"], CASE_INSENSITIVE] = Field(
        default="fail", description="`continue` starts the next stage although a subgoal constraint is unmet"
    )


class CostProgram(StrictModel):
    """The stages of a motion, in order."""

    version: Literal[1] = 1
    stages: list[ProgramStage] = Field(min_length=1, max_length=MAX_PROGRAM_STAGES)


PROGRAM_FIELD_NAMES = (*CostProgram.model_fields, *ProgramStage.model_fields, *CostTerm.model_fields)
