"""Instructions as people say them. The cases are model-written and model-labelled."""

import random

import pytest

from groundplan import Client
from groundplan.errors import Unsure
from groundplan.logic.atoms import parse_fact
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.graph import parse_graph
from groundplan_benchmarks.instructions.spoken import (
    REFUSAL,
    format_interpretation,
    load_spoken_cases,
    matches_label,
    run_spoken_cases,
)

PORTABLE = "GRABBABLE MOVABLE"
PROPERTIES = {
    "fridge": "CAN_OPEN CONTAINERS",
    "dishwasher": "CAN_OPEN CONTAINERS HAS_SWITCH",
    "kitchentable": "SURFACES",
    "coffeetable": "SURFACES",
    "waterglass": f"{PORTABLE} RECIPIENT",
}
ORDERED_CASES = """
Heat the milk, then put it on the table => INSIDE(milk, microwave) & ON(microwave) > ON(milk, table)
Turn on the toaster before you open the fridge => ON(toaster) > OPEN(freezer)
Unplug the toaster, then plug it back in => PLUGGED_OUT(toaster) > PLUGGED_IN(toaster)
Open the fridge. Before that, turn on the toaster => ON(toaster) > OPEN(freezer)
Open the fridge, but not before turning on the toaster => ON(toaster) > OPEN(freezer)
turn on the toaster, but start by opening the dresser => OPEN(dresser) > ON(toaster)
begin by opening the dresser and finish by turning on the toaster => OPEN(dresser) > ON(toaster)
open the fridge, but the toaster has to be on first => ON(toaster) > OPEN(freezer)
lastly open the fridge, firstly open the cupboard => OPEN(cupboard) > OPEN(freezer)
open the fridge and the cupboard in that order => OPEN(freezer) > OPEN(cupboard)
do this in order: open the fridge, turn on the toaster => OPEN(freezer) > ON(toaster)
go to the bedroom and the bathroom in that order => INSIDE(me, bedroom) > INSIDE(me, bathroom)
unplug the toaster and plug it back in => PLUGGED_OUT(toaster) > PLUGGED_IN(toaster)
go to the bathroom, then open the fridge => INSIDE(me, bathroom) > OPEN(freezer)
turn on the floor lamp, then read the book => ON(floor_lamp)
"""


@pytest.fixture(scope="module")
def client():
    with Client() as in_process:
        yield in_process


def build_kitchen(class_names):
    """Return a Unity graph of one room with a robot and `class_names`, whose ids start at 3."""
    nodes = [{"id": 1, "class_name": "kitchen", "properties": [], "states": [], "category": "Rooms"}]
    for name in ["character", *class_names.split()]:
        properties = [] if name == "character" else PROPERTIES.get(name, PORTABLE).split()
        states = ["CLOSED"] * ("CAN_OPEN" in properties) + ["OFF"] * ("HAS_SWITCH" in properties)
        nodes.append({"id": len(nodes) + 1, "class_name": name, "properties": properties, "states": states})
    return {
        "nodes": nodes,
        "edges": [{"from_id": n["id"], "relation_type": "INSIDE", "to_id": 1} for n in nodes[1:]],
    }


@pytest.mark.parametrize(("instruction", "label"), load_spoken_cases())
def test_spoken_instruction_gets_its_label(offline_interpreter, demo_graph, instruction, label):
    try:
        answer = format_interpretation(
            offline_interpreter.interpret_instruction(demo_graph, instruction), demo_graph
        )
    except Unsure:
        answer = REFUSAL
    assert matches_label(answer, label), answer


def test_noise_causes_no_wrong_goal():
    assert [outcome.instruction for outcome in run_spoken_cases(3) if outcome.result == "wrong"] == []


@pytest.mark.parametrize(
    ("instruction", "stages"), [line.split(" => ") for line in ORDERED_CASES.strip().splitlines()]
)
def test_order_becomes_ordered_goals(offline_interpreter, demo_graph, instruction, stages):
    interpretation = offline_interpreter.interpret_instruction(demo_graph, instruction)
    assert format_interpretation(interpretation, demo_graph).partition(" | ")[2] == stages


@pytest.mark.parametrize(
    ("instruction", "verbs"),
    [
        (
            "Heat the milk in the microwave, then put it on the table",
            ["PUTIN", "SWITCHON", "GRAB", "PUTBACK"],
        ),
        ("Turn on the toaster before you open the fridge", ["SWITCHON", "OPEN"]),
        ("Unplug the toaster, then plug it back in", ["PLUGOUT", "PLUGIN"]),
        ("read the book, then turn on the floor lamp", ["READ", "SWITCHON"]),
    ],
)
def test_plan_keeps_the_order(client, instruction, verbs):
    remaining = (step.partition("(")[0] for step in client.plan(demo_scene(), instruction).plan)
    assert all(verb in remaining for verb in verbs)


def test_false_condition_gives_an_empty_plan(client):
    assert client.plan(demo_scene(), "close the fridge if it is open").plan == []


@pytest.mark.parametrize(
    ("class_names", "instruction", "goals"),
    [
        (
            "lime peach fridge",
            "Store these in the fridge: a lime, a peach",
            "INSIDE(lime.3, fridge.5); INSIDE(peach.4, fridge.5)",
        ),
        ("plum plum fridge", "Put plum in the fridge", "INSIDE(plum.3, fridge.5)"),
        ("lime fridge fridge", "Put one lime in the fridge", "INSIDE(lime.3, fridge.4)"),
        ("lime kitchentable", "Bring a lime and set it on the table", "ON(lime.3, kitchentable.4)"),
        ("cutleryfork kitchentable", "Lay a fork on the table", "ON(cutleryfork.3, kitchentable.4)"),
        (
            "dishbowl dishwasher",
            "Clean the dishbowl in the dishwasher",
            "INSIDE(dishbowl.3, dishwasher.4); ON(dishwasher.4)",
        ),
        ("barsoap soap dishwashingliquid", "Fetch the bar of soap", "HOLDS_RH(character.2, barsoap.3)"),
        (
            "food_jam food_food fridge",
            "put the jelly in the fridge and put the food there too",
            "INSIDE(food_jam.3, fridge.5); INSIDE(food_food.4, fridge.5)",
        ),
    ],
)
def test_unity_names_lists_and_identical_objects_are_planned(client, class_names, instruction, goals):
    response = client.plan(build_kitchen(class_names), instruction)
    assert response.goals == goals.split("; ")
    assert response.plan


@pytest.mark.parametrize(
    ("class_names", "instruction", "cause"),
    [
        ("waterglass milk", "bring me a glass of water", "needs a filled vessel"),
        ("waterglass milk lime", "bring me a glass of milk and a lime", "needs a filled vessel"),
        ("lime woman", "give the lime to the woman", "cannot receive objects"),
        ("lime kitchentable coffeetable", "put the lime on the table", "fits 2 objects"),
        ("lime fridge", "open the kitchen door", "nothing that matches"),
    ],
)
def test_half_of_a_request_is_refused(offline_interpreter, class_names, instruction, cause):
    with pytest.raises(Unsure, match=cause):
        offline_interpreter.interpret_instruction(parse_graph(build_kitchen(class_names)), instruction)


def test_object_is_brought_to_a_person_and_not_put_on_them(offline_interpreter, demo_graph):
    interpretation = offline_interpreter.interpret_instruction(demo_graph, "bring the apple to the woman")
    assert format_interpretation(interpretation, demo_graph) == "HOLDS_RH(me, food_apple); CLOSE(me, woman)"


def test_unknown_verb_is_refused_with_commands_that_work(offline_interpreter, demo_graph):
    with pytest.raises(Unsure, match="cannot understand 'tidy'") as refusal:
        offline_interpreter.interpret_instruction(demo_graph, "tidy the table")
    assert "clean the table" in refusal.value.extra["suggestions"]
    for suggestion in refusal.value.extra["suggestions"]:
        assert offline_interpreter.interpret_instruction(demo_graph, suggestion).goals


def test_false_description_is_refused_with_the_reading_without_it(offline_interpreter, demo_graph):
    with pytest.raises(Unsure, match="none is 'from the microwave'") as refusal:
        offline_interpreter.interpret_instruction(demo_graph, "move the milk from the microwave to the desk")
    milk, desk = map(demo_graph.find_object, ("milk", "desk"))
    assert [reading["goals"] for reading in refusal.value.extra["readings"]] == [[f"ON({milk}, {desk})"]]


@pytest.mark.parametrize("seed", range(4))
def test_spliced_instructions_give_real_objects_or_a_refusal(offline_interpreter, demo_graph, seed):
    generator, texts = random.Random(seed), [instruction.split() for instruction, _ in load_spoken_cases()]
    for _ in range(100):
        parts = generator.sample(texts, 3)
        words = [
            word
            for part in parts
            for word in part[generator.randrange(len(part)) :][: generator.randint(1, 7)]
        ]
        try:
            interpretation = offline_interpreter.interpret_instruction(demo_graph, " ".join(words))
        except Unsure:
            continue
        assert all(
            demo_graph.find_object(name) for goal in interpretation.goals for name in parse_fact(goal).args
        )


@pytest.mark.parametrize(
    ("instruction", "answer"),
    [
        ("turn on the toaster, if the fridge is open close it", "ON(toaster)"),
        ("if the cup is on the desk bring it to me", "HOLDS_RH(me, cup@living_room)"),
        ("if there is a beer in the fridge, bring it, otherwise bring me the milk", "HOLDS_RH(me, milk)"),
        (
            "put a cup on the desk and another one on the bed",
            "ON(cup@kitchen, desk); ON(cup@living_room, bed)",
        ),
        ("put the apple on the desk instead of the table", "ON(food_apple, desk)"),
        ("bring me the bread on a tray", "ON(food_bread, tray); HOLDS_RH(me, tray)"),
        ("get a fork from the dresser", "HOLDS_RH(me, fork)"),
        ("pull the plug on the toaster", "PLUGGED_OUT(toaster)"),
    ],
)
def test_scope_and_reference_are_resolved(offline_interpreter, demo_graph, instruction, answer):
    assert (
        format_interpretation(offline_interpreter.interpret_instruction(demo_graph, instruction), demo_graph)
        == answer
    )


@pytest.mark.parametrize(
    "instruction",
    [
        "stop opening the fridge",
        "open the fridge last and turn on the toaster",
        "see if the toaster is on",
        "should the fridge be open, close it",
        "thanks for opening the fridge",
        "I'll open the fridge, you turn on the toaster",
        "turn on the toaster when there is milk",
        "bring me the cat food",
        "pick up the cat and put it on the couch next to the woman",
    ],
)
def test_no_word_is_dropped_to_reach_an_answer(offline_interpreter, demo_graph, instruction):
    with pytest.raises(Unsure):
        offline_interpreter.interpret_instruction(demo_graph, instruction)
