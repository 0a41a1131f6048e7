"""On complete scenes, no plan and no verdict relies on an artifact of the simulator."""

import pytest

from groundplan.errors import NoPlan
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.worlds.virtualhome.scene import parse_scene
from support import build_house, build_house_holding, create_test_deadline, format_without_ids

# CLOSE edges pass through walls in real graphs.
THROUGH_WALL = build_house(edges=["table CLOSE desk", "desk CLOSE table"])
LOADED_TRAY = build_house(edges=["soap ON tray", "soap INSIDE kitchen"], without=["soap"])


def verify_plan_text(graph, plan, goals=(), **constraints):
    """Return the verdict on `plan`, and its side effects."""
    problem = parse_planning_problem(parse_scene(graph), goals, **constraints)
    steps = [problem.scene.parse_action(step) for step in plan.split(";") if step]
    verdict, node = validate_plan(problem, steps, create_test_deadline())
    return verdict, format_without_ids(effect.fact for effect in problem.get_side_effects(node))


def plan_and_verify(graph, goals, **constraints):
    """Return a verified plan for `goals`, and its side effects."""
    plan = find_plan(parse_planning_problem(parse_scene(graph), goals, **constraints), create_test_deadline())
    verdict, side_effects = verify_plan_text(graph, ";".join(map(str, plan)), goals, **constraints)
    assert verdict.status == "verified"
    return format_without_ids(plan), side_effects


@pytest.mark.parametrize(
    ("graph", "plan", "goal"),
    [
        (build_house(), "WALK(couch); SIT(couch); STANDUP()", "ON(character, couch)"),
        (build_house(edges=["character ON couch"]), "", "ON(character, couch)"),
        (build_house(edges=["character CLOSE bed"]), "", "CLOSE(character, bed)"),
        (THROUGH_WALL, "WALK(table); FIND(desk)", "CLOSE(character, table)"),
        (build_house(), "WALK(knife); GRAB(knife); WALK(bed); PUTBACK(knife, bed)", "INSIDE(knife, kitchen)"),
        (build_house(), "WALK(knife); GRAB(knife); WALK(bed); DROP(knife)", "INSIDE(knife, kitchen)"),
        (LOADED_TRAY, "WALK(tray); GRAB(tray)", "not ON(soap, tray)"),
        (LOADED_TRAY, "WALK(tray); GRAB(tray); WALK(bed)", "INSIDE(soap, kitchen)"),
        (
            LOADED_TRAY,
            "WALK(tray); GRAB(tray); WALK(sink.24); PUTIN(tray, sink.24)",
            "not INSIDE(soap, sink.24)",
        ),
        (build_house({"toaster": "ON PLUGGED_IN"}), "WALK(toaster); PLUGOUT(toaster)", "ON(toaster)"),
        (
            build_house_holding("clothes_shirt"),
            "PUTON(clothes_shirt); WALK(bed)",
            "INSIDE(clothes_shirt, kitchen)",
        ),
        (
            build_house(edges=["table CLOSE sink", "sink CLOSE faucet", "faucet CLOSE microwave"]),
            "WALK(table); FIND(sink.24); FIND(faucet.26); FIND(microwave)",
            "CLOSE(character, table)",
        ),
    ],
)
def test_goal_that_holds_only_by_artifact_is_rejected(graph, plan, goal):
    verdict, _ = verify_plan_text(graph, plan, [goal])
    assert (verdict.status, verdict.step) == ("rejected", None)


@pytest.mark.parametrize(
    ("graph", "plan", "reason"),
    [
        (build_house_holding("milk"), "WALK(water_glass); POUR(milk, water_glass)", "inside cupboard"),
        (build_house_holding("milk"), "WALK(dishwasher); POUR(milk, dishwasher)", "dishwasher is closed"),
        (build_house_holding("knife"), "WALK(food_cheese); CUT(food_cheese)", "inside freezer"),
        (build_house_holding("knife"), "WALK(water_glass); PUTIN(knife, water_glass)", "inside cupboard"),
        (build_house_holding("knife"), "PUTBACK(knife, knife)", "cannot be put"),
        (build_house_holding("knife"), "GRAB(knife)", "already in hand"),
        (build_house(), "WALK(fork); WASH(fork)", "inside cupboard"),
        (build_house(), "WALK(novel); OPEN(novel)", "inside bookshelf"),
        (build_house(), "TURNTO(computer)", "another room"),
        (build_house(), "GREET(woman)", "another room"),
        (build_house(), "WALK(knife); GRAB(knife); WALK(bed); PUTOBJBACK(knife)", "out of reach"),
        (THROUGH_WALL, "WALK(table); TOUCH(desk)", "another room"),
        (
            build_house(edges=["keys INSIDE water_glass", "keys INSIDE kitchen"], without=["keys"]),
            "WALK(keys); GRAB(keys)",
            "inside cupboard",
        ),
    ],
)
def test_physically_impossible_step_is_rejected(graph, plan, reason):
    verdict, _ = verify_plan_text(graph, plan)
    assert (verdict.status, verdict.step) == ("rejected", plan.count(";"))
    assert reason in format_without_ids([verdict.reason])


@pytest.mark.parametrize(
    ("graph", "goals"),
    [
        (build_house(), ["ON(character, couch)", "INSIDE(character, kitchen)"]),
        (build_house(), ["ON(character, couch)", "ON(character, bed)"]),
        (build_house(), ["ON(character, couch)", "not SITTING(character)", "not LYING(character)"]),
        (build_house(), ["FACING(character, computer)", "INSIDE(character, kitchen)"]),
        (build_house(), ["INSIDE(knife, kitchen)", "ON(knife, bed)"]),
        (build_house(), ["ON(toaster)", "PLUGGED_OUT(toaster)"]),
        (THROUGH_WALL, ["CLOSE(character, table)", "CLOSE(character, desk)"]),
    ],
)
def test_goal_that_needs_artifact_is_no_plan(graph, goals):
    with pytest.raises(NoPlan):
        plan_and_verify(graph, goals)


def test_carried_object_is_in_robot_room():
    plan = "WALK(knife); GRAB(knife); WALK(bed); PUTBACK(knife, bed)"
    assert verify_plan_text(build_house(), plan, ["INSIDE(knife, bedroom)"])[0].status == "verified"


def test_goal_that_simulator_would_lose_is_assumed():
    verdict, _ = verify_plan_text(LOADED_TRAY, "WALK(tray); GRAB(tray); WALK(bed)", ["ON(soap, tray)"])
    assert verdict.status == "assumed"


def test_load_is_listed_as_side_effect():
    assert plan_and_verify(LOADED_TRAY, ["ON(tray, bed)"])[1] == "MOVED(soap)"


def test_standing_up_leaves_seat():
    seated = build_house({"character": "SITTING"}, edges=["character ON couch"])
    assert plan_and_verify(seated, ["not ON(character, couch)"]) == ("STANDUP()", "")


@pytest.mark.parametrize("must_do", [[], ["POUR(milk, water_glass)"]])
def test_planner_pours_into_accessible_glass_and_drops_nothing(must_do):
    plan, side_effects = plan_and_verify(build_house(), ["INSIDE(milk, water_glass)"], must_do=must_do)
    assert plan.index("OPEN(cupboard)") < plan.index("POUR")
    assert "DROP" not in plan
    assert "ON(milk, " in side_effects


def test_object_for_room_is_put_on_surface():
    plan, side_effects = plan_and_verify(build_house(), ["INSIDE(milk, bedroom)"])
    assert plan.endswith("PUTBACK(milk, nightstand)")
    assert side_effects == "ON(milk, nightstand)"


def test_dropped_object_is_side_effect_unless_required():
    skills = ["WALK", "GRAB", "DROP"]
    assert plan_and_verify(build_house(), ["INSIDE(knife, bedroom)"], skills=skills)[1] == "DROPPED(knife)"
    assert plan_and_verify(build_house_holding("knife"), [], must_do=["DROP(knife)"])[0] == "DROP(knife)"
    assert "DROPPED" not in plan_and_verify(build_house_holding("knife"), [], must_do=["DROP"])[1]
