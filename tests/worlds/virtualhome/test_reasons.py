import pytest

from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.worlds.virtualhome.scene import parse_scene
from support import (
    build_house,
    build_house_holding,
    create_test_deadline,
    format_without_ids,
    get_object_name,
)


def verify_plan_text(graph, plan, goals=(), **constraints):
    scene = parse_scene(graph)
    steps = [scene.parse_action(step) for step in plan.split(";") if step]
    return validate_plan(parse_planning_problem(scene, goals, **constraints), steps, create_test_deadline())[
        0
    ]


@pytest.mark.parametrize(
    ("graph", "plan", "reason"),
    [
        (build_house(), "GRAB(knife)", "knife is out of reach: walk to it first"),
        (build_house(), "WALK(milk); GRAB(milk)", "milk is inside freezer, which is closed: open it first"),
        (
            build_house_holding("knife"),
            "WALK(freezer); PUTIN(knife, freezer)",
            "freezer is closed: open it first",
        ),
        (build_house(), "WALK(bed); GRAB(bed)", "bed cannot be picked up"),
        (build_house(), "WALK(bed); LIE(bed); WALK(kitchen)", "character is lying: stand up first"),
        (build_house(), "SLEEP()", "character is standing: sit or lie down first"),
        (build_house(), "READ(novel)", "character is not holding novel: grab it first"),
        (build_house(), "LOOKAT(cat)", "character is not facing cat: turn to it first"),
        (build_house(), "WATCH(computer)", "computer is in another room: walk to it first"),
        (build_house(), "WALK(toaster); SWITCHOFF(toaster)", "toaster is already off: leave this step out"),
        (
            build_house(),
            "WALK(food_bread); CUT(food_bread)",
            "cutting food_bread takes a knife: grab one first",
        ),
        (build_house({"microwave": "ON CLOSED"}), "OPEN(microwave)", "microwave is on: switch it off first"),
        (
            build_house({"toaster": "OFF PLUGGED_OUT"}),
            "SWITCHON(toaster)",
            "toaster is unplugged: plug it in first",
        ),
        (
            build_house_holding("knife", "fork"),
            "OPEN(freezer)",
            "both hands are full, with fork and knife: put one down first",
        ),
    ],
)
def test_failed_step_reason_names_unmet_precondition(graph, plan, reason):
    result = verify_plan_text(graph, plan)
    assert (result.status, result.step, format_without_ids([result.reason])) == (
        "rejected",
        plan.count(";"),
        reason,
    )


def test_unsatisfied_goal_verdict_has_no_step_index():
    result = verify_plan_text(build_house(), "WALK(toaster)", ["ON(toaster)"])
    assert (result.status, result.step) == ("rejected", None)
    assert result.reason == f"ON({get_object_name('toaster')}) does not hold at the end"


def test_required_actions_must_occur_in_order():
    plan = "WALK(cat); TOUCH(cat); TURNTO(cat); LOOKAT(cat)"
    assert verify_plan_text(build_house(), plan, must_do=["TOUCH(cat)", "WATCH|LOOKAT"]).status == "verified"
    assert (
        verify_plan_text(build_house(), plan, must_do=["LOOKAT", "TOUCH"]).reason
        == "the plan never performs TOUCH after LOOKAT"
    )
    assert verify_plan_text(build_house(), plan, must_do=["TOUCH(couch)"]).status == "rejected"


@pytest.mark.parametrize(
    ("constraints", "step"),
    [
        ({"avoid": ["freezer"]}, 1),
        ({"avoid": ["OPEN(freezer)"]}, 1),
        ({"avoid": ["CLOSED(freezer)"]}, None),
        ({"avoid": ["bedroom"]}, 3),
        ({"skills": ["WALK", "OPEN"]}, 2),
    ],
)
def test_constraints_are_checked_at_every_step(constraints, step):
    result = verify_plan_text(
        build_house(), "WALK(freezer); OPEN(freezer); CLOSE(freezer); WALK(bed)", **constraints
    )
    assert (result.status, result.step) == ("rejected", step)
