"""Corrections, exceptions and lists give the goals of their plain wording. The cases are model-written."""

import pytest

from groundplan import Client
from groundplan.errors import Unsure
from groundplan.worlds.virtualhome.demo import demo_scene

PARAPHRASES = """
put the apple on the bed, not the bed, the couch => put the apple on the couch
put the apple on the desk, not on the desk, on the bed => put the apple on the bed
open the fridge, no not the fridge, the cupboard => open the cupboard
milk, cheese, bread - all on the table => put the milk, the cheese and the bread on the table
the apple, the bread, put them all on the desk => put the apple and the bread on the desk
move everything from the fridge to the table but leave the milk => put the cheese on the table
turn on all the tvs but leave the one in the bedroom => turn on the living room tv
turn on the ceiling light in the bedroom => turn on the bedroom light
open the fridge so i can get the milk => open the fridge
open the fridge, but the toaster has to be on => open the fridge and turn on the toaster
if there is exactly one plate in the kitchen open the fridge, otherwise shut it => close the fridge
if the toaster is on turn on the computer, otherwise turn it off => turn off the computer
whatever you do don't open the fridge => do not open the fridge
"""
CHARGING_DOMAIN = """
(define (domain charging) (:requirements :strips :typing) (:types van charger)
  (:predicates (connected ?v - van ?c - charger))
  (:action plug-in :parameters (?v - van ?c - charger) :precondition (and) :effect (connected ?v ?c))
  (:action unplug :parameters (?v - van ?c - charger) :precondition (connected ?v ?c)
    :effect (not (connected ?v ?c))))
"""
CHARGING_SCENE = {
    "objects": [
        *({"name": name, "type": "van"} for name in ("van1", "van2")),
        *({"name": name, "type": "charger"} for name in ("fast_charger", "wall_charger")),
    ],
    "facts": ["(connected van2 wall_charger)"],
}


@pytest.fixture(scope="module")
def client():
    with Client() as in_process:
        yield in_process


@pytest.mark.parametrize(
    ("instruction", "plain"), [line.split(" => ") for line in PARAPHRASES.strip().splitlines()]
)
def test_paraphrase_has_goals_of_plain_wording(offline_interpreter, demo_graph, instruction, plain):
    actual, expected = (
        offline_interpreter.interpret_instruction(demo_graph, t) for t in (instruction, plain)
    )
    assert (set(actual.goals), set(actual.avoid)) == (set(expected.goals), set(expected.avoid))


@pytest.mark.parametrize(
    ("instruction", "detail"),
    [
        ("put all but two of the plates on the desk", "all but two of the plates"),
        ("i already put the apple in the fridge", "it is no request"),
        ("open the fridge and the cupboard, the cupboard first", "cannot tell the order"),
        ("i have put the apple in the fridge", "it is no request"),
        ("put the apple and the bread, sorry the milk on the table", "the apple and the bread"),
        ("if neither the fridge nor the cupboard is open turn on the toaster", "neither the fridge"),
        ("put the fridge on the table", "freezer.17 cannot be picked up"),
    ],
)
def test_refusal_names_its_cause(client, instruction, detail):
    with pytest.raises(Unsure, match=detail):
        client.goals(demo_scene(), instruction)


@pytest.mark.parametrize(
    ("instruction", "goal"),
    [
        ("plug van 1 into the fast charger", "(connected van1 fast_charger)"),
        ("unplug van 2", "(not (connected van2 wall_charger))"),
    ],
)
def test_operator_name_maps_to_its_effect(client, instruction, goal):
    response = client.goals(CHARGING_SCENE, instruction, world="pddl", domain=CHARGING_DOMAIN)
    assert list(response.goals) == [goal]
