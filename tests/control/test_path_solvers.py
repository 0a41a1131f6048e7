"""The keypoint and value-map solvers, on an arm and on Meta-World's hand."""

import numpy as np
import pytest

from groundplan.errors import NoTrajectory
from groundplan_benchmarks.control import ControlOptions, bridge, keypoint, value_map
from groundplan_benchmarks.control.arm_scenes import replay_actions
from support.arm import create_scene, create_stage, solve_request

SOLVERS = pytest.mark.parametrize("solver", ["keypoint", "value_map"])
GOAL = "distance(hand, [0.466, 0.3, 0.44])"
OBSTACLE_CENTRE = [0.466, 0.15, 0.44]  # Halfway between the hand and the goal.


def solve_stage(stage, solver):
    response = solve_request(
        create_scene(), cost_program={"stages": [stage]}, solver=solver, include_steps=True
    )
    return [step.keypoints for step in response.trajectory.steps]


def measure_clearance(states):
    return np.linalg.norm(np.subtract([state["hand"] for state in states], OBSTACLE_CENTRE), axis=1).min()


@SOLVERS
def test_path_avoids_a_constraint_on_the_straight_line(solver):
    avoidance = {"name": "sphere", "expression": f"distance(hand, {OBSTACLE_CENTRE}) >= 0.08"}
    states = solve_stage(create_stage("cross", GOAL, path_constraints=[avoidance]), solver)
    assert 0.08 <= measure_clearance(states) < 0.15
    assert states[-1]["hand"] == pytest.approx([0.466, 0.3, 0.44], abs=0.003)


def test_value_map_avoids_a_region_of_high_cost():
    stage = create_stage("cross", GOAL)
    stage["costs"].append(
        {"name": "avoidance", "expression": f"5 * (distance(hand, {OBSTACLE_CENTRE}) < 0.07)"}
    )
    assert measure_clearance(solve_stage(stage, "value_map")) > 0.06


@SOLVERS
def test_axis_constraints_turn_the_hand(solver):
    stage = create_stage("tilt", "angle(hand_approach_axis, [1, 0, -1])", 0.05)
    actions = solve_request(
        create_scene(), cost_program={"stages": [stage]}, solver=solver
    ).trajectory.actions
    data = replay_actions(create_scene(), actions).data
    assert data.body("hand").xmat[2::3] == pytest.approx([0.707, 0, -0.707], abs=0.03)
    assert data.site("tcp").xpos == pytest.approx([0.466, 0, 0.443], abs=0.01)


@SOLVERS
def test_unreachable_subgoal_names_its_stage(solver):
    with pytest.raises(NoTrajectory, match="stage 'far': the constraint 'arrival' is violated"):
        solve_stage(create_stage("far", "distance(hand, [0.5, 0, 3])", max_steps=20), solver)


@SOLVERS
def test_grasped_keypoint_reaches_the_metaworld_goal(solver):
    stages = [
        create_stage("hover", "distance(hand, object + [0, 0, 0.07])", 0.015, gripper="open"),
        create_stage("grasp", "distance(hand, object)", 0.012, grasp="object"),
        create_stage("carry", "distance(object, goal)", 0.02),
    ]
    scene = {"simulator": "metaworld", "task": "pick-place-v3", "seed": 1}
    assert solve_request(scene, cost_program={"stages": stages}, solver=solver).verdict.status == "verified"


@pytest.mark.slow
def test_benchmark_parts_succeed(wheel, encoder):
    options = ControlOptions(seed=1000, seed_count=1, tasks=[])
    assert [part.measure_part(options)["failures"] for part in (value_map, keypoint, bridge)] == [{}] * 3
