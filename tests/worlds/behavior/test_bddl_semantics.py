"""BDDL problems follow BDDL's semantics, and BEHAVIOR-1K problems are planned or refused with the cause."""

import pytest

from groundplan.errors import InvalidRequest
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.worlds.behavior.eai.subgoal_prompts import parse_subgoal_prompt
from groundplan.worlds.behavior.objects import strip_instance_number
from groundplan.worlds.behavior.parser import parse_scene
from groundplan.worlds.changes import EncodedScene
from support import create_test_deadline
from worlds.behavior.support import SUBGOAL_PROMPT

PEARS = "pear_1 pear_2 pear_3 bowl_1", "(inside pear_1 bowl_1) (inside pear_2 bowl_1) (inside pear_3 bowl_1)"
BOOTS = "boot_1 boot_2 bench_1", "(ontop boot_1 floor_1) (ontop boot_2 floor_1) (inroom bench_1 kitchen)"
KETTLE = "kettle_1 water_1 tea_1 table_1", "(ontop kettle_1 floor_1) (filled kettle_1 water_1) (future tea_1)"


def build_problem(names, init, goal, **constraints):
    """Return a BEHAVIOR-1K problem whose scene has been stored and loaded again."""
    objects = " ".join(
        f"{name} - {strip_instance_number(name.replace('*', '0'))}" for name in f"{names} floor_1".split()
    )
    text = f"(define (problem t) (:domain behavior-1k) (:objects {objects}) (:init {init}) (:goal {goal}))"
    scene = parse_scene(EncodedScene(parse_scene(text).encode_scene()))
    return parse_planning_problem(scene, scene.default_goals, **constraints)


def verify_steps(problem, *steps):
    return validate_plan(problem, list(map(problem.scene.parse_action, steps)), create_test_deadline())[0]


def find_steps(problem, status="verified"):
    steps = list(map(str, find_plan(problem, create_test_deadline())))
    assert verify_steps(problem, *steps).status == status
    return steps


@pytest.mark.parametrize(("count", "moved_count"), [(3, 0), (2, 1), (0, 3)])
def test_forn_means_exactly_n(count, moved_count):
    goal = f"(forn ({count}) (?pear - pear) (inside ?pear ?bowl_1))"
    assert len(find_steps(build_problem(*PEARS, goal))) == 2 * moved_count
    negated_status = verify_steps(build_problem(*PEARS, f"(not {goal})")).status
    assert negated_status == ("verified" if moved_count else "rejected")


def test_deeply_nested_forn_is_refused():
    with pytest.raises(InvalidRequest, match="cases"):
        build_problem(*PEARS, "(forn (1) (?p - pear) " * 30 + "(inside ?p bowl_1)" + ")" * 30)


def test_benchmark_prompt_keeps_scorer_semantics():
    goals = "forn(0, jar_n_01, not open(jar_n_01))\ntouching(peach.0, jar.0)\n## Output"
    goal = parse_subgoal_prompt(SUBGOAL_PROMPT.partition("exists(")[0] + goals, None).goal
    assert list(map(str, goal.facts)) == ["nextto(peach.0, jar.0)"]


def test_touching_goal_stands_objects_on_furniture():
    goal = """(and (touching ?boot_1 ?bench_1) (touching ?bench_1 ?boot_2)
        (not (touching ?boot_1 ?floor_1)) (nextto ?boot_1 ?boot_2))"""
    steps = find_steps(build_problem(*BOOTS, goal))
    assert [step.partition("_")[2][:5] for step in steps] == ["GRASP", "PLACE"] * 2
    assert all("ONTOP" in step and "bench_1" in step for step in steps[1::2])


@pytest.mark.parametrize(
    ("goal", "avoid", "status"),
    [
        ("(touching ?boot_1 ?bench_1)", [], "verified"),
        ("(not (touching ?bench_1 ?boot_1))", [], "rejected"),
        ("(touching ?boot_1 ?floor_1)", [], "rejected"),
        ("(and)", ["touching(bench_1, boot_1)"], "rejected"),
    ],
)
def test_touching_includes_resting_on(goal, avoid, status):
    problem = build_problem(*BOOTS, goal, avoid=avoid)
    assert verify_steps(problem, "RIGHT_GRASP(boot_1)", "RIGHT_PLACE_ONTOP(bench_1)").status == status


@pytest.mark.parametrize(
    ("shelves", "target", "status"),
    [("shelf_* shelf_2", "shelf_2", "verified"), ("shelf_*", "shelf_1", "assumed")],
)
def test_wildcard_is_not_an_object(shelves, target, status):
    init, goal = "(ontop mug_1 floor_1) (inroom shelf_* hall)", "(exists (?s - shelf) (ontop ?mug_1 ?s))"
    steps = find_steps(build_problem(f"mug_1 {shelves}", init, goal), status)
    assert steps[-1] == f"RIGHT_PLACE_ONTOP({target})"


def test_unsupported_facts_do_not_block_other_goals():
    problem = build_problem(*KETTLE, "(ontop kettle_1 table_1)")
    assert find_steps(problem) == ["RIGHT_GRASP(kettle_1)", "RIGHT_PLACE_ONTOP(table_1)"]
    assert "fixed" in verify_steps(problem, "RIGHT_GRASP(water_1)").reason
    assert "does not exist" in verify_steps(problem, "RIGHT_GRASP(tea_1)").reason


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        ("(not (covered ?table_1 ?water_1))", "BEHAVIOR-1K predicate 'covered' is not supported"),
        ("(inside ?tea_1 ?kettle_1)", "tea_1 does not exist yet"),
    ],
)
def test_unsupported_goal_is_refused_with_cause(goal, cause):
    with pytest.raises(InvalidRequest, match=cause):
        build_problem(*KETTLE, goal)


@pytest.mark.parametrize(
    ("appliance", "state", "verb"),
    [("oven_1", "cooked", "COOK"), ("electric_refrigerator_1", "frozen", "FREEZE")],
)
def test_cooking_and_freezing_use_the_appliance(appliance, state, verb):
    problem = build_problem(
        f"half__leek_1 {appliance}", "(ontop half__leek_1 floor_1)", f"({state} half__leek_1)"
    )
    steps, final_step = find_steps(problem), f"{verb}(half__leek_1)"
    assert steps.index(f"RIGHT_PLACE_INSIDE({appliance})") < steps.index(final_step)
    assert appliance in verify_steps(problem, final_step).reason


def test_inside_includes_objects_on_a_contained_support():
    init = "(ontop pizza_1 plate_1) (ontop plate_1 floor_1)"
    problem = build_problem(
        "pizza_1 plate_1 box_1", init, "(and (ontop pizza_1 plate_1) (inside pizza_1 box_1))"
    )
    assert find_steps(problem) == ["RIGHT_GRASP(plate_1)", "RIGHT_PLACE_INSIDE(box_1)"]


def test_variable_over_floors_matches_ontop():
    assert find_steps(build_problem(*BOOTS, "(exists (?f - floor) (or (ontop boot_1 ?f) (open ?f)))")) == []
