import pytest

from groundplan.errors import InvalidRequest, NoPlan, TooLarge, Unsure
from groundplan.worlds.alfworld.goals import GoalSpec
from worlds.support import (
    FakeAlfworldSimulator,
    apply_observation,
    create_belief,
    run_household_episode,
    select_next_action,
)

KITCHEN = [
    {"cabinet 1": [], "cabinet 2": ["plate 1"]},
    {"cabinet 3": ["mug 1"]},
    {"drawer 1": ["fork 1", "widget 1"]},
    {"countertop 1": ["apple 1"], "coffeemachine 1": ["cup 1"]},
    {"fridge 1": ["egg 1", "apple 2"]},
    {"microwave 1": []},
    {"sinkbasin 1": []},
    {"shelf 1": [], "sidetable 1": ["desklamp 1"]},
    {"garbagecan 1": ["book 1"]},
]


def format_facts(facts):
    return set(map(str, facts))


def execute_actions(simulator, *actions):
    belief = apply_observation(
        create_belief("alfworld", simulator.goal), simulator.observation, simulator.valid_actions
    )
    for action in actions:
        simulator.step(action)
        belief = apply_observation(belief, simulator.observation, simulator.valid_actions, action)
    return belief


HOT, CLEAN = frozenset({"HOT"}), frozenset({"CLEAN"})


@pytest.mark.parametrize(
    ("sentence", "goal_specs"),
    [
        ("Your task is to: put some vase on safe.", [GoalSpec("vase", receptacle_type="safe")]),
        ("heat some egg and put it in garbagecan", [GoalSpec("egg", 1, HOT, "garbagecan")]),
        (
            "\ufeffPut a CLEAN soap bar in/on the counter.\r\n",
            [GoalSpec("soapbar", 1, CLEAN, "countertop|diningtable|sidetable")],
        ),
        ("find two cd and put them in safe.", [GoalSpec("cd", 2, receptacle_type="safe")]),
        ("look at bowl under the desklamp.", [GoalSpec("bowl", lamp_type="desklamp", is_held=True)]),
        ("wash and heat 3 mugs, then put the mugs on shelf 2", [GoalSpec("mug", 3, HOT | CLEAN, "shelf 2")]),
        ("Put some soap in a drawer.", [GoalSpec("soapbar|soapbottle", receptacle_type="drawer")]),
        ("Look at a pen under a lamp.", [GoalSpec("pen", lamp_type="desklamp|floorlamp", is_held=True)]),
        (
            "Hold a disc while turning on the floor lamp",
            [GoalSpec("cd", lamp_type="floorlamp", is_held=True)],
        ),
        ("heat an egg with the microwave", [GoalSpec("egg", 1, HOT)]),
        (
            "put a pen in desk and a cd in safe",
            [
                GoalSpec("pen", receptacle_type="desk|diningtable|dresser|sidetable"),
                GoalSpec("cd", receptacle_type="safe"),
            ],
        ),
        (
            "examine a hot mug with the desklamp",
            [GoalSpec("mug", 1, HOT, lamp_type="desklamp", is_held=True)],
        ),
    ],
)
def test_task_sentence_is_parsed_into_goal_specs(sentence, goal_specs):
    assert create_belief("alfworld", sentence).goal.goal_specs == goal_specs


@pytest.mark.parametrize(
    "sentence",
    [
        "",
        "make me happy",
        "do not put a mug in desk",
        "put a blue mug in desk",
        "put a mug in desk unless it is full",
        "put it in desk",
        "put everything in desk",
        "put the mugs in desk",
        "put a mug",
        "Put some juice in a drawer.",
        "put a hot cool mug in desk",
        "heat an egg with the fridge",
        "examine two books with the desklamp",
        "examine the book with the sofa",
        "put a mug in desk and put it in shelf",
    ],
)
def test_partially_parsed_task_is_rejected(sentence):
    with pytest.raises(Unsure, match="cannot read"):
        create_belief("alfworld", sentence)


def test_descriptions_that_the_game_cannot_report_are_listed_in_the_goal():
    goal_text = create_belief("alfworld", "Move a mug from the sink to the white shelf").goal_text
    assert goal_text.endswith("(not checked: from the sink; white)")


def test_malformed_or_oversized_input_is_rejected():
    belief = create_belief("alfworld", "put a mug in desk")
    with pytest.raises(InvalidRequest, match="as text"):
        create_belief("alfworld", ["IN(mug 1, desk 1)"])
    with pytest.raises(TooLarge):
        create_belief("alfworld", "put a mug in desk " * 100)
    with pytest.raises(InvalidRequest, match="names no place"):
        apply_observation(belief, "you see a cabinet_bar__minus_00", ["go to cabinet_bar__minus_00"])
    with pytest.raises(InvalidRequest, match="unknown predicate"):
        apply_observation(belief, ["UNDER(mug 1, desk 1)"])
    with pytest.raises(TooLarge):
        apply_observation(belief, "", [f"go to shelf {n}" for n in range(3000)])
    with pytest.raises(InvalidRequest, match="admissible commands"):
        select_next_action(apply_observation(belief, "On the desk 1, you see nothing."))


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize(("failures", "reported"), [(0, True), (0.3, True), (0.3, False)])
@pytest.mark.parametrize(
    ("task", "is_won"),
    [
        ("put a book in shelf", lambda h: h.contents["shelf 1"] == ["book 1"]),
        ("Move the novel to the table.", lambda h: "book 1" in h.contents["sidetable 1"]),
        ("Look at a fork under a lamp.", lambda h: h.held == "fork 1" and "use desklamp 1" in h.treated),
        ("put a widget in fridge", lambda h: "widget 1" in h.contents["fridge 1"]),
        (
            "put a hot egg in fridge",
            lambda h: "egg 1" in h.contents["fridge 1"] and "heat egg 1" in h.treated,
        ),
        (
            "put two apple in cabinet",
            lambda h: any({"apple 1", "apple 2"} <= set(c) for c in h.contents.values()),
        ),
        ("examine the mug with the desklamp", lambda h: h.held == "mug 1" and "use desklamp 1" in h.treated),
        (
            "clean and cool a plate, put it in shelf and get a fork",
            lambda h: (h.held, h.contents["shelf 1"], len(h.treated)) == ("fork 1", ["plate 1"], 2),
        ),
    ],
)
def test_tasks_succeed_in_both_command_formats_despite_failures(task, is_won, failures, reported, is_new):
    simulator = FakeAlfworldSimulator(task, KITCHEN, is_new=is_new)
    run_household_episode("alfworld", simulator, failures=failures, reported=reported, limit=50)
    assert is_won(simulator)


def test_exploration_starts_at_likely_location_and_infers_neighbours_from_commands():
    assert run_household_episode("alfworld", FakeAlfworldSimulator("put a cup in shelf", KITCHEN)) == [
        "go to countertop 1",
        "take cup 1 from coffeemachine 1",
        "go to shelf 1",
        "put cup 1 in/on shelf 1",
    ]


def test_previously_observed_object_needs_no_exploration():
    simulator = FakeAlfworldSimulator("put a book in shelf", KITCHEN, is_new=True)
    action, belief = select_next_action(
        execute_actions(simulator, "go to garbagecan 1", "go to fridge 1"), simulator.valid_actions
    )
    assert [action, *belief.plan] == [
        "go to garbagecan 1",
        "take book 1 from garbagecan 1",
        "go to shelf 1",
        "put book 1 in/on shelf 1",
    ]


def test_initial_observation_is_accepted_as_goal_and_action_spelling_is_preserved():
    belief = create_belief("alfworld", FakeAlfworldSimulator("put a cup in shelf.", KITCHEN).observation)
    assert belief.goal_text == "put a cup in shelf."
    assert select_next_action(belief, ["help", "Go to  Countertop 1"])[0] == "Go to  Countertop 1"


def test_one_object_does_not_satisfy_two_goals():
    simulator = FakeAlfworldSimulator("put a hot apple in shelf and find an apple", KITCHEN)
    run_household_episode("alfworld", simulator)
    assert (simulator.contents["shelf 1"], simulator.held) == (["apple 1"], "apple 2")


def test_irrelevant_held_object_is_put_down():
    simulator = FakeAlfworldSimulator("put a book in shelf", KITCHEN)
    belief = execute_actions(simulator, "go to countertop 1", "take apple 1 from countertop 1")
    assert select_next_action(belief, simulator.valid_actions)[0] == "put apple 1 in/on countertop 1"


def test_planner_stops_retrying_stuck_door():
    class StuckDoorSimulator(FakeAlfworldSimulator):
        def step(self, action):
            self.fail() if action == "open fridge 1" else super().step(action)

    actions = run_household_episode("alfworld", StuckDoorSimulator("put a mug in shelf", KITCHEN))
    assert actions.count("open fridge 1") == 4


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("put two egg in shelf", "needs one more egg"),
        ("put an egg in shelffz", "did you mean 'shelf'"),
        ("put a desklamp in fridge", "'take desklamp 1 from sidetable 1', which is not among"),
        ("look at egg under the floorlamp", "needs one more floorlamp"),
    ],
)
def test_unsolvable_task_raises_no_plan_with_cause(task, cause):
    with pytest.raises(NoPlan, match=cause):
        run_household_episode("alfworld", FakeAlfworldSimulator(task, KITCHEN))


def test_lookahead_matches_next_observation():
    simulator, before = (
        FakeAlfworldSimulator("put a hot egg in shelf", KITCHEN),
        ["go to fridge 1", "open fridge 1"],
    )
    for action in ["take egg 1 from fridge 1", "cool egg 1 with fridge 1", "put egg 1 in/on fridge 1"]:
        belief = execute_actions(FakeAlfworldSimulator(simulator.goal, KITCHEN), *before)
        before.append(action)
        old, new = (
            format_facts(belief.facts),
            format_facts(execute_actions(FakeAlfworldSimulator(simulator.goal, KITCHEN), *before).facts),
        )
        assert (
            tuple(map(format_facts, belief.predict_effects(action)))
            == (new - old, old - new)
            != (set(), set())
        )
    for action in ["open fridge 1", "heat egg 1 with fridge 1", "take fork 1 from drawer 1", "dance"]:
        assert belief.predict_effects(action) is None
    assert belief.predict_effects("look") == ([], [])


def test_fact_observations_are_equivalent_to_text():
    simulator = FakeAlfworldSimulator("put an egg in shelf", KITCHEN)
    text_belief = execute_actions(simulator, "go to fridge 1", "open fridge 1")
    belief = apply_observation(
        create_belief("alfworld", simulator.goal),
        sorted(format_facts(text_belief.facts)),
        simulator.valid_actions,
    )
    assert belief.facts == text_belief.facts
    assert apply_observation(belief, ["AT(robot, shelf 1)", "IN(egg 1, shelf 1)"]).is_done
