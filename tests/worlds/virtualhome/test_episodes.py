import json
from random import Random

import msgspec
import pytest

from groundplan.errors import InvalidRequest, NoPlan, Unsure
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.eai.episode_simulator import VirtualHomeEpisodeSimulator
from groundplan.worlds.virtualhome.generator import generate_task
from groundplan.worlds.virtualhome.scene import parse_scene
from worlds.support import (
    apply_observation,
    create_belief,
    run_household_episode,
    select_next_action,
)

SCENE = parse_scene(demo_scene())
APPLE, FREEZER, MILK, TABLE, COUCH = (
    str(SCENE.graph.find_object(kind)) for kind in ("food_apple", "freezer", "milk", "table", "couch")
)
FETCH_MILK = [f"ON({MILK}, {TABLE})"]


class FactDiffSimulator:
    """Simulates with the world model.

    It observes each step's state diff, which is empty for a failed step.
    """

    valid_actions = ()

    def __init__(self, goals, must_do=()):
        self.goal = {"goals": goals, "must_do": list(must_do), "scene": demo_scene()}
        self.state, self.observation = SCENE.initial_state, []

    def step(self, action):
        before, self.state = self.state, SCENE.apply_action(self.state, SCENE.parse_action(action))
        added, deleted = SCENE.diff_states(before, self.state)
        self.observation = [*map(str, added), *(str(fact.negate()) for fact in deleted)]

    def fail(self):
        self.observation = []

    def is_fact_true(self, text):
        return SCENE.evaluate_fact(self.state, SCENE.parse_fact(text))


def create_initial_belief(goal):
    return apply_observation(create_belief("virtualhome", goal), demo_scene())


def execute_plan(belief, count=50):
    """Run up to `count` planner steps that all succeed, and return the actions and the final belief."""
    actions = []
    while not belief.is_done and len(actions) < count:
        action, belief = select_next_action(belief)
        belief = apply_observation(belief, [], (), action)
        actions.append(action)
    return actions, belief


@pytest.mark.parametrize("seed", range(4))
def test_generated_tasks_succeed_in_official_simulator_despite_failures(wheel, seed):
    household = VirtualHomeEpisodeSimulator(wheel, "test", Random(seed))
    run_household_episode("virtualhome", household, failures=0.2, limit=2 * household.step_limit, seed=seed)
    assert household.is_won


def test_unreported_failure_is_detected_from_scene_graph():
    action, belief = select_next_action(create_initial_belief(FETCH_MILK))
    assert select_next_action(apply_observation(belief, demo_scene(), (), action))[0] == action


@pytest.mark.parametrize("seed", range(10))
def test_episode_with_fact_observations_follows_offline_plan(seed):
    task = generate_task(SCENE.graph, Random(seed), 4)
    plan = find_plan(parse_planning_problem(SCENE, task.goals, task.must_do), Deadline.from_timeout(60))
    assert run_household_episode("virtualhome", FactDiffSimulator(task.goals, task.must_do)) == list(
        map(str, plan)
    )
    world = FactDiffSimulator(task.goals, task.must_do)
    run_household_episode("virtualhome", world, failures=0.3, seed=seed)
    assert all(map(world.is_fact_true, task.goals))


def test_replanning_fetches_moved_object_and_closes_door():
    actions, belief = execute_plan(create_initial_belief(FETCH_MILK), 2)
    assert actions[-1] == f"OPEN({FREEZER})"
    actions, belief = execute_plan(
        apply_observation(belief, [f"ON({MILK}, {COUCH})", f"INSIDE({MILK}, living_room)"])
    )
    assert {f"WALK({MILK})", f"CLOSE({FREEZER})"} <= set(actions)
    assert belief.is_done


def test_unrestorable_door_does_not_block_completion():
    _, belief = execute_plan(create_initial_belief([f"HOLDS_RH(character, {MILK})"]), 2)
    action, belief = select_next_action(belief)
    assert not apply_observation(belief, [], ["CLOSE(freezer)"], action).is_done
    assert apply_observation(belief, [], ["TOUCH(freezer)"], action).is_done


def test_unreported_failure_is_detected_from_facts():
    _, belief = execute_plan(create_initial_belief(FETCH_MILK), 1)
    action, belief = select_next_action(belief)
    assert (
        select_next_action(apply_observation(belief, [f"CLOSED({FREEZER})"], (), action))[0]
        == action
        == f"OPEN({FREEZER})"
    )


def test_required_action_counts_only_after_success():
    _, belief = execute_plan(create_initial_belief({"must_do": [f"TOUCH({APPLE})"]}), 1)
    action, belief = select_next_action(belief)
    assert not apply_observation(belief, [], (), action, failed=True).is_done
    assert apply_observation(belief, [], (), action).is_done


def test_instruction_goal_and_json_text_graph_are_accepted():
    belief = apply_observation(
        create_belief("virtualhome", "Put the apple in the fridge."), json.dumps(demo_scene())
    )
    assert f"PUTIN({APPLE}, {FREEZER})" in execute_plan(belief)[0]
    with pytest.raises(Unsure, match="/v1/goals"):
        create_initial_belief("Turn on the zorp")


def test_selected_action_uses_valid_actions_spelling():
    belief, (kind, number) = create_initial_belief([f"HOLDS_RH(character, {APPLE})"]), APPLE.split(".")
    for valid_action in (
        f"[WALK] <{kind}> ({number})",
        f"<char0> [find] <{kind}> (1.{number})",
        "run(food_apple)",
    ):
        assert select_next_action(belief, ["[SLEEP]", "nonsense", valid_action])[0] == valid_action
    with pytest.raises(NoPlan, match="not among valid_actions"):
        select_next_action(belief, ["[SLEEP]"])
    with pytest.raises(InvalidRequest, match="no entry is an action"):
        select_next_action(belief, ["nonsense"])


def test_planner_enters_room_if_target_is_not_in_valid_actions():
    belief = create_initial_belief([f"CLOSE(character, {COUCH})"])
    assert select_next_action(belief, ["WALK(bedroom)", "WALK(living_room)"])[0] == "WALK(living_room)"


def test_lookahead_respects_preconditions_and_avoid_constraints():
    _, belief = execute_plan(create_initial_belief({"goals": FETCH_MILK, "avoid": ["food_cheese"]}), 1)
    assert [list(map(str, facts)) for facts in belief.predict_effects("OPEN(freezer)")] == [
        [f"OPEN({FREEZER})"],
        [f"CLOSED({FREEZER})"],
    ]
    assert f"INSIDE({MILK}, {FREEZER})" in map(str, belief.facts)
    _, belief = execute_plan(belief, 1)
    assert belief.predict_effects("GRAB(milk)")
    assert belief.predict_effects("GRAB(food_cheese)") is belief.predict_effects("SIT(couch)") is None


@pytest.mark.parametrize(
    ("goal", "observation", "cause"),
    [
        ([], [], "goal: give `goals`"),
        ({"goal": ["x"]}, [], "did you mean 'goals'"),
        (7, [], "goal: Expected `array`"),
        (["ON(tv.9999)"], demo_scene(), r"goal.goals\[0\]: unknown object"),
        (FETCH_MILK, [], "give the scene's graph first"),
        (FETCH_MILK, '{"nodes": [', "observation: "),
        (FETCH_MILK, {"nodes": [], "edges": []}, "observation.nodes: no node"),
        ({"goals": FETCH_MILK, "scene": demo_scene()}, ["OPEN(zorp)"], r"observation\[0\]: unknown object"),
        (
            {"goals": FETCH_MILK, "scene": demo_scene()},
            "OPEN(freezer)\r\nCLOSED(freezer)\r\n",
            "and its negation",
        ),
    ],
)
def test_invalid_input_error_names_field(goal, observation, cause):
    with pytest.raises(InvalidRequest, match=cause):
        apply_observation(create_belief("virtualhome", goal), observation)


def test_stored_belief_is_much_smaller_than_graph(wheel):
    graph = wheel.read_initial_scene(wheel.list_recordings()[0])
    belief = apply_observation(create_belief("virtualhome", {"must_do": ["SLEEP"]}), graph)
    assert len(belief.encode()) < len(msgspec.json.encode(graph)) / 10
