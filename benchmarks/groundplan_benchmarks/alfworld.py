"""ALFWorld's games on TextWorld, through the episode API."""

from pathlib import Path
from typing import Annotated, Any

import typer

from groundplan.config.options import ConfigFile, Url, create_option
from groundplan.worlds.alfworld.simulator import open_games
from groundplan_benchmarks.harness.episodes import run_episodes
from groundplan_benchmarks.harness.options import Failures, LimitFactor, Policy, Seed


def run_benchmark(
    folder: Annotated[Path, typer.Argument(help="Searched for game.tw-pddl at any depth.", exists=True)],
    every: Annotated[int, create_option("every", "Play only each nth game (1).", min=1)] = 1,
    annotations: Annotated[
        Path | None,
        create_option(
            "annotations", "An index.json whose human_descriptions replace the tasks.", exists=True
        ),
    ] = None,
    url: Url = None,
    config: ConfigFile = None,
    policy: Policy = None,
    failures: Failures = 0.0,
    limit_factor: LimitFactor = 1,
    seed: Seed = 0,
) -> dict[str, Any]:
    """Report the percentage of games won within 50 steps. Needs the `alfworld` extra."""
    with open_games(folder, annotations) as games:
        return run_episodes(
            games[::every],
            url=url,
            config=config,
            policy=policy,
            failures=failures,
            limit_factor=limit_factor,
            seed=seed,
        )
