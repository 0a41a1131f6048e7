"""Selects the vision model: from the user's config, the profile or the command line."""

from collections.abc import Collection
from importlib.util import find_spec

from groundplan.config.schema import Config
from groundplan.config.settings import Settings
from groundplan.config.vision import VisionConfig
from groundplan.errors import create_field_error, format_unknown_name


def has_vision_extra() -> bool:
    """Return whether the `vision` extra is installed.

    Pillow alone is insufficient, since vLLM and other packages depend on it.
    """
    return all(map(find_spec, ("PIL", "av")))


def resolve_vision_config(
    profile: Config, user: Config, known_models: Collection[str], settings: Settings
) -> VisionConfig | None:
    """Return the effective `vision` section from `user`, `profile` or `settings`, in that order, or None.

    `vision: null` in the user's file disables vision.
    """
    if "vision" in user.model_fields_set:
        for name in user.vision.model if user.vision else ():
            if name not in known_models and name != settings.model:
                raise create_field_error("vision.model", format_unknown_name("model", name, known_models))
        return user.vision
    if profile.vision and _is_vision_enabled(profile.vision, user, settings):
        return profile.vision.model_copy(
            update={"model": [n for n in profile.vision.model if n in known_models]}
        )
    if settings.vision and not settings.model:
        raise create_field_error(
            "vision",
            "the profile hosts no vision model here: choose `gpu`, or `cpu` with no model of your own, "
            "or name one in the config's `vision` section",
        )
    return VisionConfig(model=[settings.model]) if settings.model else None


def _is_vision_enabled(section: VisionConfig, user: Config, settings: Settings) -> bool:
    if settings.vision is not None:
        return settings.vision
    # Locally installed packages do not indicate what a remote cluster hosts.
    return bool(user.weights.keys() & section.model) or (not settings.hosted_url and has_vision_extra())
