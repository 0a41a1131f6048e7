"""Compares groundplan's route for a student model with the paper's set-up.

It uses vLLM if that is installed.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from groundplan.config.options import create_option


def run_benchmark(
    folder: Annotated[Path, typer.Argument(help="The output of `groundplan distill`, for actions.")],
    rounds: Annotated[int, create_option("rounds", "How often each side is timed (5).", min=1)] = 5,
    speculate: Annotated[
        bool, create_option("speculate", "Add vLLM's n-gram speculation to our side.")
    ] = False,
) -> dict[str, Any]:
    """Report answers per second for both set-ups, and their ratio."""
    from groundplan_benchmarks.inference.engines import get_preferred_engine
    from groundplan_benchmarks.inference.throughput import compare_throughput
    from groundplan_training.text.run_paths import open_text_run

    return compare_throughput(open_text_run(folder), get_preferred_engine(), rounds, speculate=speculate)
