"""Facts, actions and conditions in PDDL notation: `(unstack b1 b2)`, `(not (clear b1))`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from groundplan.errors import quote_text
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import AtLeast, Condition, ForSome
from groundplan.worlds.pddl.numeric import is_numeric
from groundplan.worlds.pddl.type_hierarchy import format_type

Binding = Mapping[str, str]
_NAME = r"[\w.][\w./+-]*+"
_LIST_SYNTAX = re.compile(rf"(?P<open>\()?\s*+{_NAME}(?:\s++{_NAME})*+\s*+(?(open)\))")
_CALL_SYNTAX = re.compile(rf"{_NAME}\s*+\(\s*+(?:{_NAME}[\s,]*+)*+\)")
_NEGATED = re.compile(r"\(\s*not\s*(\(.*\))\s*\)|not\b(?!-)\s*(.+)", re.S)


class Atom(Fact):
    """A `Fact` that prints in PDDL syntax."""

    __slots__ = ()

    def __str__(self) -> str:
        is_template = is_numeric(self)
        atom = (
            self.predicate.format(*self.args)
            if is_template
            else f"({' '.join((self.predicate, *self.args))})"
        )
        return atom if self.positive else f"(not {atom})"

    def negate(self) -> "Atom":
        """Return this literal with the opposite sign, as an `Atom`."""
        return Atom(self.predicate, self.args, not self.positive)


class Step(Action):
    """An `Action` that prints in PDDL syntax."""

    __slots__ = ()

    def __str__(self) -> str:
        return f"({' '.join((self.verb, *self.args))})"


class ScheduledStep(Step):
    """A `Step` with a `start` time and a `duration`, where they are known. They do not affect equality."""

    start: float | None = None
    duration: float | None = None


def schedule_step(action: Action, start: float | None, duration: float | None) -> ScheduledStep:
    """Return `action` with the `start` time and the `duration`."""
    step = ScheduledStep(*action)
    step.start, step.duration = start, duration
    return step


def get_timing(action: Action) -> tuple[float | None, float | None]:
    """Return the start time and the duration of `action`; None for each that it lacks."""
    return (action.start, action.duration) if isinstance(action, ScheduledStep) else (None, None)


@dataclass(frozen=True, slots=True)
class QuantifiedCondition(ForSome):
    """A quantified condition that keeps its variable's type and its quantifier keyword for printing."""

    type_name: str
    quantifier: str


def parse_step(text: str) -> Step:
    """Return the action in `text`: `(unstack b1 b2)`, `unstack b1 b2` or `unstack(b1, b2)`, optionally
    followed by a comment. Raises ValueError for any other format.
    """
    bare = text.partition(";")[0].strip().lower()
    if not (_LIST_SYNTAX.fullmatch(bare) or _CALL_SYNTAX.fullmatch(bare)):
        raise ValueError(f"cannot read {quote_text(text)}; write one (name object ...) per entry")
    verb, *args = re.findall(_NAME, bare)
    return Step(verb, tuple(args))


def parse_atom(text: str) -> Atom:
    """Return the literal in `text`, in any syntax of `parse_step` and optionally negated.

    Raises ValueError if it is malformed.
    """
    negation = _NEGATED.fullmatch(text.strip().lower())
    return Atom(*parse_step(negation[1] or negation[2] if negation else text), positive=not negation)


def bind_fact(fact: Fact, binding: Binding) -> Atom:
    """Return `fact` with each variable in `binding` replaced by its object."""
    return Atom(fact.predicate, tuple(map(binding.get, fact.args, fact.args)), fact.positive)


def format_condition(condition: Condition, binding: Mapping[str, str] = {}) -> str:
    """Return `condition` in PDDL syntax, with the variables in `binding` substituted."""
    match condition:
        case Fact():
            text = str(bind_fact(condition, binding))
        case QuantifiedCondition():
            variable = f"{condition.variable} - {format_type(condition.type_name)}"
            text = f"({condition.quantifier} ({variable}) {format_condition(condition.body, binding)})"
        case AtLeast():
            parts = (format_condition(part, binding) for part in condition.parts)
            text = f"({' '.join(('and' if condition.count == len(condition) else 'or', *parts))})"
        case _:
            raise TypeError(condition)
    return re.sub(r"@\d+", "", text)  # Remove the suffix that makes each quantified variable unique.
