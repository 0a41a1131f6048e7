"""Episodes with `ordered_goals`, in every world that has a planner."""

import pytest

from groundplan import Client
from groundplan.errors import InvalidRequest
from groundplan.worlds.behavior import demo as behavior
from groundplan.worlds.virtualhome import demo as virtualhome
from support import format_without_ids
from worlds.robotouille.support import build_facts_goal, build_robotouille_kitchen
from worlds.support import FakeAlfworldSimulator

SWITCHES = {
    "domain": """(define (domain d) (:predicates (on ?x))
      (:action enable :parameters (?x) :precondition (not (on ?x)) :effect (on ?x)))""",
    "problem": "(define (problem p) (:domain d) (:objects a b c) (:init) (:goal (on a)))",
}


@pytest.fixture(scope="module")
def client():
    with Client(settings={"offline": True}) as client:
        yield client


def run_episode(client, world, goal, simulator=None, failing_steps=()):
    """Return the successful actions of an episode. The actions at the indexes `failing_steps` fail."""
    episode, actions, failed = client.episode(world, goal), [], False
    for index in range(60):
        observed = (simulator.observation, simulator.valid_actions) if simulator else ([], [])
        action = episode.step(*observed, failed=failed)
        if episode.done:
            return actions
        if not (failed := index in failing_steps):
            actions.append(action)
            if simulator:
                simulator.step(action)
    pytest.fail(f"the episode does not end: {actions}")


@pytest.mark.parametrize("failing_steps", [(), (1, 4, 5, 9, 12)])
def test_virtualhome_episode_heats_milk_before_serving_it(client, failing_steps):
    goal = {"ordered_goals": [["INSIDE(milk, microwave)", "ON(microwave)"]], "goals": ["ON(milk, table)"]}
    actions = run_episode(
        client, "virtualhome", goal | {"scene": virtualhome.demo_scene()}, None, failing_steps
    )
    plan = format_without_ids(action for action in actions if not action.startswith("WALK"))
    assert "PUTIN(milk, microwave) CLOSE(microwave) SWITCHON(microwave) SWITCHOFF(microwave)" in plan
    assert plan.index("SWITCHOFF(microwave)") < plan.index("PUTBACK(milk, table)")
    assert plan.count("OPEN(") == plan.count("CLOSE(") == 3


def test_episode_keeps_order_of_instruction(client):
    goal = {"instruction": "Unplug the toaster, then plug it back in", "scene": virtualhome.demo_scene()}
    actions = run_episode(client, "virtualhome", goal)
    assert format_without_ids(actions) == "WALK(toaster) PLUGOUT(toaster) PLUGIN(toaster)"


def test_episode_ends_although_stage_was_achieved_early(client):
    goal = {"ordered_goals": [["HOLDS(character, milk)"], ["OPEN(freezer)"]]}
    actions = run_episode(client, "virtualhome", goal | {"scene": virtualhome.demo_scene()})
    assert format_without_ids(actions).startswith("WALK(freezer) OPEN(freezer) GRAB(milk)")


def test_behavior_episode_is_not_done_before_its_stages(client):
    goal = {"ordered_goals": [["open(jar_1)"]], "goals": ["not open(jar_1)"], "scene": behavior.demo_scene()}
    assert run_episode(client, "behavior", goal) == ["OPEN(jar_1)", "CLOSE(jar_1)"]


@pytest.mark.parametrize("order", ["abc", "cba"])
def test_pddl_episode_achieves_no_stage_early(client, order):
    goal = SWITCHES | {"ordered_goals": [[f"(on {name})"] for name in order]}
    assert run_episode(client, "pddl", goal) == [f"(enable {name})" for name in order]


def test_robotouille_episode_returns_item_after_stage(client):
    kitchen = build_robotouille_kitchen(
        build_facts_goal("iscooked patty1"), table1="bread1", table2="", stove1="patty1"
    )
    goal = {"ordered_goals": [["item_on(bread1, table2)"]], "goals": ["item_on(bread1, table1)"]}
    placements = [action for action in run_episode(client, "robotouille", goal, kitchen) if "Place" in action]
    assert ["table2" in action for action in placements] == [True, False]


def test_alfworld_episode_completes_tasks_in_order(client):
    simulator = FakeAlfworldSimulator("put a mug in desk", [{"shelf 1": ["mug 1"]}, {"desk 1": []}])
    actions = run_episode(
        client, "alfworld", {"ordered_goals": ["put a mug in desk", "put a mug in shelf"]}, simulator
    )
    assert [action.split()[-2] for action in actions if action.startswith(("put", "move"))] == [
        "desk",
        "shelf",
    ]


@pytest.mark.parametrize(
    ("goal", "field"),
    [
        ({"ordered_goals": [["iscooked(patty1)"], ["not iscooked(patty1)"]]}, "goal.ordered_goals[1]"),
        ({"ordered_goals": [[]]}, "goal.ordered_goals[0]"),
        ({"ordered_goals": []}, "goal.goals"),
        ({"ordered_goals": [["iscooked(patty1)"]], "avoid": []}, "goal"),
    ],
)
def test_invalid_stage_names_its_field(client, goal, field):
    with pytest.raises(InvalidRequest) as error:
        client.episode("robotouille", goal).step("", [])
    assert error.value.extra["field"] == field
