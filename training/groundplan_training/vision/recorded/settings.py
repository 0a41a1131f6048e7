"""The fields of a recipe's source that configure how recorded episodes are read."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, PositiveFloat, StringConstraints, model_validator

from groundplan.config.section import Section

Disabled = Literal[False]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^<>|\n]+$")]
Axis = tuple[Phrase, Phrase]


class LeRobotConfig(Section):
    """Settings of a LeRobot dataset.

    An omitted field is inferred from the feature names in meta/info.json.
    """

    lerobot: Path | None = Field(None, description="The dataset's directory.")
    camera: str | None = None
    depth: str | Disabled | None = Field(None, description="The feature that is aligned with the camera.")
    depth_unit: Literal["m", "mm"] | PositiveFloat | None = Field(None, description="A number is in metres.")
    segmentation: str | None = Field(None, description="The feature whose pixels are ids.")
    things: dict[int, Phrase] = Field({}, description="Object name by id. The last word is the category.")
    hand: tuple[str, str, str] | Disabled | None = Field(None, description="End effector position columns.")
    directions: tuple[Axis, Axis, Axis] | None = Field(
        None, description="Names of the negative and positive direction of each axis."
    )
    gripper: str | Disabled | None = Field(None, description="The column of the gripper's opening.")
    gripper_range: tuple[FiniteFloat, FiniteFloat] | None = Field(
        None, description="The gripper's values when closed and when open."
    )
    success: str | Disabled | None = Field(
        None, description="The feature that is true once the task is done."
    )
    depth_model: str | None = Field(None, description="For metric depth, where the dataset has none.")
    detector: str | None = Field(None, description="Object detector, if the dataset has no segmentation.")
    segmenter: str | None = Field(None, description="A SAM model, which turns boxes into masks.")

    @model_validator(mode="after")
    def _validate_dataset_fields(self) -> Self:
        if not self.lerobot and (
            given := [name for name in LeRobotConfig.model_fields if getattr(self, name)]
        ):
            raise ValueError(f"`{given[0]}` requires a `lerobot` source")
        if self.segmentation and not self.things:
            raise ValueError("name the segmentation's ids under `things`, such as {1: red block, 2: bowl}")
        if self.things and (self.detector or self.segmenter):
            raise ValueError("`things` come from the segmentation, so drop `detector` and `segmenter`")
        if self.gripper_range and len(set(self.gripper_range)) == 1:
            raise ValueError("`gripper_range` requires two different values: [closed, open]")
        return self
