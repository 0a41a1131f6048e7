"""Facts and actions, and their canonical syntax: `PUTIN(cup.7, freezer.289)`, `not OPEN(freezer.289)`."""

import re
from typing import NamedTuple

from groundplan.errors import quote_text

_CALL = re.compile(r"([^(),]++)(?:\(([^()]*+)\))?")
_NEGATION = re.compile(r"not\s+", re.IGNORECASE)


class Action(NamedTuple):
    """A ground action: a verb and the names of its objects."""

    verb: str
    args: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.verb}({', '.join(self.args)})"


class Fact(NamedTuple):
    """A literal: a predicate, its arguments and its polarity."""

    predicate: str
    args: tuple[str, ...]
    positive: bool = True

    def __str__(self) -> str:
        return f"{'' if self.positive else 'not '}{self.predicate}({', '.join(self.args)})"

    def negate(self) -> "Fact":
        """Return this fact with the opposite polarity."""
        return Fact(self.predicate, self.args, not self.positive)


def normalize_symbol(text: str) -> str:
    """Return the canonical spelling of the verb, state or relation `text`: ` plugged in` becomes
    `PLUGGED_IN`.
    """
    return "_".join(text.upper().split())


def parse_action(text: str) -> Action:
    """Parse `text` as `VERB(object, ...)`, or raise ValueError.

    Only the syntax is checked; a scene resolves the names.
    """
    call = _CALL.fullmatch(text.strip())
    if call is None:
        raise ValueError(f"cannot read {quote_text(text)}; expected a single NAME(object.id, ...) per entry")
    args = (call[2] or "").strip()
    return Action(normalize_symbol(call[1]), tuple(map(str.strip, args.split(","))) if args else ())


def parse_fact(text: str) -> Fact:
    """Parse `text` as `PREDICATE(object, ...)` with an optional leading `not`, or raise ValueError."""
    negation = _NEGATION.match(text := text.strip())
    predicate, args = parse_action(text[negation.end() :] if negation else text)
    return Fact(predicate, args, positive=negation is None)
