"""Episodes with a PDDL domain and a JSON scene."""

import pytest

from groundplan import Client
from groundplan.errors import InvalidRequest, NoPlan
from groundplan.worlds.pddl.demo import DOMAIN
from groundplan.worlds.pddl.world import PddlWorld
from worlds.pddl.support import LIFT, WAREHOUSE_SCENE

AT_HALL = {"removed": ["(at rover dock)"], "added": ["(at rover hall)"]}


@pytest.fixture(scope="module")
def client():
    with Client(settings={"offline": True}) as client:
        yield client


@pytest.fixture
def episode(client):
    return client.episode("pddl", ["(holding rover box1)"], domain=DOMAIN, scene=WAREHOUSE_SCENE)


def test_planner_runs_only_when_the_plan_is_invalid(episode, monkeypatch):
    searches, find_plan = [], PddlWorld.find_plan
    monkeypatch.setattr(PddlWorld, "find_plan", lambda *args: searches.append(1) or find_plan(*args))
    assert episode.step(WAREHOUSE_SCENE["facts"]) == "(drive rover dock hall)"
    assert episode.step(WAREHOUSE_SCENE["facts"]) == "(drive rover dock hall)"
    assert episode.step([], failed=True) == "(drive rover dock hall)"
    assert episode.step(scene_changes=[AT_HALL, {"added": ["(blocked dock)"]}]) == "(drive rover hall shelf)"
    assert len(searches) == 1
    moved = {"removed": ["(stored box1 shelf)"], "added": ["(stored box1 hall)"]}
    assert episode.step(moved) == "(pick rover box1 hall)"
    assert len(searches) == 2
    assert (episode.step([]), episode.done) == (None, True)


def test_history_uses_pddl_notation(episode):
    episode.step(scene_changes={})
    episode.step(scene_changes=AT_HALL)
    first, second = episode.history().steps
    assert sorted(first.added) == sorted(WAREHOUSE_SCENE["facts"])
    assert {"added": second.added, "removed": second.removed} == AT_HALL


def test_objects_appear_and_vanish(episode):
    episode.step([])
    change = {
        "appeared": [{"name": "ramp", "type": "place"}],
        "added": ["(aisle dock ramp)", "(aisle ramp shelf)"],
        "vanished": ["hall"],
    }
    assert episode.step(scene_changes=change) == "(drive rover dock ramp)"


def test_error_names_the_step_that_an_observation_blocked(episode):
    episode.step([])
    with pytest.raises(NoPlan, match=r"no longer applicable: .*\(blocked shelf\)") as caught:
        episode.step(scene_changes=[AT_HALL, {"added": ["(blocked shelf)"]}])
    assert caught.value.extra["blocking_action"] == "(drive rover hall shelf)"
    assert episode.step(scene_changes=AT_HALL) == "(drive rover hall shelf)"


def test_problem_with_quantified_goal_and_costs(client):
    episode, actions = client.episode("pddl", **LIFT), []
    while action := episode.step([]):
        actions.append(action)
    assert client.verify(plan=actions, **LIFT).verdict.status == "verified"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"observation": ["(at rover attic)"]}, "observation: .*unknown object 'attic'"),
        ({"observation": ["(free rover) (free rover)"]}, r"observation\[0\]: cannot read"),
        ({"scene_changes": {"removed": ["(at rover hall)"]}}, r"scene_changes.removed\[0\]: .*does not hold"),
        ({"scene_changes": {"add": []}}, "did you mean 'added'"),
        ({"observation": {"objects": 1}}, "observation.objects: expected a list"),
        ({"observation": [], "scene_changes": {}}, "either"),
        ({}, "observation: Field required"),
    ],
)
def test_invalid_observation_names_the_cause(episode, fields, message):
    with pytest.raises(InvalidRequest, match=message):
        episode.step(**fields)


CHARGER = """(define (domain charger) (:predicates (docked) (arrived) (ready))
  (:functions (battery) (total-cost))
  (:derived (ready) (and (docked) (>= (battery) 50)))
  (:action charge :precondition (docked) :effect (and (increase (battery) 30) (increase (total-cost) 1)))
  (:action drive :precondition (ready) :effect (and (arrived) (not (docked)) (decrease (battery) 50))))"""


def test_numbers_and_derived_facts_in_observations(client):
    scene = {"facts": ["(docked)", "(= (battery) 30)"]}
    episode = client.episode("pddl", ["(arrived)"], domain=CHARGER, scene=scene)
    assert episode.step([]) == "(charge)"
    assert episode.step(["(docked)", "(= (battery) 45.5)"]) == "(charge)"
    assert episode.step(["(docked)", "(ready)"]) == "(drive)"
    episode.step(scene_changes={"removed": ["(docked)", "(ready)"], "added": ["(arrived)"]})
    assert episode.done
    assert "(= (battery) 75.5)" in episode.history().steps[2].added


def test_numeric_action_without_effect_is_excluded(client):
    facts = ["(docked)", "(= (battery) 30)"]
    episode = client.episode("pddl", ["(arrived)"], domain=CHARGER, scene={"facts": facts})
    assert {episode.step(facts) for _ in range(6)} == {"(charge)"}
    with pytest.raises(NoPlan, match=r"\(charge\) made the goal unreachable"):
        episode.step(facts)


def test_goal_may_be_an_instruction(client):
    episode = client.episode("pddl", "Bring the blue box to the hall", domain=DOMAIN, scene=WAREHOUSE_SCENE)
    assert list(iter(lambda: episode.step([]), None))[-1] == "(drop rover box1 hall)"
