"""Limits on the data that a vision recipe requests from its teacher."""

from pydantic import Field

from groundplan.config.section import Section


class TeachingConfig(Section):
    """Maximum counts over the whole recipe."""

    scenes: int = Field(200, ge=0, description="Frames to annotate, in sources without object labels.")
    questions: int = Field(200, ge=0, description="Additional questions that the teacher writes.")
    reasons: int = Field(1000, ge=0, description="Samples whose reason the teacher writes.")
