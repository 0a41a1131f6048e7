"""Builds the effective `episodes` section."""

from collections.abc import Collection
from importlib.util import find_spec

from groundplan.config.episodes import PLANNER, EpisodesConfig
from groundplan.config.policies import ModelPolicyConfig, PolicyType
from groundplan.config.schema import Config
from groundplan.errors import create_field_error, format_unknown_name

_GENERIC_POLICY_TYPES: tuple[PolicyType, ...] = (
    "graph_in_graph",
    "react",
    "zero_shot",
    "saycan",
    "inner_monologue",
)


def merge_episodes_config(
    profile: EpisodesConfig, user: EpisodesConfig, known_models: Collection[str]
) -> EpisodesConfig:
    """Return `profile` overridden by the fields set in `user`.

    Policies are merged by name, omitting profile policies whose models are not in `known_models`.
    """
    profile_policies = {
        name: policy
        for name, policy in profile.policies.items()
        if set(policy.model_names) <= set(known_models)
    }
    user_fields = {name: getattr(user, name) for name in user.model_fields_set}
    return profile.model_copy(update=user_fields | {"policies": profile_policies | user.policies})


def add_default_policies(model: str, config: Config) -> EpisodesConfig:
    """Return the `episodes` section of `config` with a policy on `model` for each available policy type,
    named after that type.
    """
    policy_types: list[PolicyType] = [*_GENERIC_POLICY_TYPES]
    if find_spec("pydantic_monty"):
        policy_types.append("code_as_policies")
    default_policies = {
        policy_type: ModelPolicyConfig(kind=policy_type, model=[model]) for policy_type in policy_types
    }
    if config.vision:
        default_policies["palm_e"] = ModelPolicyConfig(kind="palm_e")
    return config.episodes.model_copy(update={"policies": default_policies | config.episodes.policies})


def check_episodes(config: Config) -> None:
    """Raise InvalidRequest if the `episodes` section of `config` references an unknown model or policy."""
    section, known_models = config.episodes, config.hosted_by_name.keys() | config.models.keys()
    models_by_field = {
        f"policies.{name}.model": policy.model_names for name, policy in section.policies.items()
    }
    for field, models in (models_by_field | {"memory.encoder": section.memory.model_names}).items():
        for model in (model for model in models if model not in known_models):
            raise create_field_error(f"episodes.{field}", format_unknown_name("model", model, known_models))
    if section.policy not in (policies := [PLANNER, *section.policies]):
        raise create_field_error("episodes.policy", format_unknown_name("policy", section.policy, policies))
