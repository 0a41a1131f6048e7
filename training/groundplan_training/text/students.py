"""Trains several text students, and writes one config that serves them all."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from groundplan.config.schema import Config, ModelStep, Refine, get_builtin_proposer
from groundplan.errors import InvalidRequest, Unavailable
from groundplan.hosting import Weights
from groundplan_services.weights import list_tensor_files, open_weights
from groundplan_training.common.recipe import BaseRecipe
from groundplan_training.common.recipe_files import load_saved_recipe, read_run_file, run_pipeline
from groundplan_training.common.run_directory import lock_directory, write_with_backup
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.text.recipe import VERIFIABLE_MODULES, Recipe
from groundplan_training.text.run_paths import TextRunPaths
from groundplan_training.text.serving import build_text_hosting_section, load_serve_config

_SHARED_DEPLOYMENT = "students"
# The planner answers sooner than one more round of a student and its evaluator.
_MAX_ROUNDS = 2
# Bounds of a pruned student's hosted `context`: the start-up self-test must fit, and so must any base model.
_MIN_CONTEXT_LENGTH, _MAX_CONTEXT_LENGTH = 160, 2048
_log = logging.getLogger(__name__)


def distill_students(
    recipes: Sequence[BaseRecipe], output_directory: Path, *, retrain: bool = False
) -> dict[str, dict[str, Any]]:
    """Train each of `recipes` in the subdirectory of `output_directory` that has its name, and write
    serve.yaml. Return the reports by name.

    A completed run of the same recipe is skipped, unless `retrain` is true.

    Raises:
        InvalidRequest: The recipes cannot share one config, another run holds the lock, or a run fails.
    """
    runs = [RunPaths(output_directory.absolute() / r.name, r) for r in _require_compatible_recipes(recipes)]
    output_directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(output_directory):
        for number, run in enumerate(runs, start=1):
            _require_intact_weights(run)
            if retrain or not _is_complete(run):
                _log.warning("Student %d of %d: %s", number, len(runs), run.recipe.name)
                run_pipeline(run.recipe, run.root, retrain=retrain)
        write_with_backup(output_directory / "serve.yaml", format_combined_config(runs))
        return {run.recipe.name: read_run_file(run.root / "report.json") for run in runs}


def format_combined_config(runs: Sequence[TextRunPaths]) -> str:
    """Return the serve.yaml for the parent directory of the completed `runs`.

    The first run on a route answers it, unless it was trained on verdicts and another was not. A further run
    that was trained on verdicts is the evaluator. The built-in proposer is the fallback.
    """
    runs = sorted(runs, key=lambda run: bool(run.recipe.get_routes("verdicts")))
    configs = [load_serve_config(run) for run in runs]
    steps: dict[str, ModelStep] = {}
    answering_runs: dict[str, TextRunPaths] = {}
    for run, config in zip(runs, configs, strict=True):
        for route, step in _iter_student_steps(run.recipe, config):
            if route not in steps:
                steps[route], answering_runs[route] = step, run
            elif step.refine and route in run.recipe.get_routes("verdicts"):
                steps[route] = steps[route].model_copy(
                    update={"refine": _add_second_opinion(step.refine, run.recipe, route)}
                )
    document = {
        "version": 1,
        "hosted": [_build_hosted_entry(run) for run in runs],
        "models": {
            name: model.model_dump(mode="json", exclude_unset=True)
            for config in configs
            for name, model in config.models.items()
        },
        "routes": {route: _build_route(route, step, answering_runs[route]) for route, step in steps.items()},
        "templates": runs[0].recipe.templates and f"./{runs[0].root.name}/templates",
        **runs[0].recipe.model_dump(include={"separator"}, exclude_defaults=True),
    }
    return yaml.safe_dump({name: value for name, value in document.items() if value}, sort_keys=False)


def _require_compatible_recipes(recipes: Sequence[BaseRecipe]) -> list[Recipe]:
    text_recipes: list[Recipe] = []
    for recipe in recipes:
        if not isinstance(recipe, Recipe):
            raise InvalidRequest(f"{recipe.name} is a {recipe.kind} recipe; distill it by itself")
        if "/" in recipe.name or any(other.name == recipe.name for other in text_recipes):
            raise InvalidRequest(f"name={recipe.name} must be unique and have no slash: it names a directory")
        text_recipes.append(recipe)
    for field in ("templates", "separator"):
        if len({getattr(recipe, field) for recipe in text_recipes}) > 1:
            raise InvalidRequest(f"the recipes differ in `{field}`, of which a config has only one")
    teachers = {r.teacher.model_dump_json() for r in text_recipes if r.teacher and _serves_teacher(r)}
    if len(teachers) > 1:
        raise InvalidRequest("the evaluators differ in `teacher`, of which a config has only one")
    return text_recipes


def _serves_teacher(recipe: Recipe) -> bool:
    return not set(recipe.get_routes("verdicts")).issubset(recipe.get_routes("answers"))


def _is_complete(run: TextRunPaths) -> bool:
    """Return whether `run` has a report of its recipe, which reads no local file that may have changed."""
    recipe = run.recipe
    if recipe.templates or Path(recipe.base).is_dir() or any(source.is_file for source in recipe.sources):
        return False
    try:
        read_run_file(run.root / "report.json")
        load_serve_config(run)
        is_current = load_saved_recipe(run.root) == recipe
    except InvalidRequest:
        return False
    return is_current and run.weights_directory.exists() and run.examples_path.exists()


def _require_intact_weights(run: TextRunPaths) -> None:
    """Raise InvalidRequest if `run` has damaged weights, which would count as a completed stage."""
    if run.weights_directory.exists():
        try:
            with open_weights(Weights(weights=str(run.weights_directory))) as source:
                list_tensor_files(source)
        except Unavailable as error:
            raise InvalidRequest(f"{error.detail}; delete that directory to train it again") from None


def _iter_student_steps(recipe: Recipe, config: Config) -> Iterator[tuple[str, ModelStep]]:
    for route in dict.fromkeys(recipe.get_routes("answers") + recipe.get_routes("verdicts")):
        yield route, config.routes[route].model_steps[0]


def _add_second_opinion(refine: Refine, recipe: Recipe, route: str) -> Refine:
    """Return `refine` with the confidence filter, if the evaluator of `recipe` also answers `route`."""
    can_answer = route in recipe.get_routes("answers")
    return refine.model_copy(update={"second_opinion": recipe.name}) if can_answer else refine


def _build_hosted_entry(run: TextRunPaths) -> dict[str, Any]:
    """Return the `hosted` entry of `run`. Pruned models share one process, unless the recipe configures their
    hosting: a process takes far more memory and start-up time than their weights.
    """
    (entry,) = build_text_hosting_section(run, f"./{run.root.name}")["hosted"]
    if not run.recipe.shrink or run.recipe.serve.hosted:
        return dict(entry)
    # A prompt far longer than any in training is refused at once, instead of answered slowly and wrongly.
    context_length = max(2 * run.recipe.context, _MIN_CONTEXT_LENGTH)
    limit = {"context": context_length} if context_length <= _MAX_CONTEXT_LENGTH else {}
    return dict(entry) | {"deployment": _SHARED_DEPLOYMENT} | limit


def _build_route(route: str, step: ModelStep, run: TextRunPaths) -> list[Any]:
    fields = step.model_dump(mode="json", exclude_unset=True)
    if step.refine and step.refine.retry == "permutation":
        fields["refine"]["rounds"] = min(step.refine.rounds, _MAX_ROUNDS)
    if route.partition("/")[2] in VERIFIABLE_MODULES:
        # Benchmark prompts teach a student to leave containers open.
        fields.setdefault("cleanup", True)
    if route.endswith("/actions"):
        fields.setdefault("repair", True)
    elif route.endswith("/goals"):
        # No rule can detect wrong goals, and the parser understands typed instructions better.
        fields.setdefault("benchmark_only", True)
        if run.recipe.shrink and all(source.tasks == "benchmark" for source in run.recipe.sources):
            # A pruned model only memorizes so few tasks.
            fields.setdefault("known_prompts", f"./{run.examples_path.relative_to(run.root.parent)}")
    return [fields, get_builtin_proposer(route)]
