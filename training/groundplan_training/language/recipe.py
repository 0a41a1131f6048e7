"""Schema of a recipe of `kind: tagger`."""

from typing import Literal

from pydantic import Field

from groundplan_training.common.recipe import BaseRecipe


class TaggerRecipe(BaseRecipe):
    """A recipe that trains the instruction parser's tagger.

    `base` is the encoder that its vectors come from.
    """

    TRAINING_FIELDS = {"width", "steps", "learning_rate", "seed"}  # noqa: RUF012

    kind: Literal["tagger"]
    width: int = Field(96, ge=8, le=384, description="Size of the vector of a word piece.")
    steps: int = Field(9000, ge=100, description="Batch count. Each batch has about 30 fresh instructions.")
    learning_rate: float = Field(4e-3, gt=0)
    test: int = Field(2000, ge=1, description="Number of generated instructions to test on.")
