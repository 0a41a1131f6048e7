"""Bindings, safety rules and goal predicates of a user's MuJoCo scene."""

import re

import numpy as np
import pytest

from groundplan.control.cartesian import HandTarget
from groundplan.errors import InvalidRequest, NoTrajectory
from support.arm import add_elements, create_scene, create_stage, load_simulation, solve_request

CUBE_POSITION = 'pos="0.45 0.22 0.02"'
GRIPPER = '<position name="gripper" tendon="opening" kp="600" ctrlrange="0 0.08" forcerange="-12 12"/>'
SECOND_ARM = """<worldbody><body pos="-1 0 1"><joint name="a"/><geom size="0.1"/>
<body pos="0 0 0.3"><joint name="b"/><geom size="0.1"/><body pos="0 0 0.3"><joint name="c"/><geom size="0.1"/>
</body></body></body></worldbody>
<actuator><motor joint="a"/><motor joint="b"/><motor joint="c"/></actuator>"""


def hold_still(simulation, step_count):
    target = HandTarget(simulation.get_values()["hand"], None, is_gripper_closed=False)
    for _ in range(step_count):
        simulation.apply_action(simulation.compute_action(target))
        if violation := simulation.find_safety_violation():
            return violation.constraint
    return None


def test_arm_gripper_and_objects_are_detected():
    simulation = load_simulation(create_scene())
    scene, values = simulation.scene, simulation.get_values()
    assert (scene.robot.actuators.tolist(), scene.robot.gripper.actuators.tolist()) == (list(range(7)), [7])
    assert scene.robot.gripper.max_opening == pytest.approx(0.08, abs=0.002)
    assert values["hand"] == pytest.approx(simulation.data.site("tcp").xpos, abs=0.002)
    assert values["hand_approach_axis"] == pytest.approx([0, 0, -1], abs=1e-3)
    assert [item.name for item in scene.list_objects("free", "articulated")] == [
        "drawer",
        "red_cube",
        "green_can",
    ]
    assert [item.name for item in scene.obstacles] == ["obstacle"]


def test_demo_has_the_kinematics_of_a_panda():
    zero_pose = {f"joint{number}": 0.0 for number in range(1, 8)}
    scene = create_scene(('range="-3.0718 -0.0698"', 'range="-3.0718 0"'), joint_positions=zero_pose)
    assert load_simulation(scene).data.body("hand").xpos == pytest.approx([0.088, 0, 0.926], abs=1e-4)


def test_reversed_gripper_control_is_detected():
    reversed_gripper = GRIPPER.replace('ctrlrange="0 0.08"', 'gear="-1" ctrlrange="-0.08 0"')
    gripper = load_simulation(create_scene((GRIPPER, reversed_gripper))).scene.robot.gripper
    assert (gripper.open_controls.tolist(), gripper.closed_controls.tolist()) == ([-0.08], [0.0])


def test_end_effector_selects_one_of_two_arms():
    with pytest.raises(InvalidRequest, match=r"2 arms; set scene\.end_effector"):
        load_simulation(add_elements(SECOND_ARM))
    assert len(load_simulation(add_elements(SECOND_ARM, end_effector="tcp")).scene.robot.actuators) == 7


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"end_effector": "tpc"}, "scene.end_effector: unknown site 'tpc'"),
        ({"arm_actuators": ["joint1", "joint2"]}, "scene.arm_actuators: the arm has 2"),
        ({"arm_actuators": ["joint1", "joint2", "joint3", "gripper"]}, "'gripper' is not supported"),
        ({"gripper_actuators": []}, "no actuated fingers; set scene.end_effector"),
        ({"objects": {"apple": "red_cub"}}, "did you mean 'red_cube'"),
        ({"objects": {"apple": "link3"}}, "'apple' is part of the robot"),
        ({"obstacles": ["wall"]}, "scene.obstacles: unknown object 'wall'"),
        ({"joint_positions": {"joint4": 0}}, "'joint4' starts at 0, outside its range"),
        ({"keyframe": "home"}, "scene.keyframe: unknown key 'home'"),
        ({"disturbances": [{"step": 0, "object": "tray", "offset": [0, 0, 0]}]}, "'tray' has no free joint"),
    ],
)
def test_invalid_bindings_name_their_field(fields, message):
    with pytest.raises(InvalidRequest, match=re.escape(message)):
        load_simulation(create_scene(**fields))


@pytest.mark.parametrize("actuator", ['motor ctrlrange="-87 87"', 'velocity kv="100" ctrlrange="-9 9"'])
def test_torque_and_velocity_actuators_reach_a_point(actuator):
    scene = create_scene()
    pattern = r'position class="panda" (name="\w+" joint="\w+") kp="\d+" kv="\d+"'
    scene["includes"]["panda.xml"] = re.sub(pattern, rf"{actuator} \1", scene["includes"]["panda.xml"])
    program = {"stages": [create_stage("reach", "distance(hand, [0.4, 0.1, 0.35])")]}
    steps = solve_request(scene, cost_program=program, include_steps=True).trajectory.steps
    assert steps[-1].keypoints["hand"] == pytest.approx([0.4, 0.1, 0.35], abs=0.003)


def test_collision_with_an_obstacle_is_refused():
    program = {"stages": [create_stage("descend", "distance(hand, obstacle)")]}
    with pytest.raises(NoTrajectory, match=r"no collision between .*obstacle"):
        solve_request(create_scene(), cost_program=program)


@pytest.mark.parametrize(("velocity", "is_thrown"), [(0.3, False), (1.5, True)])
def test_thrown_object_breaks_a_safety_rule(velocity, is_thrown):
    simulation = load_simulation(create_scene())
    simulation.data.joint(simulation.scene.objects["red_cube"].joint).qvel[0] = velocity
    assert hold_still(simulation, 2) == ("red_cube is not thrown or dropped" if is_thrown else None)


@pytest.mark.parametrize(
    ("position", "true_facts"),
    [
        ("0.69 -0.3 0.046", ["INSIDE(red_cube, drawer)", "ON(red_cube, drawer)"]),
        ("0.69 -0.3 0.141", ["ON(red_cube, cabinet)"]),
        ("0.565 -0.3 0.02", ["ON(red_cube, table)"]),
        ("0.25 0.45 0.031", ["ON(red_cube, tray)"]),
    ],
    ids=["in the drawer", "on the cabinet", "under the handle", "on the tray"],
)
def test_predicates_follow_the_contacts(position, true_facts):
    scene = create_scene((CUBE_POSITION, f'pos="{position}"'))
    simulation = load_simulation(scene)
    hold_still(simulation, 10)
    for predicate in ("INSIDE", "ON"):
        for support in ("drawer", "cabinet", "table", "tray"):
            fact = f"{predicate}(red_cube, {support})"
            judge = load_simulation(scene, goals=[fact])
            judge.restore_state(simulation.save_state())
            assert (judge.find_goal_violation() is None) == (fact in true_facts), fact


def test_goal_fails_if_another_object_moved():
    simulation = load_simulation(create_scene(), goals=["CLOSED(drawer)"])
    assert simulation.find_goal_violation() is None
    simulation.data.joint(simulation.scene.objects["green_can"].joint).qpos[:3] += np.array([0.05, 0, 0])
    hold_still(simulation, 1)
    assert simulation.find_goal_violation().constraint == "green_can stays where it is"
