"""The S-expression scanner round-trips valid text and reports the line of an unbalanced parenthesis."""

from contextlib import suppress
from random import Random

import pytest

from groundplan.io.sexpr import ExpressionSyntaxError, format_expression, iter_list_ends, parse_expressions

ATOMS = ("a", "?x", "-", "-1.5", ":init", "jar.n.01_1", "größe", "t-shirt", ">=")
SEPARATORS = (" ", "\t", "\n", "\r", "\r\n", "\xa0", " ; (comment\n", ";)\r")


def generate_tree(rng, depth):
    return [
        generate_tree(rng, depth - 1) if depth and rng.random() < 0.4 else rng.choice(ATOMS)
        for _ in range(rng.randrange(5))
    ]


def test_random_trees_round_trip_with_any_separator():
    rng = Random(0)
    for _ in range(300):
        trees = [generate_tree(rng, 4) for _ in range(rng.randrange(3))]
        words = " ".join(map(format_expression, trees)).split(" ")
        text = "".join(word + rng.choice(SEPARATORS) for word in words)
        assert parse_expressions(text, 5) == trees
        assert [len(parse_expressions(text[:end], 5)) for end in iter_list_ends(text)] == [1, 2][: len(trees)]


def test_random_text_is_parsed_only_if_balanced():
    rng, parsed_count = Random(1), 0
    for _ in range(3000):
        text = "".join(rng.choices("(()) a?-\n\r\0", k=rng.randrange(12)))
        with suppress(ExpressionSyntaxError):
            expressions = parse_expressions(text, 4)
            parsed_count += 1
            assert text.count("(") == text.count(")")
            assert "".join(format_expression(expressions)[1:-1].split()) == "".join(text.split())
    assert 300 < parsed_count < 2700


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [("(a)\n\n(b (c)\n", 3, "`\\(b` is never closed"), ("(a\n))", 2, "too many"), ("\n((((", 2, "nested")],
)
def test_error_reports_line(text, line, cause, line_end):
    with pytest.raises(ExpressionSyntaxError, match=f"line {line}: .*{cause}"):
        parse_expressions(text.replace("\n", line_end), 3)
