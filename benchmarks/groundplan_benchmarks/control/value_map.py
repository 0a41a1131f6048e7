"""Value-map paths that a Panda arm executes around an obstacle."""

from typing import Any

import numpy as np

from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.simulators import create_simulation
from groundplan.control.solvers.value_map import plan_path
from groundplan.errors import NoTrajectory
from groundplan_benchmarks.control import ControlOptions
from groundplan_benchmarks.control.arm_scenes import (
    create_random_scene,
    execute_once,
    replay_actions,
    summarize_durations,
)
from groundplan_benchmarks.harness.measurement import track_progress

_DEFAULT_SEED_COUNT = 60
_GOAL_TOLERANCE = 0.02
# The hand is 20 cm wide, and its fingertips are 1 cm below the keypoint.
_AVOIDANCE = (
    "hand.z >= obstacle.z + obstacle_size.z + 0.015 or abs(hand.x - obstacle.x) >= obstacle_size.x + 0.07 "
    "or abs(hand.y - obstacle.y) >= obstacle_size.y + 0.105"
)


def _create_stage(name: str, position: Any) -> dict[str, Any]:
    distance = f"distance(hand, {position.tolist()})"
    return {
        "name": name,
        "costs": [{"name": "affordance", "expression": distance}],
        "subgoal_constraints": [{"name": "arrival", "expression": f"{distance} <= 0.01"}],
        "path_constraints": [{"name": "avoidance", "expression": _AVOIDANCE}],
        "max_steps": 400,
    }


def measure_part(options: ControlOptions) -> dict[str, Any]:
    """Move between random points on opposite sides of the obstacle, whose straight line is blocked."""
    seeds = range(options.seed, options.seed + (options.seed_count or _DEFAULT_SEED_COUNT))
    durations_ms, failures = list[float](), {}
    for seed in track_progress(seeds, "Value maps"):
        rng = np.random.default_rng(seed)
        scene = create_random_scene(rng)
        values = create_simulation(TrajectoryRequest.from_fields({"scene": scene})).get_values()
        # Both points are above the objects, below the obstacle's top and within its length.
        offsets = rng.uniform((-0.05, 0.18, 0), (0.02, 0.3, 0), size=(2, 3)) * [[1, 1, 1], [1, -1, 1]]
        points = values["obstacle"] + offsets
        points[:, 0] = np.minimum(points[:, 0], [1, 0.47])  # This keeps the second clear of the cabinet.
        points[:, 2] = rng.uniform(0.1, 2 * values["obstacle_size"][2], size=2)
        start, goal = points[:: rng.choice([-1, 1])]
        fields = {
            "scene": scene,
            "cost_program": {"stages": [_create_stage("start", start), _create_stage("cross", goal)]},
        }
        try:
            solution = execute_once(
                fields, plan_path, lambda _model, _path, duration: durations_ms.append(duration)
            )
        except NoTrajectory as error:
            failures[seed] = error.detail
            continue
        replay = replay_actions(scene, solution.actions)
        if not replay.is_safe or np.linalg.norm(replay.data.site("tcp").xpos - goal) > _GOAL_TOLERANCE:
            failures[seed] = "the independent replay collides or misses the goal"
    return {
        "scene_count": len(seeds),
        "success_count": len(seeds) - len(failures),
        "plan_cpu_ms": summarize_durations(durations_ms),
        "failures": failures,
    }
