"""Robotouille's tasks on groundplan's implementation of its rules, through the episode API."""

from pathlib import Path
from random import Random
from typing import Annotated, Any

import typer

from groundplan.config.options import ConfigFile, Url, create_option
from groundplan.worlds.robotouille.simulator import load_kitchens
from groundplan_benchmarks.harness.episodes import run_episodes
from groundplan_benchmarks.harness.options import Failures, LimitFactor, Policy, Seed


def run_benchmark(
    folder: Annotated[Path, typer.Argument(help="Searched for task files at any depth.", exists=True)],
    sample: Annotated[
        int | None, create_option("sample", "Run only this many tasks, sampled with --seed.", min=1)
    ] = None,
    text_goals: Annotated[
        bool, create_option("text_goals", "Tell the agent only each goal's description.")
    ] = False,
    url: Url = None,
    config: ConfigFile = None,
    policy: Policy = None,
    failures: Failures = 0.0,
    limit_factor: LimitFactor = 1,
    seed: Seed = 0,
) -> dict[str, Any]:
    """Report the percentage of tasks whose goal is reached within their step limit."""
    kitchens = load_kitchens(folder)
    if sample and sample < len(kitchens):
        kitchens = Random(seed).sample(kitchens, sample)
    for kitchen in kitchens if text_goals else ():
        kitchen.goal = kitchen.description
    return run_episodes(
        kitchens,
        url=url,
        config=config,
        policy=policy,
        failures=failures,
        limit_factor=limit_factor,
        seed=seed,
    )
