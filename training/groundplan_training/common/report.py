"""Writes report.json, report.html and the model card of a fine-tuned student."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from markupsafe import Markup

from groundplan.io.atomic_writes import write_atomically
from groundplan.pages import render_page
from groundplan_training.common.recipe import FinetuneRecipe
from groundplan_training.common.run_paths import RunPaths

_WIDTH, _HEIGHT = 600, 180


class Curve(NamedTuple):
    """A training curve: its SVG polyline `points`, its highest and last values, and its step count."""

    title: str
    points: str
    highest: float
    last: float
    steps: int


def write_report_files(
    run_paths: RunPaths[FinetuneRecipe], package: str, card: str, results: dict[str, Any]
) -> dict[str, Any]:
    """Write report.json, report.html and the model card under `run_paths` from `results`, and return the
    report.

    `package` contains the report.html template, and `card` is the student-specific text of the model card.
    """
    report = {"version": 1, "name": run_paths.recipe.name, "base": run_paths.recipe.base, **results}
    curves = [
        _build_curve(number, stage) for number, stage in enumerate(report["stages"], start=1) if stage["log"]
    ]
    curves_html = render_page(__package__, "curves.html", curves=curves, width=_WIDTH, height=_HEIGHT)
    for path, text in (
        (run_paths.weights_directory / "README.md", _format_model_card(run_paths.recipe, card)),
        (
            run_paths.root / "report.html",
            render_page(package, "report.html", **report, curves=Markup(curves_html)),
        ),
        (run_paths.root / "report.json", json.dumps(report, indent=1)),
    ):
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(text, "utf-8")
    return report


def _build_curve(number: int, stage: dict[str, Any]) -> Curve:
    """Return the loss curve of `stage`, or its reward curve for GRPO, whose loss stays near zero."""
    name, log = "reward" if stage["objective"] == "grpo" else "loss", stage["log"]
    highest, steps = max(entry[name] for entry in log) or 1, log[-1]["step"]
    points = (f"{e['step'] / steps * _WIDTH:.1f},{(1 - e[name] / highest) * _HEIGHT:.1f}" for e in log)
    return Curve(
        f"Stage {number}, {stage['objective']}: {name}", " ".join(points), highest, log[-1][name], steps
    )


def _format_model_card(recipe: FinetuneRecipe, text: str) -> str:
    header = {"library_name": "peft" if recipe.lora else "transformers"}
    if (base := Path(recipe.base)).is_absolute():  # The hub rejects a card whose base is a path.
        base_name = base.name
    else:
        base_name = header["base_model"] = recipe.base
    description = "A LoRA adapter for" if recipe.lora else "A finetune of"
    if recipe.shrink:
        description = (
            f"A pruned finetune, with a vocabulary of its own, of the first {recipe.shrink.layers} layers of"
        )
    settings = recipe.model_dump(
        mode="json", include={"shrink", "lora", "context", "seed", "stages"}, exclude_none=True
    )
    return f"""\
---
{yaml.safe_dump(header)}---
# {recipe.name}

{description} {base_name}, made by `groundplan distill`. The base model's licence applies.
Serve it from the parent directory, with `groundplan serve --config serve.yaml`.

{text}
## Settings

```yaml
{yaml.safe_dump(settings, sort_keys=False)}```
"""
