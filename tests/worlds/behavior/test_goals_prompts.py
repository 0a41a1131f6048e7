"""Synthetic goal prompts, and the benchmark's labels if the wheel is available."""

import json

import pytest

from groundplan.errors import InvalidRequest
from groundplan.language.example_index import Example, ExampleIndex
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.behavior.eai.example_objects import to_example_objects
from groundplan.worlds.behavior.eai.examples import load_benchmark_examples
from groundplan.worlds.behavior.eai.goal_prediction import GoalPredictor
from groundplan.worlds.behavior.eai.goal_prompts import (
    decode_goal_answer,
    format_goal_answer,
    is_goal_prompt,
    parse_goal_prompt,
)
from groundplan.worlds.behavior.language.object_index import ObjectIndex
from groundplan.worlds.behavior.parser import parse_scene

SOAKED_RAG_GOAL = "soaked(rag.n.01_1)"


def build_prompt(instruction="Wipe the mugs.", title="wiping_mugs", mugs=2):
    names = [f"mug.n.04_{number + 1}" for number in range(mugs)]
    lines = [
        "Relevant objects in the scene are:",
        *(f"{name}: ['Stained', 'Dusty']" for name in (*names, "desk.n.01_1", "floor.n.01_1")),
        "rag.n.01_1: ['Soaked']",
        "",
        "All initial states in the scene are:",
        *(f"['stained', '{name}']\n['ontop', '{name}', 'desk.n.01_1']" for name in names),
        "['not', 'soaked', 'rag.n.01_1']",
        "['onfloor', 'agent.n.01_1', 'floor.n.01_1']",
        "",
        "Symbolic goals format:",
        "Task Name and Goal Instructions:",
        json.dumps({"Task Name": title, "Goal Instructions": instruction}, indent=4),
    ]
    return "\n".join(lines)


def build_example(text, *goals):
    goal_prompt = parse_goal_prompt(text)
    objects = to_example_objects(ObjectIndex.from_state(goal_prompt.scene.initial_state))
    return Example("behavior", goal_prompt.instruction, goal_prompt.title, goals, objects=objects)


def interpret_prompt(text, *examples, leave_out=False):
    goal_prompt = parse_goal_prompt(text)
    predictor = GoalPredictor(ExampleIndex(examples), None)
    return predictor.predict_goals(
        goal_prompt.scene, goal_prompt.instruction, goal_prompt.title, leave_out=leave_out
    )


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_prompt_is_answered_without_examples(line_ending):
    text = build_prompt().replace("\n", line_ending)
    assert is_goal_prompt(text)
    nodes = [["not", ["stained", "mug.n.04_1"]], ["not", ["stained", "mug.n.04_2"]]]
    assert json.loads(format_goal_answer(interpret_prompt(text))) == {"node goals": nodes, "edge goals": []}


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ("All initial states in the scene are:", ""),
        ("rag.n.01_1: ['Soaked']", "rag.n.01_1: ['Soaked'"),
        ("['not', 'soaked', 'rag.n.01_1']", "['soaked']"),
        ("['not', 'soaked', 'rag.n.01_1']", "['soaked', 'sponge.n.01_1']"),
        ('"Goal Instructions"', '"Notes"'),
    ],
)
def test_malformed_prompt_is_rejected(original, replacement):
    with pytest.raises(InvalidRequest, match="prompt"):
        parse_goal_prompt(build_prompt().replace(original, replacement))


@pytest.mark.parametrize("instruction", ["", "?", "Juggle three flaming torches", "on on on the of"])
def test_prompt_interpretation_accepts_any_instruction(instruction):
    assert interpret_prompt(build_prompt(instruction)).source == "interpreter"


def test_example_index_matches_by_content_only():
    example = build_example(build_prompt(), SOAKED_RAG_GOAL)
    assert interpret_prompt(build_prompt(title="renamed"), example) == Interpretation(
        (SOAKED_RAG_GOAL,), source="library"
    )
    for altered in (
        build_prompt(mugs=3),
        build_prompt("Wipe one mug."),
        build_prompt().replace("'ontop'", "'under'"),
    ):
        assert SOAKED_RAG_GOAL not in interpret_prompt(altered, example).goals


def test_goal_priors_exclude_held_out_task():
    dusted = "not dusty(mug.n.04_1)"
    example_of_task = build_example(build_prompt(mugs=1), "not stained(mug.n.04_1)", dusted)
    assert dusted not in interpret_prompt(build_prompt(mugs=1), example_of_task, leave_out=True).goals
    assert (
        dusted
        in interpret_prompt(
            build_prompt("Wash the mug.", "washing", mugs=1), example_of_task, leave_out=True
        ).goals
    )


def test_goal_answer_round_trips():
    goals = ["not open(jar_0)", "toggled_on(lamp_1)", "touching(jar_0, lamp_1)"]
    assert decode_goal_answer(f"So:\n```{format_goal_answer(Interpretation(tuple(goals)))}```") == {
        "goals": goals
    }
    nonstandard_answer = "{'node goals': [['Not', 'Open', 'jar_0'], ['ToggledOn', 'lamp_1']]}"
    assert decode_goal_answer(nonstandard_answer) == {"goals": goals[:2]}
    assert decode_goal_answer('{"plan": []}') == {}
    with pytest.raises(ValueError, match="cannot read the goal"):
        decode_goal_answer('{"node goals": [["open"]]}')


def test_leave_one_out_goals_match_labels(wheel, encoder):
    """Asserts a lower bound on exact agreement with the stored alternative, which is stricter than the
    scorer.
    """
    examples = load_benchmark_examples(wheel)
    predictor = GoalPredictor(ExampleIndex(examples), encoder)
    shared = total = 0
    for example in examples:
        objects = [
            {"name": example_object.kind, "properties": list(example_object.properties)}
            for example_object in example.objects
        ]
        facts = [fact for example_object in example.objects for fact in example_object.states]
        scene = parse_scene({"objects": objects, "facts": facts})
        seen = predictor.predict_goals(scene, example.instruction, example.title, leave_out=False)
        unseen = predictor.predict_goals(scene, example.instruction, example.title, leave_out=True)
        assert (seen.source, unseen.source) == ("library", "interpreter")
        for interpretation in (seen, unseen):
            assert not scene.find_mutex([scene.parse_fact(goal) for goal in interpretation.goals])
        shared += len(set(unseen.goals) & set(example.goals))
        total += len(unseen.goals) + len(example.goals)
    assert len(examples) == 100
    assert 2 * shared / total > 0.8
