"""Schema of a recipe of `kind: graph`."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from groundplan.config.section import Section
from groundplan_training.common.recipe import BaseRecipe

GENERATED = "generated"


class Network(Section):
    """Architecture of the graph encoder."""

    width: int = Field(64, ge=8, le=1024)
    layers: int = Field(3, ge=1, le=8)
    heads: int = Field(4, ge=1)

    @model_validator(mode="after")
    def _validate_head_count(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width must be a multiple of heads; got {self.width} and {self.heads}")
        return self


class Loss(Section):
    """The triplet margin and the weights of the other loss terms."""

    margin: float = Field(1, gt=0)
    uniformity: list[NonNegativeFloat] = Field(
        [0.1, 1, 10], min_length=1, description="The values of lambda that validation chooses from."
    )
    next_action: float = Field(
        16, ge=0, description="Weight of the term that attracts states with the same action. The paper: 0."
    )


class Training(Section):
    """Step counts, batch size and learning rate."""

    steps: int = Field(700, ge=1)
    trial_steps: int = Field(80, ge=1, description="For each value of lambda.")
    batch: int = Field(96, ge=2, description="Anchor states per step, each with its successor.")
    learning_rate: float = Field(3e-3, gt=0)


class Test(Section):
    """The tasks and sizes of the retrieval test."""

    tasks: str | None = Field(None, description="Default: others from the recipe's own `tasks`.")
    bank: int = Field(50, ge=1, description="Number of episodes to retrieve from.")
    episodes: int = Field(50, ge=1, description="Number of episodes whose states are the queries.")
    states: int = Field(500, ge=1)


class GraphRecipe(BaseRecipe):
    """A recipe that trains a graph encoder. `base` is the language model that the served policy calls."""

    TRAINING_FIELDS = {"network", "loss", "training", "seed"}  # noqa: RUF012

    kind: Literal["graph"]
    tasks: str = Field(GENERATED, description="`generated`, or a directory of Robotouille task files.")
    episodes: int = Field(400, ge=2, description="Training episode count. A directory may supply fewer.")
    validation: int = Field(30, ge=1, description="Episode count for selecting lambda and the threshold.")
    network: Network = Network()
    loss: Loss = Loss()
    training: Training = Training()
    test: Test = Test()
