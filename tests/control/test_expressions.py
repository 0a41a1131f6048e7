"""The interpreter of cost expressions."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from groundplan.control.expressions import ExpressionError, compile_constraint, compile_expression
from groundplan.control.functions import FUNCTION_NAMES

VALUES = {"hand": np.array([1.0, 2.0, 2.0]), "cube_1": np.array([1.0, 0.0, 0.0]), "joint": 0.5}
RANDOM = np.random.default_rng(0)
# The batch size equals the vector size, so a scalar that is broadcast along the wrong axis raises no error.
BATCH = {"hand": RANDOM.normal(size=(3, 3)), "cube_1": VALUES["cube_1"], "joint": RANDOM.normal(size=3)}
TOKENS = [
    *VALUES,
    *FUNCTION_NAMES,
    *"()[]{},.:+-*/%@<>=~!_'\"#\\\n\t\0é²\ud800",
    *(" if ", " else ", " and ", " or ", "not ", "lambda", " for ", " in ", "await ", "yield", "**", ":="),
    *(".x", ".xy", "0", "1", "1.", "0x1", "1_0", "1j", "1e999", "9" * 400, "True", "None", "...", "if"),
]
EXPRESSIONS = st.recursive(
    st.sampled_from([*VALUES, "0", "2", "0.5", "1e300", "pi", "[0, 0, 1]"]),
    lambda operand: st.builds(
        lambda pattern, *operands: pattern.format(*operands),
        st.sampled_from(
            [
                *(
                    f"({{}} {operator} {{}})"
                    for operator in ("+", "-", "*", "/", "**", "<", ">=", "and", "or")
                ),
                *(f"{name}({arguments})" for name in FUNCTION_NAMES for arguments in ("{}", "{}, {}")),
                *("-{}", "({}).z", "({})[:2]", "({})[-1]", "[{}, {}, {}]", "({} if {} else {})"),
                "clip({}, {}, {})",
            ]
        ),
        operand,
        operand,
        operand,
    ),
    max_leaves=12,
)
FUZZ_TIERS = pytest.mark.parametrize("example_count", [30, pytest.param(5000, marks=pytest.mark.slow)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("norm(hand)", 3),
        ("distance(hand, cube_1 + [0, 2, 0])", 2),
        (" hand.z\n - 2 * joint ** 2\xa0", 1.5),
        ("sum(hand.xy * joint) + hand[-1]", 3.5),
        ("dot(cross(cube_1, [0, 1, 0]), normalize(hand))", 2 / 3),
        ("angle(cube_1, (0, 5e-1, 0)) / pi", 0.5),
        ("max(0, joint, -1) + clip(7, 0, 1)", 1.5),
        ("4 if 0 < joint < 1 and hand.x > 0 else 5", 4),
        ("(joint > 0) + (joint > 0.1) - (joint > 1)", 2),
    ],
)
def test_expression_has_expected_value(text, expected):
    assert compile_expression(text, VALUES).evaluate(VALUES) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("joint <= 0.2", 0.3),
        ("joint > 0.2", -0.3),
        ("0.6 < joint < 2", 0.1),
        ("joint < 0 and hand.z < 0", 2),
        ("joint < 0 or hand.z < 0", 0.5),
        ("joint > 0 if hand.z > 0 else joint < 0", -0.5),
        ("joint - 1", -0.5),
    ],
)
def test_constraint_evaluates_to_its_violation(text, expected):
    assert compile_constraint(text, VALUES).evaluate(VALUES) == pytest.approx(expected)


def test_initial_is_a_constant():
    expression = compile_expression("joint - initial(hand).z", VALUES)
    assert (expression.variables, expression.evaluate({"joint": 3.0})) == ({"joint"}, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "only numbers, names and operators"),
        ("open(hand)", "unknown function 'open'"),
        ("hand.__class__", "not supported"),
        ("np.linalg.norm(hand)", "not supported"),
        ("(lambda: 1)()", "not supported"),
        ("[joint for joint in hand]", "not supported"),
        ("joint # - 1", "unexpected '#'"),
        ("norm(cube1)", "did you mean 'cube_1'"),
        ("hand - cube_1", "is a vector"),
        ("norm(hand - hand.xy)", "sizes 2 and 3"),
        ("norm(joint)", "takes vectors"),
        ("min(hand)", "argument count of min is 1"),
        ("hand[3]", "out of range"),
        ("joint == 1", "only comparisons"),
        ("9 ** 9 ** 9 ** 9", "not finite"),
        ("9" * 400, "not finite"),
        ("-" * 999 + "1", "depth"),
        ("(" * 400 + "1" + ")" * 400, "too many nested"),
        ("max(" + "1," * 450 + ")", "the limit is 400"),
        ("1" + " " * 1000, "the limit is 1000"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_expression_is_rejected(text, message):
    with pytest.raises(ExpressionError, match=message):
        compile_expression(text, VALUES)


def test_non_finite_element_is_rejected():
    with pytest.raises(ExpressionError, match="not finite"):
        compile_expression("1 / joint", VALUES).evaluate({"joint": np.array([1.0, 0.0])})


def assert_rejected_or_consistent(text):
    """`text` raises ExpressionError, or its batched value equals its value for each single state."""
    for compile_text in (compile_expression, compile_constraint):
        with warnings.catch_warnings(record=True, action="always") as caught_warnings:
            try:
                expression = compile_text(text, VALUES)
                batched = np.broadcast_to(expression.evaluate(BATCH), 3)
            except ExpressionError:
                batched = []
        assert caught_warnings == []
        for index, value in enumerate(batched):
            state = BATCH | {"hand": BATCH["hand"][index], "joint": float(BATCH["joint"][index])}
            assert expression.evaluate(state) == pytest.approx(value, abs=1e-6)


@FUZZ_TIERS
@pytest.mark.parametrize(
    "texts",
    [EXPRESSIONS, st.lists(st.sampled_from(TOKENS), max_size=8).map("".join)],
    ids=["trees", "tokens"],
)
def test_fuzzed_text_is_rejected_or_evaluated_consistently(texts, example_count):
    fuzz_settings = settings(max_examples=example_count, derandomize=True, deadline=None, database=None)
    fuzz_settings(given(texts)(lambda text: assert_rejected_or_consistent(text)))()
