"""Schema of a recipe of `kind: vision`: episode sources, question counts and training stages."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from groundplan.config.section import Section
from groundplan.errors import format_unknown_name
from groundplan_training.common.recipe import FinetuneRecipe, PruningConfig, Teacher
from groundplan_training.vision.recorded.settings import LeRobotConfig
from groundplan_training.vision.simulated.tasks import METAWORLD_TASKS
from groundplan_training.vision.teaching.settings import TeachingConfig


class Source(LeRobotConfig):
    """A source of episodes: simulated Meta-World tasks or a LeRobot dataset."""

    metaworld: list[str] | None = Field(None, min_length=1, description="The tasks to simulate.")
    episodes: int | None = Field(None, ge=1, description="Count per Meta-World task, or maximum to read.")
    frames: int = Field(2, ge=0, description="Random frames per episode, in addition to boundary frames.")

    @field_validator("metaworld")
    @classmethod
    def _validate_task_names(cls, names: list[str] | None) -> list[str] | None:
        for name in set(names or ()) - set(METAWORLD_TASKS):
            raise ValueError(format_unknown_name("Meta-World task", name, METAWORLD_TASKS))
        return names

    @model_validator(mode="after")
    def _validate_source_type(self) -> Self:
        if bool(self.metaworld) == bool(self.lerobot):
            raise ValueError("give either `metaworld` or `lerobot`")
        if self.metaworld and not self.episodes:
            raise ValueError("`episodes` is required with `metaworld`")
        return self


class VisionPruningConfig(PruningConfig):
    """Pruning of the language model and the vision encoder."""

    encoder_layers: int = Field(ge=1, description="Number of leading vision encoder layers to keep.")
    hidden: None = Field(None, description="The hidden size of a vision model cannot be pruned.")


class Reward(Section):
    """Weights of the terms of the GRPO reward, and the model that embeds reasons."""

    reasoning: float = Field(0.5, ge=0)
    answer: float = Field(1.0, ge=0)
    form: float = Field(0.2, ge=0)
    embedder: str = Field("intfloat/e5-small-v2", description="Compares a reason with the reference.")


class Test(Section):
    """Size of the test set."""

    count: int = Field(400, ge=4, description="Approximate question count, from held-out episodes.")


class VisionRecipe(FinetuneRecipe):
    """A recipe that fine-tunes a vision-language model on questions about robot episodes."""

    TRAINING_FIELDS = {*(FinetuneRecipe.TRAINING_FIELDS or ()), "frame_size", "reward", "answer_tokens"}  # noqa: RUF012

    kind: Literal["vision"]
    shrink: VisionPruningConfig | None = None
    frame_size: int = Field(ge=64, le=2048, multiple_of=64, description="The longer side, in pixels.")
    cache_frames: bool = Field(False, description="Keep the frozen encoder's output on disk. SmolVLM only.")
    held_out: float = Field(0.05, gt=0, lt=1, description="Fraction of episodes excluded from training.")
    sources: list[Source] = Field(min_length=1)
    questions: int = Field(100_000, ge=4, description="Approximate maximum number of training questions.")
    answer_tokens: int = Field(64, ge=4, description="The longest reply, in GRPO, the test and serving.")
    teacher: Teacher | None = None
    teaching: TeachingConfig = TeachingConfig()
    reward: Reward = Reward()
    test: Test = Test()

    @model_validator(mode="after")
    def _validate_vision_recipe(self) -> Self:
        if any(stage.objective == "adaptation" for stage in self.stages):
            raise ValueError("a vision recipe's stages are finetuning, reasoning and grpo")
        if self.cache_frames and self.zero == 3:
            raise ValueError("under ZeRO-3 all GPUs must run the encoder together: drop `cache_frames`")
        return self

    def is_reasoned(self, stage: int) -> bool:
        """Return whether the student's replies include a reason after the stage with index `stage`."""
        return self.stages[stage].objective != "finetuning"
