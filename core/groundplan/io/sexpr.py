"""Scans and formats S-expressions, the syntax of PDDL and BDDL."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from groundplan.runtime.deadline import Deadline

_COMMENT = re.compile(r";[^\r\n]*")
_TYPE_DASH = re.compile(r"-(?=[^\W\d])(?<![^\s()]-)")
_PARENTHESIS_OR_COMMENT = re.compile(rf"[()]|{_COMMENT.pattern}")


class Block(list[Any]):
    """A parenthesized list that opens on `line` and closes on `end_line`."""

    __slots__ = ("end_line", "line")
    line: int
    end_line: int

    @property
    def head(self) -> str:
        """The first element if it is an atom, otherwise an empty string."""
        return self[0] if self and isinstance(self[0], str) else ""


class ExpressionSyntaxError(ValueError):
    """A syntax error, described by `cause`, on `line`."""

    def __init__(self, line: int, cause: str) -> None:
        self.line, self.cause = line, cause
        super().__init__(f"line {line}: {cause}")


AtomParser = Callable[[str, int, list[Block]], Any]
"""Converts an atom, given its text, its line and the lists that are open, outermost first."""


def strip_comments(text: str) -> str:
    """Return `text` without its byte-order mark and its `;` comments."""
    return _COMMENT.sub("", text.removeprefix("\ufeff"))


def has_definition(text: str, definition_type: str) -> bool:
    """Return whether `text` contains `(define (TYPE`, where `definition_type` is `domain` or `problem`."""
    return bool(re.search(rf"\(\s*+define\s*+\(\s*+{definition_type}\b", strip_comments(text), re.I))


def split_lines(text: str) -> list[str]:
    """Return the lines of `text`. Unlike in `str.splitlines`, only LF, CRLF and CR end a line."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def parse_expressions(
    text: str, max_depth: int, parse_atom: AtomParser | None = None, deadline: Deadline | None = None
) -> Block:
    """Return the top-level atoms and lists of `text`. Atoms are strings unless `parse_atom` converts them.

    Raises:
        ExpressionSyntaxError: The parentheses are unbalanced, or nested more than `max_depth` levels deep.
        TimedOut: `deadline` has passed.
    """
    root = block = Block()
    open_blocks = [root]
    # Splitting at spaces is faster than a regular expression. `-type` and `?a?b` are two tokens each.
    spaced = _TYPE_DASH.sub("- ", _COMMENT.sub(" ", text.removeprefix("\ufeff")))
    spaced = spaced.replace("(", " ( ").replace(")", " ) ").replace("?", " ?")
    for line, code in enumerate(split_lines(spaced), start=1):
        for token in code.split():
            if token == "(":
                if deadline:
                    deadline.raise_if_expired()
                if len(open_blocks) > max_depth:
                    raise ExpressionSyntaxError(
                        line, f"the expression is nested more than {max_depth} levels deep"
                    )
                block.append(block := Block())
                block.line = line
                open_blocks.append(block)
            elif token != ")":
                block.append(parse_atom(token, line, open_blocks) if parse_atom else token)
            elif block is root:
                raise ExpressionSyntaxError(line, "a `)` has no `(`; is there a `)` too many?")
            else:
                open_blocks.pop().end_line = line
                block = open_blocks[-1]
    if block is not root:
        raise ExpressionSyntaxError(block.line, f"`({block.head[:80]}` is never closed; a `)` is missing")
    return root


def iter_list_ends(text: str) -> Iterator[int]:
    """Yield the index after each top-level list of `text`, which may also contain prose."""
    depth = 0
    for match in _PARENTHESIS_OR_COMMENT.finditer(text):
        if match[0] == "(":
            depth += 1
        elif match[0] == ")" and depth and not (depth := depth - 1):
            yield match.end()


def format_expression(item: Any) -> str:
    """Return the atom or nested list `item` as text on one line."""
    return item if isinstance(item, str) else f"({' '.join(map(format_expression, item))})"
