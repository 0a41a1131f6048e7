"""Instruction parsing in a synthetic apartment scene.

The instructions are model-written and model-labelled.
"""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from groundplan.errors import InvalidRequest, TooLarge, Unsure
from groundplan.language.example_index import Example, ExampleIndex
from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior.eai.goal_prediction import GoalPredictor
from groundplan.worlds.behavior.language import BehaviorInterpreter
from groundplan.worlds.behavior.parser import parse_scene

SURFACE, OPENABLE, FOOD = "DUSTY STAINED", "DUSTY STAINED OPEN", "SLICED COOKED FROZEN"
OBJECT_TYPES = {
    **dict.fromkeys(("floor", "table", "countertop", "shelf", "sofa", "ashcan", "knife"), (1, SURFACE)),
    **dict.fromkeys(("electric_refrigerator", "carton", "window"), (1, OPENABLE)),
    **dict.fromkeys(("cabinet", "jar"), (2, OPENABLE)),
    **dict.fromkeys(("sink", "lamp"), (1, f"{SURFACE} TOGGLED_ON")),
    **dict.fromkeys(("lemon", "chicken"), (1, FOOD)),
    "oven": (1, f"{OPENABLE} TOGGLED_ON"),
    "apple": (4, FOOD),
    "plate": (3, SURFACE),
    "basket": (2, SURFACE),
    "book": (4, "DUSTY"),
    "mug": (2, SURFACE),
    "rag": (1, f"{SURFACE} SOAKED"),
}
INITIAL_FACTS = """
inside apple1,2 electric_refrigerator1; ontop apple3,4 countertop1; inside lemon1 electric_refrigerator1;
inside chicken1 electric_refrigerator1; frozen chicken1; ontop plate1,2 table1; inside plate3 cabinet1;
stained plate1; dusty plate3; onfloor basket1,2 floor1; onfloor carton1 floor1; inside book1,2 carton1;
ontop book3 sofa1; onfloor book4 floor1; ontop mug1 table1; inside mug2 sink1; stained mug2;
ontop rag1 countertop1; ontop jar1 shelf1; ontop jar2 countertop1; open jar2; ontop knife1 countertop1;
ontop lamp1 table1; dusty shelf1; stained table1; dusty floor1; stained floor1; onfloor ashcan1 floor1
"""


def parse_shorthand_facts(text):
    """Yield the facts in `text`, written as `not inside mug1,2 sink1; ...`."""
    for entry in filter(None, map(str.split, text.split(";"))):
        positive = entry[0] != "not"
        predicate, subjects, *rest = entry if positive else entry[1:]
        object_type, numbers = re.fullmatch(r"(\D+)(.+)", subjects).groups()
        for number in numbers.split(","):
            names = (re.sub(r"(\d+)$", r".n.01_\1", name) for name in (object_type + number, *rest))
            yield Fact(predicate, tuple(names), positive)


OBJECTS = [
    {"name": f"{object_type}.n.01_{number + 1}", "properties": states.lower().split()}
    for object_type, (count, states) in OBJECT_TYPES.items()
    for number in range(count)
]
APARTMENT = parse_scene({"objects": OBJECTS, "facts": list(map(str, parse_shorthand_facts(INITIAL_FACTS)))})
EXPECTED_GOALS = {
    "Put the lemon on the table.": "ontop lemon1 table1",
    "Could you please close the fridge?": "not open electric_refrigerator1",
    "Move all the books to the shelf": "ontop book1,2,3,4 shelf1",
    "Put two apples in each basket": "inside apple1,2 basket1; inside apple3,4 basket2",
    "Place one book per basket": "inside book1 basket1; inside book2 basket2",
    "Each basket should contain a mug": "inside mug1 basket1; inside mug2 basket2",
    "Fill the carton with the mugs and the rag": "inside mug1,2 carton1; inside rag1 carton1",
    "Wash the dirty plates": "not stained plate1; not dusty plate3",
    "Mop the floor": "not stained floor1; not dusty floor1",
    "Wipe the stains off the table with the rag": "not stained table1",
    "Dust the shelf, then switch the lamp on": "not dusty shelf1; toggled_on lamp1",
    "Thaw and cook the chicken": "not frozen chicken1; cooked chicken1",
    "Slice the lemon and put it in jar 2": "sliced lemon1; inside lemon1 jar2",
    "Open the oven, put the chicken inside and close it": "inside chicken1 oven1; not open oven1",
    "Take the books out of the box": "not inside book1,2 carton1",
    "Empty the carton onto the sofa": "ontop book1,2 sofa1",
    "Throw away the apples on the counter": "inside apple3,4 ashcan1",
    "Put the mug on the table in the sink": "inside mug1 sink1",
    "Put every book except book 3 on the shelf": "ontop book1,2,4 shelf1",
    "Put the knife in the sink and the rag under the table": "inside knife1 sink1; under rag1 table1",
    "Make sure that all jars are closed": "not open jar1,2",
    "The lamp should be on the floor next to the sofa": "onfloor lamp1 floor1; nextto lamp1 sofa1",
    "Soak the rag in the sink": "soaked rag1",
    "Put the mugs in separate cabinets": "inside mug1 cabinet1; inside mug2 cabinet2",
    "Stack the plates": "ontop plate2 plate1; ontop plate3 plate2",
    "Put books 1 to 3 on the table and the other book on the sofa": (
        "ontop book1,2,3 table1; ontop book4 sofa1"
    ),
    "Put one mug on the shelf and the other on the sofa": "ontop mug1 shelf1; ontop mug2 sofa1",
    "Move everything in the fridge to the table": (
        "ontop apple1,2 table1; ontop lemon1 table1; ontop chicken1 table1"
    ),
    "Freeze all the fruit": "frozen apple1,2,3,4; frozen lemon1",
    "Put the lemon in the open jar": "inside lemon1 jar2",
    "Put the lemon in the jar on the shelf": "inside lemon1 jar1",
    "Grab the knife and leave it beside the sink": "nextto knife1 sink1",
    "Put the rag in the sink, then move it to the shelf": "ontop rag1 shelf1",
    "Make sure no book is on the floor": "not onfloor book1,2,3,4 floor1",
    "Use the knife to cut three apples": "sliced apple1,2,3",
    "Turn off the oven and the lamp": "not toggled_on oven1; not toggled_on lamp1",
    "Put plate.n.01_1 in cabinet_2": "inside plate1 cabinet2",
    "Get the lemon from the fridge and the knife from the counter and put them on the table": (
        "ontop lemon1 table1; ontop knife1 table1"
    ),
    "Put the lemon and the knife on the table and the shelf respectively": (
        "ontop lemon1 table1; ontop knife1 shelf1"
    ),
    "I want the window open and the lamp off": "open window1; not toggled_on lamp1",
    "Clear the sofa": "not ontop book3 sofa1",
    "Put the lemon in a basket or on the table": "inside lemon1 basket1",
    "Put the rag on the shelf, not on the table": "ontop rag1 shelf1; not ontop rag1 table1",
    "Bring the mug that is in the sink to the table and clean it": "ontop mug2 table1; not stained mug2",
    "Load the plates into the sink": "inside plate1,2,3 sink1",
    "Set the knife down on the shelf": "ontop knife1 shelf1",
    "Please chop up the lemon": "sliced lemon1",
    "Can you defrost the chicken?": "not frozen chicken1",
    "Both mugs belong in the sink": "inside mug1,2 sink1",
    "Carry the box over to the sofa": "ontop carton1 sofa1",
    "Slide the baskets under the table": "under basket1,2 table1",
    "Pick up the rag": "holding rag1",
    "Shut the jar that is open": "not open jar2",
    "Open both cabinets and turn the oven on": "open cabinet1,2; toggled_on oven1",
    "Sweep the floor and wipe the table": "not dusty floor1; not stained table1",
    "Put a plate on the counter": "ontop plate1 countertop1",
    "Drop the lemon into the first basket": "inside lemon1 basket1",
    "Put the dirty mug on the counter": "ontop mug2 countertop1",
    "Move the apples from the counter into the fridge": "inside apple3,4 electric_refrigerator1",
    "In each jar, put an apple": "inside apple1 jar1; inside apple2 jar2",
    "Divide the books between the two baskets": "inside book1,2 basket1; inside book3,4 basket2",
    "Wet the rag, then leave it by the sink": "soaked rag1; nextto rag1 sink1",
    "The knife must not be on the counter or in the sink": (
        "not ontop knife1 countertop1; not inside knife1 sink1"
    ),
    "Put the chicken in the oven, close the oven and start it": (
        "inside chicken1 oven1; not open oven1; toggled_on oven1"
    ),
    "Toss the rag in the bin": "inside rag1 ashcan1",
    "Put the books that are not in the box on the shelf": "ontop book3,4 shelf1",
    "Wash all plates but plate 3": "not stained plate1",
    "Cut two apples and put them on plate 2": "sliced apple1,2; ontop apple1,2 plate2",
    "Take the plate out of cabinet 1 and put it on the table": "ontop plate3 table1",
    "I need the lemon sliced": "sliced lemon1",
    "Empty the fridge": (
        "not inside apple1,2 electric_refrigerator1; not inside lemon1 electric_refrigerator1; "
        "not inside chicken1 electric_refrigerator1"
    ),
    "Put jars 1 and 2 in cabinet 2": "inside jar1,2 cabinet2",
    "Put the lamp on the shelf but leave it off": "ontop lamp1 shelf1; not toggled_on lamp1",
    "Put the knife in cabinet 1 and the rag in the other cabinet": (
        "inside knife1 cabinet1; inside rag1 cabinet2"
    ),
    "There should be no dust on the shelf": "not dusty shelf1",
    "Put all the books in one of the baskets": "inside book1,2,3,4 basket1",
    "Move the book on the couch to the table": "ontop book3 table1",
    "First open the window. Then put the lamp next to it.": "open window1; nextto lamp1 window1",
    "Put the mugs side by side on the shelf": "nextto mug2 mug1; ontop mug1,2 shelf1",
    "Clean the plates and store them in cabinet 2": (
        "not stained plate1; not dusty plate3; inside plate1,2,3 cabinet2"
    ),
    "Cover plate 2 with the rag": "ontop rag1 plate2",
    "Turn the lamp on, then turn it off again": "not toggled_on lamp1",
    "Place the lemon on a clean plate": "ontop lemon1 plate2",
    "Keep the books off the floor": "not onfloor book1,2,3,4 floor1",
    "The lemon should not be in the fridge, but on the table": (
        "not inside lemon1 electric_refrigerator1; ontop lemon1 table1"
    ),
}
REJECTED_INSTRUCTIONS = [
    "Put every other book on the shelf",
    "Put the oranges in the fridge",
    "Heat the chicken to 200 degrees",
    "Put the biggest book on the shelf",
    "Put the jar in the sink",
    "Slice the table",
    "Put the lemon on the table tomorrow",
    "Where is the knife?",
    "Put half of the apples in the box",
    "Swap the lamp and the rag",
    "Put most of the books on the shelf",
    "Close the window unless it is warm",
    "Move the lamp",
    "Put the lemon in the lemon",
    "Pick up all the books",
    "Put it on the table",
    "Put the knife in the bathroom",
    "Put no more than two apples on the table",
    "Put the rag between the lamp and the sofa",
    "Don't put all the books on the shelf",
    "Cook the chicken or slice the lemon",
    "Put the banana on the table",
    "Put the red apple on the table",
    "Put the mug on the shelf",
    "Close the cabinet",
    "Open the sofa",
    "Put five apples in the carton",
    "Put three apples in each basket",
    "Turn on the lamp if it is dark",
    "Cook the chicken for ten minutes",
    "Slice the lemon and juggle the apples",
    "Is the oven on?",
    "Open the window or the oven",
    "Put the lemon in the sink and on the table",
    "Put the knife away",
    "Tidy up",
    "Take the lemon out of the oven",
    "Clean the mug on the sofa",
    "Put the lemon in jar 7",
    "Open the window but do not open the window",
    "Put the sink on the table",
    "Put the books on the shelf and water the plants",
    "Put the lemon behind the lamp",
    "Put some of the apples on the table",
    "Put jar 1 in the fridge and close it",
]


@pytest.fixture(scope="module")
def interpreter():
    return BehaviorInterpreter(ExampleIndex(), None)


@pytest.mark.parametrize(("instruction", "goals"), EXPECTED_GOALS.items())
def test_instruction_yields_expected_goals(interpreter, instruction, goals):
    interpretation = interpreter.interpret_instruction(APARTMENT, instruction)
    assert sorted(interpretation.goals) == sorted(map(str, parse_shorthand_facts(goals)))
    assert (interpretation.source, interpretation.avoid) == ("interpreter", ())


@pytest.mark.parametrize("instruction", REJECTED_INSTRUCTIONS)
def test_unsupported_instruction_is_rejected(interpreter, instruction):
    with pytest.raises(Unsure):
        interpreter.interpret_instruction(APARTMENT, instruction)


def test_ambiguous_instruction_lists_interpretations(interpreter):
    with pytest.raises(Unsure, match="fits 2 objects") as error:
        interpreter.interpret_instruction(APARTMENT, "Put the mug on the shelf")
    goals = [interpretation["goals"] for interpretation in error.value.extra["readings"]]
    assert goals == [[str(fact)] for fact in parse_shorthand_facts("ontop mug1,2 shelf1")]


def test_prohibitions_become_avoid_constraints(interpreter):
    interpretation = interpreter.interpret_instruction(
        APARTMENT, "Turn on the lamp without touching the knife. Do not open the window."
    )
    assert interpretation.avoid == ("knife.n.01_1", "open(window.n.01_1)")


def test_user_example_matches_identical_instruction():
    example = Example("behavior", "Reading time", goals=("TOGGLED_ON(lamp)", "ONTOP(book.n.01_3, table)"))
    interpretation = BehaviorInterpreter(ExampleIndex([example]), None).interpret_instruction(
        APARTMENT, "reading time!"
    )
    assert interpretation.goals == tuple(
        map(str, parse_shorthand_facts("toggled_on lamp1; ontop book3 table1"))
    )
    assert interpretation.source == "library"


@settings(deadline=None)
@given(
    st.lists(
        st.sampled_from(sorted({*" ".join([*EXPECTED_GOALS, *REJECTED_INSTRUCTIONS]).split()})), max_size=20
    )
)
def test_arbitrary_tokens_yield_parseable_goals(interpreter, words):
    for goal in (
        GoalPredictor(ExampleIndex(), None)
        .predict_goals(APARTMENT, " ".join(words), "", leave_out=False)
        .goals
    ):
        APARTMENT.parse_fact(goal)


def test_empty_and_oversized_instructions_are_rejected(interpreter):
    with pytest.raises(InvalidRequest):
        interpreter.interpret_instruction(APARTMENT, " ")
    with pytest.raises(TooLarge):
        interpreter.interpret_instruction(APARTMENT, "Open the window. " * 200)


@pytest.mark.parametrize("retyped", [str, str.upper])
@pytest.mark.parametrize(
    ("instruction", "goal"),
    [
        ("Open the cabinet in the kitchen", "open(cabinet.n.01_1)"),
        ("Put the kitchen mug on the living room floor", "onfloor(mug.n.04_1, floor.n.01_2)"),
        ("Pick up the mug in the living room", "holding(mug.n.04_2)"),
    ],
)
def test_room_references_resolve_from_inroom_facts(instruction, goal, retyped):
    problem = """(define (problem rooms_0)
        (:objects cabinet.n.01_1 cabinet.n.01_2 - cabinet.n.01 mug.n.04_1 mug.n.04_2 - mug.n.04
                  floor.n.01_1 floor.n.01_2 - floor.n.01)
        (:init (inroom cabinet.n.01_1 kitchen) (inroom cabinet.n.01_2 living_room) (not (open cabinet.n.01_1))
               (inroom floor.n.01_1 kitchen) (inroom floor.n.01_2 living_room) (open cabinet.n.01_2)
               (inside mug.n.04_1 cabinet.n.01_1) (onfloor mug.n.04_2 floor.n.01_2)))"""
    interpretation = BehaviorInterpreter(ExampleIndex([]), None).interpret_instruction(
        parse_scene(retyped(problem)), instruction
    )
    assert [fact.lower() for fact in interpretation.goals] == [goal]
