"""The `scene` of a `/v1/trajectories` request for a user's own MuJoCo model."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from groundplan.api.cost_programs import Name, StrictModel

MAX_MJCF_LENGTH = 1_000_000
MAX_ASSET_LENGTH = 16_000_000
MAX_FILES = 256
MAX_OBJECTS = 200

MjcfText = Annotated[str, StringConstraints(max_length=MAX_MJCF_LENGTH)]
Names = Annotated[list[Name], Field(max_length=MAX_OBJECTS)]
Metres = Annotated[float, Field(ge=-10, le=10)]


class Disturbance(StrictModel):
    """A displacement of a free object during the motion, to test recovery."""

    step: int = Field(ge=0, description="The object moves just before the action with this index")
    object: Name
    offset: tuple[Metres, Metres, Metres] = Field(description="Added to the object's position, in metres")


class MujocoScene(StrictModel):
    """A MuJoCo model with a robot arm. The bindings that are omitted are detected."""

    simulator: Literal["mujoco"]
    mjcf: MjcfText = Field(description="The model's XML text")
    includes: dict[Name, MjcfText] = Field(
        default={}, max_length=MAX_FILES, description="The text of each included file, by path"
    )
    assets: dict[Name, Annotated[str, StringConstraints(max_length=MAX_ASSET_LENGTH)]] = Field(
        default={}, max_length=MAX_FILES, description="The base64 content of each other file, by path"
    )
    ignore_missing_visual_assets: bool = Field(
        default=False, description="Whether `assets` may omit files that do not affect the physics"
    )
    keyframe: Name | None = Field(
        default=None, description="The initial state; by default the first keyframe"
    )
    joint_positions: dict[Name, float] = Field(
        default={}, max_length=MAX_OBJECTS, description="Initial values of hinge and slide joints"
    )
    end_effector: Name | None = Field(default=None, description="The site between the fingertips")
    arm_actuators: Names | None = None
    gripper_actuators: Names | None = None
    objects: dict[Name, Name] = Field(
        default={},
        max_length=MAX_OBJECTS,
        description="The body for each name that a plan uses, if they differ",
    )
    obstacles: Names | None = Field(
        default=None, description="Objects that nothing may hit; by default those with `obstacle` in the name"
    )
    disturbances: list[Disturbance] = Field(default=[], max_length=10)
