"""Meta-World's tasks, solved by the templates and replayed through gymnasium alone."""

import time
import warnings
from collections import Counter
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.simulators.metaworld.environment import TASK_NAMES
from groundplan.control.solvers import IDLE_STEP_COUNT
from groundplan.control.solving import find_trajectory
from groundplan.errors import NoTrajectory, TimedOut
from groundplan.runtime.deadline import Deadline
from groundplan_benchmarks.control import ControlOptions

# The templates were tuned on the seeds 0 to 9, so `--seed 0` selects the scene of this seed.
_SEED_OFFSET = 1000
_DEFAULT_SEED_COUNT = 3
_TIMEOUT_S = 60


class _Result(NamedTuple):
    task: str
    cpu_s: float
    action_count: int | None
    is_replay_successful: bool


def measure_part(options: ControlOptions) -> dict[str, Any]:
    """Return the success rate and the CPU time of a request, for the tasks and seeds of `options`."""
    first_seed = _SEED_OFFSET + options.seed
    seeds = range(first_seed, first_seed + (options.seed_count or _DEFAULT_SEED_COUNT))
    results = [_solve_scene(task, seed) for task in options.tasks or TASK_NAMES for seed in seeds]
    action_counts = [result.action_count for result in results if result.action_count]
    solved_count = sum(result.is_replay_successful for result in results)
    cpu_percentiles = np.percentile([result.cpu_s for result in results], [50, 90, 100]).round(2).tolist()
    return {
        "seeds": list(seeds),
        "scenes": len(results),
        "solved": solved_count,
        "solved_percent": round(100 * solved_count / len(results), 1),
        "verified_but_failed_replay": len(action_counts) - solved_count,
        "cpu_s": dict(zip(("median", "p90", "max"), cpu_percentiles, strict=True)),
        "median_actions": float(np.median(action_counts)) if action_counts else None,
        "failures": dict(Counter(result.task for result in results if not result.is_replay_successful)),
    }


def replay_in_gymnasium(task: str, seed: int, actions: list[list[float]]) -> bool:
    """Return whether a new environment reports success after `actions`, and again after the idle steps."""
    with warnings.catch_warnings(action="ignore"):  # gymnasium warns about Meta-World's observation space.
        environment = gymnasium.make("Meta-World/MT1", env_name=task, seed=seed)
        environment.reset(seed=seed)
        idle_actions = [[0.0, 0.0, 0.0, actions[-1][3]]] * IDLE_STEP_COUNT
        flags = [environment.step(np.array(action))[4]["success"] for action in actions + idle_actions]
    return bool(flags[len(actions) - 1] and flags[-1])


def _solve_scene(task: str, seed: int) -> _Result:
    """Time one request, from creating the scene to its verdict, and replay its trajectory."""
    request = TrajectoryRequest.from_fields({"scene": {"simulator": "metaworld", "task": task, "seed": seed}})
    start = time.process_time()
    try:
        actions = find_trajectory(request, Deadline.from_timeout(_TIMEOUT_S)).trajectory.actions
    except (NoTrajectory, TimedOut):
        return _Result(task, time.process_time() - start, None, False)
    cpu_s = time.process_time() - start
    return _Result(task, cpu_s, len(actions), replay_in_gymnasium(task, seed, actions))
