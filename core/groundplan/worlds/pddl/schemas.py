"""Converts Fast Downward's actions and conditions to groundplan's logic types, for evaluation and
explanation.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from groundplan.logic.atoms import Fact
from groundplan.logic.formulas import AtLeast, Condition, ForSome
from groundplan.worlds.pddl.notation import Atom, QuantifiedCondition
from groundplan.worlds.pddl.numeric import parse_template

ObjectLookup = Callable[[str], tuple[str, ...]]
"""Returns the objects of a type."""


class Effect(NamedTuple):
    """A `literal` that is applied for each binding of `variables` under which `condition` holds."""

    variables: dict[str, tuple[str, ...]]
    condition: Condition | None
    literal: Atom
    variable_types: tuple[str, ...] = ()


class ActionSchema(NamedTuple):
    """A lifted action: parameters, preconditions, effects and cost. For a durative
    action, this is its start.
    """

    parameters: dict[str, str]
    """Maps each parameter name to its type."""
    preconditions: tuple[Condition, ...]
    effects: tuple[Effect, ...]
    """The literal of a numeric effect is a template."""
    cost: int | Atom = 0
    """In a classical problem: a constant, or the function term that gives the cost."""
    durative: "DurativeParts | None" = None

    def get_snap_actions(self) -> "list[ActionSchema]":
        """Return the instantaneous parts of this action: its start and, if it is durative, its end."""
        return [self, self.durative.end] if self.durative else [self]

    def get_conditions(self) -> tuple[Condition, ...]:
        """Return the conditions at the start, throughout and at the end of this action."""
        if not self.durative:
            return self.preconditions
        return *self.preconditions, *self.durative.invariants, *self.durative.end.preconditions


class DurativeParts(NamedTuple):
    """The parts of a durative action other than its start."""

    invariants: tuple[Condition, ...]
    end: ActionSchema
    duration: tuple[Atom, ...]
    """Comparisons of `?duration` with an expression. The first gives the default duration."""


def convert_action(
    action: Any, get_objects: ObjectLookup, durative_parts: Sequence[Any] = ()
) -> ActionSchema:
    """Return the schema of the Fast Downward `action`.

    `get_objects` gives the range of each quantified variable. For a durative action, `durative_parts` are the
    actions that hold its invariant, its end and its duration constraints.
    """
    effects = (
        Effect(
            {variable.name: get_objects(variable.type_name) for variable in effect.parameters},
            None
            if _has_class_name(effect.condition, "Truth")
            else convert_condition(effect.condition, get_objects),
            convert_literal(effect.literal),
            tuple(variable.type_name for variable in effect.parameters),
        )
        for effect in action.effects
    )
    durative = None
    if durative_parts:
        invariant, end, duration = (convert_action(part, get_objects) for part in durative_parts)
        bounds = [bound for bound in duration.preconditions if isinstance(bound, Atom)]
        bounds.sort(key=_rank_duration_bound)
        durative = DurativeParts(invariant.preconditions, end, tuple(bounds))
    parameters = {parameter.name: parameter.type_name for parameter in action.parameters}
    preconditions = tuple(convert_conjuncts(action.precondition, get_objects))
    return ActionSchema(parameters, preconditions, tuple(effects), durative=durative)


def _rank_duration_bound(bound: Atom) -> int:
    """Return a sort key that puts `=` first, then lower bounds other than 0, then upper bounds."""
    symbol, (_, value) = parse_template(bound.predicate)
    return 3 if (symbol, value) == (">=", 0) else ("=", ">=", "<=").index(symbol)


def iter_lifted_literals(condition: Condition) -> Iterator[Fact]:
    """Yield each literal of `condition`, without expanding its quantifiers."""
    if isinstance(condition, Fact):
        yield condition
    else:
        for part in condition.parts if isinstance(condition, AtLeast) else (condition.body,):
            yield from iter_lifted_literals(part)


def convert_conjuncts(condition: Any, get_objects: ObjectLookup) -> Iterable[Condition]:
    """Return the converted top-level conjuncts of the Fast Downward `condition`.

    `get_objects` gives the range of each quantified variable.
    """
    parts = condition.parts if _has_class_name(condition, "Conjunction", "Truth") else [condition]
    return (convert_condition(part, get_objects) for part in parts)


def convert_condition(condition: Any, get_objects: ObjectLookup) -> Condition:
    """Return the Fast Downward `condition` as a `Condition`.

    `get_objects` gives the range of each quantified variable.
    """
    if _has_class_name(condition, "Atom", "NegatedAtom"):
        return convert_literal(condition)
    parts = tuple(convert_condition(part, get_objects) for part in condition.parts)
    if not _has_class_name(condition, "UniversalCondition", "ExistentialCondition"):
        return AtLeast(len(parts) if _has_class_name(condition, "Conjunction", "Truth") else 1, parts)
    body, is_universal = parts[0], _has_class_name(condition, "UniversalCondition")
    # One object decides a constant body. It has no literal at which to check the deadline.
    max_object_count = None if _evaluate_constant(body) is None else 1
    for variable in reversed(condition.parameters):
        objects = get_objects(variable.type_name)[:max_object_count]
        quantifier = "forall" if is_universal else "exists"
        max_object_count = max_object_count if objects else 1
        required_count = len(objects) if is_universal else 1
        body = QuantifiedCondition(
            required_count, variable.name, objects, body, variable.type_name, quantifier
        )
    return body


def _evaluate_constant(condition: Condition) -> bool | None:
    """Return the value of `condition` if types without objects decide it in every state, or else None."""
    if isinstance(condition, Fact):
        return None
    if isinstance(condition, AtLeast):
        values = list(map(_evaluate_constant, condition.parts))
        if values.count(True) >= condition.count:
            return True
        return False if len(values) - values.count(False) < condition.count else None
    assert isinstance(condition, ForSome)
    return _evaluate_constant(condition.body) if condition.objects else not condition.count


def convert_literal(literal: Any) -> Atom:
    """Return the Fast Downward `literal` as an `Atom`."""
    return Atom(literal.predicate, literal.args, not literal.negated)


def _has_class_name(item: object, *class_names: str) -> bool:
    """Return whether the class of `item` is named in `class_names`.

    Comparing names lets this module load without the `pddl` extra.
    """
    return type(item).__name__ in class_names
