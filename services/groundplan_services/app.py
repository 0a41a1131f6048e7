"""The Ray Serve application: a router in front of one deployment for each base model."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from ray import serve

from groundplan.hosting import HostedModel, group_by_deployment, require_distinct_names
from groundplan_services.deployment.replica import ChatReplica, GraphReplica
from groundplan_services.deployment.router import Router, get_deployment_name

_LOGGING = {"log_level": "WARNING", "enable_access_log": False}
# so that rejections and health probes never queue behind admitted requests
_SPARE_ROUTER_SLOTS = 1000


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    hosted: list[HostedModel] = Field(min_length=1)


def build(args: Mapping[str, Any]) -> serve.Application:
    """Return the Serve application for `args`, which is `{"hosted": [...]}`.

    This is the `import_path` of Serve configs.
    """
    return create_application(_Arguments.model_validate(args).hosted)


def create_application(hosted: Sequence[HostedModel], start_attempts: int = 3) -> serve.Application:
    """Return the router bound to the deployments of the models in `hosted`.

    Serve tries each replica's constructor up to `start_attempts` times.
    """
    require_distinct_names(hosted)
    deployments: dict[str, serve.Application] = {}
    for models in group_by_deployment(hosted):
        deployment = serve.deployment(GraphReplica if models[0].engine == "graph" else ChatReplica).options(
            max_constructor_retry_count=start_attempts, **build_deployment_options(*models)
        )
        deployments |= dict.fromkeys((model.name for model in models), deployment.bind(*models))
    router = serve.deployment(serve.ingress()(Router)).options(
        name="router",
        ray_actor_options={"num_cpus": 0},
        max_ongoing_requests=sum(model.capacity for model in hosted) + _SPARE_ROUTER_SLOTS,
        logging_config=_LOGGING,
    )
    bound: serve.Application = router.bind(list(hosted), deployments)
    return bound


def build_deployment_options(model: HostedModel, *others: HostedModel) -> dict[str, Any]:
    """Return the options of the Serve deployment of `model` and `others`: resources, health checks, and
    replica count or autoscaling.
    """
    options: dict[str, Any] = {
        "name": get_deployment_name(model),
        "ray_actor_options": {"num_cpus": model.threads or 1, "num_gpus": model.gpu},
        "max_ongoing_requests": sum(each.max_running for each in (model, *others)),
        "health_check_period_s": 5,
        "health_check_timeout_s": 60,
        "logging_config": _LOGGING,
    }
    if model.min_replicas == model.max_replicas:
        return options | {"num_replicas": model.min_replicas}
    autoscaling = {
        "min_replicas": model.min_replicas,
        "max_replicas": model.max_replicas,
        "target_ongoing_requests": 0.75 * model.max_running,
        "look_back_period_s": 15,
        "upscale_delay_s": 5,
        "downscale_delay_s": 600,  # a replica is slow to start again
    }
    return options | {"autoscaling_config": autoscaling}
