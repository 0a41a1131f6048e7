"""A simplified view of a domain, which is the same for classical, durative and numeric domains."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.notation import Atom
from groundplan.worlds.pddl.symbol_table import SymbolTable
from groundplan.worlds.pddl.syntax import iter_sections, parse_definition

Binding = dict[str, str]


class Operator(NamedTuple):
    """An action, or the rule of a derived predicate, without its timing and its numeric expressions."""

    name: str
    """Empty if a plan cannot contain it."""
    parameters: tuple[str, ...]
    types: Mapping[str, str]
    """The type of each parameter and of each variable of a universal effect."""
    preconditions: tuple[Atom, ...]
    """The literals that every application requires."""
    effects: tuple[Atom, ...]
    """The literals that hold after every application."""
    conditional_effects: tuple[Atom, ...] = ()


class DomainModel:
    """The types, predicates and operators of the valid domain `text`."""

    def __init__(self, text: str) -> None:
        deadline = Deadline(math.inf)
        self._symbols = symbols = SymbolTable(deadline)
        sections = list(iter_sections(parse_definition(text, "domain", deadline)))
        for section in sections:
            if section.head == ":types":
                symbols.declare_types(section[1:])
        for section in sections:
            if section.head == ":predicates":
                symbols.declare_signatures(symbols.predicates, section[1:])
        self.types = symbols.types
        self.predicates = {name: types for name, types in symbols.predicates.items() if name != "="}
        self.fluents: set[str] = set()
        """The predicates that some operator changes."""
        self.operators = [self._parse_action(each) for each in sections if each.head.endswith("action")]
        derived = dict.fromkeys(str(each[1][0]) for each in sections if each.head == ":derived")
        self.fluents.update(derived)
        self.operators += [self.create_assertion(name, sign) for name in derived for sign in (True, False)]
        self._achievers: dict[tuple[str, bool], list[tuple[Operator, Atom]]] = {}
        for operator in self.operators:
            for effect in (*operator.effects, *operator.conditional_effects):
                self._achievers.setdefault((effect.predicate, effect.positive), []).append((operator, effect))

    def get_achievers(self, predicate: str, is_positive: bool) -> list[tuple[Operator, Atom]]:
        """Return each operator that gives `predicate` the value `is_positive`, with that effect."""
        return self._achievers.get((predicate, is_positive), [])

    def create_assertion(self, predicate: str, is_positive: bool) -> Operator:
        """Return a nameless operator whose only effect is `predicate` with the value `is_positive`."""
        types = {f"?x{index}": name for index, name in enumerate(self.predicates[predicate])}
        return Operator("", tuple(types), types, (), (Atom(predicate, tuple(types), is_positive),))

    def _parse_action(self, section: Any) -> Operator:
        fields = dict(zip(section[2::2], section[3::2], strict=False))
        types = self._parse_variables(fields.get(":parameters", []))
        parameters = tuple(types)
        condition = fields.get(":precondition") or fields.get(":condition")
        preconditions = [atom for atom, is_certain in self._iter_literals(condition, {}) if is_certain]
        effects = dict(self._iter_literals(fields.get(":effect"), types))
        self.fluents.update(effect.predicate for effect in effects)
        # A literal that the action both adds and deletes is a lock on a resource.
        lasting = [effect for effect in effects if effect.negate() not in effects]
        return Operator(
            str(section[1]),
            parameters,
            types,
            tuple(preconditions),
            tuple(effect for effect in lasting if effects[effect]),
            tuple(effect for effect in effects if not effects[effect]),
        )

    def _parse_variables(self, items: list[Any]) -> dict[str, str]:
        return {str(name): str(type_name) for name, type_name in self._symbols.parse_variables(items)}

    def _iter_literals(self, formula: Any, types: dict[str, str]) -> Iterator[tuple[Atom, bool]]:
        """Yield the conjuncts of `formula`, each with whether it is unconditional. Extends `types`."""
        match formula:
            case ["and", *parts]:
                for part in parts:
                    yield from self._iter_literals(part, types)
            case ["at" | "over", "start" | "end" | "all", list() as body]:
                yield from self._iter_literals(body, types)
            case ["forall" | "when" as keyword, list() as head, body]:
                types.update(self._parse_variables(head) if keyword == "forall" else {})
                yield from ((atom, False) for atom, _ in self._iter_literals(body, types))
            case ["not", [str() as name, *args]] if name in self.predicates:
                yield Atom(str(name), tuple(map(str, args)), False), True
            case [str() as name, *args] if name in self.predicates:
                yield Atom(str(name), tuple(map(str, args))), True


@lru_cache(maxsize=16)
def get_domain_model(text: str) -> DomainModel:
    """Return the cached model of the valid domain `text`."""
    return DomainModel(text)


def unify_literal(lifted: Atom, args: tuple[str, ...], binding: Mapping[str, str] = {}) -> Binding | None:
    """Return `binding` extended so that `lifted` has the objects `args`, or None if that is impossible."""
    extended = dict(binding)
    for term, name in zip(lifted.args, args, strict=True):
        if (extended.setdefault(term, name) if term.startswith("?") else term) != name:
            return None
    return extended
