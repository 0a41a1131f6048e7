"""`groundplan distill`."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from groundplan.config.options import create_option
from groundplan.errors import Unavailable, create_field_error
from groundplan_cli.app import register_command

_SUMMARY_KEYS = ("before", "blind", "sparse", "after", "test")


@register_command("distill")
def distill_student(
    recipes: Annotated[
        list[Path],
        typer.Argument(
            help="YAML files, or recipes of ours, such as cpu-virtualhome-actions or cpu-students."
        ),
    ],
    output: Annotated[
        Path | None,
        create_option(
            "output",
            "The directory for the results. For several recipes, by default that of --profile cpu.",
            "-o",
        ),
    ] = None,
    overrides: Annotated[
        list[str] | None, create_option("set", "Change a field of the recipe, as in stages.0.epochs=2.")
    ] = None,
    retrain: Annotated[
        bool, create_option("retrain", "Replace weights that were trained on other examples or settings.")
    ] = False,
) -> None:
    """Train a student model from each recipe. After an interruption, the same command resumes the run."""
    from groundplan.config.profiles.vision import has_vision_extra
    from groundplan_training.common import recipe_files

    loaded_recipes = recipe_files.load_recipes(recipes, overrides or ())
    loaded_recipe = loaded_recipes[0]
    if loaded_recipe.kind == "vision" and not (find_spec("trl") and has_vision_extra()):
        raise Unavailable("this recipe needs the extras `train` and `vision`: pip install '.[train,vision]'")
    if loaded_recipe.kind == "eureka" and not (find_spec("trl") and find_spec("stable_baselines3")):
        raise Unavailable(
            "this recipe needs the extras `train` and `control`: pip install '.[train,control]'"
        )
    if not find_spec("trl"):
        raise Unavailable("distilling needs the extra `train`: pip install '.[train]'")
    if len(loaded_recipes) > 1:
        _distill_students(loaded_recipes, output, retrain)
        return
    if output is None:
        raise create_field_error("--output", "is required for a single recipe")
    report = recipe_files.run_pipeline(loaded_recipe, output, retrain=retrain)
    advice = f"See {output / 'report.html'}. Serve it: groundplan serve --config {output / 'serve.yaml'}"
    typer.echo(f"Wrote {report['weights']}" if loaded_recipe.kind == "tagger" else advice, err=True)
    typer.echo(json.dumps(_summarize_report(report)))


def _distill_students(recipes: list[Any], output: Path | None, retrain: bool) -> None:
    from groundplan.config.profiles.students import get_students_directory
    from groundplan_training.text.students import distill_students

    directory = output or get_students_directory()
    reports = distill_students(recipes, directory, retrain=retrain)
    option = f"--config {directory / 'serve.yaml'}" if output else "--profile cpu"
    typer.echo(f"See {directory / '*' / 'report.html'}. Serve them: groundplan serve {option}", err=True)
    typer.echo(json.dumps({name: _summarize_report(report) for name, report in reports.items()}))


def _summarize_report(report: dict[str, Any]) -> dict[str, Any]:
    return {name: report[name] for name in _SUMMARY_KEYS if name in report}
