"""Schema of an entry of `episodes.policies`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from groundplan.config.section import (
    TEMPERATURE_DESCRIPTION,
    Section,
    create_max_tokens_field,
    omit_schema_default,
)
from groundplan.hosting import ModelName

PolicyType = Literal[
    "graph_in_graph", "react", "zero_shot", "saycan", "inner_monologue", "code_as_policies", "palm_e"
]
PromptStyle = Literal["full", "terse"]

_GENERATIVE_POLICY_TYPES: tuple[PolicyType, ...] = (
    "graph_in_graph",
    "react",
    "zero_shot",
    "inner_monologue",
    "code_as_policies",
)
_POLICY_TYPES_BY_OPTION: dict[str, tuple[PolicyType, ...]] = {
    **dict.fromkeys(("model", "prompt"), (*_GENERATIVE_POLICY_TYPES, "saycan")),
    **dict.fromkeys(("temperature", "max_tokens", "thinking"), _GENERATIVE_POLICY_TYPES),
    "history_chars": ("react", "zero_shot", "saycan", "inner_monologue"),
    "lookahead": ("graph_in_graph",),
    **dict.fromkeys(("depth", "retries"), ("code_as_policies",)),
}


class ModelPolicyConfig(Section):
    """A policy in which a model selects each action of an episode."""

    kind: PolicyType
    model: Annotated[
        list[ModelName], BeforeValidator(lambda name: [name] if isinstance(name, str) else name)
    ] = Field([], description="One model name, or a list of fallbacks that are tried in order.")
    prompt: PromptStyle = Field("full", description="`terse` is for a student of a `policy` recipe.")
    memory: bool = Field(False, description="Shows the actions from the nearest state of a won episode.")
    fallback: bool = Field(True, description="Use the planner if the model fails or its answer is invalid.")
    temperature: float = Field(
        0, ge=0, description=TEMPERATURE_DESCRIPTION, json_schema_extra=omit_schema_default
    )
    max_tokens: int = create_max_tokens_field(2048)
    thinking: bool | None = Field(None, description="For Qwen's chat template.")
    history_chars: int = Field(200_000, ge=0, le=500_000, description="Older turns beyond this are dropped.")
    lookahead: bool = Field(True, description="Shows what each valid action would change.")
    depth: int = Field(3, ge=0, le=8, description="Levels of missing functions that the model may write.")
    retries: int = Field(2, ge=0, le=10, description="New programs in one step, after one that fails.")

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for option, policy_types in _POLICY_TYPES_BY_OPTION.items():
            if (
                self.kind not in policy_types
                and getattr(self, option) != type(self).model_fields[option].default
            ):
                raise ValueError(f"{option} is not for {self.kind}, only for {', '.join(policy_types)}")
        if not self.model and self.kind in _POLICY_TYPES_BY_OPTION["model"]:
            raise ValueError(f"{self.kind} needs a model")
        return self

    @property
    def model_names(self) -> list[str]:
        """The names of the models that this policy calls."""
        return self.model
