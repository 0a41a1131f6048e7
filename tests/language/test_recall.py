"""Instructions that have no literal interpretation and are answered from user-supplied examples."""

import pytest

from groundplan.errors import Unsure
from groundplan.language.example_index import Example, ExampleIndex, ExampleObject
from groundplan.worlds.virtualhome.language import HouseInterpreter

EXAMPLES = [
    Example("virtualhome", text, title, goals)
    for title, text, goals in [
        (
            "Make toast",
            "I am hungry, so I go to the kitchen, slice some bread and toast it until it is crisp.",
            ("ON(toaster)", "INSIDE(food_bread, toaster)"),
        ),
        ("", "movie night", ("ON(television)",)),
        ("", "brew a pot", ("ON(coffe_maker)",)),
        ("", "open the fridge", ("OPEN(microwave)",)),
    ]
]


@pytest.fixture(scope="module")
def interpreter(encoder, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GROUNDPLAN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return HouseInterpreter(ExampleIndex(EXAMPLES, encoder), encoder)


@pytest.mark.parametrize(
    "instruction",
    ["Make toast!", "I am so hungry. I walk to the kitchen, find some bread and toast it crisp."],
)
def test_similar_example_supplies_goals(interpreter, demo_graph, interpretation_formatter, instruction):
    interpretation = interpreter.interpret_instruction(demo_graph, instruction)
    assert (interpretation_formatter(interpretation), interpretation.source) == (
        "ON(toaster); INSIDE(food_bread, toaster)",
        "library",
    )


def test_literal_clauses_merge_with_example_goals(interpreter, demo_graph, interpretation_formatter):
    narrative = "I am hungry, so I go to the kitchen, find some bread, toast it and close the fridge."
    assert interpretation_formatter(interpreter.interpret_instruction(demo_graph, narrative)).endswith(
        "CLOSED(freezer)"
    )


def test_example_match_preserves_all_literal_clauses(interpreter, demo_graph, interpretation_formatter):
    interpretation = interpreter.interpret_instruction(
        demo_graph, "make toast, grab the knife and do not open the fridge"
    )
    assert interpretation_formatter(interpretation).endswith("HOLDS_RH(me, knife); -OPEN(freezer)")


def test_recorded_label_artifacts_are_removed(
    encoder, demo_graph, interpretation_formatter, tmp_path, monkeypatch
):
    monkeypatch.setenv("GROUNDPLAN_CACHE_DIR", str(tmp_path))
    goals = (
        "OPEN(freezer)",
        "PLUGGED_IN(freezer)",
        "ON(microwave)",
        "ON(milk, microwave)",
        "ON(cocoa, microwave)",
    )
    example_objects = (ExampleObject("microwave", ("CONTAINERS",)),)
    library = ExampleIndex(
        [Example("virtualhome", "", "Make a nightcap", goals, ("POUR",), objects=example_objects)], encoder
    )
    interpretation = HouseInterpreter(library, encoder).interpret_instruction(
        demo_graph, "prepare a nightcap"
    )
    assert interpretation_formatter(interpretation) == "ON(microwave); INSIDE(milk, microwave)"


def test_literal_interpretation_takes_precedence_over_example(
    interpreter, demo_graph, interpretation_formatter
):
    assert (
        interpretation_formatter(interpreter.interpret_instruction(demo_graph, "open the fridge"))
        == "OPEN(freezer)"
    )


@pytest.mark.parametrize(
    "instruction",
    [
        "burn the toast",
        "let me make toast",
        "I toasted the bread",
        "do not make toast",
        "make toast tomorrow",
        "make toast and feed the cat",
        "make toast for the cat",
        "make toast and turn on the radio",
        "make toast with the knife",
        "I am hungry, so I go to the kitchen, find some bread, toast it and switch the gizmo off.",
    ],
)
def test_similar_instruction_with_different_meaning_raises_unsure(interpreter, demo_graph, instruction):
    with pytest.raises(Unsure):
        interpreter.interpret_instruction(demo_graph, instruction)


def test_example_with_missing_or_ambiguous_object_raises_unsure(interpreter, demo_graph):
    with pytest.raises(Unsure, match="nothing that matches"):
        interpreter.interpret_instruction(demo_graph, "brew a pot")
    with pytest.raises(Unsure) as error_info:
        interpreter.interpret_instruction(demo_graph, "movie night")
    assert len(error_info.value.extra["readings"]) == 2


def test_user_examples_match_without_encoder(demo_graph, interpretation_formatter):
    television = demo_graph.objects_by_class["television"][1]
    library = ExampleIndex([Example("virtualhome", "Turn on the TV", goals=(f"ON({television})",))])
    assert (
        interpretation_formatter(
            HouseInterpreter(library, None).interpret_instruction(demo_graph, "turn on the tv.")
        )
        == "ON(television@bedroom)"
    )


def test_encoder_corrects_typos_but_not_similar_words(interpreter, demo_graph, interpretation_formatter):
    assert (
        interpretation_formatter(interpreter.interpret_instruction(demo_graph, "open the microwsve"))
        == "OPEN(microwave)"
    )
    for absent in ("pillowcase", "cable", "hamster", "pear"):
        with pytest.raises(Unsure, match=absent):
            interpreter.interpret_instruction(demo_graph, f"pick up the {absent}")
