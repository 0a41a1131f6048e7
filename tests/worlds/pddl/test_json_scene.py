"""The JSON `scene` and `goals` as an alternative to a PDDL `problem`."""

import random

import pytest

from groundplan import Client
from groundplan.errors import InvalidRequest, NoPlan
from groundplan.worlds.pddl.demo import DOMAIN
from groundplan.worlds.pddl.json_scene import JsonSceneParser
from worlds.pddl.support import WAREHOUSE, WAREHOUSE_SCENE, call_pddl_endpoint, get_pddl_error

GOALS = ["(stored box1 dock)", "(stored box2 shelf)"]
REQUEST = {"domain": DOMAIN, "scene": WAREHOUSE_SCENE, "goals": GOALS}


def extend_scene(objects=(), facts=()):
    return {"objects": [*WAREHOUSE_SCENE["objects"], *objects], "facts": [*WAREHOUSE_SCENE["facts"], *facts]}


def test_scene_plan_is_valid_for_the_equivalent_problem():
    response = call_pddl_endpoint("actions", **REQUEST)
    verified = call_pddl_endpoint("verify", **WAREHOUSE, plan=response.plan)
    assert (verified.verdict.status, verified.cost) == ("verified", response.cost)
    assert call_pddl_endpoint("subgoals", **REQUEST).subgoals
    assert call_pddl_endpoint("verify", **REQUEST, plan=response.plan[:-1]).verdict.status == "rejected"


def test_goal_may_be_any_condition():
    goals = ["(forall (?b - box) (stored ?b hall))", "at(Rover, dock)"]
    assert call_pddl_endpoint("actions", **REQUEST | {"goals": goals}).plan[-1] == "(drive rover hall dock)"


@pytest.mark.parametrize(
    ("changes", "field", "cause"),
    [
        ({"scene": extend_scene([{"name": "x) (:goal (and)"}])}, "scene.objects[6]", "not a valid name"),
        (
            {"scene": extend_scene([{"name": "x", "type": "box y - box"}])},
            "scene.objects[6]",
            "not a valid name",
        ),
        ({"scene": extend_scene([{"name": "BOX1", "type": "place"}])}, "scene.objects[6]", "another object"),
        ({"scene": extend_scene([{"name": "x", "type": "crate"}])}, "scene.objects", "unknown type 'crate'"),
        ({"scene": extend_scene(facts=["(free rover) (blocked hall)"])}, "scene.facts[8]", "cannot read"),
        ({"scene": extend_scene(facts=["(free rover);\n(blocked hall)"])}, "scene.facts[8]", "`;`"),
        ({"scene": extend_scene(facts=["(not (free rover))"])}, "scene.facts[8]", "contradicts"),
        ({"scene": extend_scene(facts=["(free robot9)"])}, "scene.facts", "unknown object 'robot9'"),
        ({"scene": extend_scene(facts=["(= (total-cost) 1e999)"])}, "scene.facts[8]", "magnitude"),
        ({"scene": {"objects": [], "fact": []}}, "scene", "did you mean 'facts'"),
        ({"goals": [GOALS[0], "(free rover))) (:init (blocked hall)"]}, "goals[1]", "too many"),
        ({"goals": [GOALS[0], "(stord box1 dock)"]}, "goals[1]", "did you mean 'stored'"),
        ({"goals": None}, "goals", "required"),
        ({"domain": None}, "domain", "required"),
        (WAREHOUSE, "scene", "either"),
    ],
)
def test_invalid_scene_request_names_field_and_cause(changes, field, cause):
    error = get_pddl_error("actions", **REQUEST | changes)
    assert error.extra["field"] == field
    assert cause in error.detail


def test_uploaded_scene_accepts_changes():
    with Client() as client:
        scene = client.upload(extend_scene(facts=["(= (total-cost) 0)"]), domain=DOMAIN)
        reordered = {
            name: entries[::-1] for name, entries in extend_scene(facts=["(= total-cost 0.0)"]).items()
        }
        assert client.upload(reordered, world="pddl").scene_id == scene.scene_id
        changed = scene.changed(
            appeared=[{"name": "box3", "type": "box"}], added="(stored box3 dock)", vanished="box2"
        )
        assert client.actions(changed, "(holding rover box3)").plan == ["(pick rover box3 dock)"]
        with pytest.raises(NoPlan):
            client.actions(scene.changed(added="(blocked hall)"), GOALS)
        with pytest.raises(InvalidRequest, match=r"removed\[0\]: \(at rover hall\) does not hold"):
            client.actions(scene.changed(removed="(at rover hall)"), GOALS)
        assert client.actions(WAREHOUSE_SCENE, GOALS, domain=DOMAIN).verdict.status == "verified"


def test_accepted_fact_is_one_balanced_expression():
    generator, accepted_count = random.Random(0), 0
    tokens = ["(", "(", ")", ")", " ", " ", "at", "=", "not", "a", "5", "-", ";", "\n", ":init", "?x"]
    for _ in range(20_000):
        text = "".join(generator.choices(tokens, k=generator.randint(1, 9)))
        try:
            scene = JsonSceneParser().load_scene({"facts": [text]})
        except InvalidRequest:
            continue
        for fact in (*scene.facts, *scene.values):
            accepted_count += 1
            assert fact.count("(") == fact.count(")") == 1
            assert not set(fact) & set(";:?\n")
    assert accepted_count > 100
