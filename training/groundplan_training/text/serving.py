"""Builds serve.yaml, which serves a student with no fallback on the routes that it was trained on."""

from typing import Any

import yaml

from groundplan.config.schema import Config, RemoteModel, Route
from groundplan_training.common.serving import build_hosting_section, load_config_file, parse_serve_yaml
from groundplan_training.common.teacher import TEACHER
from groundplan_training.text.run_paths import TextRunPaths

_PER_ACTION_QUEUE_LENGTH = 512  # One request makes up to 16 concurrent calls.


def build_text_hosting_section(run_paths: TextRunPaths, run_directory: str = ".") -> dict[str, Any]:
    """Return the result of `build_hosting_section`, with a longer queue for a `per_action` student."""
    section = build_hosting_section(run_paths, run_directory)
    if run_paths.recipe.per_action:
        section["hosted"][0].setdefault("max_queued", _PER_ACTION_QUEUE_LENGTH)
    return section


def format_serve_yaml(run_paths: TextRunPaths, max_tokens: int) -> str:
    """Return the text of serve.yaml for the run at `run_paths`, with the student limited to `max_tokens` per
    completion.
    """
    recipe = run_paths.recipe
    document: dict[str, Any] = build_text_hosting_section(run_paths) | {"routes": {}}
    for route in recipe.get_routes("answers") + recipe.get_routes("verdicts"):
        step: dict[str, Any] = {"model": recipe.name, "prompt": recipe.prompt, "max_tokens": max_tokens}
        if route not in recipe.get_routes("answers") and recipe.teacher:
            remote = recipe.teacher.model_dump(
                mode="json", include=set(RemoteModel.model_fields), exclude_unset=True
            )
            document["models"] = {TEACHER: remote}
            limit = recipe.teacher.model_dump(include={"max_tokens"}, exclude_unset=True)
            step = {"model": TEACHER, "prompt": recipe.prompt, **limit}
        if recipe.per_action and route.endswith("/transitions"):
            step["per_action"] = True
        if is_evaluator := route in recipe.get_routes("verdicts"):
            step["refine"] = {"evaluator": recipe.name}
        step |= recipe.serve.step if route == recipe.test.route else {}
        # With `rules` enabled, an evaluator would only receive answers that are already valid.
        document["routes"][route] = {"rules": not is_evaluator, "steps": [step]}
    if recipe.templates:
        document["templates"] = "./templates"
    document |= recipe.model_dump(include={"separator"}, exclude_defaults=True)
    return yaml.safe_dump(document, sort_keys=False)


def build_serve_config(run_paths: TextRunPaths, max_tokens: int) -> Config:
    """Return the parsed result of `format_serve_yaml(run_paths, max_tokens)`."""
    return parse_serve_yaml(format_serve_yaml(run_paths, max_tokens))


def build_model_only_route(route: Route) -> Route:
    """Return the model steps of `route` without rule-based selection, repair, cleanup, few-shot examples
    or `known_prompts`, for evaluation.
    """
    disabled_options = {"repair": False, "cleanup": False, "examples": 0, "known_prompts": None}
    return Route(steps=[step.model_copy(update=disabled_options) for step in route.model_steps], rules=False)


def load_serve_config(run_paths: TextRunPaths) -> Config:
    """Return the config in the serve.yaml of the completed run at `run_paths`."""
    return load_config_file(run_paths.root / "serve.yaml")
