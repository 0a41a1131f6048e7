"""Evaluates action preconditions and effects in one state. Used to validate both plans and traces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from groundplan.logic.atoms import Fact
from groundplan.logic.formulas import AtLeast, Condition, ForSome, find_witness
from groundplan.logic.world import PreconditionError
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.notation import Atom, Binding, bind_fact, format_condition
from groundplan.worlds.pddl.numeric import (
    Expression,
    ValueLookup,
    compare_numbers,
    evaluate_expression,
    format_number,
    is_numeric,
    iter_function_terms,
    parse_template,
)
from groundplan.worlds.pddl.schemas import ActionSchema, DurativeParts, iter_lifted_literals

# Planners print three decimals, so a duration of 10/3 is stated as 3.333.
_DURATION_TOLERANCE = 0.001


class Update(NamedTuple):
    """A ground numeric effect: the update `symbol` of the function `term` by `amount`."""

    symbol: str
    term: Atom
    amount: float


class Changes(NamedTuple):
    """The ground effects of an action. Those that change nothing are included."""

    added: set[Atom]
    deleted: set[Atom]
    updates: list[Update]


@dataclass(frozen=True, slots=True)
class StateEvaluator:
    """Evaluates conditions and effects in one state, under a `binding` of action parameters to objects."""

    is_true: Callable[[Fact], bool]
    """Returns the truth value of a ground atom."""
    binding: Binding
    deadline: Deadline
    get_value: ValueLookup = dict[Fact, float]().get
    duration: float | None = None
    """The value of `?duration`."""

    def is_literal_satisfied(self, fact: Fact) -> bool:
        """Return whether the literal `fact` holds under the binding."""
        self.deadline.raise_if_expired()
        args = tuple(map(self.binding.get, fact.args, fact.args))
        if is_numeric(fact):
            symbol, operands = parse_template(fact.predicate)
            left, right = (self.evaluate_number(operand, args) for operand in operands)
            # A comparison with an undefined value is false, and so is its negation.
            return (
                left is not None
                and right is not None
                and compare_numbers(symbol, left, right) == fact.positive
            )
        is_true = args[0] == args[1] if fact.predicate == "=" else self.is_true(Fact(fact.predicate, args))
        return is_true == fact.positive

    def evaluate_number(self, expression: Expression, args: tuple[str, ...]) -> float | None:
        """Return the value of `expression` for the ground template arguments `args`; None
        if it is undefined.
        """
        return evaluate_expression(expression, args, self.get_value, self.duration)

    def describe_values(self, facts: Iterable[Fact]) -> str:
        """Return `: battery is 4, (load cart) is 2` for the ground function terms of
        `facts`, or "" if none.
        """
        terms = {
            Atom(*term.bind(bind_fact(fact, self.binding).args)): None
            for fact in filter(is_numeric, facts)
            for term in iter_function_terms(parse_template(fact.predicate))
        }
        descriptions = [
            f"{term if term.args else term.predicate} is "
            + ("undefined" if value is None else format_number(value))
            for term, value in zip(terms, map(self.get_value, terms), strict=True)
            if not any(name.startswith("?") for name in term.args)
        ]
        return f": {', '.join(descriptions)}" if descriptions else ""

    def resolve_duration(self, action: DurativeParts, stated: float | None) -> float:
        """Return the duration of `action`: `stated`, or else the default of its constraints.

        Raises PreconditionError if it is undefined, is negative or violates a constraint.
        """
        duration = stated
        for constraint in (bind_fact(lifted, self.binding) for lifted in action.duration):
            symbol, (_, expression) = parse_template(constraint.predicate)
            bound = self.evaluate_number(expression, constraint.args)
            if bound is None:
                raise PreconditionError(
                    f"the duration in {constraint} is undefined{self.describe_values([constraint])}"
                )
            duration = round(bound, 9) if duration is None else duration
            if not compare_numbers(symbol, duration, bound, _DURATION_TOLERANCE):
                values = self.describe_values([constraint]).replace(":", ",", 1)
                raise PreconditionError(
                    f"{constraint} is false: ?duration is {format_number(duration)}{values}"
                )
        if duration is None or duration < 0:
            raise PreconditionError(f"its duration {duration} is negative")
        return duration

    def is_satisfied(self, condition: Condition) -> bool:
        """Return whether `condition` holds under the binding."""
        return find_witness(condition, self.is_literal_satisfied) is not None

    def explain_failure(self, condition: Condition) -> str:
        """Return a message that names the unsatisfied `condition` and, for a conjunction or `forall`, its
        first failing case.
        """
        failing_case = condition
        while isinstance(failing_case, AtLeast | ForSome) and failing_case.count == len(failing_case):
            failing_case = next(
                case
                for case in map(failing_case.get_case, range(len(failing_case)))
                if not self.is_satisfied(case)
            )
        if values := self.describe_values(iter_lifted_literals(failing_case)):
            return f"{format_condition(failing_case, self.binding)} is false{values}"
        message = f"{format_condition(condition, self.binding)} does not hold"
        if failing_case is condition:
            return message
        options = failing_case.parts if isinstance(failing_case, AtLeast) else (failing_case,)
        facts = [str(bind_fact(fact, self.binding).negate()) for fact in options if isinstance(fact, Fact)]
        if len(facts) < len(options) or not facts:
            return f"{message}, since {format_condition(failing_case, self.binding)} does not"
        return f"{message}, since {' and '.join(facts)}"

    def explain_inapplicability(self, schema: ActionSchema) -> str | None:
        """Return a message for the first unsatisfied precondition of `schema`, or None if all hold."""
        return self.explain_conditions(schema.preconditions, "precondition")

    def explain_conditions(self, conditions: Iterable[Condition], label: str) -> str | None:
        """Return a message for the first of `conditions` that is false, called a `label`;
        None if all hold.
        """
        failing = next((part for part in conditions if not self.is_satisfied(part)), None)
        return None if failing is None else f"the {label} {self.explain_failure(failing)}"

    def require_conditions(self, conditions: Iterable[Condition], label: str) -> None:
        """Raise PreconditionError for the first of `conditions` that is false, called a `label`."""
        if reason := self.explain_conditions(conditions, label):
            raise PreconditionError(reason)

    def compute_effects(self, schema: ActionSchema) -> tuple[set[Atom], set[Atom]]:
        """Return the atoms that `schema` makes true and those that it makes false.

        An add effect overrides a delete effect.
        """
        effects = tuple(effect for effect in schema.effects if not is_numeric(effect.literal))
        added, deleted, _ = self.compute_changes(schema._replace(effects=effects))
        return {fact for fact in added if not self.is_true(fact)}, set(filter(self.is_true, deleted))

    def compute_changes(self, schema: ActionSchema) -> Changes:
        """Return the ground effects of `schema`. Raises PreconditionError if an amount is undefined."""
        changes = Changes(set(), set(), [])
        for literal in self._iter_effect_literals(schema):
            if is_numeric(literal):
                symbol, (term, expression) = parse_template(literal.predicate)
                if (amount := self.evaluate_number(expression, literal.args)) is None:
                    raise PreconditionError(
                        f"the effect {literal} is undefined{self.describe_values([literal])}"
                    )
                changes.updates.append(Update(symbol, Atom(*term.bind(literal.args)), amount))
            elif literal.positive:
                changes.added.add(literal)
            else:
                changes.deleted.add(literal.negate())
        changes.deleted.difference_update(changes.added)
        return changes

    def _iter_effect_literals(self, schema: ActionSchema) -> Iterator[Atom]:
        for variables, condition, literal, _ in schema.effects:
            for objects in product(*variables.values()):
                self.deadline.raise_if_expired()
                binding = {**self.binding, **dict(zip(variables, objects, strict=True))}
                if condition is None or replace(self, binding=binding).is_satisfied(condition):
                    yield bind_fact(literal, binding)
