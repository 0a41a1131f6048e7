"""`ordered_goals` in the household worlds: search, validation, repair, subgoals and side effects."""

from random import Random

import pytest

from groundplan.errors import InvalidRequest, NoPlan, TooLarge
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import SearchNode, parse_planning_problem
from groundplan.planning.repair import repair_plan
from groundplan.planning.subgoals import find_subgoals, validate_subgoals
from groundplan.planning.validation import validate_plan
from groundplan.worlds.behavior import demo as behavior_demo
from groundplan.worlds.behavior.parser import parse_scene as parse_behavior_scene
from groundplan.worlds.virtualhome.scene import parse_scene
from support import build_house, create_test_deadline, format_without_ids

TOASTER_THEN_FREEZER = [["ON(toaster)"], ["OPEN(freezer)"]]
REPLUG = [["PLUGGED_OUT(toaster)"], ["PLUGGED_IN(toaster)"]]
HEATING = [["INSIDE(milk, microwave)", "ON(microwave)"]]


def build_problem(stages, goals=(), scene=None, **constraints):
    return parse_planning_problem(
        scene or parse_scene(build_house()), goals, ordered_goals=stages, **constraints
    )


def build_kitchen():
    return parse_behavior_scene(behavior_demo.demo_scene(), None)


def parse_plan(problem, text):
    return [problem.scene.parse_action(step) for step in text.split("; ") if step]


def plan_and_validate(problem):
    """Return a valid plan for `problem` without navigation steps, and its side effects."""
    plan = find_plan(problem, create_test_deadline())
    verdict, node = validate_plan(problem, plan, create_test_deadline())
    assert verdict.status == "verified"
    side_effects = [effect.fact for effect in problem.get_side_effects(node)]
    return format_without_ids(step for step in plan if step.verb != "WALK"), format_without_ids(side_effects)


@pytest.mark.parametrize(
    ("stages", "goals", "expected"),
    [
        (REPLUG, [], "PLUGOUT(toaster) PLUGIN(toaster)"),
        (REPLUG[:1], REPLUG[1], "PLUGOUT(toaster) PLUGIN(toaster)"),
        (TOASTER_THEN_FREEZER, [], "SWITCHON(toaster) OPEN(freezer)"),
        (TOASTER_THEN_FREEZER[::-1], [], "OPEN(freezer) SWITCHON(toaster)"),
        ([["CLOSED(freezer)"], ["ON(toaster)"]], [], "SWITCHON(toaster)"),
        ([["CLOSED(freezer)"], ["OFF(toaster)"]], [], ""),
        ([["ON(toaster)"], ["OFF(toaster)"]] * 2, [], "SWITCHON(toaster) SWITCHOFF(toaster) " * 2),
    ],
)
def test_planner_achieves_stages_in_order_and_keeps_their_facts(stages, goals, expected):
    assert plan_and_validate(build_problem(stages, goals)) == (expected.strip(), "")


def test_planner_heats_milk_before_serving_it():
    plan, side_effects = plan_and_validate(build_problem(HEATING, ["ON(milk, table)"]))
    assert "PUTIN(milk, microwave) CLOSE(microwave) SWITCHON(microwave) SWITCHOFF(microwave)" in plan
    assert plan.endswith("PUTBACK(milk, table)")
    assert side_effects == ""


def test_cleanup_reverts_fact_that_later_stage_contradicts():
    problem = build_problem([["OPEN(freezer)"], ["CLOSED(freezer)"]], ["ON(milk, table)"])
    assert plan_and_validate(problem) == (
        "OPEN(freezer) CLOSE(freezer) OPEN(freezer) GRAB(milk) CLOSE(freezer) PUTBACK(milk, table)",
        "",
    )


def test_planner_defers_later_stage_if_alternative_exists():
    stages = [["(exists (?j - jar) (open ?j))"], ["open(jar_1)"]]
    assert plan_and_validate(build_problem(stages, scene=build_kitchen()))[0] == "OPEN(jar_2) OPEN(jar_1)"


def test_planner_repeats_stage_that_it_must_achieve_early():
    plan, _ = plan_and_validate(build_problem([["HOLDS(character, milk)"], ["OPEN(freezer)"]]))
    assert plan == "OPEN(freezer) GRAB(milk) CLOSE(freezer) OPEN(freezer)"


def test_microwave_that_is_open_initially_is_closed_before_it_runs():
    graph = build_house()
    next(node for node in graph["nodes"] if node["class_name"] == "microwave")["states"] = ["OPEN", "OFF"]
    for stages, goals in ((HEATING, ["ON(milk, table)"]), ([], HEATING[0])):
        plan, _ = plan_and_validate(build_problem(stages, goals, parse_scene(graph)))
        assert "CLOSE(microwave) SWITCHON(microwave)" in plan
    problem = build_problem([], ["ON(microwave)"], parse_scene(graph))
    plan = parse_plan(problem, "WALK(microwave); SWITCHON(microwave)")
    assert validate_plan(problem, plan, create_test_deadline())[0].status == "assumed"


@pytest.mark.parametrize(
    ("stages", "steps", "expected"),
    [
        (TOASTER_THEN_FREEZER, "OPEN(freezer) SWITCHON(toaster)", "rejected"),
        (TOASTER_THEN_FREEZER, "OPEN(freezer) CLOSE(freezer) SWITCHON(toaster) OPEN(freezer)", "verified"),
        (TOASTER_THEN_FREEZER, "OPEN(freezer) SWITCHON(toaster) CLOSE(freezer) OPEN(freezer)", "verified"),
        ([["ON(toaster)"], ["CLOSED(freezer)"]], "SWITCHON(toaster)", "verified"),
        ([["ON(toaster)"], ["not OFF(toaster)"]], "SWITCHON(toaster)", "verified"),
        ([["ON(toaster)"], ["OFF(toaster)"]], "SWITCHON(toaster) SWITCHOFF(toaster)", "verified"),
        ([*TOASTER_THEN_FREEZER, ["ON(toaster)"]], "SWITCHON(toaster) OPEN(freezer)", "verified"),
        (
            [*TOASTER_THEN_FREEZER, ["OFF(toaster)"]],
            "SWITCHON(toaster) SWITCHOFF(toaster) OPEN(freezer)",
            "rejected",
        ),
    ],
)
def test_verifier_rejects_only_stages_achieved_early(stages, steps, expected):
    problem = build_problem(stages)
    plan = parse_plan(problem, "; ".join(f"WALK({step.split('(')[1]}; {step}" for step in steps.split()))
    verdict, _ = validate_plan(problem, plan, create_test_deadline())
    assert verdict.status == expected
    assert expected == "verified" or "is achieved early" in verdict.reason


def test_stages_combine_with_required_actions_and_avoided_facts():
    problem = build_problem(REPLUG, must_do=["PLUGOUT", "TOUCH(cat)"], avoid=["OPEN(freezer)"])
    assert plan_and_validate(problem) == ("PLUGOUT(toaster) PLUGIN(toaster) TOUCH(cat)", "")


def test_required_action_precedes_irreversible_stage():
    problem = build_problem([["sliced(apple_1)"]], scene=build_kitchen(), must_do=["LEFT_GRASP(apple_1)"])
    plan, _ = plan_and_validate(problem)
    assert plan.index("LEFT_GRASP(apple_1)") < plan.index("SLICE(apple_1)")


@pytest.mark.parametrize(
    ("stages", "constraints", "message"),
    [
        ([["OPEN(freezer)"], ["ON(toaster)", "OFF(toaster)"]], {}, r"ordered_goals\[1\]: .* contradict"),
        (TOASTER_THEN_FREEZER, {"avoid": ["OPEN(freezer)"]}, r"ordered_goals\[1\]: .* also to be avoided"),
        (TOASTER_THEN_FREEZER, {"avoid": ["toaster"]}, r"ordered_goals\[0\]: no plan reaches ON\(toaster"),
        ([["ON(toaster)"], ["OPEN(cat)"]], {}, r"ordered_goals\[1\]: no plan reaches OPEN\(cat"),
    ],
)
def test_no_plan_error_names_stage(stages, constraints, message):
    with pytest.raises(NoPlan, match=message):
        find_plan(build_problem(stages, **constraints), create_test_deadline())


@pytest.mark.parametrize(
    ("stages", "plan", "reason"),
    [
        (REPLUG, "", "ordered_goals[0] is not reached: PLUGGED_OUT(toaster) never holds"),
        (
            REPLUG,
            "WALK(toaster); PLUGOUT(toaster)",
            "ordered_goals[1] is not reached: PLUGGED_IN(toaster) never holds after PLUGGED_OUT(toaster)",
        ),
        (
            HEATING,
            "WALK(microwave); SWITCHON(microwave)",
            "ordered_goals[0] is not reached: INSIDE(milk, microwave) and ON(microwave) never hold together",
        ),
    ],
)
def test_rejection_names_unreached_stage(stages, plan, reason):
    problem = build_problem(stages)
    verdict, _ = validate_plan(problem, parse_plan(problem, plan), create_test_deadline())
    assert (verdict.status, verdict.step, format_without_ids([verdict.reason])) == ("rejected", None, reason)


@pytest.mark.parametrize(
    "plan", ["WALK(freezer); OPEN(freezer)", "WALK(freezer); OPEN(freezer); SWITCHON(toaster)"]
)
def test_repair_restores_order(plan):
    problem = build_problem(TOASTER_THEN_FREEZER)
    repaired = repair_plan(problem, parse_plan(problem, plan), create_test_deadline())
    assert format_without_ids(repaired) == "WALK(toaster) SWITCHON(toaster) WALK(freezer) OPEN(freezer)"


def test_subgoals_list_stages_and_are_validated_against_them():
    problem = build_problem(REPLUG)
    subgoals = find_subgoals(problem, create_test_deadline())
    assert format_without_ids(subgoals[-2:]) == "PLUGGED_OUT(toaster) PLUGGED_IN(toaster)"
    assert validate_subgoals(problem, subgoals, create_test_deadline()).status == "verified"
    assert validate_subgoals(problem, subgoals[-1:], create_test_deadline()).status == "rejected"


def test_invalid_and_oversized_stages_are_refused():
    with pytest.raises(InvalidRequest, match=r"ordered_goals\[1\]\[0\]"):
        build_problem([["ON(toaster)"], ["ON(unicorn)"]])
    with pytest.raises(TooLarge, match="501 entries"):
        build_problem([["ON(toaster)"] * 167] * 3)


@pytest.mark.parametrize("seed", range(20))
def test_plan_reaches_random_stages_in_order(seed):
    rng = Random(seed)
    facts = [
        f"{state}({name})" for name in ("toaster", "microwave") for state in ("ON", "OFF", "PLUGGED_OUT")
    ]
    facts += [
        f"INSIDE({name}, {target})" for name in ("milk", "knife") for target in ("microwave", "freezer")
    ]
    facts += ["OPEN(freezer)", "CLOSED(freezer)", "HOLDS(character, cat)", "SITTING(character)"]
    problem = build_problem([[fact] for fact in rng.choices(facts, k=5)], [rng.choice(facts)])
    node, remaining = SearchNode(problem.scene.initial_state), list(problem.goal.ordered_goals)
    for action in find_plan(problem, create_test_deadline()):
        node = problem.apply_action(node, action)
    assert problem.find_unsatisfied_goal(node) is None
    for state in (ancestor.state for ancestor in node.get_path()):
        while remaining and problem.scene.evaluate_fact(state, remaining[0].facts[0]):
            remaining.pop(0)
    assert remaining == []
    assert problem.scene.evaluate_fact(node.state, problem.goal.facts[0])
