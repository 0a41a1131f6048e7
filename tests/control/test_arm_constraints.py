"""The parts of an arm's task that a final state does not show: skipped steps, order and prohibitions."""

import re

import pytest

from groundplan.errors import InvalidRequest, NoTrajectory
from support.arm import create_scene, create_stage, load_simulation, solve_request

WAIT = {"stages": [{"name": "wait"}]}
ALWAYS_TRUE = [{"name": "above the table", "expression": "hand.z >= 0"}]
CUP = """<body name="cup" pos="0.45 0.22 0"><freejoint/>
<geom type="box" size="0.02 0.02 0.003" pos="0 0 0.003"/>
<geom type="box" size="0.02 0.002 0.02" pos="0 0.02 0.02"/>
<geom type="box" size="0.02 0.002 0.02" pos="0 -0.02 0.02"/></body>
<body name="die" pos="0.45 0.22 0.014"><freejoint/><geom type="box" size="0.008 0.008 0.008"/></body>"""


@pytest.mark.parametrize(
    ("fields", "constraint"),
    [
        ({"plan": ["OPEN(drawer)", "CLOSE(drawer)"]}, "OPEN(drawer) at some step"),
        ({"plan": ["GRAB(red_cube)", "PUTBACK(red_cube, table)"]}, "HOLDS(red_cube) at some step"),
        ({"plan": ["OPEN(drawer)"], "goal_constraints": ALWAYS_TRUE}, "OPEN(drawer)"),
        ({"ordered_goals": [["CLOSED(drawer)"], ["OPEN(drawer)"]]}, "OPEN(drawer) after CLOSED(drawer)"),
        ({"goal_constraints": ALWAYS_TRUE, "avoid": ["ON(red_cube, table)"]}, "avoid ON(red_cube, table)"),
    ],
)
def test_waiting_is_not_verified(fields, constraint):
    with pytest.raises(NoTrajectory) as error:
        solve_request(create_scene(), cost_program=WAIT, **fields)
    assert error.value.extra["constraint"] == constraint


def test_avoided_object_is_not_touched():
    program = {"stages": [create_stage("touch", "distance(hand, red_cube)", grasp="red_cube")]}
    with pytest.raises(NoTrajectory, match=r"no collision between .*red_cube"):
        solve_request(create_scene(), cost_program=program, avoid=["red_cube.7"])


def test_avoided_opening_includes_partial_opening():
    simulation = load_simulation(create_scene(), avoid=["OPEN(drawer)"])
    assert not simulation.find_safety_violation()
    simulation.data.joint("drawer").qpos = 0.03
    assert simulation.find_safety_violation().constraint == "avoid OPEN(drawer)"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"avoid": ["tray", "cat"]}, "avoid[1]: unknown object 'cat'"),
        ({"ordered_goals": [["CLOSE(me, tray)"]]}, "ordered_goals[0][0]: 'CLOSE(me, tray)' cannot be tested"),
    ],
)
def test_constraint_that_cannot_be_tested_is_refused(fields, message):
    with pytest.raises(InvalidRequest, match=re.escape(message)):
        load_simulation(create_scene(), **fields)


def test_diverging_scene_is_refused():
    with pytest.raises(InvalidRequest, match="diverges"):
        solve_request(create_scene(("<option ", '<option gravity="0 0 inf" ')), plan=["GRAB(red_cube)"])


@pytest.mark.slow
def test_half_open_drawer_is_closed_before_goal_constraints_are_reached():
    scene = create_scene(joint_positions={"drawer": 0.07})
    constraints = [{"name": "parked", "expression": "hand.z >= 0.4"}]
    response = solve_request(
        scene, goals=["CLOSED(drawer)"], goal_constraints=constraints, include_steps=True
    )
    last_step = response.trajectory.steps[-1]
    assert last_step.joints["drawer_opening"] <= 0.05
    assert last_step.keypoints["hand"][2] >= 0.4


@pytest.mark.slow
def test_object_is_held_with_its_content():
    scene = create_scene(('pos="0.45 0.22 0.02"', 'pos="0.3 -0.3 0.02"'), ("<light ", f"{CUP}<light "))
    response = solve_request(scene, plan=["GRAB(cup)"], include_steps=True)
    assert response.trajectory.steps[-1].keypoints["die"][2] > 0.05
