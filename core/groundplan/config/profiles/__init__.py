"""Builds the effective config from a profile, the user's config file and the command line."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from groundplan.config.profiles.episodes import add_default_policies, check_episodes, merge_episodes_config
from groundplan.config.profiles.files import Profile, read_config
from groundplan.config.profiles.routes import check_route, iter_route_notices, remove_unavailable_models
from groundplan.config.profiles.students import add_students
from groundplan.config.profiles.vision import resolve_vision_config
from groundplan.config.schema import (
    BUILTIN_PROPOSERS,
    TRAJECTORY_ROUTE,
    Config,
    ModelStep,
    Refine,
    RemoteModel,
    Route,
    get_builtin_proposer,
)
from groundplan.config.settings import Settings
from groundplan.config.vision import VisionConfig
from groundplan.errors import create_field_error, format_unknown_name
from groundplan.hosting import Adapter, HostedModel
from groundplan.worlds.registry import WorldRegistry


class EffectiveConfig(NamedTuple):
    """The merged config, and the notices to show at startup."""

    config: Config
    notices: list[str]


def load_effective_config(settings: Settings, worlds: WorldRegistry) -> EffectiveConfig:
    """Merge the profile, config file and model options in `settings`, with default routes for `worlds`.

    Raise InvalidRequest if the result is invalid.
    """
    profile = read_config(Path(__file__).with_name(f"{settings.profile}.yaml"), Profile)
    user_config = read_config(settings.config, Config) if settings.config else Config(version=1)
    names = (f"{world}/{module}" for world in worlds.list_typed_names() for module in BUILTIN_PROPOSERS)
    defaults = {name: Route(steps=[get_builtin_proposer(name)]) for name in (*names, TRAJECTORY_ROUTE)}
    if profile.demonstration and (user_config.hosted or user_config.models or settings.model_url):
        profile = Profile(version=1)
    elif profile.demonstration:
        profile, user_config = add_students(profile, user_config, defaults)
    config = user_config.model_copy(
        update={"hosted": _merge_hosted_models(profile, user_config), "routes": {}}
    )
    known_models = config.hosted_by_name.keys() | config.models.keys()

    for name, route in user_config.routes.items():
        check_route(name, route, defaults, known_models)
    inherited = {name: route for name, route in profile.routes.items() if name not in user_config.routes}
    routes = (
        defaults
        | {name: remove_unavailable_models(route, known_models) for name, route in inherited.items()}
        | user_config.routes
    )
    notices = [
        *filter(None, [profile.demonstration]),
        *iter_route_notices(profile, inherited, routes, known_models),
    ]
    episodes = merge_episodes_config(profile.episodes, user_config.episodes, known_models)
    vision = resolve_vision_config(profile, user_config, known_models, settings)
    if vision and "vision" not in user_config.model_fields_set:
        notices += _iter_vision_notices(profile, vision)
    config = config.model_copy(update={"routes": routes, "episodes": episodes, "vision": vision})
    if settings.model_url or settings.model:
        config = _prepend_model_step(config, settings)
    check_episodes(config)
    in_use = [model for model in config.hosted if config.used_model_names.intersection(model.served_names)]
    unused_names = [
        *(model.name for model in user_config.hosted if model not in in_use),
        *user_config.models.keys() - config.used_model_names,
    ]
    notices += [
        f"No route uses the model {name!r}, so it is neither started nor checked." for name in unused_names
    ]
    return EffectiveConfig(config.model_copy(update={"hosted": in_use}), notices)


def _merge_hosted_models(profile: Profile, user_config: Config) -> list[HostedModel]:
    overridden_names = user_config.hosted_by_name.keys() | user_config.models.keys()
    models = {model.name: model for model in profile.hosted}
    for name, weights in user_config.weights.items():
        if not (unpublished := profile.awaited.get(name)) or not (
            unpublished.hosted or unpublished.adapter_of
        ):
            hostable = [key for key, entry in profile.awaited.items() if entry.hosted or entry.adapter_of]
            raise create_field_error(
                f"weights.{name}", format_unknown_name("model of this profile", name, hostable)
            )
        if unpublished.adapter_of:
            base = models[unpublished.adapter_of]
            models[base.name] = base.model_copy(
                update={"adapters": base.adapters | {name: Adapter(weights=weights)}}
            )
        else:
            models[name] = HostedModel(name=name, weights=weights, **unpublished.hosted or {})
    kept = (model for model in models.values() if model.name not in overridden_names)
    return user_config.hosted + [
        model.model_copy(
            update={"adapters": {n: a for n, a in model.adapters.items() if n not in overridden_names}}
        )
        for model in kept
    ]


def _iter_vision_notices(profile: Profile, vision: VisionConfig) -> Iterator[str]:
    if profile.vision and vision.model[0] in profile.vision.model:
        yield from filter(None, [profile.vision_demonstration])
        for model in (model for model in profile.vision.model if model not in vision.model):
            recipe = profile.awaited[model].recipe
            yield f"vision: {model!r} is missing, so {vision.model[0]!r}, without it, serves. {recipe}"


def _prepend_model_step(config: Config, settings: Settings) -> Config:
    if not (settings.model_url and settings.model):
        raise create_field_error(
            "model_url" if settings.model else "model", "set both --model-url and --model"
        )
    remote = RemoteModel(url=settings.model_url, model=settings.model, api_key_env="GROUNDPLAN_MODEL_API_KEY")
    routes = {}
    for name, route in config.routes.items():
        step = ModelStep(
            model=[settings.model], refine=Refine(), repair=route.rules and name.endswith("/actions")
        )
        routes[name] = route.model_copy(update={"steps": [step, *route.steps]})
    models, episodes = config.models | {settings.model: remote}, add_default_policies(settings.model, config)
    return config.model_copy(update={"models": models, "routes": routes, "episodes": episodes})
