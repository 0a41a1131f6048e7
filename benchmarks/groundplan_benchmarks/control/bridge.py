"""From an English instruction to a verified plan to a verified trajectory, for a Panda arm."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from groundplan import Client, GroundplanError
from groundplan_benchmarks.control import ControlOptions
from groundplan_benchmarks.control.arm_scenes import (
    PlainReplay,
    create_random_scene,
    replay_actions,
    summarize_durations,
)
from groundplan_benchmarks.harness.measurement import record_duration, track_progress

_DEFAULT_SEED_COUNT = 25


class _Task(NamedTuple):
    instruction: str
    is_achieved: Callable[[PlainReplay], bool]
    is_cube_in_drawer: bool = False


def _is_stored(replay: PlainReplay, body: str) -> bool:
    return replay.is_above(body, "drawer", (0.09, 0.12, 0.04)) and replay.data.joint("drawer").qpos[0] < 0.01


def _is_on_tray(replay: PlainReplay, body: str) -> bool:
    return replay.is_above(body, "tray", (0.08, 0.08, 0.045))


_TASKS = (
    _Task("Put the red cube in the drawer", lambda replay: _is_stored(replay, "red_cube")),
    _Task(
        "Put the can in the drawer, then put the cube on the tray",
        lambda replay: _is_stored(replay, "green_can") and _is_on_tray(replay, "red_cube"),
    ),
    _Task(
        "Put the cube and the can in the drawer",
        lambda replay: _is_stored(replay, "green_can") and _is_stored(replay, "red_cube"),
    ),
    _Task(
        "Stack the can on the cube",
        lambda replay: replay.is_above("green_can", "red_cube", (0.02, 0.02, 0.06)),
    ),
    _Task(
        "Take the cube out of the drawer and put it on the tray",
        lambda replay: _is_on_tray(replay, "red_cube"),
        True,
    ),
)


def measure_part(options: ControlOptions) -> dict[str, Any]:
    """Send each instruction in turn, with a random scene, through the in-process client."""
    seeds = range(options.seed, options.seed + (options.seed_count or _DEFAULT_SEED_COUNT))
    durations_s, motion_durations_s, failures, replay_failures = [], [], {}, []
    with Client() as client:
        for seed in track_progress(seeds, "Instructions to trajectories"):
            task = _TASKS[seed % len(_TASKS)]
            scene = create_random_scene(np.random.default_rng(seed), task.is_cube_in_drawer)
            try:
                with record_duration() as duration:
                    trajectory = client.trajectories(scene, task.instruction).trajectory
            except GroundplanError as error:
                failures[seed] = error.detail
                continue
            durations_s.append(duration["cpu_s"])
            motion_durations_s.append(len(trajectory.actions) * trajectory.step_duration_s)
            if not task.is_achieved(replay_actions(scene, trajectory.actions)):
                replay_failures.append(seed)
    return {
        "scene_count": len(seeds),
        "verified_count": len(durations_s),
        "independent_replay_failures": replay_failures,
        "request_cpu_s": summarize_durations(durations_s),
        "motion_duration_s": summarize_durations(motion_durations_s),
        "failures": failures,
    }
