"""The official scores of the students of `groundplan distill cpu-students`, served through Ray Serve."""

from pathlib import Path
from typing import Annotated, Any

import typer

from groundplan.config.options import create_option


def run_benchmark(
    directory: Annotated[Path, typer.Argument(help="The output of `groundplan distill`, for text recipes.")],
    routes: Annotated[list[str] | None, create_option("route", "Score only this route (all).")] = None,
    sample: Annotated[
        int | None, create_option("sample", "Score a fixed sample of this many tasks per test (all).", min=1)
    ] = None,
) -> dict[str, Any]:
    """Report each student's official score without fallback or repair, and the length of its prompts."""
    from groundplan_benchmarks.inference.student_scores import score_students

    return score_students(directory, routes or (), sample)
