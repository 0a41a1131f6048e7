"""A step's `goal` replaces the episode's goal, in every world."""

import pytest

from groundplan import Client
from groundplan.errors import Conflict, InvalidRequest, NoPlan
from groundplan.worlds.behavior import demo as behavior
from groundplan.worlds.pddl.demo import DOMAIN
from groundplan.worlds.virtualhome import demo as virtualhome
from worlds.pddl.support import WAREHOUSE_SCENE
from worlds.robotouille.support import build_facts_goal, build_robotouille_kitchen
from worlds.support import FakeAlfworldSimulator


@pytest.fixture(scope="module")
def client():
    with Client(settings={"offline": True}) as client:
        yield client


def run_with_goal_change(episode, next_goal, simulator=None):
    """Return the actions after step 0. The goal changes to `next_goal` at step 1."""
    actions = []
    while not episode.done:
        observed = (simulator.observation, simulator.valid_actions) if simulator else ([], [])
        actions.append(episode.step(*observed, goal=next_goal if episode.steps == 1 else None))
        if simulator and not episode.done:
            simulator.step(actions[-1])
        assert len(actions) < 40
    return actions[1:-1]


@pytest.mark.parametrize(
    ("world", "options", "goal", "next_goal", "last_action"),
    [
        (
            "virtualhome",
            {"scene": virtualhome.demo_scene()},
            ["INSIDE(food_apple, freezer)"],
            "Turn on the toaster",
            "SWITCHON(toaster",
        ),
        ("behavior", {"scene": behavior.demo_scene()}, ["sliced(apple_1)"], ["open(jar_1)"], ""),
        (
            "pddl",
            {"scene": WAREHOUSE_SCENE, "domain": DOMAIN},
            ["(stored box1 dock)"],
            ["(holding rover box2)"],
            "(pick rover box2 hall)",
        ),
    ],
    ids=["virtualhome", "behavior", "pddl"],
)
def test_episode_reaches_the_new_goal(client, world, options, goal, next_goal, last_action):
    episode = client.episode(world, goal, **options)
    actions = run_with_goal_change(episode, next_goal)
    assert actions[-1].startswith(last_action)
    assert not any("apple" in action or "box1" in action for action in actions)
    assert "".join(next_goal) in episode.history().goal


def test_alfworld_episode_keeps_its_room(client):
    simulator = FakeAlfworldSimulator("put a mug in desk", [{"shelf 1": ["mug 1", "pen 1"]}, {"desk 1": []}])
    episode = client.episode("alfworld", simulator.goal)
    assert "pen 1" in run_with_goal_change(episode, "put a pen in desk", simulator)[-1]


def test_robotouille_episode_reaches_the_new_goal(client):
    kitchen = build_robotouille_kitchen(
        build_facts_goal("iscooked patty1"), table1="bread1", table2="", table3="patty1", stove1=""
    )
    episode = client.episode("robotouille", kitchen.goal)
    last_action = run_with_goal_change(episode, ["item_on(bread1, table2)"], kitchen)[-1]
    assert "bread1" in last_action
    assert "table2" in last_action


def test_new_goal_keeps_avoid_unless_it_sets_it(client):
    goal = {"goals": ["(holding rover box2)"], "avoid": ["shelf"]}
    episode = client.episode("pddl", goal, domain=DOMAIN, scene=WAREHOUSE_SCENE)
    with pytest.raises(NoPlan):
        episode.step([], goal=["(at rover shelf)"])
    assert episode.step([], goal={"goals": ["(at rover shelf)"], "avoid": []}) == "(drive rover dock hall)"


def test_invalid_or_conflicting_goal_leaves_the_episode_unchanged(client):
    episode = client.episode("pddl", ["(at rover hall)"], domain=DOMAIN, scene=WAREHOUSE_SCENE)
    with pytest.raises(InvalidRequest, match=r"goal.goals\[0\]: .*unknown object 'attic'"):
        episode.step([], goal=["(at rover attic)"])
    episode.step([])
    episode.steps = 0
    with pytest.raises(Conflict):
        episode.step([], goal=["(at rover shelf)"])
    assert episode.history().goal == "bring about (at rover hall)"
