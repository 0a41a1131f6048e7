"""Schema of a recipe of `kind: eureka`."""

from typing import Literal

from pydantic import Field

from groundplan.config.section import Section
from groundplan_training.common.recipe import BaseRecipe, Teacher


class Search(Section):
    """The size of the reward search."""

    generations: int = Field(4, ge=1, le=1000)
    candidates: int = Field(3, ge=2, le=64, description="Rewards that are trained in each generation.")
    validation_scenes: int = Field(32, ge=1, le=1000, description="Scenes on which candidates are compared.")


class Learner(Section):
    """The episodes, the network and the hyperparameters of PPO."""

    iterations: int = Field(10, ge=1, description="PPO iterations for each candidate.")
    episodes: int = Field(32, ge=2, le=1024, description="Parallel episodes in each iteration.")
    episode_steps: int = Field(24, ge=2, le=96, description="Policy steps in each episode.")
    action_repeat: int = Field(5, ge=1, le=20, description="Simulator steps for each policy step.")
    speed: float = Field(0.6, gt=0, le=1, description="Fraction of the hand's maximum speed.")
    scenes: int = Field(64, ge=1, le=10_000, description="Training scene count.")
    width: int = Field(32, ge=4, le=1024, description="Size of each of the two hidden layers.")
    learning_rate: float = Field(3e-3, gt=0, le=1)
    discount: float = Field(0.85, gt=0, le=1)

    @property
    def iteration_steps(self) -> int:
        """The number of policy steps in one iteration."""
        return self.episodes * self.episode_steps


class Test(Section):
    """The final test, in the unmodified simulator."""

    scenes: int = Field(50, ge=1, le=10_000)
    sparse_baseline: bool = Field(False, description="Also train on the success flag, for as many steps.")


class EurekaRecipe(BaseRecipe):
    """A recipe that trains a policy for one Meta-World `task`. The policy has no pretrained `base`."""

    TRAINING_FIELDS = {"task", "instruction", "search", "learner", "seed"}  # noqa: RUF012

    kind: Literal["eureka"]
    base: Literal["mlp"] = "mlp"
    seed: int = Field(42, ge=0)
    task: str = Field(description="For example, `push-v3`.")
    instruction: str | None = Field(None, description="Describes the task to the teacher.")
    teacher: Teacher | None = Field(None, description="Writes the rewards. Without it, they are mutated.")
    search: Search = Search()
    learner: Learner = Learner()
    test: Test = Test()
