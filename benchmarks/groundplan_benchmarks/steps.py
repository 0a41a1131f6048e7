"""Ablation: what voting, the learned evaluator, the confidence filter and the world model each add to a
student model.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from groundplan.config.options import create_option
from groundplan_benchmarks.harness.options import Seed, Tasks


def run_benchmark(
    run_directory: Annotated[Path, typer.Argument(help="The output of `groundplan distill`.")],
    second_opinion: Annotated[
        Path | None,
        create_option("second_opinion", "Another student's run directory, for the confidence filter."),
    ] = None,
    tasks: Tasks = 200,
    seed: Seed = 0,
    evaluator: Annotated[
        Path | None,
        create_option("evaluator", "The evaluator's run directory (the student's, if it is one)."),
    ] = None,
    only: Annotated[str, create_option("only", "The strategies to run, separated by commas (all).")] = "",
) -> dict[str, Any]:
    """Report, for each pipeline step around a student model, the fraction of new tasks whose answer the world
    model accepts.
    """
    from groundplan_benchmarks.inference.ablation import AblationRuns, run_ablation
    from groundplan_training.text.run_paths import open_text_run

    runs = AblationRuns(
        open_text_run(run_directory),
        *(open_text_run(path) if path else None for path in (evaluator, second_opinion)),
    )
    return run_ablation(runs, tasks, seed, [name.strip() for name in only.split(",") if name.strip()])
