"""The `mpc` solver executes users' cost programs, with sampling where a proportional move fails."""

import numpy as np
import pytest

pytest.importorskip("metaworld")

from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.demo import create_demo_scene
from groundplan.control.simulators.metaworld.simulation import MetaWorldSimulation
from groundplan.control.solving import find_trajectory
from groundplan.errors import NoTrajectory, TimedOut
from groundplan.runtime.deadline import Deadline


def create_terms(*expressions):
    return [{"name": expression, "expression": expression} for expression in expressions]


def create_stage(costs, subgoals=(), **fields):
    return {
        "name": "move",
        "costs": create_terms(*costs),
        "subgoal_constraints": create_terms(*subgoals),
        **fields,
    }


def solve_stages(task, stages, timeout_s=600, **fields):
    scene = {"simulator": "metaworld", "task": task}
    fields = {"scene": scene, "cost_program": {"stages": stages}, "include_steps": True, **fields}
    return find_trajectory(TrajectoryRequest.from_fields(fields), Deadline.from_timeout(timeout_s)).trajectory


def get_positions(trajectory, keypoint):
    return np.array([step.keypoints[keypoint] for step in trajectory.steps])


def test_grasped_keypoint_is_lifted_without_rollouts(monkeypatch):
    monkeypatch.delattr(MetaWorldSimulation, "_rollout_model")
    stages = [
        create_stage(["norm(hand - object - [0, 0, 0.1])"]),
        create_stage(["norm(hand - object)"], ["norm(hand - object) <= 0.01"], grasp="object"),
        create_stage(["abs(object.z - 0.2)"], ["object.z >= 0.18"]),
    ]
    trajectory = solve_stages("pick-place-v3", stages, goal_constraints=create_terms("object.z >= 0.15"))
    assert get_positions(trajectory, "object")[-1, 2] >= 0.15


def test_sampling_pushes_an_object_that_is_not_held():
    stages = [create_stage(["norm(hand - object)", "3 * norm(object - goal)"], gripper="free")]
    trajectory = solve_stages("push-v3", stages)
    assert (
        np.linalg.norm(get_positions(trajectory, "object")[-1] - get_positions(trajectory, "goal")[-1])
        <= 0.05
    )


@pytest.mark.slow
def test_sampling_avoids_a_path_constraint_and_depends_only_on_its_seed():
    center = MetaWorldSimulation("reach-v3", 0).get_values()
    center = ((center["hand"] + center["goal"]) / 2).round(3).tolist()
    fields = {"path_constraints": create_terms(f"norm(hand - {center}) >= 0.05")}
    stages = [create_stage(["norm(hand - goal)"], ["norm(hand - goal) <= 0.02"])]
    trajectory = solve_stages("reach-v3", stages, **fields)
    assert np.linalg.norm(get_positions(trajectory, "hand") - center, axis=1).min() >= 0.05
    assert solve_stages("reach-v3", stages, **fields).actions == trajectory.actions


def test_unreachable_subgoal_names_its_constraint():
    with pytest.raises(NoTrajectory, match=r"stage 'move'.*hand\.z >= 2"):
        solve_stages("reach-v3", [create_stage([], ["hand.z >= 2"], max_steps=12)])


def test_soft_subgoal_does_not_stop_the_program():
    stages = [
        create_stage([], ["hand.z >= 2"], max_steps=6, on_step_limit="continue"),
        create_stage(["norm(hand - goal)"]),
    ]
    assert solve_stages("reach-v3", stages).steps[-1].stage == 1


def test_stage_without_costs_or_subgoals_fails_on_the_goal():
    with pytest.raises(NoTrajectory, match="success flag"):
        solve_stages("reach-v3", [create_stage([], max_steps=6)])


def test_expired_deadline_stops_the_solver():
    with pytest.raises(TimedOut):
        solve_stages("reach-v3", [create_stage(["norm(hand - goal)"])], timeout_s=0)


def test_program_runs_in_a_mujoco_scene():
    above_cube = "norm(hand - red_cube - [0, 0, 0.25])"
    stages = [
        create_stage([above_cube], [f"{above_cube} <= 0.01"]),
        create_stage(["norm(hand - red_cube)"], ["norm(hand - red_cube) <= 0.006"], grasp="red_cube"),
        create_stage([], ["red_cube.z >= 0.12"]),
    ]
    fields = {
        "scene": create_demo_scene(),
        "solver": "mpc",
        "cost_program": {"stages": stages},
        "goal_constraints": create_terms("red_cube.z >= 0.1"),
    }
    response = find_trajectory(TrajectoryRequest.from_fields(fields), Deadline.from_timeout(600))
    assert (response.solver, response.verdict.status) == ("mpc", "verified")
