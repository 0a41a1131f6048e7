"""Reads a profile or a user's config file."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from groundplan.config.episodes import EpisodesConfig, RetentionConfig
from groundplan.config.memory import MemoryConfig
from groundplan.config.policies import ModelPolicyConfig
from groundplan.config.schema import (
    Config,
    Domain,
    ModelStep,
    PlannerLimits,
    Refine,
    RemoteModel,
    Route,
    Vote,
)
from groundplan.config.section import Section
from groundplan.config.vision import VisionConfig
from groundplan.hosting import HostedModel, ModelName
from groundplan.io.yaml_files import read_yaml, validate_file_content

C = TypeVar("C", bound=Config)


class UnpublishedModel(Section):
    """A profile's model that has no published weights. `recipe` says how to obtain it."""

    recipe: str
    hosted: dict[str, Any] | None = None
    adapter_of: ModelName | None = None


class Profile(Config):
    """A built-in config, with its unpublished models and startup notices."""

    awaited: dict[ModelName, UnpublishedModel] = Field({})
    demonstration: str | None = Field(None, description="Startup notice. A user's model disables the demo.")
    vision_demonstration: str | None = Field(None, description="Notice if the profile's vision model serves.")


def read_config(path: Path, schema: type[C]) -> C:
    """Return the YAML file `path` validated against `schema`.

    Relative paths in it are resolved against its directory.
    """
    sections = (HostedModel, RemoteModel, Route, ModelStep, Refine, Vote, Domain, PlannerLimits, VisionConfig)
    config = validate_file_content(
        path,
        read_yaml(path),
        schema,
        (*sections, EpisodesConfig, RetentionConfig, MemoryConfig, ModelPolicyConfig),
    )

    def resolve_weights_path(weights: str) -> str:
        directory = path.parent / Path(weights).expanduser()
        return str(directory.absolute()) if directory.is_dir() else weights

    def resolve_model_paths(model: HostedModel) -> HostedModel:
        adapters = {
            n: a.model_copy(update={"weights": resolve_weights_path(a.weights)})
            for n, a in model.adapters.items()
        }
        return model.model_copy(update={"weights": resolve_weights_path(model.weights), "adapters": adapters})

    memory = config.episodes.memory
    if memory.folder:
        memory = memory.model_copy(update={"folder": path.parent / memory.folder.expanduser()})
        config = config.model_copy(update={"episodes": config.episodes.model_copy(update={"memory": memory})})
    policies = {task: path.parent / file.expanduser() for task, file in config.control.policies.items()}
    return config.model_copy(
        update={
            "control": config.control.model_copy(update={"policies": policies}),
            "hosted": [resolve_model_paths(model) for model in config.hosted],
            "weights": {name: resolve_weights_path(weights) for name, weights in config.weights.items()},
            "templates": config.templates and path.parent / config.templates.expanduser(),
        }
    )
