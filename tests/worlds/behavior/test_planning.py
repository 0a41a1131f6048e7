"""Planning in the demo kitchen and on generated tasks."""

from random import Random

import pytest

from groundplan.errors import NoPlan
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.repair import repair_plan
from groundplan.planning.subgoals import find_subgoals, validate_subgoals
from groundplan.planning.validation import validate_plan
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.behavior.generator import generate_activity
from groundplan.worlds.behavior.parser import parse_scene
from groundplan.worlds.behavior.vocabulary import VERBS
from support import create_test_deadline
from worlds.behavior.support import (
    build_behavior_kitchen,
    build_behavior_problem,
    get_behavior_verdict,
    plan_and_validate,
)


def build_books_and_boxes_scene(count):
    names = [f"{object_type}_{n}" for object_type in ("book", "box") for n in range(count)]
    return {"objects": [*names, "floor"], "facts": [f"onfloor({name}, floor)" for name in names]}


def test_plan_recloses_opened_containers():
    plan, side_effects = plan_and_validate(["inside(apple_1, jar_1)"])
    assert sorted(plan) == [
        *("CLOSE(fridge_1)", "CLOSE(jar_1)", "OPEN(fridge_1)", "OPEN(jar_1)"),
        *("RIGHT_GRASP(apple_1)", "RIGHT_PLACE_INSIDE(jar_1)"),
    ]
    assert side_effects == []


def test_plan_returns_tool_and_turns_off_sink():
    plan, side_effects = plan_and_validate(["not stained(plate_1)"])
    assert "CLEAN(plate_1)" in plan
    assert side_effects == ["soaked(rag_1)"]


def test_object_is_cooked_and_placed_before_slicing():
    plan, side_effects = plan_and_validate(
        ["sliced(apple_1)", "inside(apple_1, jar_1)", "cooked(apple_1)", "not open(jar_1)"]
    )
    order = ["COOK(apple_1)", "RIGHT_PLACE_INSIDE(jar_1)", "SLICE(apple_1)", "CLOSE(jar_1)"]
    assert [step for step in plan if step in order] == order
    assert side_effects == []


def test_sliced_object_is_moved_by_halves():
    plan, _ = plan_and_validate(["ontop(apple_1, plate_1)"], build_behavior_kitchen("sliced(apple_1)"))
    assert {"RIGHT_GRASP(apple_1_part_0)", "RIGHT_GRASP(apple_1_part_1)"} <= set(plan)


@pytest.mark.parametrize(
    ("without", "step"),
    [(["rag_1"], "TOGGLE_ON(dishwasher_1)"), (["rag_1", "dishwasher_1"], "TOGGLE_ON(sink_1)")],
)
def test_cleaning_uses_appliance_without_rag(without, step):
    plan, side_effects = plan_and_validate(["not stained(plate_1)"], build_behavior_kitchen(without=without))
    assert step in plan
    assert side_effects == []


@pytest.mark.parametrize(
    "goals",
    [
        ["nextto(sink_1, plate_1)"],
        ["nextto(knife_1, plate_1)", "nextto(plate_1, jar_1)", "ontop(plate_1, countertop_1)"],
        ["nextto(knife_1, plate_1)", "inside(knife_1, cabinet_1)"],
        ["nextto(knife_1, plate_1)", "nextto(plate_1, jar_1)", "nextto(jar_1, knife_1)"],
        ["nextto(knife_1, plate_1)", "ontop(knife_1, plate_1)", "nextto(plate_1, knife_1)"],
        ["under(jar_1, table_1)", "onfloor(jar_1, floor_1)"],
        ["inside(apple_1, jar_1)", "inside(jar_1, cabinet_1)", "not open(jar_1)", "not open(cabinet_1)"],
        ["ontop(table_1, plate_1)"],
        ["holds_lh(knife_1)", "holds_rh(apple_1)", "not open(fridge_1)"],
        ["not inside(apple_1, fridge_1)", "frozen(apple_1)"],
        ["not dusty(table_1)", "not stained(plate_1)", "sliced(apple_2)", "not soaked(rag_1)"],
        ["(imply (not (open fridge_1)) (open cabinet_1))"],
        ["(not (exists (?a - apple) (inside ?a fridge_1)))"],
        ["(fornpairs (1) (?a - apple) (?j - jar) (and (inside ?a ?j) (sliced ?a)))"],
    ],
)
def test_interacting_goals_are_achieved(goals):
    for scene in (
        build_behavior_kitchen(),
        build_behavior_kitchen("holds_rh(saucepan_1)", "holds_lh(jar_2)"),
    ):
        plan_and_validate(goals, scene)
        problem = build_behavior_problem(goals, scene)
        assert (
            validate_subgoals(
                problem, find_subgoals(problem, create_test_deadline()), create_test_deadline()
            ).status
            == "verified"
        )


def test_existential_goals_get_consistent_bindings():
    goal_template = "(exists (?j - jar) (and (inside apple_{} ?j) (not (inside apple_{} ?j))))"
    plan, _ = plan_and_validate([goal_template.format(1, 2), goal_template.format(2, 1)])
    assert {"RIGHT_PLACE_INSIDE(jar_1)", "RIGHT_PLACE_INSIDE(jar_2)"} <= set(plan)


def test_satisfied_quantifier_instance_is_preserved():
    plan, _ = plan_and_validate(
        ["forpairs(apple, jar, inside(apple, jar))"], build_behavior_kitchen("inside(apple_1, jar_2)")
    )
    assert [step for step in plan if "GRASP" in step] == ["RIGHT_GRASP(apple_2)"]


def test_infeasible_binding_falls_back_to_alternative():
    plan, _ = plan_and_validate(["exists(jar, inside(knife_1, jar))"], avoid=["jar_1"])
    assert "RIGHT_PLACE_INSIDE(jar_2)" in plan


def test_forpairs_requires_one_to_one_matching():
    goal = ["forpairs(apple, jar, inside(apple, jar))"]
    assert (
        get_behavior_verdict(
            "", goal, build_behavior_kitchen("inside(apple_1, jar_2)", "inside(apple_2, jar_1)")
        ).status
        == "verified"
    )
    verdict = get_behavior_verdict(
        "", goal, build_behavior_kitchen("inside(apple_1, jar_1)", "inside(apple_2, jar_1)")
    )
    assert verdict.reason.startswith("(forpairs")


def test_goal_alternatives_are_not_enumerated():
    """These have 60! and 60^60 alternatives."""
    for goal in ("forpairs(book, box, inside(book, box))", "forall(book, exists(box, inside(book, box)))"):
        assert (
            len(
                find_plan(
                    build_behavior_problem([goal], build_books_and_boxes_scene(60)), Deadline.from_timeout(10)
                )
            )
            == 120
        )


def test_unsatisfiable_goal_fails_without_enumerating_other_bindings():
    goals = [
        "forall(book, exists(box, inside(book, box)))",
        "exists(box, inside(book_29, box) and holding(book_29))",
    ]
    with pytest.raises(NoPlan, match="holding"):
        find_plan(build_behavior_problem(goals, build_books_and_boxes_scene(30)), Deadline.from_timeout(10))


@pytest.mark.parametrize(
    ("goals", "cause"),
    [
        (["inside(apple_1, jar_1)", "ontop(apple_1, table_1)"], "contradict"),
        (["open(dishwasher_1)", "toggled_on(dishwasher_1)"], "contradict"),
        (["holding(jar_1)", "holding(jar_2)", "holding(knife_1)"], "contradict"),
        (["ontop(jar_1, jar_2)", "ontop(jar_2, plate_1)", "ontop(plate_1, jar_1)"], "contradict"),
        (["sliced(plate_1)"], "plate_1 is not sliceable"),
        (["dusty(plate_1)"], "no action"),
        (["ontop(fridge_1, table_1)"], "fixed in place"),
        (["forn(2, apple, inside(apple, jar_1))", "exists(apple, inside(apple, jar_2))"], "every choice"),
        (["exists(jar, sliced(jar))"], "is not sliceable"),
    ],
)
def test_no_plan_error_names_goal_and_cause(goals, cause):
    with pytest.raises(NoPlan, match=cause) as error:
        find_plan(build_behavior_problem(goals), Deadline.from_timeout(5))
    assert error.value.extra["goals"]


@pytest.mark.parametrize("verb", [verb for verb in VERBS if "TRANSFER" not in verb])
def test_each_verb_can_be_required_action(verb):
    plan, _ = plan_and_validate([], must_do=[verb])
    assert any(step.startswith(f"{verb}(") for step in plan)


def test_required_actions_keep_order_and_preserve_goals():
    plan, _ = plan_and_validate(["ontop(apple_1, plate_1)"], must_do=["FREEZE(apple_2)", "SLICE(apple_1)"])
    assert plan.index("FREEZE(apple_2)") < plan.index("SLICE(apple_1)")


def test_plan_respects_left_hand_only_skills():
    skills = [verb for verb in VERBS if not verb.startswith("RIGHT")]
    plan, side_effects = plan_and_validate(["not dusty(table_1)", "inside(apple_1, jar_1)"], skills=skills)
    assert not any(step.startswith("RIGHT") for step in plan)
    assert side_effects == []


def test_plan_respects_avoided_objects_and_facts():
    plan, _ = plan_and_validate(["not stained(plate_1)"], avoid=["rag_1", "toggled_on(dishwasher_1)"])
    assert "RIGHT_PLACE_INSIDE(sink_1)" in plan
    with pytest.raises(NoPlan, match="to be avoided"):
        plan_and_validate(["inside(apple_1, jar_1)"], avoid=["open(fridge_1)"])


def test_repair_inserts_missing_open_actions():
    problem = build_behavior_problem(["exists(jar, inside(apple_1, jar))"])
    steps = list(map(problem.scene.parse_action, ["LEFT_GRASP(apple_1)", "LEFT_PLACE_INSIDE(jar_2)"]))
    repaired = repair_plan(problem, steps, create_test_deadline())
    assert set(steps) < set(repaired)
    assert validate_plan(problem, repaired, create_test_deadline())[0].status == "verified"


@pytest.mark.parametrize(
    ("plan", "reason"),
    [
        ("RIGHT_GRASP(apple_1)", "apple_1 is inside fridge_1, which is closed; open it first"),
        ("RIGHT_GRASP(jar_1) RIGHT_GRASP(jar_2)", "the right hand holds jar_1"),
        ("RIGHT_GRASP(jar_1) LEFT_GRASP(jar_2) OPEN(fridge_1)", "both hands are full"),
        ("LEFT_PLACE_ONTOP(table_1)", "the left hand is empty"),
        ("RIGHT_GRASP(table_1) RIGHT_PLACE_ONTOP(plate_1)", "carried along with table_1"),
        ("OPEN(fridge_1) SLICE(apple_1)", "needs a slicer"),
        ("OPEN(fridge_1) LEFT_GRASP(knife_1) SLICE(apple_1) RIGHT_GRASP(apple_1)", "use its halves"),
        ("OPEN(fridge_1) COOK(apple_1)", "saucepan"),
        ("OPEN(cabinet_1) LEFT_GRASP(rag_1) CLEAN(plate_1)", "hold a soaked cleaning tool"),
        ("TOGGLE_ON(dishwasher_1) OPEN(dishwasher_1)", "toggle it off first"),
        ("OPEN(jar_1) OPEN(jar_1)", "holds already"),
    ],
)
def test_failing_step_reports_reason(plan, reason):
    verdict = get_behavior_verdict(plan)
    assert verdict.step == len(plan.split()) - 1
    assert reason in verdict.reason


def test_generated_tasks_are_solvable(bddl):
    for seed in range(40):
        scene = parse_scene(generate_activity(Random(seed), 6).bddl, bddl.taxonomy)
        problem = parse_planning_problem(scene, scene.default_goals)
        assert (
            validate_plan(problem, find_plan(problem, create_test_deadline()), create_test_deadline())[
                0
            ].status
            != "rejected"
        )


def test_half_is_manipulated_only_after_slicing():
    plan, _ = plan_and_validate(["ontop(apple_1_part_0, plate_1)"])
    assert plan.index("SLICE(apple_1)") < plan.index("RIGHT_GRASP(apple_1_part_0)")
    assert "slice apple_1 first" in get_behavior_verdict("RIGHT_GRASP(apple_1_part_0)").reason


def test_goal_satisfied_by_halves_is_not_side_effect():
    assert plan_and_validate(["cooked(apple_1)"], build_behavior_kitchen("sliced(apple_1)"))[1] == []


def test_grasping_fixture_is_reported_as_assumption():
    scene = {"objects": ["countertop_1", "sink_1"]}
    verdict = get_behavior_verdict("RIGHT_GRASP(countertop_1) RIGHT_PLACE_INSIDE(sink_1)", scene=scene)
    assert verdict.status == "assumed"
    assert "countertop_1 can be lifted" in verdict.assumptions[0]


def build_two_box_scene(count):
    names = [*(f"book_{n}" for n in range(count)), "box_0", "box_1"]
    return {"objects": [*names, "floor"], "facts": [f"onfloor({name}, floor)" for name in names]}


@pytest.mark.parametrize(
    ("more", "avoid", "in_second"),
    [(["(forn (30) (?a - book) (inside ?a box_1))"], [], 30), ([], ["box_0"], 60)],
)
def test_existential_bindings_respect_other_constraints(more, avoid, in_second):
    goals = ["(forall (?a - book) (exists (?b - box) (inside ?a ?b)))", *more]
    plan = find_plan(
        build_behavior_problem(goals, build_two_box_scene(60), avoid=avoid), Deadline.from_timeout(5)
    )
    assert list(map(str, plan)).count("RIGHT_PLACE_INSIDE(box_1)") == in_second


def test_counting_goals_exceeding_object_count_have_no_plan():
    goals = [f"(forn (7) (?a - book) (inside ?a box_{n}))" for n in (0, 1)]
    with pytest.raises(NoPlan):
        plan_and_validate(goals, build_two_box_scene(12))
