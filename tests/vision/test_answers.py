"""Answer type inference, reply parsing and voting."""

import pytest

from groundplan.vision.answer_types import infer_answer_type
from groundplan.vision.answers import ParsedAnswer, parse_vision_reply
from groundplan.vision.questions import Question, build_next_step_question
from groundplan.vision.voting import aggregate_answers

QUESTIONS_BY_TYPE = {
    "yes_no": [
        "Is the drawer open?",
        "  does it hold a cup",
        "Can you see a cup?",
        "Look left. Are they stacked or not?",
    ],
    "count": ["How many cups are there?", "Can you tell me how many?", "Count the blocks."],
    "point": ["Point to the red block.", "Could you please point at the handle?", "Where should I grasp it?"],
    "box": ["What is the bounding box of the mug?", "Draw a box around it."],
    "progress": ["How far along is the task?", "How much of the task is done?"],
    "metres": ["How far is the cup from the camera?", "How many meters away is it?"],
    "text": [
        *("Is it red or blue?", "What should I do now?", "Can you describe the scene?", "Island?"),
        "Can you see what it holds?",
        *("How many seconds are left?", "Is it open? Is it on?", "Is it open, and why?"),
    ],
}
EXPECTED_VALUES_BY_TYPE = {
    "yes_no": {"Yes.": True, "It is not open.": False, "It is not shut, so yes": True, "I am not sure": None},
    "count": {"3": 3, "There are two.": 2, "no cups": 0, "No idea": None, "2.5": None, "-1": None},
    "metres": {"The hammer is 0.5 m away": 0.5, "42cm": 0.42, "0,75 m": 0.75, "2 feet": 0.6096, "far": None},
    "progress": {"0.4": 0.4, "75%": 0.75, "1 of 4 steps": 0.25, "1": 1, "40": None},
    "point": {"[250, 500]": [0.25, 0.5], '{"point_2d": [10,20]}': [0.01, 0.02], "[5, 1001]": None},
    "box": {"x1=0.1 y1=0.2 x2=0.3 y2=0.4": [0.1, 0.2, 0.3, 0.4], "[30, 20, 10, 40]": None},
    "choice": {"Open door.": "open door", "I would open it": "open", "+": "+", "shut": None},
    "text": {"a mug": "a mug", "<reason>It goes on and": None, "<reason>So.</reason>": None},
}


@pytest.mark.parametrize("kind", QUESTIONS_BY_TYPE)
def test_answer_type_is_inferred_from_wording(kind):
    assert [question for question in QUESTIONS_BY_TYPE[kind] if infer_answer_type(question) != kind] == []


def test_next_step_question_ignores_step_order():
    assert build_next_step_question("tidy", ["open", "close"]) == build_next_step_question(
        "tidy", ["close", "open"]
    )


def test_parser_ignores_repeated_value_range():
    assert parse_vision_reply("From 0 to 1, it is 0.6.", Question("?", "progress")).value == 0.6
    with pytest.raises(ValueError, match="not a valid answer"):
        parse_vision_reply("0 to 1000.", Question("?", "point"))


@pytest.mark.parametrize("kind", EXPECTED_VALUES_BY_TYPE)
def test_reply_is_parsed_as_answer_type_or_rejected(kind):
    def parse_value(reply):
        try:
            return parse_vision_reply(reply, Question("", kind, ["open", "open door", "+"])).value
        except ValueError:
            return None

    assert {reply: parse_value(reply) for reply in EXPECTED_VALUES_BY_TYPE[kind]} == EXPECTED_VALUES_BY_TYPE[
        kind
    ]


def test_parser_separates_reason_from_answer():
    reply = "<reason>No, 7 is too many.</reason>\n<answer> 2 </answer>"
    assert parse_vision_reply(reply, Question("", "count")) == ("No, 7 is too many.", "2", 2)


@pytest.mark.parametrize(
    ("values", "winner", "reason", "support"),
    [
        ([True, False, False], False, "1", 2),
        (["a cup", "A mug.", "a mug"], "A mug.", "1", 2),
        ([90, 2, 3], 3, "2", 1),
        ([0.9, 0.5, 0.52], 0.52, "2", 2),
        ([[0.9, 0.9], [0.2, 0.31], [0.22, 0.3]], [0.22, 0.31], "2", 2),
    ],
)
def test_vote_selects_majority_or_median(values, winner, reason, support):
    selected, votes, _ = aggregate_answers(
        [ParsedAnswer(str(index), "", value) for index, value in enumerate(values)]
    )
    assert (selected.value, selected.reason, votes) == (winner, reason, support)
