"""Goals that hold only after a movable object is carried to the robot's final room."""

import pytest

from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.scene import parse_scene
from support import create_test_deadline


@pytest.mark.parametrize(
    "goals",
    [
        ["INSIDE(character, kitchen)", "FACING(character, towel)"],
        ["ON(character, bed)", "FACING(character, towel)"],
        ["CLOSE(character, soap)", "FACING(character, cat)"],
        ["CLOSE(character, couch)", "FACING(character, towel)", "HOLDS_RH(character, knife)"],
    ],
)
def test_planner_carries_target_to_final_room(goals):
    problem = parse_planning_problem(parse_scene(demo_scene()), goals)
    plan = find_plan(problem, create_test_deadline())
    assert validate_plan(problem, plan, create_test_deadline())[0].status == "verified"
