"""Converts between goal trees and the flat token lists, without parentheses, of action prompts."""

import re
from collections import deque
from collections.abc import Iterator

from groundplan.errors import quote_text
from groundplan.worlds.behavior.syntax import QUANTIFIERS, Tree, build_quantifier, check_depth
from groundplan.worlds.behavior.vocabulary import ARITY, parse_predicate


def format_flat_goal(tree: Tree) -> str:
    """Return `tree` as a flat list of tokens in Python syntax."""
    return str(list(_iter_tokens(tree)))


def parse_flat_goal(line: str) -> Tree:
    """Return the tree of the flat token list `line`.

    Raises ValueError if tokens are missing, left over or unknown.
    """
    tokens = deque(re.findall(r"[\w.-]+", line))
    try:
        tree = _parse_tokens(tokens, 0)
    except IndexError:
        raise ValueError(f"{quote_text(line)} ends before the expression is complete") from None
    if tokens:
        raise ValueError(
            f"{quote_text(line)} has an unexpected token {quote_text(tokens[0])} after the expression"
        )
    return tree


def _parse_tokens(tokens: deque[str], depth: int) -> Tree:
    check_depth(depth)
    token = tokens.popleft()
    if token in QUANTIFIERS:
        counts = [tokens.popleft() for _ in range(QUANTIFIERS[token][0])]
        declared = [[tokens.popleft() for _ in range(3)] for _ in range(QUANTIFIERS[token][1])]
        return build_quantifier(
            token,
            counts,
            [(name, category) for name, _, category in declared],
            _parse_tokens(tokens, depth + 1),
        )
    if token in ("not", "imply"):
        return [token, *(_parse_tokens(tokens, depth + 1) for _ in range(1 if token == "not" else 2))]
    if token not in ("and", "or"):
        return [token, *(tokens.popleft() for _ in range(ARITY[parse_predicate(token)]))]
    parts = [_parse_tokens(tokens, depth + 1)]
    while tokens:
        parts.append(_parse_tokens(tokens, depth + 1))
    return [token, *_regroup_operands(parts)]


def _regroup_operands(parts: list[Tree]) -> list[Tree]:
    """Return `parts` with misattached operands restored.

    An inner `and` or `or` consumes the rest of the line, so its unrelated trailing operands move to the outer
    connective.
    """
    path = [parts[-1]]
    while path[-1][0] in (*QUANTIFIERS, "not"):
        path.append(path[-1][-1])
    inner = path[-1]
    if inner[0] not in ("and", "or"):
        return parts
    variables = {name[0][1:] for tree in path if tree[0] in QUANTIFIERS for name in tree[1:-1] if "-" in name}
    # Operands under a quantifier mention its variable; unquantified alternatives share an object.
    shared_names = variables or set(_iter_arguments(inner[1])).intersection(
        _iter_arguments(inner[min(2, len(inner) - 1)])
    )
    end = 3
    while end < len(inner) and not shared_names.isdisjoint(_iter_arguments(inner[end])):
        end += 1
    if len(parts) == 1 and end >= len(inner) > 3:
        end = len(inner) - 1  # The outer connective has at least two operands.
    outer_operands = inner[end:]
    del inner[end:]
    return parts + outer_operands


def _iter_arguments(tree: Tree) -> Iterator[str]:
    for part in tree[1:]:
        yield from [part] if isinstance(part, str) else _iter_arguments(part)


def _iter_tokens(tree: Tree) -> Iterator[str]:
    for part in tree:
        yield from [part.removeprefix("?")] if isinstance(part, str) else _iter_tokens(part)
