"""The base class and shared fields of config sections."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

TEMPERATURE_DESCRIPTION = "If unset: 1 when voting, else 0 for a hosted model and a remote model's default."


def omit_schema_default(schema: dict[str, Any]) -> None:
    """Remove `default` from the JSON `schema` of a field whose default depends on the kind of model."""
    schema.pop("default", None)


def create_max_tokens_field(hosted_default: int) -> Any:
    """Return the field `max_tokens`, which is `hosted_default` if it is unset and the model is hosted."""
    description = f"Includes thinking. If unset: {hosted_default} for a hosted model, else its own limit."
    return Field(hosted_default, ge=1, description=description, json_schema_extra=omit_schema_default)


class Section(BaseModel):
    """Base class of config sections: immutable, and unknown keys are rejected."""

    model_config = ConfigDict(extra="forbid", frozen=True)
