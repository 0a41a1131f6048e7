"""The one episode loop, through HTTP: new episode worlds, stages, and the exclusion of failing actions."""

import json
from random import Random

import pytest
from fastapi.testclient import TestClient

from groundplan.config.settings import Settings
from groundplan.worlds.behavior import demo as behavior
from groundplan.worlds.pddl import demo as pddl
from groundplan.worlds.registry import WORLDS
from groundplan.worlds.virtualhome import demo as virtualhome
from groundplan_gateway.app import create_app
from support.mock_model import start_mock_model
from worlds.robotouille.support import build_facts_goal, build_robotouille_kitchen
from worlds.support import FakeAlfworldSimulator

MAX_TRIES = 3
BEHAVIOR = {"world": "behavior", "scene": behavior.demo_scene()}
VIRTUALHOME = {"world": "virtualhome", "scene": virtualhome.demo_scene()}
ROADS = {
    "world": "pddl",
    "domain": """(define (domain roads) (:predicates (at ?x) (road ?x ?y))
      (:action go :parameters (?x ?y) :precondition (and (at ?x) (road ?x ?y))
       :effect (and (not (at ?x)) (at ?y))))""",
    "problem": """(define (problem trip) (:domain roads) (:objects a b c)
      (:init (at a) (road a c) (road a b) (road b c)) (:goal (at c)))""",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "config.yaml"
    with start_mock_model() as mock:
        mock.set_script("Action: push")
        episodes = {"max_tries": MAX_TRIES, "policies": {"react": {"kind": "react", "model": "mock"}}}
        models = {"mock": {"url": mock.url, "model": "mock"}}
        path.write_text(json.dumps({"version": 1, "models": models, "episodes": episodes}))
        with TestClient(create_app(Settings(offline=True, config=path))) as client:
            yield client


def begin_episode(client, request):
    """Return a function that posts the episode's next step and returns the response's JSON."""
    created = client.post("/v1/episodes", json=request).json()
    url, steps = f"/v1/episodes/{created['id']}/steps", iter(range(1000))
    return lambda observation=(), **fields: client.post(
        url, json={"step": next(steps), "observation": observation, **fields}
    ).json()


def run_episode(client, request, is_failing=lambda action: False, simulator=None):
    """Return the episode's actions and its last response, which is an error or has `done`."""
    post_step, actions, failed = begin_episode(client, request), [], False
    for _ in range(150):
        fields = (
            {"observation": simulator.observation, "valid_actions": simulator.valid_actions}
            if simulator
            else {}
        )
        if (response := post_step(failed=failed, **fields)).get("done", True):
            return actions, response
        actions.append(response["action"])
        failed = is_failing(response["action"])
        if simulator:
            simulator.fail() if failed else simulator.step(response["action"])
    pytest.fail(f"the episode does not end: {actions}")


def test_every_world_is_offered(client):
    assert client.get("/v1/policies").json()["worlds"] == list(WORLDS)


@pytest.mark.parametrize(
    "task",
    [
        BEHAVIOR | {"goals": behavior.demo_requests()["actions"]["goals"]},
        {"world": "pddl", "domain": pddl.DOMAIN, "problem": pddl.PROBLEM},
    ],
    ids=["behavior", "pddl"],
)
def test_episode_executes_the_plan_of_the_actions_endpoint(client, task):
    request = {"goal" if name == "goals" else name: value for name, value in task.items()}
    actions, response = run_episode(client, request)
    assert response["done"]
    assert actions == client.post("/v1/actions", json=task).json()["plan"]


def test_behavior_episode_restores_a_door_despite_failures(client):
    goals, succeeded, rng = ["sliced(apple_1)"], [], Random(1)

    def is_failing(action):
        succeeded.extend([] if (failed := rng.random() < 0.3) else [action])
        return failed

    actions, _ = run_episode(client, BEHAVIOR | {"goal": goals}, is_failing)
    assert len(actions) > len(succeeded)
    assert succeeded == client.post("/v1/actions", json=BEHAVIOR | {"goals": goals}).json()["plan"]
    assert "CLOSE(fridge_1)" in succeeded


def test_behavior_observations_override_predictions(client):
    post_step = begin_episode(client, {"world": "behavior", "goal": ["open(fridge_1)"]})
    assert post_step(behavior.demo_scene())["action"] == "OPEN(fridge_1)"
    assert post_step(behavior.demo_scene())["action"] == "OPEN(fridge_1)"
    assert post_step(["not open(fridge_1)"])["action"] == "OPEN(fridge_1)"
    assert post_step(["open(fridge_1)"])["done"]
    post_step = begin_episode(client, BEHAVIOR | {"goal": ["holding(apple_1)"]})
    assert post_step(["inside(apple_1, jar_1)", "open(jar_1)"])["action"].endswith("GRASP(apple_1)")


def test_pddl_episode_replans_from_observed_facts(client):
    post_step = begin_episode(client, ROADS)
    assert post_step()["action"] == "(go a c)"
    response = post_step(["(at a)", "(road a b)", "(road b c)"])
    assert (response["action"], response["plan"]) == ("(go a b)", ["(go b c)"])
    assert post_step(["(at c)"])["done"]


def test_pddl_plan_starts_with_a_valid_action(client):
    assert begin_episode(client, ROADS)(valid_actions=["(GO a b)"])["action"] == "(GO a b)"


def test_reached_stages_stay_reached(client):
    goal = {
        "ordered_goals": [["OPEN(freezer)"], ["CLOSED(freezer)"]],
        "goals": ["HOLDS(character, food_apple)"],
    }
    actions, response = run_episode(client, VIRTUALHOME | {"goal": goal})
    assert response["done"]
    assert [a.partition("(")[0] for a in actions if not a.startswith("WALK")] == ["OPEN", "CLOSE", "GRAB"]


def test_failing_action_is_replaced(client):
    actions, response = run_episode(client, ROADS, "(go a c)".__eq__)
    assert (actions, response["done"]) == (["(go a c)"] * MAX_TRIES + ["(go a b)", "(go b c)"], True)


def test_success_resets_the_failure_count(client):
    outcomes = iter([True, True, False, False, True, True, False])
    goal = {"must_do": ["OPEN(fridge_1)", "CLOSE(fridge_1)", "OPEN(fridge_1)"], "goals": ["open(fridge_1)"]}
    assert run_episode(client, BEHAVIOR | {"goal": goal}, lambda _: next(outcomes))[1]["done"]


@pytest.mark.parametrize(
    ("world", "prefix"),
    [("virtualhome", "GRAB"), ("behavior", "OPEN"), ("alfworld", "take"), ("robotouille", "Cook")],
)
def test_error_names_the_failing_action_if_no_other_plan_exists(client, world, prefix):
    simulator, request = (
        None,
        {
            "virtualhome": VIRTUALHOME | {"goal": ["INSIDE(food_apple, freezer)"]},
            "behavior": BEHAVIOR | {"goal": ["open(fridge_1)"]},
        }.get(world),
    )
    if world == "alfworld":
        simulator = FakeAlfworldSimulator("put a mug in desk", [{"shelf 1": ["mug 1"]}, {"desk 1": []}])
    elif world == "robotouille":
        simulator = build_robotouille_kitchen(build_facts_goal("iscooked patty1"), table1="patty1", stove1="")
    request = request or {"world": world, "goal": simulator.goal}
    actions, error = run_episode(client, request, lambda action: action.startswith(prefix), simulator)
    (failing,) = {action for action in actions if action.startswith(prefix)}
    assert actions.count(failing) == MAX_TRIES
    assert (error["code"], error["excluded_actions"]) == ("no_plan", [failing])
    assert error["blocking_action"] == failing
    assert error["detail"].startswith(f"{failing} made the goal unreachable")


def test_model_policy_cannot_repeat_an_excluded_action(client):
    post_step = begin_episode(client, {"world": "custom", "goal": "open the door", "policy": "react"})
    responses = [post_step("A door.", valid_actions=["push"], failed=True) for _ in range(MAX_TRIES + 1)]
    assert [response.get("action") for response in responses] == ["push"] * MAX_TRIES + [None]
    assert responses[-1]["excluded_actions"] == ["push"]


@pytest.mark.parametrize(
    ("request_body", "field"),
    [
        ({"world": "behavior"}, "goal"),
        (BEHAVIOR, "goal"),
        (BEHAVIOR | {"goal": ["open(zorp_1)"]}, "goal.goals[0]"),
        ({"world": "alfworld", "goal": "put a mug in desk", "scene": {}}, "scene"),
        ({"world": "pddl", "domain": ROADS["domain"]}, "scene"),
        (ROADS | {"goal": ["(at b)"]}, "goal"),
    ],
)
def test_invalid_episode_names_the_field(client, request_body, field):
    response = client.post("/v1/episodes", json=request_body)
    assert (response.status_code, response.json()["field"]) == (422, field)
