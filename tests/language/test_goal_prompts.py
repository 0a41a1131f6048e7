import json

import pytest
from msgspec.structs import replace

from groundplan.errors import InvalidRequest
from groundplan.language.example_index import ExampleIndex
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.eai.examples import load_benchmark_examples
from groundplan.worlds.virtualhome.eai.goal_prediction import GoalPredictor, reconcile_goals
from groundplan.worlds.virtualhome.eai.goal_prompts import (
    format_goal_answer,
    is_goal_prompt,
    parse_goal_prompt,
)
from groundplan.worlds.virtualhome.eai.prompt_graph import PromptGraph

PROMPT = """Relevant objects in the scene are:
character, initial states: [], possible states: ['LYING', 'SITTING']
toaster, initial states: ['OFF', 'PLUGGED_OUT'], possible states: ['OFF', 'ON', 'ON', 'PLUGGED_OUT']
dining_room, initial states: ['CLEAN'], possible states: ['CLEAN']

Goal name and goal description:
Goal name: Warm up breakfast

Goal description: I wander in, yawning,
and switch the toaster on.

Now output the symbolic version of the goal.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_goal_prompt_is_parsed(newline):
    text = PROMPT.replace("\n", newline)
    prompt = parse_goal_prompt(text)
    assert is_goal_prompt(text)
    assert prompt.title == "Warm up breakfast"
    assert prompt.instruction == "I wander in, yawning, and switch the toaster on."
    assert prompt.graph.find_object("toaster").properties == {"HAS_SWITCH", "HAS_PLUG"}
    assert prompt.graph.find_object("dining_room").is_room


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Goal description:", "", "needs the heading"),
        ("['OFF', 'PLUGGED_OUT']", "OFF", "cannot read the object .toaster"),
        ("are:\n", "are:\nNothing\n", "no object follows"),
    ],
)
def test_malformed_goal_prompt_is_rejected(old, new, cause):
    with pytest.raises(InvalidRequest, match=cause):
        parse_goal_prompt(PROMPT.replace(old, new))


def test_goal_answer_has_class_names_and_one_verb_per_action():
    interpretation = Interpretation(
        ("ON(tv.1)", "ON(tv.2)", "ON(cup.3, desk.4)", "not OPEN(box.5)"), ("WATCH(tv.1)|LOOKAT",)
    )
    assert json.loads(format_goal_answer(interpretation)) == {
        "node goals": [{"name": "tv", "state": "ON"}],
        "edge goals": [{"from_name": "cup", "relation": "ON", "to_name": "desk"}],
        "action goals": [{"action": "WATCH"}],
    }


def test_goal_prediction_works_without_examples():
    prompt = parse_goal_prompt(PROMPT)
    interpretation = GoalPredictor(ExampleIndex(), None).predict_goals(
        prompt.graph, prompt.instruction, prompt.title, leave_out=False
    )
    assert interpretation.goals == (f"ON({prompt.graph.find_object('toaster')})",)


@pytest.fixture(scope="module")
def examples(wheel):
    return load_benchmark_examples(wheel)[::6]


def interpret_example(predictor, example, *, leave_out):
    graph = PromptGraph(example.objects)
    return predictor.predict_goals(graph, example.instruction, example.title, leave_out=leave_out)


def test_known_tasks_are_retrieved_and_new_tasks_are_ranked(examples, encoder, wheel):
    predictor = GoalPredictor(ExampleIndex(examples, encoder), encoder)
    assert {interpret_example(predictor, example, leave_out=False).source for example in examples} == {
        "library"
    }
    prompt = parse_goal_prompt(PROMPT, wheel)
    interpretation = predictor.predict_goals(prompt.graph, prompt.instruction, prompt.title, leave_out=False)
    assert f"ON({prompt.graph.find_object('toaster')})" in interpretation.goals
    assert interpretation.source == "interpreter"


INSTRUCTION = "Put the apple in the fridge, then turn on the TV in the bedroom."
EXPECTED_GOALS = ("INSIDE(food_apple.3, freezer.4)", "ON(television.5)")


@pytest.mark.parametrize(
    ("title", "description", "goals"),
    [
        ("", INSTRUCTION, EXPECTED_GOALS),
        (INSTRUCTION, INSTRUCTION, EXPECTED_GOALS),
        ("Chill the apple", "Put the apple in the fridge.", EXPECTED_GOALS[:1]),
        ("Quiet", "Turn off the TV.", ("OFF(television.5)",)),
    ],
)
def test_literal_goal_description_yields_literal_goals(examples, encoder, wheel, title, description, goals):
    class_names = ("character", "food_apple", "freezer", "television", "bedroom")
    objects = "".join(
        f"{class_name}, initial states: [], possible states: []\n" for class_name in class_names
    )
    text = (
        f"Relevant objects in the scene are:\n{objects}\nGoal name: {title}\nGoal description: {description}"
    )
    prompt = parse_goal_prompt(text, wheel)
    predictor = GoalPredictor(ExampleIndex(examples, encoder), encoder)
    assert (
        predictor.predict_goals(prompt.graph, prompt.instruction, prompt.title, leave_out=False).goals
        == goals
    )


def test_predicted_goals_are_reconciled_with_literal_goals(demo_graph):
    apple, on, off = "INSIDE(food_apple.9, freezer.17)", "ON(television.57)", "OFF(television.57)"
    assert reconcile_goals(Interpretation((on,)), Interpretation((apple, on)), demo_graph).goals == (
        on,
        apple,
    )
    assert reconcile_goals(Interpretation((on, apple)), Interpretation((apple, off)), demo_graph).goals == (
        apple,
        off,
    )


def test_held_out_labels_do_not_affect_prediction(examples, encoder):
    held_out = examples[0]
    corrupted = [
        replace(example, goals=(), must_do=("TOUCH",)) if example.title == held_out.title else example
        for example in examples
    ]
    first, second = (
        GoalPredictor(ExampleIndex(stored, encoder), encoder) for stored in (examples, corrupted)
    )
    assert interpret_example(first, held_out, leave_out=True) == interpret_example(
        second, held_out, leave_out=True
    )
