"""The symbols that a domain and a problem declare, and the name and type checks of their uses."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from itertools import islice
from sys import intern
from typing import Any

from groundplan.errors import format_unknown_name
from groundplan.io.sexpr import Block
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.numeric import COMPARISONS, DURATION, UPDATES, build_template, is_number
from groundplan.worlds.pddl.syntax import (
    PddlSyntaxError,
    Token,
    check_support,
    locate_value_errors,
    quote_expression,
)
from groundplan.worlds.pddl.type_hierarchy import (
    MAX_TYPES,
    ROOT_TYPE,
    TypeHierarchy,
    format_type,
    make_union_type,
)

MAX_VARIABLES = 200
OPERATORS = ("and", "or", "not", "imply", "forall", "exists", "when", "<", ">", "<=", ">=", *UPDATES)
_MAX_SUGGESTIONS = 500

Scope = Mapping[str, tuple[str, str]]
"""Maps each variable's source name to its unique name and its type."""


def copy_block(items: list[Any], location: Token | Block) -> Block:
    """Return `items` as a block on the line of `location`."""
    block = Block(items)
    block.line = block.end_line = location.line
    return block


def format_unknown_symbol(label: str, name: str, known: Collection[str]) -> str:
    """Return the message for an unknown `name` of the category `label`, with a suggestion from the first
    `_MAX_SUGGESTIONS` names of `known`.
    """
    return format_unknown_name(label, name, islice(known, _MAX_SUGGESTIONS))


class SymbolTable:
    """Declared types, predicates, functions and objects.

    Its methods raise PddlSyntaxError for invalid input, and TimedOut at `deadline`.
    """

    def __init__(self, deadline: Deadline) -> None:
        self.types = TypeHierarchy()
        self.union_types: set[str] = set()
        self.predicates: dict[str, list[str]] = {"=": [ROOT_TYPE, ROOT_TYPE]}
        self.functions: dict[str, list[str]] = {"total-cost": []}
        self.templates: dict[str, int] = {}
        """The argument count of each numeric comparison, effect and expression."""
        self.derived_predicates: set[str] = set()
        self.objects: dict[str, str] = {}
        self.undeclared_constants: dict[str, Token] = {}
        """Object names that actions use and that the problem must declare."""
        self.is_parsing_problem = False
        self.is_untyped = True
        """Whether the domain declares no types, in which case any type name is accepted."""
        self.deadline = deadline
        self._variable_count = 0

    def copy(self, deadline: Deadline) -> "SymbolTable":
        """Return a table with these symbols and with `deadline`, whose changes do not affect this one."""
        table = SymbolTable(deadline)
        vars(table).update({name: copy(value) for name, value in vars(self).items() if name != "deadline"})
        return table

    def declare_types(self, items: list[Any]) -> None:
        """Declare the types in `items`, the typed list of a `:types` section."""
        for name, parent in _iter_typed_list(items):
            self.deadline.raise_if_expired()
            self.is_untyped = False
            for option in _get_type_alternatives(parent):
                self._declare_type(name, option)

    def declare_objects(self, items: list[Any]) -> None:
        """Declare the objects in the typed list `items`.

        A problem may redeclare a constant, also with a more specific type.
        """
        for name, type_expression in _iter_typed_list(items):
            type_name, previous_type = self._resolve_type(type_expression), self.objects.get(name, ROOT_TYPE)
            if name[0] in "?:#" or "|" in type_name:
                raise PddlSyntaxError(
                    name, f"{quote_expression(name)} is not a valid object: use a plain name and one type"
                )
            if self.types.is_subtype(type_name, previous_type):
                self.objects[intern(str(name))] = type_name
            elif not self.types.is_subtype(previous_type, type_name):
                raise PddlSyntaxError(
                    name, f"{quote_expression(name)} is declared both as {previous_type} and as {type_name}"
                )

    def declare_signatures(self, table: dict[str, list[str]], items: list[Any]) -> None:
        """Add the parameter types of each predicate or function declaration in `items` to `table`."""
        for item in items:
            if not isinstance(item, Block) or not item.head:
                raise PddlSyntaxError(
                    item, f"expected `(name ?variable - type ...)`, not {quote_expression(item)}"
                )
            if item.head in ("+", "-", "*", "/", "=", *UPDATES) and table is self.functions:
                raise PddlSyntaxError(item, f"{quote_expression(item.head)} is not a valid function name")
            parameter_types = [type_name for _, type_name in self.parse_variables(item[1:])]
            if table.setdefault(str(item.head), parameter_types) != parameter_types:
                raise PddlSyntaxError(item, f"{quote_expression(item.head)} is declared twice")

    def parse_variables(self, items: list[Any]) -> list[tuple[Token, str]]:
        """Return `(variable, type)` for each variable in the typed list `items`."""
        typed = [(name, self._resolve_type(type_name)) for name, type_name in _iter_typed_list(items)]
        for index, (name, _) in enumerate(typed):
            if not name.startswith("?"):
                raise PddlSyntaxError(name, f"expected a variable such as `?x`, not {quote_expression(name)}")
            if index == MAX_VARIABLES:
                raise PddlSyntaxError(name, f"there are more than {MAX_VARIABLES} variables in one list")
        return typed

    def bind_variables(self, declared: Any, scope: Scope, *, rename: bool = True) -> tuple[list[str], Scope]:
        """Return the typed list of the variables in `declared`, and `scope` extended with them.

        With `rename`, each gets a unique name, because Fast Downward's own renaming can capture a parameter.
        """
        if not isinstance(declared, Block):
            raise PddlSyntaxError(
                declared, f"expected variables in parentheses, not {quote_expression(declared)}"
            )
        typed: list[str] = []
        inner_scope: dict[str, tuple[str, str]] = {}
        for name, type_name in self.parse_variables(declared):
            if name in inner_scope:
                raise PddlSyntaxError(name, f"{name} is declared twice")
            unique_name = f"{name}@{self._variable_count}" if rename else str(name)
            self._variable_count += rename
            inner_scope[name] = unique_name, type_name
            typed += [unique_name, "-", type_name]
        return typed, {**scope, **inner_scope}

    def check_condition(self, formula: Any, scope: Scope) -> list[Any]:
        """Return `formula` validated, with its variables renamed according to `scope`."""
        match formula:
            case []:
                return ["and"]
            case ["and" | "or", *_] | ["not", _] | ["imply", _, _]:
                return [formula.head, *(self.check_condition(part, scope) for part in formula[1:])]
            case ["forall" | "exists", declared, body]:
                typed, inner_scope = self.bind_variables(declared, scope)
                checked = self.check_condition(body, inner_scope)
                return [formula.head, typed, checked] if typed else checked
            case ["=", Token() as left, Token() as right] if not any(
                map(self._is_numeric_token, (left, right))
            ):
                pass
            case [Token() as symbol, *_] if symbol in COMPARISONS:
                return self.check_numeric(formula, scope, symbol)
        return self.check_atom(formula, scope)

    def check_numeric(self, item: Any, scope: Scope, symbol: str = "") -> list[str]:
        """Return the template and the arguments of the numeric expression `item`, validated in `scope`.

        With `symbol`, `item` is a comparison or an update with that head.
        """

        def check_function(term: Any) -> list[str]:
            if isinstance(term, Token) and term in self.functions:
                term = copy_block([term], term)
            return self.check_atom(term, scope, is_function=True)

        with locate_value_errors(item):
            atom = build_template(item, check_function, symbol=symbol, has_duration=DURATION in scope)
        self.templates[atom[0]] = len(atom) - 1
        return atom

    def check_basic_atom(self, atom: Any, scope: Scope) -> list[str]:
        """Return `check_atom(atom, scope)` for an effect or an initial fact, which must not be derived."""
        checked = self.check_atom(atom, scope)
        if checked[0] in self.derived_predicates:
            raise PddlSyntaxError(atom, f"`{checked[0]}` is a derived predicate; only its rules can set it")
        return checked

    def _is_numeric_token(self, token: Token) -> bool:
        return token not in self.objects and (is_number(token) or token in (DURATION, *self.functions))

    def check_atom(self, atom: Any, scope: Scope, *, is_function: bool = False) -> list[str]:
        """Return `atom` validated for name, arity and types, with its variables renamed according to `scope`.
        With `is_function`, it is checked as a function term.
        """
        self.deadline.raise_if_expired()
        label, table = ("function", self.functions) if is_function else ("predicate", self.predicates)
        if not isinstance(atom, Block) or not atom.head:
            raise PddlSyntaxError(atom, f"expected `({label} argument ...)`, not {quote_expression(atom)}")
        name, *terms = atom
        is_flat = all(isinstance(term, Token) for term in terms)
        if name in OPERATORS and (name not in table or name not in UPDATES):
            raise PddlSyntaxError(
                atom, f"`{name}` is not allowed here, or has the wrong operands: {quote_expression(atom)}"
            )
        if name not in table:
            check_support(name, atom)
            raise PddlSyntaxError(name, format_unknown_symbol(label, name, table.keys() - {"="}))
        if not is_flat:
            if name in ("at", "over") and terms[0] in ("start", "end", "all"):
                cause = "is allowed only at the top of a durative action's condition or effect"
                raise PddlSyntaxError(atom, f"`{name} {terms[0]}` {cause}")
            raise PddlSyntaxError(
                atom, f"the arguments of {quote_expression(atom)} must be plain names; is a `)` missing?"
            )
        if len(terms) != len(parameter_types := table[name]):
            arity = len(parameter_types)
            raise PddlSyntaxError(
                atom,
                f"`{name}` takes {arity} arguments, not {len(terms)} as in {quote_expression(atom)}",
            )
        return [
            intern(str(name)),
            *(
                self._check_term(t, type_name, atom, scope)
                for t, type_name in zip(terms, parameter_types, strict=True)
            ),
        ]

    def _check_term(self, term: Token, expected_type: str, atom: Block, scope: Scope) -> str:
        """Return the resolved name of `term`.

        In a domain, its type only has to overlap `expected_type`, since the actual object may have a more
        specific type.
        """
        is_compatible = self.types.has_common_subtype
        if term.startswith("?"):
            if term not in scope:
                raise PddlSyntaxError(term, format_unknown_name("variable", term, scope))
            name, type_name = scope[term]
        else:
            name, type_name = intern(str(term)), self.objects.get(term, ROOT_TYPE)
            if self.is_parsing_problem:
                if term not in self.objects:
                    unknown_object = format_unknown_symbol("object", term, self.objects)
                    raise PddlSyntaxError(
                        term,
                        f"{quote_expression(atom)} has an {unknown_object}",
                    )
                is_compatible = self.types.is_subtype
            elif term not in self.objects:
                self.undeclared_constants.setdefault(name, term)
        if not is_compatible(type_name, expected_type):
            raise PddlSyntaxError(
                term,
                f"in {quote_expression(atom)}, {term} has the type {format_type(type_name)}, "
                f"not {format_type(expected_type)}",
            )
        return name

    def _resolve_type(self, type_expression: Any) -> str:
        self.deadline.raise_if_expired()
        for name in (options := _get_type_alternatives(type_expression)):
            if name not in self.types.parents:
                if not self.is_untyped:
                    raise PddlSyntaxError(name, format_unknown_name("type", name, self.types.parents))
                self._declare_type(name, ROOT_TYPE)
        if "|" in (type_name := make_union_type(map(str, options))):
            self.union_types.add(type_name)
            if len(self.union_types) > MAX_TYPES:
                raise PddlSyntaxError(type_expression, f"there are more than {MAX_TYPES} uses of `either`")
        return type_name

    def _declare_type(self, name: Token, parent: str) -> None:
        try:
            self.types.declare_type(str(name), str(parent))
        except ValueError as error:
            raise PddlSyntaxError(name, str(error)) from None


def _get_type_alternatives(type_name: Any) -> list[Token]:
    match type_name:
        case str():
            return [type_name]  # type: ignore[list-item]  # Only `object` has no line; it causes no error.
        case ["either", *names] if names and all(isinstance(name, Token) for name in names):
            return names
    raise PddlSyntaxError(
        type_name, f"expected a type or `(either type ...)`, not {quote_expression(type_name)}"
    )


def _iter_typed_list(items: list[Any]) -> Iterator[tuple[Token, Any]]:
    """Yield each name of the typed list `a b - type c` with its type expression."""
    names: list[Token] = []
    remaining = iter(items)
    for item in remaining:
        if isinstance(item, Block):
            raise PddlSyntaxError(item, f"expected a name, not {quote_expression(item)}")
        if item != "-":
            names.append(item)
        elif (type_name := next(remaining, None)) is None:
            raise PddlSyntaxError(item, "a type must follow `-`")
        else:
            yield from ((name, type_name) for name in names)
            names = []
    yield from ((name, ROOT_TYPE) for name in names)
