from random import Random

import pytest

from groundplan.eai.virtualhome.simulator import Simulator
from groundplan.errors import NoPlan, TimedOut
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.subgoals import find_subgoals, validate_subgoals
from groundplan.planning.validation import validate_plan
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.virtualhome.eai.sampling import sample_scene
from groundplan.worlds.virtualhome.generator import generate_task
from groundplan.worlds.virtualhome.scene import parse_scene
from support import (
    build_house,
    build_house_holding,
    build_intractable_request,
    create_test_deadline,
    format_without_ids,
    get_object_name,
)

TV, CHAIR, CUP = get_object_name("television"), get_object_name("chair"), get_object_name("cup")


def plan_and_validate(graph, goals, **constraints):
    """Return a verified plan for `goals`, and its side effects."""
    problem = parse_planning_problem(parse_scene(graph), goals, **constraints)
    plan = find_plan(problem, create_test_deadline())
    verdict, node = validate_plan(problem, plan, create_test_deadline())
    assert verdict.status == "verified"
    return format_without_ids(plan), format_without_ids(
        effect.fact for effect in problem.get_side_effects(node)
    )


def test_planner_combines_goal_facts_and_required_action():
    assert plan_and_validate(
        build_house(), [f"ON({TV})", f"FACING(character, {TV})"], must_do=["LOOKAT|WATCH"]
    ) == (
        "WALK(television) SWITCHON(television) TURNTO(television) WATCH(television)",
        "",
    )


def test_satisfied_goal_yields_empty_plan():
    assert plan_and_validate(build_house(), ["CLOSED(freezer)", "not ON(toaster)"]) == ("", "")


def test_planner_closes_container_after_use():
    assert plan_and_validate(build_house(), ["ON(milk, table)"]) == (
        "WALK(freezer) OPEN(freezer) GRAB(milk) CLOSE(freezer) WALK(table) PUTBACK(milk, table)",
        "",
    )


def test_planner_restarts_running_appliance_after_loading():
    plan, side_effects = plan_and_validate(
        build_house({"microwave": "ON CLOSED"}), ["INSIDE(food_bread, microwave)"]
    )
    assert plan.endswith(
        "SWITCHOFF(microwave) OPEN(microwave) PUTIN(food_bread, microwave) "
        "CLOSE(microwave) SWITCHON(microwave)"
    )
    assert not side_effects


def test_planner_closes_appliance_before_switching_on():
    plan, _ = plan_and_validate(build_house(), ["INSIDE(food_bread, microwave)", "ON(microwave)"])
    assert plan.endswith("PUTIN(food_bread, microwave) CLOSE(microwave) SWITCHON(microwave)")


@pytest.mark.parametrize(("goals", "duties"), [(["CLEAN(food_apple)"], []), ([], ["WASH(food_apple)"])])
def test_planner_washes_object_before_storing_it(goals, duties):
    plan, _ = plan_and_validate(build_house(), ["INSIDE(food_apple, freezer)", *goals], must_do=duties)
    assert plan.index("WASH") < plan.index("PUTIN")


def test_object_moved_to_room_is_not_returned():
    skills = ["WALK", "GRAB", "PUTBACK", "PUTIN", "OPEN", "CLOSE"]
    plan, side_effects = plan_and_validate(build_house(), ["INSIDE(milk, bedroom)"], skills=skills)
    assert plan.endswith("PUTBACK(milk, nightstand)")
    assert side_effects == "ON(milk, nightstand)"


def test_poured_liquid_needs_no_putin_action():
    plan, _ = plan_and_validate(build_house(), [f"INSIDE(milk, {CUP})"], must_do=[f"POUR(milk, {CUP})"])
    assert plan.endswith("POUR(milk, cup) PUTBACK(milk, table)")


def test_planner_fills_glass_while_holding_it():
    plan, _ = plan_and_validate(
        build_house(), ["INSIDE(water, water_glass)", "HOLDS_RH(character, water_glass)"]
    )
    assert (plan.count("GRAB"), plan.endswith("POUR(water, water_glass)")) == (2, True)


def test_planner_moves_chair_to_sitting_location():
    goals = ["SITTING(character)", "CLOSE(character, bathroom_counter)", "HOLDS_RH(character, novel)"]
    assert "GRAB(chair)" in plan_and_validate(build_house(), goals)[0]


def test_planner_occupies_avoided_hand_first():
    plan, _ = plan_and_validate(
        build_house(), ["ON(food_apple, desk)"], avoid=["HOLDS_RH(character, food_apple)"]
    )
    assert plan.count("GRAB") == 2


def test_planner_washes_hands_at_sink():
    assert (
        plan_and_validate(build_house(), [], must_do=["WASH(hands_both)"])[0] == "WALK(sink) WASH(hands_both)"
    )


def test_side_effect_required_by_goal_is_kept_and_reported():
    assert plan_and_validate(build_house({"toaster": "OFF PLUGGED_OUT"}), ["ON(toaster)"]) == (
        "WALK(toaster) PLUGIN(toaster) SWITCHON(toaster)",
        "PLUGGED_IN(toaster)",
    )


def test_planner_frees_full_hands_onto_surface():
    plan, side_effects = plan_and_validate(
        build_house_holding("knife", "fork"), ["INSIDE(knife, dishwasher)"]
    )
    assert "PUTBACK(fork, " in plan
    assert side_effects.startswith("ON(fork, ")


def test_left_hand_goal_returns_temporary_object():
    plan, side_effects = plan_and_validate(build_house(), ["HOLDS_LH(character, cat)"])
    assert (plan.count("GRAB"), plan.count("PUTBACK"), side_effects) == (2, 1, "")


def test_planner_swaps_held_objects():
    plan, _ = plan_and_validate(
        build_house_holding("knife", "fork"), ["HOLDS_RH(character, fork)", "HOLDS_LH(character, knife)"]
    )
    assert plan.count("GRAB") == 2


def test_seated_robot_stands_first_and_sits_last():
    goals = ["SITTING(character)", f"ON(character, {CHAIR})", "ON(floor_lamp)"]
    assert plan_and_validate(build_house({"character": "SITTING"}), goals)[0] == (
        "STANDUP() WALK(floor_lamp) SWITCHON(floor_lamp) WALK(chair) SIT(chair)"
    )


def test_planner_clears_seat_before_sitting():
    plan, _ = plan_and_validate(build_house(edges=["soap ON chair"]), [f"ON(character, {CHAIR})"])
    assert plan.index("GRAB(soap)") < plan.index("SIT(chair)")


def test_planner_distinguishes_objects_of_same_class():
    problem = parse_planning_problem(parse_scene(build_house()), [f"ON({get_object_name('television', 1)})"])
    assert {name for step in find_plan(problem, create_test_deadline()) for name in step.args} == {
        get_object_name("television", 1)
    }


def test_planner_builds_stack_bottom_up():
    plan, _ = plan_and_validate(
        build_house(),
        [
            f"ON(food_apple, {get_object_name('plate')})",
            f"ON({get_object_name('plate')}, tray)",
            "ON(tray, bed)",
        ],
    )
    assert plan.count("GRAB") == 3


def test_cleanup_keeps_effect_of_required_action():
    assert plan_and_validate(build_house(), [], must_do=["OPEN(freezer)"]) == (
        "WALK(freezer) OPEN(freezer)",
        "",
    )


def test_planner_fetches_and_returns_tool():
    plan, side_effects = plan_and_validate(build_house(), [], must_do=["CUT(food_apple)"])
    assert plan.endswith("CUT(food_apple) WALK(kitchen_counter) PUTBACK(knife, kitchen_counter)")
    assert not side_effects


def test_required_actions_keep_order_despite_goal_conflict():
    plan, _ = plan_and_validate(
        build_house(), ["ON(computer)"], must_do=["TYPE", "SWITCHOFF(computer)", "TYPE"]
    )
    assert plan.count("TYPE") == 2
    assert plan.rindex("SWITCHON") > plan.index("SWITCHOFF") > plan.index("TYPE")


def test_planner_respects_avoided_objects_and_facts():
    plan, _ = plan_and_validate(
        build_house(),
        [],
        must_do=["DRINK"],
        avoid=[CUP, get_object_name("plate"), "OPEN(cupboard)", "kitchen_counter"],
    )
    assert "cupboard" not in plan
    assert "DRINK(" in plan


def test_planner_substitutes_allowed_skills():
    plan, _ = plan_and_validate(build_house(), ["CLEAN(table)"], skills=["run", "grab", "wipe", "put back"])
    assert plan.startswith("RUN(sponge) GRAB(sponge) RUN(table) WIPE(table)")


@pytest.mark.parametrize(
    ("goals", "constraints", "blamed", "cause"),
    [
        (["ON(toaster)", "OFF(toaster)"], {}, [0, 1], "contradict"),
        (["OPEN(freezer)", "not OPEN(freezer)"], {}, [0, 1], "contradict"),
        (["HOLDS_RH(character, cat)", "HOLDS_RH(character, knife)"], {}, [0, 1], "contradict"),
        (["ON(toaster)", "ON(table)"], {}, [1], "has no switch"),
        (["DIRTY(cat)"], {}, [0], "no action"),
        (["ON(cat, bed)", "ON(toaster)", "ON(cat, table)"], {}, [0, 2], "undoes"),
        (["INSIDE(character, kitchen)", "CLOSE(character, bed)"], {}, [0, 1], "undoes"),
        (["ON(milk, table)"], {"avoid": ["freezer"]}, [0], "to be avoided"),
        (["ON(milk, table)"], {"avoid": ["OPEN(freezer)"]}, [0], "to be avoided"),
        (["ON(milk, table)"], {"skills": ["WALK", "GRAB", "PUTBACK"]}, [0], "OPEN is not among"),
    ],
)
def test_unreachable_goal_error_names_goals_and_cause(goals, constraints, blamed, cause):
    problem = parse_planning_problem(parse_scene(build_house()), goals, **constraints)
    with pytest.raises(NoPlan, match=cause) as raised:
        find_plan(problem, create_test_deadline())
    assert set(raised.value.extra["goals"]) == {str(problem.goal.facts[index]) for index in blamed}


def test_expired_deadline_raises_timed_out():
    hard = build_intractable_request(40)
    with pytest.raises(TimedOut):
        find_plan(
            parse_planning_problem(parse_scene(hard["scene"]), hard["goals"]), Deadline.from_timeout(0.05)
        )


def test_subgoals_are_primary_effects_and_required_actions():
    problem = parse_planning_problem(
        parse_scene(build_house()), ["ON(character, bed)", "LYING(character)"], ["SLEEP"]
    )
    subgoals = find_subgoals(problem, create_test_deadline())
    assert format_without_ids(subgoals) == "CLOSE(character, bed) ON(character, bed) LYING(character) SLEEP()"
    assert validate_subgoals(problem, subgoals, create_test_deadline()).status == "verified"
    assert (
        validate_subgoals(problem, subgoals[:-1], create_test_deadline()).reason
        == "the plan never performs SLEEP"
    )
    assert (
        validate_subgoals(problem, [problem.scene.parse_fact("ON(table)")], create_test_deadline()).step == 0
    )


@pytest.mark.parametrize("seed", range(40))
def test_generated_task_plans_pass_simulator_without_redundant_steps(wheel, seed):
    rng = Random(seed)
    graph = sample_scene(wheel, rng)
    scene = parse_scene(graph)
    generated_task = generate_task(scene.graph, rng, rng.randint(3, 7))
    problem = parse_planning_problem(scene, generated_task.goals, generated_task.must_do)
    plan = find_plan(problem, create_test_deadline())

    assert Simulator(wheel, graph).validate_plan(plan, problem.goal)
    assert (
        validate_subgoals(
            problem, find_subgoals(problem, create_test_deadline()), create_test_deadline()
        ).status
        == "verified"
    )
    side_effects = set(problem.get_side_effects(validate_plan(problem, plan, create_test_deadline())[1]))
    for index in range(len(plan)):
        verdict, node = validate_plan(problem, plan[:index] + plan[index + 1 :], create_test_deadline())
        assert verdict.status != "verified" or not set(problem.get_side_effects(node)) <= side_effects
