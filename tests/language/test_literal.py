"""Literal instructions, with no encoder and no examples. The cases are model-labelled."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from groundplan.errors import InvalidRequest, TooLarge, Unsure
from groundplan.language.function_words import RELATIONS
from groundplan.logic.atoms import parse_fact
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.graph import parse_graph
from groundplan.worlds.virtualhome.language.vocabulary import VERBS

PARSED_CASES = """
Turn on the bedroom TV. => ON(television@bedroom)
turn on the lamp, I want to read the book => ON(floor_lamp)
turn the telly off in the lounge, please => OFF(television@living_room)
Would you mind switching on the floor lamp? => ON(floor_lamp)
trun on the compuetr => ON(computer)
Turn on both TVs => ON(television@living_room); ON(television@bedroom)
turn on the TV that is not in the bedroom => ON(television@living_room)
turn off the bedroom TV and turn on the other one => OFF(television@bedroom); ON(television@living_room)
turn on all the TVs except the living room one => ON(television@bedroom)
turn on the kitchen and bedroom lights => ON(light@kitchen); ON(light@bedroom)
turn on all the lights in the living room => ON(floor_lamp); ON(light@living_room)
leave the bedroom TV on and switch off the others => ON(television@bedroom); OFF(television@living_room)
turn the toaster on and the microwave off => ON(toaster); OFF(microwave)
turn the toaster on, and the microwave too => ON(toaster); ON(microwave)
plug in and turn on the toaster => PLUGGED_IN(toaster); ON(toaster)
In the bedroom, open the curtain => OPEN(curtain@bedroom)
go to the bedroom and turn on the TV => INSIDE(me, bedroom); ON(television@bedroom)
go to the kitchen, grab the apple and bring it to the bedroom => INSIDE(food_apple, bedroom)
go to the bathroom, then open the fridge => OPEN(freezer)
It's dark in the bedroom, turn on the light => ON(light@bedroom)
pick up the apple and put it on the desk => ON(food_apple, desk)
open the fridge, put the bread in, close it => INSIDE(food_bread, freezer); CLOSED(freezer)
close the fridge after opening the fridge => CLOSED(freezer)
put the book in the cupboard and close it => INSIDE(novel, cupboard); CLOSED(cupboard)
put the apple in the microwave and shut the door => INSIDE(food_apple, microwave); CLOSED(microwave)
put the cup on the desk in the dishwasher => INSIDE(cup@living_room, dishwasher)
put the apple on the desk and the knife in the cupboard => ON(food_apple, desk); INSIDE(knife, cupboard)
put the knife and fork on the tray => ON(knife, tray); ON(fork, tray)
put two cups on the tray => ON(cup@kitchen, tray); ON(cup@living_room, tray)
throw away the apple => INSIDE(food_apple, trashcan)
take the milk out of the fridge and leave it closed => HOLDS_RH(me, milk); CLOSED(freezer)
grab the apple and the knife => HOLDS_RH(me, food_apple); HOLDS_LH(me, knife)
put the jacket on => ON(clothes_jacket, me)
put the toaster on => ON(toaster)
take off the jacket => not ON(clothes_jacket, me)
take a seat on the sofa => SITTING(me); ON(me, couch)
watch the bedroom TV => ON(television@bedroom); FACING(me, television@bedroom); !WATCH(television@bedroom)
sit at the desk => SITTING(me); ON(me, chair@living_room)
take a nap => LYING(me); ON(me, bed); !SLEEP
sit on the sofa and fall asleep => SITTING(me); ON(me, couch); !SLEEP
um, quickly shut the fridge because it is warm => CLOSED(freezer)
before you close the fridge, open it => CLOSED(freezer)
heat the milk in the microwave => INSIDE(milk, microwave); ON(microwave)
turn on the TV in the room with the bed => ON(television@bedroom)
the toaster's still on, turn it off => OFF(toaster)
shut the water off in the bathroom => OFF(faucet@bathroom)
have some milk => !DRINK(milk)
neither TV should be on => OFF(television@living_room); OFF(television@bedroom)
read the book in bed => SITTING(me); ON(me, bed); !READ(novel)
make sure no TV is on => OFF(television@living_room); OFF(television@bedroom)
start the computer and draw the curtains there => ON(computer); CLOSED(curtain@living_room)
open the fridge to get the milk => OPEN(freezer); HOLDS_RH(me, milk)
put the keys on the desk, not in the dresser => ON(keys, desk)
read something => !READ(novel)
start the toaster, leaving the cat alone => ON(toaster); -cat
empty the fridge => not INSIDE(milk, freezer); not INSIDE(food_cheese, freezer)
wipe the table with the sponge => CLEAN(table); !GRAB(sponge); !WIPE(table)
put the cup from the kitchen table in the sink => INSIDE(cup@kitchen, sink@kitchen)
switch off every computer and TV => OFF(computer); OFF(television@living_room); OFF(television@bedroom)
wipe the table => CLEAN(table)
rinse the knife => CLEAN(knife); !RINSE(knife)
make sure the microwave is off and the fridge is shut => OFF(microwave); CLOSED(freezer)
I want the lamp on => ON(floor_lamp)
the toaster should be unplugged => PLUGGED_OUT(toaster)
don't leave the fridge open => CLOSED(freezer)
fetch the keys without disturbing the cat => HOLDS_RH(me, keys); -cat
start the toaster but keep the fridge closed => ON(toaster); CLOSED(freezer); -OPEN(freezer)
don't open the fridge or the microwave => -OPEN(freezer); -OPEN(microwave)
pet the cat, and stay out of the bedroom => !TOUCH(cat); -INSIDE(me, bedroom)
"""
REJECTED_CASES = """
turn on the radio => nothing that matches 'the radio'
put the soup in the microwave => nothing that matches 'the soup'
open the couch => cannot be opened
pick up the fridge => cannot be picked up
put the apple in the toaster and the cat in the computer => cannot contain objects
turn on the red lamp => cannot understand
turn on the lamp if it is dark => does not record
turn on the lamp and sing a song => cannot understand 'sing'
I want to read the book => requests nothing
is the lamp on? => a question
the lamp is on => no request
start the toaster, I am kidding => a retraction
start the toaster because I need the fridge open => cannot understand
before you open the fridge => what comes before
grab the apple and do it => cannot tell what to do
sit on the bed and the couch => names 2 seats
turn the thing on => cannot tell what 'the thing'
please => requests nothing
put it on the table => cannot tell what 'it' refers to
turn on the toaster or the microwave => leaves a choice
turn on three TVs => needs 3, but the scene has 2
grab the apple, the knife and the fork => say where to put them
open the fridge but do not open the fridge => both requests
pick up the cat without touching the cat => cannot leave
"""


def parse_cases(table):
    return [line.split(" => ") for line in table.strip().splitlines()]


@pytest.mark.parametrize(("instruction", "expected"), parse_cases(PARSED_CASES))
def test_literal_instruction_yields_expected_goals(
    offline_interpreter, demo_graph, interpretation_formatter, instruction, expected
):
    interpretation = offline_interpreter.interpret_instruction(demo_graph, instruction)
    assert (interpretation_formatter(interpretation), interpretation.source) == (expected, "interpreter")


@pytest.mark.parametrize(("instruction", "cause"), parse_cases(REJECTED_CASES))
def test_unsupported_instruction_raises_unsure(offline_interpreter, demo_graph, instruction, cause):
    with pytest.raises(Unsure, match=cause):
        offline_interpreter.interpret_instruction(demo_graph, instruction)


def test_ambiguous_instruction_lists_complete_interpretations(offline_interpreter, demo_graph):
    with pytest.raises(Unsure) as error_info:
        offline_interpreter.interpret_instruction(demo_graph, "open the fridge and turn on the TV")
    fridge = demo_graph.find_object("freezer")
    expected = [
        [f"OPEN({fridge})", f"ON({television})"] for television in demo_graph.objects_by_class["television"]
    ]
    assert [interpretation["goals"] for interpretation in error_info.value.extra["readings"]] == expected


def test_object_id_disambiguates_instances(offline_interpreter, demo_graph):
    television = demo_graph.objects_by_class["television"][1]
    for name in (str(television), f"TV {television.id}", f"the television with id {television.id}"):
        assert offline_interpreter.interpret_instruction(demo_graph, f"turn on {name}.").goals == (
            f"ON({television})",
        )


def test_class_missing_from_lexicon_matches_by_class_name(offline_interpreter):
    scene = demo_scene()
    scene["nodes"].append(
        {"id": 900, "class_name": "air_purifier", "properties": ["HAS_SWITCH"], "states": []}
    )
    for name in ("air purifier", "purifier", "air_purifier"):
        assert offline_interpreter.interpret_instruction(parse_graph(scene), f"start the {name}").goals == (
            "ON(air_purifier.900)",
        )


def test_overlong_or_blank_instruction_is_rejected(offline_interpreter, demo_graph):
    with pytest.raises(TooLarge, match="2000"):
        offline_interpreter.interpret_instruction(demo_graph, "x" * 2001)
    with pytest.raises(InvalidRequest, match="empty"):
        offline_interpreter.interpret_instruction(demo_graph, " \n")


@pytest.mark.parametrize("filler", ["the cup on the table and ", "on the table ", "the light, ", "and ", "a"])
def test_repetitive_instruction_is_rejected_within_time_limit(offline_interpreter, demo_graph, filler):
    started = time.process_time()
    with pytest.raises(Unsure):
        offline_interpreter.interpret_instruction(demo_graph, ("put the cup " + filler * 2000)[:2000])
    assert time.process_time() - started < 2


_WORDS = sorted(RELATIONS) + ["the", "fridge", "cup", "tvs", "bedroom", "apple", "it", "on", "and"] * 40


@settings(max_examples=150, deadline=None, database=None, derandomize=True)
@given(
    st.sampled_from(sorted(VERBS)),
    st.lists(st.sampled_from(_WORDS) | st.text(max_size=3), max_size=7),
)
def test_fuzzed_instruction_yields_existing_objects_or_unsure(offline_interpreter, demo_graph, verb, words):
    try:
        interpretation = offline_interpreter.interpret_instruction(demo_graph, " ".join([verb, *words]))
    except Unsure:
        return
    assert all(
        demo_graph.find_object(name) for goal in interpretation.goals for name in parse_fact(goal).args
    )
