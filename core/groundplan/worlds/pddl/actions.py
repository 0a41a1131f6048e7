"""Validates a PDDL action and normalizes it to the form that Fast Downward's parser reads without loss."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from groundplan.errors import format_unknown_name
from groundplan.io.sexpr import Block
from groundplan.worlds.pddl.numeric import DURATION, UPDATES
from groundplan.worlds.pddl.symbol_table import Scope, SymbolTable, copy_block
from groundplan.worlds.pddl.syntax import PddlSyntaxError, Token, check_support, quote_expression

MAX_EFFECTS = 500
_ACTION_KEYWORDS = (":parameters", ":precondition", ":effect")
_DURATIVE_KEYWORDS = (":parameters", ":duration", ":condition", ":effect")
_TIMES = ("at start", "over all", "at end")


def normalize_action(action: Block, symbols: SymbolTable) -> list[Any]:
    """Return `action` validated against `symbols`, with its effect as a flat conjunction.

    Raises PddlSyntaxError if it is invalid.
    """
    declared, precondition, effect = _split_parts(action, _ACTION_KEYWORDS)
    parameters, scope = symbols.bind_variables(declared, {}, rename=False)
    return _build_action(action, parameters, precondition, effect, symbols, scope)


def normalize_durative_action(action: Block, symbols: SymbolTable) -> list[list[Any]]:
    """Return the durative `action`, validated against `symbols`, as four instantaneous actions.

    They hold its start, its invariant, its end and its duration constraints. Raises PddlSyntaxError.
    """
    declared, duration, condition, effect = _split_parts(action, _DURATIVE_KEYWORDS)
    parameters, scope = symbols.bind_variables(declared, {}, rename=False)
    scope = {**scope, DURATION: (DURATION, "number")}
    constraints = duration[1:] if duration.head == "and" else [duration]
    for constraint in constraints or [duration]:
        match constraint:
            case ["=" | "<=" | ">=", "?duration", bound] if DURATION not in str(bound):
                continue
        cause = "expected `:duration (= ?duration VALUE)`, or such bounds with `<=` and `>=`"
        raise PddlSyntaxError(constraint or action, cause)
    if _select_time(effect, "over all")[1:]:
        raise PddlSyntaxError(effect, "an effect is `at start` or `at end`, not `over all`")
    parts: list[tuple[Any, Any]] = [(_select_time(condition, t), _select_time(effect, t)) for t in _TIMES]
    return [
        _build_action(action, parameters, *part, symbols, scope) for part in (*parts, (duration, Block()))
    ]


def _select_time(formula: Any, time: str) -> Any:
    """Return the conjunction of the parts of the durative condition or effect `formula`
    that apply at `time`.
    """
    selected: list[Any]
    match formula:
        case []:
            return Block(["and"])
        case ["and", *parts]:
            selected = [item for part in parts for item in _select_time(part, time)[1:]]
        case ["at", "start" | "end", Block() as body] | ["over", "all", Block() as body]:
            selected = [body] if " ".join(formula[:2]) == time else []
        case ["forall", declared, body]:
            inner = _select_time(body, time)
            selected = [copy_block(["forall", declared, inner], formula)] if inner[1:] else []
        case ["when", condition, body]:
            inner = _select_time(body, time)
            if inner[1:] and any(_select_time(condition, t)[1:] for t in _TIMES if t != time):
                cause = "a conditional effect is supported only if its condition has the time of its effect"
                raise PddlSyntaxError(formula, cause)
            guarded = ["when", _select_time(condition, time), inner]
            selected = [copy_block(guarded, formula)] if inner[1:] else []
        case _:
            if "'#t'" in str(formula):
                raise PddlSyntaxError(formula, "`#t` is not supported: continuous effects belong to PDDL+")
            check_support(getattr(formula, "head", ""), formula)
            raise PddlSyntaxError(
                formula, f"{quote_expression(formula)} needs `at start`, `over all` or `at end`"
            )
    return copy_block(["and", *selected], formula)


def _split_parts(action: Block, keywords: tuple[str, ...]) -> list[Block]:
    """Return the part of `action` that follows each of `keywords`; an empty block for a missing one."""
    if len(action) < 2 or not isinstance(action[1], Token) or action[1].startswith(":"):
        raise PddlSyntaxError(action, "an action needs a name")
    parts: dict[str, Any] = {}
    remaining = iter(action[2:])
    for keyword in remaining:
        if not isinstance(keyword, Token):
            raise PddlSyntaxError(
                keyword, f"{quote_expression(keyword)} follows no keyword; join several parts with `and`"
            )
        if keyword not in keywords:
            check_support(keyword, keyword)
            raise PddlSyntaxError(keyword, format_unknown_name("keyword", keyword, keywords))
        if keyword in parts or not isinstance(part := next(remaining, None), Block):
            raise PddlSyntaxError(keyword, f"`{keyword}` must come once, with a list in parentheses after it")
        parts[keyword] = part
    return [parts.get(keyword, Block()) for keyword in keywords]


def _build_action(
    action: Block, parameters: list[str], precondition: Any, effect: Any, symbols: SymbolTable, scope: Scope
) -> list[Any]:
    condition = symbols.check_condition(precondition, scope)
    effects = list(_flatten_effects(effect, symbols, scope, [], []))
    if len(effects) > MAX_EFFECTS:
        raise PddlSyntaxError(effect, f"an action has at most {MAX_EFFECTS} effects")
    parts = (parameters, condition, ["and", *effects])
    return [":action", str(action[1]), *chain(*zip(_ACTION_KEYWORDS, parts, strict=True))]


def _flatten_effects(
    effect: Any, symbols: SymbolTable, scope: Scope, variables: list[str], conditions: list[Any]
) -> Iterator[list[Any]]:
    """Yield each literal of `effect`, wrapped in all enclosing quantifiers and conditions."""
    match effect:
        case [] | ["and", *_]:
            for part in effect[1:]:
                yield from _flatten_effects(part, symbols, scope, variables, conditions)
        case ["forall", declared, body]:
            typed_variables, inner_scope = symbols.bind_variables(declared, scope)
            yield from _flatten_effects(body, symbols, inner_scope, variables + typed_variables, conditions)
        case ["when", condition, body]:
            inner_conditions = [*conditions, symbols.check_condition(condition, scope)]
            yield from _flatten_effects(body, symbols, scope, variables, inner_conditions)
        case _:
            is_negated = isinstance(effect, Block) and effect.head == "not" and len(effect) == 2
            if isinstance(effect, Block) and effect.head in UPDATES and effect.head not in symbols.predicates:
                atom = symbols.check_numeric(effect, scope, effect.head)
            else:
                atom = symbols.check_basic_atom(effect[1] if is_negated else effect, scope)
            if atom[0] == "=":
                raise PddlSyntaxError(effect, "an effect cannot change `=`")
            literal = ["not", atom] if is_negated else atom
            guarded = ["when", ["and", *conditions], literal] if conditions else literal
            yield ["forall", variables, guarded] if variables else guarded
