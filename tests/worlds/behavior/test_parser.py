"""Scene and goal parsing: accepted syntax and error messages."""

import pytest

from groundplan.errors import InvalidRequest, TooLarge
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.worlds.behavior.parser import parse_scene
from support import create_test_deadline
from worlds.behavior.support import build_behavior_kitchen, build_behavior_problem

PROBLEM = """(define (problem dusting_0) (:domain igibson)  ; a comment (with a parenthesis
    (:objects brush.n.02_1 - brush.n.02  vase.n.01_1 vase.n.01_2 - vase.n.01
              floor.n.01_1 - floor.n.01  agent.n.01_1 - agent.n.01)
    (:init (onfloor brush.n.02_1 floor.n.01_1) (dusty vase.n.01_1) (not (dusty vase.n.01_2))
           (inroom floor.n.01_1 kitchen) (onfloor agent.n.01_1 floor.n.01_1))
    (:goal (and (forall (?vase.n.01 - vase.n.01) (not (dusty ?vase.n.01))))))"""


@pytest.mark.parametrize(
    "goal",
    [
        "not toggled_on(sink_1)",
        " NOT ToggledOn( Sink.1 ) ",
        "(not (toggled_on ?sink_1))",
        "not toggled on(sink)",
    ],
)
def test_fact_spelling_variants_are_equivalent(goal):
    assert list(map(str, build_behavior_problem([goal]).goal.facts)) == ["not toggled_on(sink_1)"]


def test_conjunctive_goal_expands_to_facts():
    goal = build_behavior_problem(["(and (forall (?j - jar) (open ?j)) (ontop knife_1 floor_1))"]).goal
    assert list(map(str, goal.conditions)) == ["open(jar_1)", "open(jar_2)", "onfloor(knife_1, floor_1)"]


def test_inner_variable_shadows_outer_variable():
    goal = build_behavior_problem(
        ["(forall (?x - jar) (and (open ?x) (forall (?x - apple) (frozen ?x))))"]
    ).goal
    assert {str(fact) for fact in goal.facts if fact.predicate == "frozen"} == {
        "frozen(apple_1)",
        "frozen(apple_2)",
    }


def test_declared_properties_override_taxonomy(bddl):
    objects = parse_scene(
        {"objects": ["fridge_1", {"name": "jar_1", "properties": []}]}, bddl.taxonomy
    ).objects
    assert objects.has_property("fridge_1", "openable")
    assert not objects.has_property("jar_1", "openable")


def test_property_is_inferred_from_fact_without_taxonomy():
    assert parse_scene({"objects": ["crate"], "facts": [["not", "open", "crate"]]}).objects.has_property(
        "crate", "openable"
    )


def test_bddl_problem_supplies_goal_and_reports_assumed_property(bddl):
    scene = parse_scene(PROBLEM, bddl.taxonomy)
    problem = parse_planning_problem(scene, scene.default_goals)
    verdict, _ = validate_plan(problem, find_plan(problem, create_test_deadline()), create_test_deadline())
    assert verdict.status == "assumed"
    assert "brush.n.02_1 is cleaning_tool" in verdict.assumptions[0]


def test_all_public_bddl_problems_are_solved(bddl):
    for text in bddl.problems.values():
        scene = parse_scene(text, bddl.taxonomy)
        problem = parse_planning_problem(scene, scene.default_goals)
        assert (
            validate_plan(problem, find_plan(problem, create_test_deadline()), create_test_deadline())[
                0
            ].status
            != "rejected"
        )


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ([], "scene: give {objects, facts}"),
        ({"object": []}, "scene.object: unknown field 'object'; did you mean 'objects'"),
        ({"objects": []}, "scene.objects: list at least one"),
        ({"objects": ["a", "A"]}, "scene.objects[1]: 'A' is listed twice"),
        ({"objects": [7]}, "scene.objects[0]: give a name"),
        ({"objects": ["a(b"]}, "is not a valid name"),
        ({"objects": [{"name": "a", "properties": ["opnable"]}]}, "did you mean 'openable'"),
        ({"objects": ["jar"], "facts": ["opn(jar)"]}, "scene.facts[0]: unknown state or relation 'opn'"),
        (
            {"objects": ["jar"], "facts": ["open(jarr)"]},
            "scene.facts[0]: unknown object 'jarr'; did you mean",
        ),
        ({"objects": ["jar"], "facts": [{}]}, "scene.facts[0]: write a fact"),
        ({"objects": ["jar"], "facts": ["open(jar)", "closed(jar)"]}, "also stated not to hold"),
        ({"objects": ["a", "b"], "facts": ["inside(a, b)", "ontop(b, a)"]}, "cycle"),
        ({"objects": ["a", "b", "c"], "facts": ["inside(a, b)", "inside(a, c)"]}, "contradicts inside(a, b)"),
        (
            {"objects": ["a", "b"], "facts": ["holds_rh(a)", "holds_rh(b)"]},
            "facts[1]: holds_rh(b) needs a hand",
        ),
        (PROBLEM[:-1], "scene: line 1: `(define` is never closed"),
        ("a kitchen", "scene: the problem has no (:objects"),
        ("(" * 5000, "nested more than"),
    ],
)
def test_invalid_scene_reports_cause(scene, message):
    with pytest.raises(InvalidRequest) as error:
        parse_scene(scene)
    assert message in error.value.detail


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("inside(apple_1)", "inside takes 2 objects, not 1"),
        ("open(jar)", "'jar' could be jar_1 or jar_2"),
        ("(forall (?j - jarr) (open ?j))", "unknown category 'jarr'; did you mean 'jar'"),
        ("(forall ?j (open ?j))", "write forall as (forall (?x - category) GOAL)"),
        ("(forn (3) (?j - jar) (open ?j))", "asks for 3, and the scene has only 2"),
        ("(not (forpairs (?a - apple) (?j - jar) (inside ?a ?j)))", "cannot be negated"),
        ("open(jar_1) open(jar_2)", "cannot read"),
        ("()", "is not one fact"),
        ("not " * 3000 + "open(jar_1)", "nested more than"),
        ("(exists (?j - jar) " * 30 + "(open ?j)" + ")" * 30, "range over more than"),
    ],
)
def test_invalid_goal_reports_cause(goal, message):
    with pytest.raises(InvalidRequest, match=r"goals\[1\]") as error:
        build_behavior_problem(["open(jar_1)", goal])
    assert message in error.value.detail


def test_oversized_scene_and_goal_are_rejected():
    with pytest.raises(TooLarge):
        parse_scene({"objects": [f"cup_{n}" for n in range(5001)]})
    with pytest.raises(TooLarge):
        build_behavior_problem(
            ["(exists (?j - jar) " * 15 + "(open ?j)" + ")" * 15] * 4, build_behavior_kitchen()
        )


def test_certain_tool_is_preferred_to_assumed_tool(bddl):
    objects = ["cleansing_agent.n.01_1", "rag.n.01_1", "sink.n.01_1", "bathtub.n.01_1"]
    scene = parse_scene({"objects": objects, "facts": ["stained(bathtub)"]}, bddl.taxonomy)
    problem = parse_planning_problem(scene, ["not stained(bathtub)"])
    assert (
        validate_plan(problem, find_plan(problem, create_test_deadline()), create_test_deadline())[0].status
        == "verified"
    )


@pytest.mark.parametrize(
    "retyped",
    [
        str.upper,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
    ],
)
def test_bddl_parsing_ignores_case_bom_and_line_endings(retyped):
    text = PROBLEM.replace("(:objects", "(:objects table.n.02_1 - table.n.02")
    text = text.replace("(:init", "(:init (inroom table.n.02_1 kitchen)")

    def summarize_scene(scene):
        objects = [
            (scene_object.type_name, scene_object.properties) for scene_object in scene.objects.declared
        ]
        return objects, [str(fact).lower() for fact in scene.initial_state.get_facts()]

    assert summarize_scene(parse_scene(retyped(text))) == summarize_scene(parse_scene(text))
