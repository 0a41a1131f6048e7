"""Schema of the `vision` section: the model that answers questions about frames."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from groundplan.config.section import TEMPERATURE_DESCRIPTION, Section, create_max_tokens_field


class VisionVoteConfig(Section):
    """The number of samples to vote over."""

    samples: int = Field(ge=2, le=16)


class VisionConfig(Section):
    """The vision model and its sampling options."""

    model: Annotated[list[str], BeforeValidator(lambda name: [name] if isinstance(name, str) else name)] = (
        Field(min_length=1, description="One model name, or a list of fallbacks that are tried in order.")
    )
    temperature: float | None = Field(None, ge=0, description=TEMPERATURE_DESCRIPTION)
    max_tokens: int = create_max_tokens_field(1024)
    reasoned: bool = Field(True, description="Whether to ask for a reason. The smallest models cannot.")
    frame_size: int | None = Field(None, ge=16, description="Larger frames are shrunk to this longer side.")
    vote: VisionVoteConfig | None = None

    @property
    def model_names(self) -> list[str]:
        """The names of the vision models, in fallback order."""
        return self.model
