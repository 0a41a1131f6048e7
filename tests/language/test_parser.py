"""The world-independent stages: tokens, tags and commands."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from groundplan.language.commands import Quantifier
from groundplan.language.function_words import RELATIONS, TAG_WORDS
from groundplan.language.parser import parse_instruction
from groundplan.language.tagger import WEIGHTS_PATH
from groundplan.language.tags import Tag
from groundplan.language.tokenizer import tokenize_instruction
from groundplan.language.verbs import COMMON_VERBS


def parse_steps(text):
    """Parse `text` with no knowledge of any world's words."""
    parse = next(parse_instruction(text, frozenset(), frozenset()))
    assert parse.error is None
    return parse.steps


def format_command(command):
    arguments = (
        f"{each.relation}={'+'.join(' '.join(p.words) for p in each.phrases)}" for each in command.arguments
    )
    themes = "+".join(" ".join(theme.words) for theme in command.themes)
    return " ".join(
        filter(None, ["not" * command.is_negated, command.verb, *command.particles, themes, *arguments])
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't open cup.7!", "do not open cup #7 ."),
        ("1) go to room 3. 2) stop", "# go to room 3 . # stop"),
        ("Fetch:\r\n- 2x tray_1\r\n- plate.n.01_2", "fetch : ; 2 tray #1 ; plate #2"),
        ("\ufeffit\u2019s the the lamp\u00a0please", "it is the lamp please"),
    ],
)
def test_tokenizer_normalizes_typed_text(text, words):
    assert tokenize_instruction(text) == words.split()


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("deliver the blue crate to dock 3", ["deliver blue crate to=dock 3"]),
        ("um could you inspect valve 2 and charge the drone", ["inspect valve 2", "charge drone"]),
        ("bring the nurse two syringes", ["bring syringes to=nurse"]),
        ("unload the pallet from the truck", ["unload pallet from=truck"]),
        (
            "stack block a on block b and block c on block d",
            ["stack block a on=block b", "stack block c on=block d"],
        ),
        ("move the flask, no wait, the beaker to the lab", ["move beaker to=lab"]),
        ("put these items in the locker: a wrench, a drill", ["put wrench+drill in=locker"]),
        ("do not open the hatch", ["not open hatch"]),
    ],
)
def test_commands_are_parsed_without_a_vocabulary(text, commands):
    assert [format_command(step.command) for step in parse_steps(text)] == commands


@pytest.mark.parametrize(
    "text",
    [
        "open the gate, then start the pump",
        "open the gate before you start the pump",
        "before you start the pump, open the gate",
        "start the pump after opening the gate",
        "start the pump, but first open the gate",
        "1. open the gate\n2. start the pump",
    ],
)
def test_steps_are_in_execution_order(text):
    first, second = parse_steps(text)
    assert (first.command.themes[0].words, second.command.themes[0].words) == (("gate",), ("pump",))
    assert second.starts_stage


def test_counts_exceptions_and_conditions_are_kept():
    (step,) = parse_steps("move all the crates except the red one to the dock unless the gate is closed")
    (theme,), (condition,) = step.command.themes, step.conditions
    assert (theme.quantifier, [each.words for each in theme.exceptions]) == (Quantifier.ALL, [("red", "one")])
    assert (condition.expected, condition.statements[0].state) == (False, "closed")
    assert parse_steps("fetch three bolts")[0].command.themes[0].count == 3


def test_weights_fit_the_size_limit():
    assert WEIGHTS_PATH.stat().st_size < 5 * 10**6


def test_fillers_hold_no_negation_or_condition():
    assert TAG_WORDS[Tag.FILLER].isdisjoint({"not", "no", "never", "without", "except", "if", "unless", "or"})


_WORDS = sorted(
    {*RELATIONS, *COMMON_VERBS, *frozenset().union(*TAG_WORDS.values()), "cup", "3", "cup_1", "\n"}
)


@settings(max_examples=300, deadline=None, database=None, derandomize=True)
@given(st.lists(st.sampled_from(_WORDS) | st.text(max_size=4), max_size=14))
def test_any_text_gives_steps_or_an_error(words):
    for parse in parse_instruction(" ".join(words), frozenset({"cup"}), frozenset({"put"})):
        assert 0 <= parse.probability <= 1.001
        assert not (parse.error and parse.steps)
