"""Generated tasks in the official VirtualHome simulator, through the episode API."""

from random import Random
from typing import Any

from groundplan.config.episodes import PLANNER
from groundplan.config.options import Url
from groundplan.eai.wheel import open_wheel
from groundplan.worlds.virtualhome.eai.episode_simulator import VirtualHomeEpisodeSimulator
from groundplan_benchmarks.harness.episodes import run_episodes
from groundplan_benchmarks.harness.options import Failures, LimitFactor, Seed, Tasks


def run_benchmark(
    tasks: Tasks = 200,
    url: Url = None,
    failures: Failures = 0.0,
    limit_factor: LimitFactor = 1,
    seed: Seed = 0,
) -> dict[str, Any]:
    """Report the percentage of tasks completed.

    Each has 3 to 7 subtasks, and a step limit of 1.5 times its first plan.
    """
    wheel = open_wheel()
    households = (
        VirtualHomeEpisodeSimulator(wheel, f"{seed}/{n}", Random(f"{seed}/{n}")) for n in range(tasks)
    )
    # The simulator lists no valid actions, so model policies cannot be used.
    return run_episodes(
        households, url=url, policy=PLANNER, failures=failures, limit_factor=limit_factor, seed=seed
    )
