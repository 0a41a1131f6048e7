"""The instruction parser on wording that people use."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from groundplan.config.options import create_option
from groundplan_benchmarks.instructions.alfred import run_alfred_annotations
from groundplan_benchmarks.instructions.outcomes import summarize_outcomes
from groundplan_benchmarks.instructions.pddl import PDDL_SPLITS, run_pddl_cases
from groundplan_benchmarks.instructions.spoken import run_spoken_cases
from groundplan_benchmarks.instructions.wah import Split, run_wah_tasks

_NOISY_COPY_COUNT = 10


def run_benchmark(
    wah: Annotated[
        Path | None,
        create_option("wah", "A WAH-NL task file, as JSON or JSON compressed with xz.", exists=True),
    ] = None,
    split: Annotated[
        Split, create_option("split", "The WAH-NL tasks to run. Every third one is held out.")
    ] = Split.ALL,
    pddl: Annotated[
        Path | None,
        create_option("pddl", "A directory with the `pddl` and `robot-pddl` domains.", exists=True),
    ] = None,
    alfworld: Annotated[
        Path | None,
        create_option("alfworld", "A directory with ALFWorld's games and index.json.", exists=True),
    ] = None,
) -> dict[str, Any]:
    """Report how many instructions get the right goals, the wrong goals or a refusal."""
    results = {
        "spoken": summarize_outcomes(run_spoken_cases()),
        "spoken_with_noise": summarize_outcomes(run_spoken_cases(_NOISY_COPY_COUNT)),
    }
    if find_spec("fast_downward"):
        for name in PDDL_SPLITS:
            results[f"pddl_{name}"] = summarize_outcomes(run_pddl_cases(name, pddl))
    if alfworld:
        for name in ("valid_seen", "valid_unseen"):
            results[f"alfred_{name}"] = summarize_outcomes(run_alfred_annotations(alfworld, name))
            outcomes = run_alfred_annotations(alfworld, name, uses_game_sentences=True)
            results[f"alfworld_{name}"] = summarize_outcomes(outcomes)
    if wah:
        results["wah"] = summarize_outcomes(run_wah_tasks(wah, split))
    return results
