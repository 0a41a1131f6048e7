"""PDDL operators (action schemas): lookup, parsing and formatting."""

import re
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

from groundplan.errors import format_unknown_name, quote_text
from groundplan.io.sexpr import ExpressionSyntaxError, format_expression, iter_list_ends, parse_expressions
from groundplan.logic.verdict import DEFAULT_CONFIDENCE

_MAX_NESTING_DEPTH = 50


class Operator(NamedTuple):
    """An action schema whose parameters, precondition and effect are PDDL text."""

    name: str
    parameters: str
    precondition: str
    effect: str
    confidence: float = 1.0

    def __str__(self) -> str:
        return (
            f"(:action {self.name}\n  :parameters {self.parameters}\n"
            f"  :precondition {self.precondition}\n  :effect {self.effect}\n)"
        )


class OperatorLibrary:
    """A domain's operators, indexed by name and alias."""

    def __init__(
        self,
        operators: Iterable[Operator],
        aliases: Mapping[str, str] = {},
        predicates: Mapping[str, int] = {},
    ) -> None:
        """Index `operators`. `aliases` maps alternative names to operator names, and `predicates` maps each
        predicate to its arity.
        """
        self.predicates = predicates
        self.by_name = {operator.name: operator for operator in operators}
        self._by_normalized_name = {
            _normalize_name(name): operator for name, operator in self.by_name.items()
        }
        self._by_normalized_name |= {
            _normalize_name(alias): self.by_name[name] for alias, name in aliases.items()
        }

    def find_operator(self, name: str) -> Operator | None:
        """Return the operator called `name`, or None.

        `switch_on`, `Switch on` and `SWITCHON` are equivalent.
        """
        return self.by_name.get("_".join(name.lower().split())) or self._by_normalized_name.get(
            _normalize_name(name)
        )


def get_canonical_action_name(library: OperatorLibrary | None, name: str) -> str:
    """Return the name that `library` uses for the action `name`, or `name` itself if it is unknown."""
    known = library.find_operator(name) if library else None
    return known.name if known else name


def format_operators(operators: Mapping[str, Operator]) -> str:
    """Return the distinct values of `operators` as PDDL text."""
    return "\n".join(map(str, dict.fromkeys(operators.values())))


def parse_operators(
    text: str, predicates: Mapping[str, int] | None, constants: Set[str] = frozenset()
) -> OperatorLibrary:
    """Return the `(:action ...)` blocks in `text`, checked against the arities in `predicates` and against
    `constants`.

    Raises:
        ValueError: A block is not a valid PDDL action.
    """
    operators = []
    for block in text.lower().split("(:action")[1:]:
        match _parse_first_list(f"({block}"):
            case [
                str(name),
                ":parameters",
                list(parameters),
                ":precondition",
                list(precondition),
                ":effect",
                list(effect),
            ]:
                if not precondition and not effect:
                    raise ValueError(f"{name} is left blank")
                for formula in (precondition, effect):
                    _validate_formula(
                        formula,
                        _get_variables(parameters) | constants,
                        predicates,
                        is_effect=formula is effect,
                    )
                operators.append(
                    Operator(
                        name,
                        format_expression(parameters),
                        format_expression(precondition),
                        format_expression(effect),
                        DEFAULT_CONFIDENCE,
                    )
                )
            case _:
                raise ValueError(
                    "an action needs a name, :parameters, :precondition and :effect, in this order"
                )
    return OperatorLibrary(operators)


def _parse_first_list(text: str) -> Any:
    try:
        return parse_expressions(text[: next(iter_list_ends(text), None)], _MAX_NESTING_DEPTH)[0]
    except ExpressionSyntaxError:
        raise ValueError("an action's parentheses do not balance") from None


def _get_variables(declared: list[Any]) -> set[str]:
    return {word for word in declared if isinstance(word, str) and word.startswith("?")}


def _validate_formula(
    formula: Any, bound: set[str], predicates: Mapping[str, int] | None, *, is_effect: bool
) -> None:
    match formula:
        case []:
            pass
        case ["or" | "imply" | "exists" as word, *_] if is_effect:
            raise ValueError(f"an effect cannot use `{word}`")
        case ["when", condition, effect] if is_effect:
            _validate_formula(condition, bound, predicates, is_effect=False)
            _validate_formula(effect, bound, predicates, is_effect=True)
        case ["and" | "or", *_] | ["not", _] | ["imply", _, _]:
            for part in formula[1:]:
                _validate_formula(part, bound, predicates, is_effect=is_effect)
        case ["forall" | "exists", list(variables), body]:
            _validate_formula(body, bound | _get_variables(variables), predicates, is_effect=is_effect)
        case [str(name), *arguments] if all(isinstance(argument, str) for argument in arguments):
            if predicates and name != "=" and name not in predicates:
                raise ValueError(format_unknown_name("predicate", name, predicates))
            if predicates and len(arguments) != predicates.get(name, 2):
                raise ValueError(f"{format_expression(formula)} needs {predicates.get(name, 2)} arguments")
            if free := [argument for argument in arguments if argument not in bound]:
                raise ValueError(f"{free[0]} in {format_expression(formula)} is not a parameter")
        case _:
            raise ValueError(f"cannot read the formula {quote_text(format_expression([formula]))}")


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())
