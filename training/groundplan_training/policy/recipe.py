"""Schema of a recipe of `kind: policy`."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from groundplan.config.section import Section
from groundplan_training.common.recipe import FinetuneRecipe


class Test(Section):
    """The size of the test that follows training."""

    episodes: int = Field(20, ge=1, description="Generated tasks that each policy plays.")


class PolicyRecipe(FinetuneRecipe):
    """A recipe that trains one model for all text policies. Each stage after the first is a DAgger round."""

    TRAINING_FIELDS = {  # noqa: RUF012
        *(FinetuneRecipe.TRAINING_FIELDS or ()),
        *("episodes", "noise", "max_deviations", "routine_share", "replay", "history_chars"),
    }

    kind: Literal["policy"]
    episodes: list[PositiveInt] = Field(
        description="For each stage, the number of episodes played before it."
    )
    noise: float = Field(0.03, ge=0, le=1, description="Probability of a random action in the first round.")
    max_deviations: int = Field(
        8, ge=1, description="The planner finishes an episode after this many steps that differ from its own."
    )
    routine_share: float = Field(
        0.35, ge=0, le=1, description="Share kept of the steps that are no move, deviation or recovery."
    )
    replay: int = Field(6, ge=0, description="Earlier examples that a DAgger stage trains on, per new one.")
    history_chars: int = Field(500, ge=0, description="The policies' option of that name.")
    test: Test = Test()

    @model_validator(mode="after")
    def _validate_stages(self) -> Self:
        if len(self.episodes) != len(self.stages):
            raise ValueError(f"episodes has {len(self.episodes)} entries, and stages has {len(self.stages)}")
        if any(stage.objective != "finetuning" for stage in self.stages):
            raise ValueError("every stage of a policy recipe must have objective=finetuning")
        if self.serve.step:
            raise ValueError("serve.step is for routes, and a policy recipe has none")
        return self
