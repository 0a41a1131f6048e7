"""Formats learned operators and their domain as PDDL text."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from textwrap import indent

from groundplan.logic.atoms import Fact
from groundplan.planning.learning.evidence import ANY
from groundplan.planning.operators import Operator, format_operators
from groundplan.worlds.pddl.notation import Atom
from groundplan.worlds.pddl.traces import Traces
from groundplan.worlds.pddl.type_hierarchy import ROOT_TYPE, format_type

_REQUIREMENT_BY_SYNTAX = {
    "(= ": ":equality",
    "(or ": ":disjunctive-preconditions",
    "(imply ": ":disjunctive-preconditions",
    "(exists ": ":existential-preconditions",
    "(forall ": ":universal-preconditions",
    "(when ": ":conditional-effects",
}


def format_typed_list(names: Mapping[str, str]) -> str:
    """Return `names`, a mapping from name to type, as a PDDL typed list.

    Types are omitted if all are `object`.
    """
    is_typed = any(type_name != ROOT_TYPE for type_name in names.values())
    return " ".join(
        f"{name} - {format_type(type_name)}" if is_typed else name for name, type_name in names.items()
    )


def format_conjunction(literals: Iterable[Fact]) -> str:
    """Return `literals` as a PDDL `(and ...)`."""
    return f"({' '.join(('and', *map(_format_literal, literals)))})"


def format_domain(
    traces: Traces, operators: Mapping[str, Operator], constants: Mapping[str, str] = {}
) -> str:
    """Return a PDDL domain with the declarations of `traces`, the `operators` and the additional typed
    `constants`.
    """
    actions = format_operators(operators)
    children = defaultdict(list)
    for type_name, parents in traces.types.parents.items():
        for parent in sorted(parents or {ROOT_TYPE}) if type_name != ROOT_TYPE else ():
            children[parent].append(type_name)
    has_negation = any("(not " in operator.precondition for operator in operators.values())
    requirements = [":strips", *[":typing"] * bool(children), *[":negative-preconditions"] * has_negation]
    requirements += dict.fromkeys(
        name for syntax, name in _REQUIREMENT_BY_SYNTAX.items() if syntax in actions
    )
    sections = {
        "requirements": " ".join(requirements),
        "types": " ".join(f"{' '.join(type_names)} - {parent}" for parent, type_names in children.items()),
        "constants": format_typed_list({**traces.constants, **constants}),
        "predicates": format_signatures(traces.predicates).replace("\n", "\n  "),
        "functions": format_signatures(traces.functions).replace("\n", "\n  "),
    }
    body = "\n".join([*(f"(:{name} {text})" for name, text in sections.items() if text), actions])
    return f"(define (domain {traces.name})\n{indent(body.rstrip(), '  ')}\n)\n"


def format_signatures(table: Mapping[str, list[str]]) -> str:
    """Return one declaration per line for `table`, which maps predicate or function names to
    parameter types.
    """

    def format_signature(name: str) -> str:
        variables = format_typed_list(
            {f"?x{index}": type_name for index, type_name in enumerate(table[name], 1)}
        )
        return f"({name} {variables})" if variables else f"({name})"

    return "\n".join(map(format_signature, sorted(table)))


def _format_literal(literal: Fact) -> str:
    if ANY not in literal.args:
        return str(Atom(*literal))
    wildcard_variables = {
        index: f"?other-{index + 1}" for index, term in enumerate(literal.args) if term == ANY
    }
    args = tuple(wildcard_variables.get(index, term) for index, term in enumerate(literal.args))
    variables = " ".join(wildcard_variables.values())
    return f"(forall ({variables}) {Atom(literal.predicate, args, literal.positive)})"
