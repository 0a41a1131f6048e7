"""From symbolic plans to trajectories."""

import re

import pytest

from groundplan.control.simulators.mujoco.plans import list_goal_facts, parse_plan
from groundplan.errors import InvalidRequest, NoTrajectory
from groundplan_benchmarks.control.arm_scenes import replay_actions
from support.arm import create_scene, load_simulation, solve_request

BAR = """<body name="bar" pos="0.55 0.1 0.015" euler="0 0 0.6"><freejoint/>
<geom type="box" size="0.06 0.012 0.012"/></body>"""
DOOR = """<body name="cupboard" pos="0.85 -0.1 0.3"><geom type="box" size="0.1 0.15 0.15"/>
<body name="door" pos="-0.115 -0.15 0"><joint range="0 1.5" damping="0.3"/>
<geom type="box" size="0.008 0.15 0.14" pos="0 0.15 0"/>
<geom type="capsule" size="0.008" fromto="-0.045 0.25 -0.05 -0.045 0.25 0.05"/></body></body>"""
CHEST = """<body name="chest" pos="0.85 -0.1 0"><geom type="box" size="0.12 0.2 0.1" pos="0 0 0.1"/>
<geom type="box" size="0.12 0.2 0.1" pos="0 0 0.42"/>
<body name="drawer" pos="0 0 0.22"><joint type="slide" axis="1 0 0" range="-0.2 0" damping="10"/>
<geom type="box" size="0.12 0.15 0.005"/><geom type="box" size="0.005 0.15 0.04" pos="-0.125 0 0.04"/>
<geom type="capsule" size="0.008" fromto="-0.165 -0.06 0.04 -0.165 0.06 0.04"/></body></body>"""


@pytest.fixture(scope="module")
def objects():
    return load_simulation(
        create_scene(objects={"food_apple.9": "red_cube", "can": "green_can"})
    ).scene.objects


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (
            "WALK(drawer.4); GRAB(food_apple.9); OPEN(drawer.4); PUTIN(food_apple.9, drawer); CLOSE(drawer)",
            "OPEN(drawer); GRAB(food_apple_9); PUTIN(food_apple_9, drawer); CLOSE(drawer)",
        ),
        (
            "OPEN(drawer); GRAB(can); CLOSE(drawer); PUTBACK(can, tray)",
            "OPEN(drawer); GRAB(can); PUTBACK(can, tray); CLOSE(drawer)",
        ),
        (
            "GRAB(can); GRAB(food_apple.9); PUTBACK(food_apple.9, tray); PUTBACK(can, food_apple.9)",
            "GRAB(food_apple_9); PUTBACK(food_apple_9, tray); GRAB(can); PUTBACK(can, food_apple_9)",
        ),
        ("left_grasp(Can); LEFT_PLACE_ONTOP(tray)", "GRAB(can); PUTBACK(can, tray)"),
    ],
)
def test_steps_are_ordered_for_one_gripper(objects, plan, expected):
    assert "; ".join(map(str, parse_plan(plan.split(";"), objects))) == expected


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("SWITCHON(can)", "plan[0]: unknown verb"),
        ("WALK(tray); GRAB(cup)", "plan[1]: unknown object 'cup'"),
        ("GRAB(tray)", "'tray' has no free joint"),
        ("OPEN(cabinet)", "these do: drawer"),
        ("PUTIN(can, drawer)", "'can' is not held"),
        ("GRAB(can); PUTIN(can)", "1 arguments; expected 2"),
        ("GRAB(can.1); PUTBACK(can.2, tray)", "'can.1' and 'can.2' both mean 'can'"),
        ("GRAB(can); GRAB(food_apple.9)", "the arm has one gripper"),
    ],
)
def test_invalid_steps_are_refused(objects, plan, message):
    with pytest.raises(InvalidRequest, match=re.escape(message)):
        parse_plan(plan.split(";"), objects)


def test_goal_is_the_last_effect_on_each_object(objects):
    steps = parse_plan(["OPEN(drawer)", "GRAB(can)", "PUTIN(can, drawer)", "CLOSE(drawer)"], objects)
    facts = list_goal_facts(steps, ["not OPEN(drawer.4)", "ON(food_apple.9, table)"], objects)
    assert list(map(str, facts)) == ["CLOSED(drawer)", "INSIDE(can, drawer)", "ON(food_apple_9, table)"]


@pytest.mark.parametrize(
    ("scene", "plan", "message"),
    [
        (create_scene(), ["GRAB(red_cube)", "PUTIN(red_cube, tray)"], "tray has no free, level area"),
        pytest.param(
            create_scene(('pos="0.45 0.22 0.02"', 'pos="0.94 0.68 0.02"')),
            ["GRAB(red_cube)"],
            "out of reach",
            marks=pytest.mark.slow,
        ),
        (create_scene(('size="0.022 0.03"', 'size="0.06 0.03"')), ["GRAB(green_can)"], "no part fits"),
    ],
)
def test_impossible_steps_name_the_cause(scene, plan, message):
    with pytest.raises(NoTrajectory, match=message):
        solve_request(scene, plan=plan)


def test_cost_program_cannot_weaken_the_goal_of_a_plan():
    with pytest.raises(NoTrajectory, match=r"OPEN\(drawer\)"):
        solve_request(create_scene(), plan=["OPEN(drawer)"], cost_program={"stages": [{"name": "wait"}]})


def test_plan_without_manipulation_keeps_goals_that_already_hold():
    assert (
        solve_request(create_scene(), plan=["WALK(tray)"], goals=["ON(red_cube, table)"]).verdict.status
        == "verified"
    )


@pytest.mark.slow
def test_cube_is_regrasped_after_it_leaves_the_gripper():
    plan = ["GRAB(red_cube)", "PUTBACK(red_cube, tray)"]
    steps = solve_request(create_scene(), plan=plan, include_steps=True).trajectory.steps
    step = next(index for index, state in enumerate(steps) if state.keypoints["red_cube"][2] > 0.06)
    offset = [
        new - old for new, old in zip([0.36, 0.24, 0.021], steps[step].keypoints["red_cube"], strict=True)
    ]
    scene = create_scene(disturbances=[{"step": step, "object": "red_cube", "offset": offset}])
    trajectory = solve_request(scene, plan=plan, include_steps=True).trajectory
    assert 0 in [state.stage for state in trajectory.steps[step:]]
    assert replay_actions(scene, trajectory.actions).is_above("red_cube", "tray", (0.08, 0.08, 0.04))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bodies", "plan"),
    [
        (DOOR, ["OPEN(door)", "CLOSE(door)"]),
        (CHEST + BAR, ["GRAB(bar)", "OPEN(drawer)", "PUTIN(bar, drawer)", "CLOSE(drawer)"]),
    ],
    ids=["hinged door", "drawer with a bar handle"],
)
def test_templates_handle_other_furniture(bodies, plan):
    mjcf = f"""<mujoco><include file="panda.xml"/><option integrator="implicitfast"/>
    <worldbody><geom type="plane" size="2 2 0.1"/>{bodies}</worldbody></mujoco>"""
    steps = solve_request(create_scene(mjcf=mjcf), plan=plan, include_steps=True).trajectory.steps
    openings = [next(iter(state.joints.values())) for state in steps]
    assert openings[-1] < 0.05 < 0.6 < max(openings)
