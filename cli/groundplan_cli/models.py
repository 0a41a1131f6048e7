"""Starts, downloads and describes the models that a config hosts."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import yaml

from groundplan.config.profiles import load_effective_config
from groundplan.config.settings import Settings
from groundplan.errors import create_field_error
from groundplan.hosting import HostedModel
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.worlds.registry import WORLDS

_log = logging.getLogger(__name__)


@contextmanager
def run_hosted_models(settings: Settings) -> Iterator[Settings]:
    """Start the hosted models of `settings` on this machine, and yield settings with their `hosted_url`.

    Nothing is started if there are no hosted models or `settings.hosted_url` is already set.
    """
    hosted = _load_hosted_models(settings)
    if not hosted or settings.hosted_url:
        yield settings
        return
    if settings.offline:
        os.environ["HF_HUB_OFFLINE"] = "1"  # read when the hub's client is imported
    from groundplan_services.local import hosting

    with hosting(hosted) as url:
        yield apply_hosted_url(url, settings)


def apply_hosted_url(url: str, settings: Settings) -> Settings:
    """Return a copy of `settings` whose `hosted_url` is `url`, with the same models.

    The default of `vision` depends on where the models run, so it is set explicitly if it would change.
    """
    updated = settings.model_copy(update={"hosted_url": url})
    original_vision, updated_vision = (
        load_effective_config(variant, WORLDS).config.vision for variant in (settings, updated)
    )
    return updated if original_vision == updated_vision else updated.model_copy(update={"vision": True})


def fetch_models(settings: Settings) -> None:
    """Download the weights of every hosted model of `settings`."""
    for model in _load_hosted_models(settings):
        from groundplan_services.weights import fetch_weights

        fetch_weights(model)


def render_cluster_config(settings: Settings) -> str:
    """Return the Ray Serve config, as YAML, for the hosted models of `settings`.

    Raises:
        InvalidRequest: No route uses a hosted model.
    """
    from groundplan_services.deployment.cluster import build_serve_config

    # Resolve the config as the cluster's gateway would, whatever extras are installed here.
    if not (hosted := _load_hosted_models(settings.model_copy(update={"hosted_url": "http://cluster"}))):
        raise create_field_error("config", "no route uses a hosted model; pass --profile or --config")
    return yaml.safe_dump(build_serve_config(hosted), sort_keys=False)


def _load_hosted_models(settings: Settings) -> list[HostedModel]:
    config, notices = load_effective_config(settings, WORLDS)
    Templates(config.templates)  # Report an invalid template before the models load.
    for notice in notices:
        _log.warning("%s", notice)
    return config.hosted
