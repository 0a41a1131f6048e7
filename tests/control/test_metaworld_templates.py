"""The templates solve Meta-World's tasks from the structure of their scenes."""

import numpy as np
import pytest

pytest.importorskip("metaworld")

from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.simulators.metaworld.environment import TASK_NAMES
from groundplan.control.simulators.metaworld.templates.boxes import compute_penetration, find_route
from groundplan.control.solving import find_trajectory
from groundplan.runtime.deadline import Deadline
from groundplan_benchmarks.control import ControlOptions
from groundplan_benchmarks.control.metaworld import measure_part

CUBE = np.array([[[-0.02] * 3, [0.02] * 3]])
WALL = np.array([[[-1, 0.19, -1], [1, 0.21, 0.1]]])


def solve_task(task):
    fields = {"scene": {"simulator": "metaworld", "task": task}, "include_steps": True}
    return find_trajectory(TrajectoryRequest.from_fields(fields), Deadline.from_timeout(600))


@pytest.mark.parametrize(
    ("task", "last_stage_name"),
    [
        ("reach-v3", "approach"),
        pytest.param("assembly-v3", "carry", marks=pytest.mark.slow),
        ("drawer-open-v3", "move the object"),
        pytest.param("faucet-open-v3", "turn the object", marks=pytest.mark.slow),
        pytest.param("stick-pull-v3", "move the object", marks=pytest.mark.slow),
    ],
)
def test_each_kind_of_template_is_verified(task, last_stage_name):
    response = solve_task(task)
    assert (response.source, response.verdict.status) == ("template", "verified")
    assert response.cost_program.stages[-1].name == last_stage_name
    assert np.abs(response.trajectory.actions).max() <= 1


@pytest.mark.slow
def test_light_object_is_not_crushed_by_the_gripper():
    last_step = solve_task("shelf-place-v3").trajectory.steps[-1]
    # The cube is 4 cm wide, and the empty gripper closes to 3 cm.
    assert last_step.joints["gripper_opening"] > 0.036


def test_route_is_direct_without_obstacles_and_clears_a_wall():
    start, end = np.zeros(3), np.array([0, 0.4, 0])
    assert find_route(CUBE, WALL + 5, start, end, max_height=1).tolist() == [end.tolist()]
    waypoints = np.array([start, *find_route(CUBE, WALL, start, end, max_height=1)])
    assert np.array_equal(waypoints[-1], end)
    assert compute_penetration(CUBE, WALL, np.linspace(start, end, 50)).max() > 0
    assert compute_penetration(CUBE, WALL, np.linspace(waypoints[:-1], waypoints[1:], 50)).max() == 0


def test_benchmark_replays_the_trajectory_in_gymnasium():
    result = measure_part(ControlOptions(seed=0, seed_count=1, tasks=["pick-place-v3"]))
    assert (result["solved"], result["verified_but_failed_replay"]) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASK_NAMES)
def test_every_task_is_solved(task):
    assert solve_task(task).verdict.status == "verified"
