"""Builds the Ray Serve config that deploys the hosted models on a Ray cluster."""

from collections.abc import Sequence
from typing import Any

from groundplan.hosting import HostedModel, require_distinct_names
from groundplan_services.privacy import EVERYWHERE

APPLICATION_NAME = "groundplan"

# By default Serve spreads replicas, which can put a small model on every GPU and leave no entire GPU for a
# large one. Packing schedules the largest first, each on the most utilized node with enough capacity.
CONTROLLER_SETTINGS = {"RAY_SERVE_USE_PACK_SCHEDULING_STRATEGY": "1"}


def build_serve_config(hosted: Sequence[HostedModel]) -> dict[str, Any]:
    """Return the config that deploys the `hosted` models, for `serve deploy` or KubeRay's `serveConfigV2`."""
    require_distinct_names(hosted)
    return {
        "controller_options": {"runtime_env": {"env_vars": CONTROLLER_SETTINGS | EVERYWHERE}},
        "applications": [
            {
                "name": APPLICATION_NAME,
                "route_prefix": "/",
                "import_path": "groundplan_services.app:build",
                "args": {"hosted": [model.model_dump(mode="json") for model in hosted]},
                "runtime_env": {"env_vars": dict(EVERYWHERE)},
            }
        ],
    }
