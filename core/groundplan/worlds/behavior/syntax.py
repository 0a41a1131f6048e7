"""Parses both goal syntaxes into BDDL's nested lists.

BDDL syntax: `(forall (?j - jar.n.01) (not (open ?j)))`. Call syntax: `forall(jar.n.01, not open(jar.n.01))`.
"""

import re
from collections import deque
from itertools import pairwise
from typing import Any

from groundplan.errors import quote_text
from groundplan.io.sexpr import parse_expressions, strip_comments

Tree = list[Any]

MAX_NESTING_DEPTH = 40
# For each quantifier, the number of count arguments and of variable declarations before its body.
QUANTIFIERS = {"forall": (0, 1), "exists": (0, 1), "forn": (1, 1), "forpairs": (0, 2), "fornpairs": (1, 2)}
CONNECTIVES = ("and", "or", "not", "imply")

_TOKEN = re.compile(r"[(),]|[^\s(),]+")


def check_depth(depth: int) -> None:
    """Raise ValueError if `depth` exceeds `MAX_NESTING_DEPTH`."""
    if depth > MAX_NESTING_DEPTH:
        raise ValueError(f"the expression is nested more than {MAX_NESTING_DEPTH} levels deep")


def parse_expression(text: str) -> Tree:
    """Return the tree of `text`, in BDDL or call syntax. Raises ValueError on a syntax error."""
    is_bddl = text.lstrip().startswith(("(", ";")) and not _has_call_syntax(text)
    return parse_bddl(text) if is_bddl else _CallSyntaxParser(text).parse()


def _has_call_syntax(text: str) -> bool:
    words = _TOKEN.findall(strip_comments(text))
    return "," in words or any(
        word[0] not in "()?" and word.lower() not in (*CONNECTIVES, *QUANTIFIERS) and next_token == "("
        for word, next_token in pairwise(words)
    )


def parse_bddl(text: str) -> Tree:
    """Return the tree of the single parenthesized BDDL expression in `text`.

    Raises ValueError on a syntax error.
    """
    match parse_expressions(text, MAX_NESTING_DEPTH):
        case [list(tree)]:
            return tree
    raise ValueError("write one expression in parentheses")


def build_quantifier(
    quantifier: str, counts: list[str], variables: list[tuple[str, str]], body: Tree
) -> Tree:
    """Return the tree of `quantifier` with its `counts` and `body`.

    `variables` holds `(name, category)` pairs.
    """
    declared = ([f"?{name}", "-", category] for name, category in variables)
    return [quantifier, *([count] for count in counts), *declared, body]


class _CallSyntaxParser:
    """Recursive-descent parser for call syntax.

    Precedence is `not`, then `and`, then `or`. A quantifier's variable has the name of its category.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = deque(_TOKEN.findall(text))

    def parse(self) -> Tree:
        """Return the tree of the whole text. Raises ValueError on a syntax error."""
        tree = self._parse_connective("or", 0)
        if self._tokens:
            raise self._build_syntax_error()
        return tree

    def _parse_connective(self, connective: str, depth: int) -> Tree:
        parts: list[Tree] = []
        while not parts or self._accept_token(connective):
            parts.append(
                self._parse_connective("and", depth) if connective == "or" else self._parse_operand(depth + 1)
            )
        return [connective, *parts] if len(parts) > 1 else parts[0]

    def _parse_operand(self, depth: int) -> Tree:
        check_depth(depth)
        if self._accept_token("not"):
            return ["not", self._parse_operand(depth + 1)]
        if self._accept_token("("):
            return self._parse_group(depth)
        name = self._parse_name("(")
        if name.lower() in QUANTIFIERS:
            counts, categories = (
                [self._parse_name(",") for _ in range(n)] for n in QUANTIFIERS[name.lower()]
            )
            return build_quantifier(name, counts, [(c, c) for c in categories], self._parse_group(depth))
        tree = [name]
        while not self._accept_token(")"):
            tree.append(self._parse_name())
            self._accept_token(",")
        return tree

    def _parse_group(self, depth: int) -> Tree:
        tree = self._parse_connective("or", depth)
        if not self._accept_token(")"):
            raise self._build_syntax_error()
        return tree

    def _parse_name(self, terminator: str | None = None) -> str:
        words = []
        while self._tokens and self._tokens[0] not in "(),":
            words.append(self._tokens.popleft())
        if not words or (terminator and not self._accept_token(terminator)):
            raise self._build_syntax_error()
        return "_".join(words)

    def _accept_token(self, token: str) -> bool:
        is_next = bool(self._tokens) and self._tokens[0].lower() == token
        if is_next:
            self._tokens.popleft()
        return is_next

    def _build_syntax_error(self) -> ValueError:
        return ValueError(
            f"cannot read {quote_text(self._text)}; write name(object, ...) or a BDDL expression"
        )
