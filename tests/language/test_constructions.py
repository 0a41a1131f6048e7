"""Reports, contrasts, appositives and reasons. The cases are model-written and model-labelled."""

import pytest

from groundplan import Client
from groundplan.errors import Unsure
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan_benchmarks.instructions.spoken import format_interpretation

CASES = """
could you put the apple in the fridge already => INSIDE(food_apple, freezer)
can we put the apple in the fridge => INSIDE(food_apple, freezer)
put the apple on the desk, not the bed => ON(food_apple, desk)
put the apple on the desk, not the table => ON(food_apple, desk)
put the apple on the desk, not the bread => ON(food_apple, desk); -food_bread
Rather than the desk, put the novel on the bed => ON(novel, bed)
Instead of the toaster, turn on the microwave => ON(microwave); -toaster
Instead of opening the fridge, open the cupboard => OPEN(cupboard); -OPEN(freezer)
turn on the bedroom, I mean bathroom, light => ON(light@bathroom)
Turn on the light, the bedroom one => ON(light@bedroom)
Put the apple on the chair, the one in the living room => ON(food_apple, chair@living_room)
put the book on the bed so I can read it tonight => ON(novel, bed)
Put the jacket on the bed because I need it tomorrow => ON(clothes_jacket, bed)
Can you put my phone on the couch? I'll be there in a minute. => ON(phone, couch)
Let's get the computer fired up => ON(computer)
Lift the toilet lid => OPEN(toilet)
"""


@pytest.mark.parametrize(("instruction", "expected"), [c.split(" => ") for c in CASES.strip().splitlines()])
def test_construction_gets_its_goals(
    offline_interpreter, demo_graph, interpretation_formatter, instruction, expected
):
    interpretation = offline_interpreter.interpret_instruction(demo_graph, instruction)
    assert interpretation_formatter(interpretation) == expected


@pytest.mark.parametrize(
    "instruction",
    [
        "You put the apple in the fridge already",
        "You already put the apple in the fridge",
        "You just put the apple in the fridge",
        "You always put the apple in the fridge",
        "We put the apple in the fridge",
        "I need the toaster on in ten minutes",
        "turn on the toaster because I said so in ten minutes",
        "I'll be back in ten minutes, turn on the toaster then",
    ],
)
def test_report_or_scheduled_request_is_refused(offline_interpreter, demo_graph, instruction):
    with pytest.raises(Unsure):
        offline_interpreter.interpret_instruction(demo_graph, instruction)


@pytest.mark.parametrize(("exception", "goal_count"), [("the cupboard", 2), ("the one in the cupboard", 1)])
def test_rejected_destination_excludes_no_theme(offline_interpreter, demo_graph, exception, goal_count):
    instruction = f"put the plates in the dishwasher, not {exception}"
    assert len(offline_interpreter.interpret_instruction(demo_graph, instruction).goals) == goal_count


@pytest.mark.parametrize("cue", ["in this order", "Do these in this order", "In the following order"])
def test_leading_order_cue_gives_stages(offline_interpreter, demo_graph, cue):
    instruction = f"{cue}: open the fridge, turn on the toaster"
    interpretation = offline_interpreter.interpret_instruction(demo_graph, instruction)
    assert format_interpretation(interpretation, demo_graph).endswith(" | OPEN(freezer) > ON(toaster)")


def test_refusal_suggests_the_clauses_that_work(offline_interpreter, demo_graph):
    with pytest.raises(Unsure) as refusal:
        offline_interpreter.interpret_instruction(demo_graph, "turn on the toaster if it gets dark")
    assert refusal.value.extra["suggestions"] == ["turn on the toaster"]


@pytest.mark.parametrize(
    "instruction",
    [
        "The pillow doesn't belong on the bed, put it on the couch",
        "instead of leaving the pillow on the bed, put it on the couch",
    ],
)
def test_rejected_current_location_can_be_planned(instruction):
    with Client() as client:
        response = client.plan(demo_scene(), instruction)
    assert response.goals == ["ON(pillow.50, couch.35)"]
    assert response.plan
