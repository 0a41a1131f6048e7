"""Report and model card of a vision student."""

from typing import Any

from groundplan_training.common.report import write_report_files
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.vision.recipe import VisionRecipe

_ORIGIN_DESCRIPTIONS = {
    "simulator": "the simulator's",
    "recording": "from your recordings",
    "model": "model-labelled",
}


def write_report(run_paths: RunPaths[VisionRecipe], **results: Any) -> dict[str, Any]:
    """Write the report files and model card of a vision student under `run_paths` from `results`, and return
    the report.
    """
    test, data = results["test"], results["data"]
    labels = ", ".join(f"{count} {_ORIGIN_DESCRIPTIONS[origin]}" for origin, count in data["labels"].items())
    credit = "Simulated episodes come from Meta-World (Yu et al., MIT licence).\n"
    card = f"""\
It answers questions like those that it was taught, on frames from cameras like those that it was taught on.
No rule checks its answers.

## Result

It scores {results["after"]:.1f} out of 100, its base {results["before"]:.1f},
and the best guess that ignores the frames {results["blind"]:.1f},
on {test["cases"]} balanced questions from {test["episodes"]} unseen episodes.
These figures come from this run's own data, and cannot be compared with any paper's.

## Data

{sum(data["examples"].values())} questions from {data["episodes"]} episodes. Labels: {labels}.
{credit if "simulator" in data["labels"] else ""}"""
    return write_report_files(run_paths, __package__, card, results)
