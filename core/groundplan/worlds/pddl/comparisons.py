"""Parses the ground numeric comparisons of a request's constraints."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from groundplan.errors import quote_text
from groundplan.io.sexpr import parse_expressions
from groundplan.worlds.pddl.notation import Atom
from groundplan.worlds.pddl.numeric import COMPARISONS, MAX_EXPRESSION_DEPTH, build_template
from groundplan.worlds.pddl.symbol_table import format_unknown_symbol


def parse_comparison(
    text: str,
    functions: Mapping[str, Sequence[str]],
    check_arguments: Callable[[str, Sequence[str], int], None],
) -> Atom:
    """Return the comparison of `functions` in `text`, which may be negated. Raises ValueError.

    `check_arguments(name, args, count)` validates the arguments of each function term.
    """

    def check_function(item: Any) -> list[str]:
        name, *args = [item] if isinstance(item, str) else item or [""]
        if not all(isinstance(part, str) for part in (name, *args)) or name not in functions:
            raise ValueError(format_unknown_symbol("function", str(name), functions))
        check_arguments(name, args, len(functions[name]))
        return [name, *args]

    match parse_expressions(text.lower(), MAX_EXPRESSION_DEPTH):
        case [["not", comparison]] | [comparison] if comparison.head in COMPARISONS:
            template, *args = build_template(comparison, check_function, symbol=comparison.head)
            return Atom(template, tuple(args), text.replace("(", " ").lower().split()[0] != "not")
    raise ValueError(f"cannot read {quote_text(text)}; write one comparison, such as (>= (battery) 10)")
