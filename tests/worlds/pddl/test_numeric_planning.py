"""Fractions, redundant steps, rewards and episodes in numeric and durative domains."""

from importlib.util import find_spec

import pytest

from groundplan import Client
from groundplan.errors import NoPlan

pytestmark = pytest.mark.skipif(not find_spec("kairos"), reason="needs kairos-planner, which is Linux only")

MOWER_DOMAIN = """(define (domain mower) (:types spot)
  (:predicates (at ?s - spot) (path ?a ?b - spot) (dock ?s - spot) (cut ?s - spot))
  (:functions (battery) (length ?a ?b - spot))
  (:durative-action go :parameters (?a ?b - spot) :duration (= ?duration (/ (length ?a ?b) 3))
    :condition (and (at start (at ?a)) (over all (path ?a ?b)) (at start (>= (battery) (length ?a ?b))))
    :effect (and (at start (not (at ?a))) (at end (at ?b)) (at start (decrease (battery) (length ?a ?b)))))
  (:durative-action mow :parameters (?a - spot) :duration (= ?duration 5)
    :condition (and (over all (at ?a)) (at start (>= (battery) 20)))
    :effect (and (at end (cut ?a)) (at start (decrease (battery) 20))))
  (:durative-action charge :parameters (?a - spot) :duration (= ?duration 10)
    :condition (and (over all (at ?a)) (at start (dock ?a))) :effect (at end (assign (battery) 70))))"""
MOWER_FACTS = ["(at a)", "(dock a)", "(= (battery) 15)"] + [
    fact
    for first, second, length in [("a", "b", 10), ("b", "c", 10), ("a", "d", 11), ("d", "c", 11)]
    for ends in (f"{first} {second}", f"{second} {first}")
    for fact in (f"(path {ends})", f"(= (length {ends}) {length})")
]
MOWER_SCENE = {"objects": [{"name": name, "type": "spot"} for name in "abcd"], "facts": MOWER_FACTS}
MOWER_GOALS = ["(cut c)", "(at a)"]
MOWER = {"world": "pddl", "domain": MOWER_DOMAIN, "scene": MOWER_SCENE, "goals": MOWER_GOALS}


@pytest.fixture(scope="module")
def client():
    with Client(settings={"offline": True}) as client:
        yield client


def build_tank_task(goal):
    return {
        "world": "pddl",
        "domain": """(define (domain tank) (:functions (level))
          (:action pour :precondition (< (level) 0.25) :effect (increase (level) 0.1)))""",
        "problem": f"(define (problem p) (:domain tank) (:init (= (level) 0)) (:goal {goal}))",
    }


@pytest.mark.parametrize(
    "goal",
    [
        "(= (level) 0.3)",
        "(and (> (level) 0.2) (<= (level) 0.3))",
        "(and (not (> (level) 0.3)) (not (= (level) 0.2)) (>= (level) 0.2))",
    ],
)
def test_rounding_error_does_not_cause_no_plan(client, goal):
    assert client.actions(**build_tank_task(goal)).plan == ["(pour)"] * 3


def test_unsolvable_task_with_fractions_is_still_proved(client):
    with pytest.raises(NoPlan):
        client.actions(**build_tank_task("(= (level) 0.25)"))


def test_optimum_with_fractions_is_still_proved(client):
    response = client.actions(**build_tank_task("(= (level) 0.3)"), search="best")
    assert (len(response.plan), response.optimal) == (3, True)


def test_required_action_is_not_repeated(client):
    plan = client.actions(**MOWER, must_do=["(mow c)"]).plan
    assert (plan.count("(mow c)"), len(plan)) == (1, 6)


def test_episode_recharges_and_avoids_a_step_that_always_fails(client):
    episode = client.episode("pddl", MOWER_GOALS, domain=MOWER_DOMAIN, scene=MOWER_SCENE)
    actions = [episode.step(MOWER_FACTS)]
    failing_action = None
    while actions[-1] and len(actions) < 30:
        if not failing_action and actions[-1].startswith("(go") and actions[-1].endswith(" c)"):
            failing_action = actions[-1]
        actions.append(episode.step([], failed=actions[-1] == failing_action))
    assert episode.done
    assert (actions.count(failing_action), actions.count("(charge a)")) == (6, 2)
    assert len(actions) == 16


def test_goal_that_a_timed_literal_achieves_earns_no_reward(client):
    scene = MOWER_SCENE | {"facts": [*MOWER_FACTS, "(at 50 (cut d))"]}
    task = MOWER | {"scene": scene, "goals": ["(cut d)", "(cut a)", "(cut c)"]}
    results = client.rewards(**task, plans=[[], ["(fly)"], ["(charge a)", "(mow a)"]]).results
    assert [result.reward for result in results] == [0, 0, 0.4]
