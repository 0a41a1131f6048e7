"""The parts of serve.yaml that every fine-tuned student has, and its validation."""

import tempfile
from pathlib import Path
from typing import Any

from groundplan.config.profiles import load_effective_config
from groundplan.config.schema import Config
from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest, create_field_error
from groundplan.worlds.registry import WORLDS
from groundplan_training.common.recipe import FinetuneRecipe
from groundplan_training.common.run_paths import RunPaths


def build_hosting_section(run_paths: RunPaths[FinetuneRecipe], run_directory: str = ".") -> dict[str, Any]:
    """Return the `version` and `hosted` keys of serve.yaml.

    `run_directory` is the root of `run_paths` relative to serve.yaml, so that both can be moved.
    """
    recipe, weights = run_paths.recipe, f"{run_directory}/{run_paths.weights_directory.name}"
    hosted: dict[str, Any] = {"name": recipe.name, "weights": weights}
    if recipe.lora:
        hosted = {"name": f"{recipe.name}-base", "weights": recipe.base, "adapters": {recipe.name: weights}}
    return {"version": 1, "hosted": [hosted | recipe.serve.hosted]}


def parse_serve_yaml(text: str) -> Config:
    """Return the config that the service would load from `text`. Raise `InvalidRequest` if it is invalid."""
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "serve.yaml")).write_text(text)
        try:
            return load_config_file(path)
        except InvalidRequest as error:
            raise create_field_error("serve", error.detail.removeprefix(f"{path}: ")) from None


def load_config_file(path: Path) -> Config:
    """Return the config that the service would load from `path`, with no profile and no `--model-url`."""
    return load_effective_config(
        Settings(config=path, profile="embedded", model_url=None, model=None), WORLDS
    ).config
