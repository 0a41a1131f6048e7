"""Numeric expressions, comparisons and effects.

Each is represented as an atom whose predicate is a template of its text and whose arguments fill the
template: `(>= (fuel ?r) 5)` has the predicate `(>= (fuel {0}) 5)` and the argument `?r`. Quantifiers,
variable binding and Fast Downward's parser therefore treat it like any other atom.
"""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from groundplan.errors import quote_text
from groundplan.io.sexpr import format_expression, parse_expressions
from groundplan.logic.atoms import Fact

DURATION = "?duration"
TOTAL_COST = "total-cost"
TOTAL_TIME = "total-time"
COMPARISONS = ("<", "<=", "=", ">=", ">")
MAX_MAGNITUDE = 1e15
MAX_EXPRESSION_DEPTH = 60
TOLERANCE = 1e-9
_ARITHMETIC: Mapping[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_OPERATOR_BY_UPDATE = {"increase": "+", "decrease": "-", "scale-up": "*", "scale-down": "/"}
UPDATES = ("assign", *_OPERATOR_BY_UPDATE)
_NUMBER = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?", re.A)


class FunctionTerm(NamedTuple):
    """The function `name`, applied to the template arguments at `indexes`."""

    name: str
    indexes: tuple[int, ...]

    def bind(self, args: Sequence[str]) -> Fact:
        """Return the key of this term's value, given the template's `args`."""
        return Fact(self.name, tuple(args[index] for index in self.indexes))


class Operation(NamedTuple):
    """An arithmetic operation, a comparison or an update, by its PDDL `symbol`."""

    symbol: str
    operands: tuple[Any, ...]


Expression = float | str | FunctionTerm | Operation
"""The only string is `DURATION`."""
ValueLookup = Callable[[Fact], float | None]
"""Returns the value of a ground function term, or None if it is undefined."""
FunctionChecker = Callable[[Any], Sequence[str]]
"""Validates a function term, and returns its name and arguments."""


def is_numeric(fact: Fact) -> bool:
    """Return whether the predicate of `fact` is a numeric template."""
    return fact.predicate[:1] == "("


def is_number(item: Any) -> bool:
    """Return whether the token or list `item` is a number."""
    return isinstance(item, str) and bool(_NUMBER.fullmatch(item))


def parse_number(item: Any) -> float:
    """Return the token `item` as a number. Raises ValueError if it is none or exceeds `MAX_MAGNITUDE`."""
    if not is_number(item) or abs(float(item)) > MAX_MAGNITUDE:
        text = quote_text(format_expression(item))
        raise ValueError(f"expected a number of magnitude at most {MAX_MAGNITUDE:g}, not {text}")
    return round_number(float(item))


def round_number(value: float) -> float:
    """Return `value` rounded to 15 significant digits, as an `int` if it is whole, so
    that 0.1 + 0.2 is 0.3.
    """
    rounded = float(f"{value:.15g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) <= MAX_MAGNITUDE else rounded


def format_number(value: float) -> str:
    """Return `value` in decimal notation without an exponent, which PDDL lacks."""
    return f"{Decimal(str(round_number(value))):f}"


def build_template(
    item: Any, check_function: FunctionChecker, *, symbol: str = "", has_duration: bool = False
) -> list[str]:
    """Return the template and the arguments of the expression `item`.

    With `symbol`, `item` is a comparison or update with that head. `has_duration` permits `?duration`.
    Raises ValueError if `item` is malformed.
    """
    args: list[str] = []

    def format_operand(operand: Any) -> str:
        match operand:
            case "#t":
                raise ValueError("`#t` is not supported: continuous effects belong to PDDL+")
            case "?duration" if has_duration:
                return DURATION
            case str() if is_number(operand):
                return format_number(parse_number(operand))
            case ["-", negated]:
                return f"(- 0 {format_operand(negated)})"
            case ["+" | "*", _, _, *_] | ["-" | "/", _, _]:
                if len(operand) > MAX_EXPRESSION_DEPTH:
                    raise ValueError(f"`{operand[0]}` has more than {MAX_EXPRESSION_DEPTH - 1} operands")
                return f"({operand[0]} {' '.join(map(format_operand, operand[1:]))})"
        name, *terms = check_function(operand)
        placeholders = [f"{{{len(args) + index}}}" for index in range(len(terms))]
        args.extend(terms)
        return f"({' '.join((name, *placeholders))})"

    if not symbol:
        return [f"(+ 0 {format_operand(item)})", *args]
    if len(item) != 3:
        raise ValueError(f"`{symbol}` takes two operands: {quote_text(format_expression(item))}")
    template = f"({symbol} {format_operand(item[1])} {format_operand(item[2])})"
    if symbol in UPDATES and not isinstance(parse_template(template).operands[0], FunctionTerm):
        raise ValueError(f"the first operand of {quote_text(format_expression(item))} must be a function")
    return [template, *args]


@lru_cache(4096)
def parse_template(template: str) -> Operation:
    """Return the expression tree of `template`."""

    def convert(item: Any) -> Any:
        if isinstance(item, str):
            return item if item == DURATION else float(item)
        if item[0] in (*_ARITHMETIC, *COMPARISONS, *UPDATES):
            return Operation(item[0], tuple(map(convert, item[1:])))
        return FunctionTerm(item[0], tuple(int(placeholder[1:-1]) for placeholder in item[1:]))

    operation: Operation = convert(parse_expressions(template, MAX_EXPRESSION_DEPTH + 2)[0])
    return operation


def format_template(expression: Expression) -> str:
    """Return the template of `expression`, with binary operations only, as PDDL 2.1 requires."""
    if isinstance(expression, FunctionTerm):
        return f"({' '.join((expression.name, *(f'{{{index}}}' for index in expression.indexes)))})"
    if isinstance(expression, Operation):
        symbol = expression.symbol
        return reduce(lambda a, b: f"({symbol} {a} {b})", map(format_template, expression.operands))
    return expression if isinstance(expression, str) else format_number(expression)


def create_term_template(symbol: str, term: Fact, value: float) -> str:
    """Return the template of `(symbol term value)`, whose arguments are those of `term`."""
    function = FunctionTerm(term.predicate, tuple(range(len(term.args))))
    return format_template(Operation(symbol, (function, value)))


def get_stated_value(fact: Fact) -> tuple[Fact, float] | None:
    """Return the term and the value that `fact` states, or None unless it is `(= (function ...) number)`."""
    if not (is_numeric(fact) and fact.positive):
        return None
    symbol, (term, value) = parse_template(fact.predicate)
    if symbol == "=" and isinstance(term, FunctionTerm) and isinstance(value, float):
        return term.bind(fact.args), round_number(value)
    return None


def iter_function_terms(expression: Expression) -> Iterator[FunctionTerm]:
    """Yield the function terms of `expression`, from left to right."""
    if isinstance(expression, FunctionTerm):
        yield expression
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from iter_function_terms(operand)


def evaluate_expression(
    expression: Expression, args: Sequence[str], get_value: ValueLookup, duration: float | None = None
) -> float | None:
    """Return the value of the arithmetic `expression` for the template's `args`, or None
    if it is undefined.
    """
    if isinstance(expression, FunctionTerm):
        return get_value(expression.bind(args))
    if isinstance(expression, Operation):
        values = [evaluate_expression(part, args, get_value, duration) for part in expression.operands]
        return reduce(lambda left, right: _compute(expression.symbol, left, right), values)
    return duration if isinstance(expression, str) else expression


def compute_update(symbol: str, value: float | None, amount: float) -> float | None:
    """Return `value` after the update `symbol` by `amount`, or None if the result is undefined."""
    result = amount if symbol == "assign" else _compute(_OPERATOR_BY_UPDATE[symbol], value, amount)
    return None if result is None else round_number(result)


def compare_numbers(symbol: str, left: float, right: float, tolerance: float = TOLERANCE) -> bool:
    """Return whether `(symbol left right)` holds. Values within `tolerance` are equal."""
    if math.isclose(left, right, rel_tol=1e-14, abs_tol=tolerance):
        return "=" in symbol
    return ("<" if left < right else ">") in symbol


def _compute(symbol: str, left: float | None, right: float | None) -> float | None:
    if left is None or right is None or (symbol == "/" and not right):
        return None
    result = _ARITHMETIC[symbol](float(left), right)
    return result if math.isfinite(result) else None
