"""Parses PDDL text into nested lists whose elements carry line numbers for error messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from groundplan.errors import InvalidRequest, quote_text
from groundplan.io.sexpr import Block, ExpressionSyntaxError, format_expression, parse_expressions
from groundplan.runtime.deadline import Deadline

_MAX_NESTING_DEPTH = 60
# Excludes `@` and `|`, which are reserved for names that groundplan and the planner generate.
_WORD = re.compile(r"\??[\w:=.<>+*/-]+|#t")
_ACTION_KEYWORDS = (":parameters", ":precondition", ":effect", ":duration", ":condition")
# Lisp forms around the definitions in files of the first planning competitions.
_LISP_HEADERS = ("in-package", "defpackage", "use-package", "require", "provide", "load", "setq", "setf")
_EXTENSION_BY_KEYWORD = {
    **dict.fromkeys((":process", ":event"), "PDDL+"),
    **dict.fromkeys((":observe", ":sensor", "unknown", "oneof"), "contingent planning"),
    **dict.fromkeys((":constraints", "preference", "is-violated"), "PDDL 3"),
    **dict.fromkeys((":task", ":method", ":htn"), "hierarchical planning"),
    "probabilistic": "probabilistic planning",
}


class Token(str):
    """A token with the `line` on which it occurs."""

    line = 0


class PddlSyntaxError(ExpressionSyntaxError):
    """An error in PDDL text, described by `cause`, at `location`: a token, a block or a line number."""

    def __init__(self, location: Token | Block | int, cause: str) -> None:
        super().__init__(location if isinstance(location, int) else location.line, cause)


@contextmanager
def translate_syntax_errors(field: str) -> Iterator[None]:
    """Convert a syntax error in the `with` body to an InvalidRequest for `field`, with its line number."""
    try:
        yield
    except ExpressionSyntaxError as error:
        raise InvalidRequest(f"{field}: {error}", field=field, line=error.line) from None


@contextmanager
def locate_value_errors(location: Token | Block) -> Iterator[None]:
    """Convert a ValueError in the `with` body that has no line number to a PddlSyntaxError at `location`."""
    try:
        yield
    except ExpressionSyntaxError:
        raise
    except ValueError as error:
        raise PddlSyntaxError(location, str(error)) from None


def check_support(name: str, location: Token | Block) -> None:
    """Raise PddlSyntaxError at `location` if the keyword `name` belongs to an unsupported
    extension of PDDL.
    """
    if extension := _EXTENSION_BY_KEYWORD.get(name):
        raise PddlSyntaxError(location, f"`{name}` is not supported: it belongs to {extension}")


def parse_definition(text: str, definition_type: str, deadline: Deadline) -> Block:
    """Return the `(define (domain NAME) ...)` or `(define (problem NAME) ...)` block of `text`, as
    `definition_type` requires, in lower case. `text` may also hold the other definition, and Lisp headers.

    Raises ExpressionSyntaxError for invalid text, and TimedOut at `deadline`.
    """
    definitions: list[Block] = []
    usage = f"a {definition_type} starts with `(define ({definition_type} NAME)`"
    for expression in parse_expressions(text.lower(), _MAX_NESTING_DEPTH, _parse_token, deadline):
        match expression:
            case ["define", ["domain" | "problem" as found, str()], *_]:
                definitions += [expression] if found == definition_type else []
            case _ if expression.head not in _LISP_HEADERS:
                raise PddlSyntaxError(expression, f"{usage}, not {quote_expression(expression)}")
    if not definitions:
        raise PddlSyntaxError(1, usage)
    if len(definitions) > 1:
        raise PddlSyntaxError(
            definitions[1], f"the text defines {len(definitions)} {definition_type}s; expected one"
        )
    return definitions[0]


def _parse_token(text: str, line: int, open_blocks: list[Block]) -> Token:
    token = Token(text)
    token.line = line
    if len(open_blocks) == 1:
        if not (root := open_blocks[0]):
            raise PddlSyntaxError(token, f"expected `(define ...)`, not {quote_text(token)}")
        cause = f"the expression ends on line {root[-1].end_line}, but {quote_text(token)} follows"
        raise PddlSyntaxError(token, f"{cause}; is there a `)` too many?")
    if (text[0] == ":" or not _WORD.fullmatch(text)) and open_blocks[1].head not in _LISP_HEADERS:
        if not _WORD.fullmatch(text):
            raise PddlSyntaxError(
                token, f"{quote_text(token)} is not a valid name; use letters, digits, `-` and `_`"
            )
        _check_keyword_depth(token, open_blocks)
    return token


def _check_keyword_depth(keyword: Token, open_blocks: list[Block]) -> None:
    """Raise PddlSyntaxError if `keyword` is at the wrong depth.

    Each keyword has one valid depth, so this locates an unbalanced parenthesis long before the end of the
    text.
    """
    starts_section = keyword not in _ACTION_KEYWORDS and not open_blocks[-1]
    if not starts_section and keyword not in _ACTION_KEYWORDS:
        return
    if len(open_blocks) > 3:
        block = open_blocks[-2 if starts_section else -1]
        cause = f"`({block.head}` is still open at `{keyword}` on line {keyword.line}"
        raise PddlSyntaxError(block, f"{cause}; a `)` is missing")
    if len(open_blocks) < 3:
        closed_lines = [getattr(item, "end_line", 0) for block in open_blocks for item in block]
        raise PddlSyntaxError(
            max(closed_lines) or keyword, f"a `)` too many comes before `{keyword}` on line {keyword.line}"
        )


def iter_sections(definition: Block) -> Iterator[Block]:
    """Yield the sections of `definition`. Raises PddlSyntaxError for an element that is not a section."""
    for section in definition[2:]:
        if not isinstance(section, Block) or not section.head.startswith(":"):
            raise PddlSyntaxError(
                section, f"{quote_expression(section)} stands outside any section; check the parentheses"
            )
        yield section


def quote_expression(item: Any) -> str:
    """Return the token or nested list `item` as quoted PDDL text, for error messages."""
    return quote_text(format_expression(item))
