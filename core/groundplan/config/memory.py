"""Schema of `episodes.memory`: the store of successful trajectories."""

from pathlib import Path

from pydantic import Field

from groundplan.config.section import Section
from groundplan.hosting import ModelName


class MemoryConfig(Section):
    """The encoder, retrieval threshold, capacity and location of trajectory memory."""

    encoder: ModelName | None = Field(None, description="A hosted model with `engine: graph`.")
    threshold: float = Field(
        0.1, ge=0, le=4, description="The greatest squared distance at which a state is recalled."
    )
    trajectories: int = Field(50, ge=1, le=1000, description="The latest are kept, for each key and world.")
    folder: Path | None = Field(None, description="Default: GROUNDPLAN_DATA_DIR or the user data directory.")

    @property
    def model_names(self) -> list[str]:
        """The name of the graph encoder, if one is configured."""
        return [self.encoder] if self.encoder else []
