"""Stage 4: the report and model card of a text student."""

from typing import Any

from groundplan_training.common.report import write_report_files
from groundplan_training.text.recipe import Recipe
from groundplan_training.text.run_paths import TextRunPaths


def write_report(run_paths: TextRunPaths, **results: Any) -> dict[str, Any]:
    """Write the report files and model card of a text student under `run_paths` from `results`, and return
    the report.
    """
    return write_report_files(run_paths, __package__, _format_card_body(run_paths.recipe, results), results)


def _format_card_body(recipe: Recipe, report: dict[str, Any]) -> str:
    test = report["test"]
    base_score = "" if report["before"] is None else f", and its base {report['before']:.1f},"
    overlap_note = ""
    if test["worded_as_in_training"] and not test["seen"]:
        overlap_note = (
            f" Yet {test['worded_as_in_training']} prompts come out worded exactly like a training task."
        )
    labels = {
        "gold": "gold labels",
        "planner": "the planner's labels",
        "teacher": "model-labelled by a teacher",
        None: "no labels",
    }
    sources = "\n".join(
        f"- `{source.route}`: {'your own' if source.is_file else source.tasks} tasks, {labels[source.labels]}"
        for source in recipe.sources
    )
    return f"""\
It answers groundplan's `{recipe.prompt}` prompts and nothing else.
It makes mistakes, so let the world's rules check what it proposes before a robot acts.

## Result

On `{test["route"]}` it scores {report["after"]:.1f}{base_score} out of 100.
Method: {test["method"]} ({test["cases"]} cases).
The labels of these tasks were {"seen" if test["seen"] else "unseen"} in training.{overlap_note}

## Data

{sum(report["data"]["examples"].values())} examples, {report["data"]["tokens"]} tokens.

{sources}

Benchmark tasks, and the houses of generated ones, come from the Embodied Agent Interface
(Li et al., MIT licence).
"""
