"""Parses the goal formats: a task's goal object, an environment file's goal list, or an English
description.
"""

from typing import Any

import msgspec

from groundplan.errors import attribute_errors_to_field, format_unknown_name, quote_text
from groundplan.language.tokenizer import MAX_INSTRUCTION_LENGTH
from groundplan.logic.atoms import Fact, parse_fact
from groundplan.worlds.robotouille.dishes import build_goal
from groundplan.worlds.robotouille.goal import MAX_FACTS, MAX_VARIABLES, Goal, VariableSpec, check_goal_size
from groundplan.worlds.robotouille.order_parser import parse_order
from groundplan.worlds.robotouille.state import MAX_OBJECTS, infer_types
from groundplan.worlds.robotouille.vocabulary import TYPE_BY_KIND, TYPES, Atom, to_fact


class _Group(msgspec.Struct):
    variables: list[str]
    kind: str = ""
    candidates: tuple[str, ...] | None = None


class _Template(msgspec.Struct):
    template: list[Atom]
    groups: list[_Group] = []
    description: str = ""


class _Entry(msgspec.Struct):
    predicate: str
    args: list[str]
    ids: list[int | str]


class _Environment(msgspec.Struct):
    goal: list[_Entry]
    goal_description: str = ""


def parse_goal(goal: Any) -> Goal:
    """Parse `goal` in any supported format.

    Raises:
        InvalidRequest: `goal` is malformed.
        TooLarge: It exceeds a size limit.
        Unsure: An English description is ambiguous or not understood.
    """
    with attribute_errors_to_field("goal"):
        match goal:
            case {"template": _}:
                return _parse_template_goal(msgspec.convert(goal, _Template))
            case {"goal": list()}:
                return _parse_environment_goal(msgspec.convert(goal, _Environment))
            case [str(), *_]:
                facts = map(parse_fact, msgspec.convert(goal, list[str]))
                return _parse_template_goal(_Template(template=list(map(_to_atom, facts))))
            case [dict(), *_]:
                return _parse_environment_goal(msgspec.convert({"goal": goal}, _Environment))
            case str(text) | {"description": str(text)} | {"goal_description": str(text)} if text.strip():
                check_goal_size(len(text), "characters", MAX_INSTRUCTION_LENGTH)
                return build_goal(parse_order(text), text.strip())
        raise ValueError(
            "send a description, a list of facts, an object with `template` and `groups`, "
            "or an environment's goal list"
        )


def _to_atom(fact: Fact) -> Atom:
    if not fact.positive:
        raise ValueError(f"{quote_text(str(fact))} is negated; a goal lists only facts that must hold")
    return fact.predicate.lower(), *fact.args


def _parse_template_goal(document: _Template) -> Goal:
    check_goal_size(len(document.template), "facts", MAX_FACTS)
    check_goal_size(sum(len(group.variables) for group in document.groups), "variables", MAX_VARIABLES)
    types = infer_types(document.template, {})
    variable_specs = {
        name: VariableSpec(type_, (name,)) for name, type_ in types.items() if not name.startswith("?")
    }
    for group in document.groups:
        check_goal_size(len(group.candidates or ()), "candidates in one group", MAX_OBJECTS)
        for variable in filter(types.__contains__, group.variables):
            if variable in variable_specs:
                raise ValueError(f"{quote_text(variable)} is in two groups, or does not start with `?`")
            is_named = group.kind in TYPE_BY_KIND or (group.kind and group.candidates is None)
            variable_specs[variable] = VariableSpec(
                group.kind if is_named else types[variable], group.candidates
            )
    if ungrouped := types.keys() - variable_specs.keys():
        raise ValueError(f"{quote_text(min(ungrouped))} is in no group")
    return _build_validated_goal(document.description, document.template, variable_specs)


def _parse_environment_goal(document: _Environment) -> Goal:
    """Convert an environment file's goal.

    A numeric id matches any object of the kind; any other id names one object.
    """
    check_goal_size(len(document.goal), "facts", MAX_FACTS)
    goal_conditions, variable_specs = [], {}
    for entry in document.goal:
        if len(entry.args) != len(entry.ids):
            raise ValueError(
                f"{quote_text(entry.predicate)} has {len(entry.args)} args and {len(entry.ids)} ids"
            )
        variables = [f"?{kind}{id_}" for kind, id_ in zip(entry.args, entry.ids, strict=True)]
        for variable, kind, id_ in zip(variables, entry.args, entry.ids, strict=True):
            variable_specs[variable] = VariableSpec(kind, is_particular=not str(id_).isdigit())
        goal_conditions.append((entry.predicate, *variables))
    return _build_validated_goal(document.goal_description, goal_conditions, variable_specs)


def _build_validated_goal(
    text: str, goal_conditions: list[Atom], variable_specs: dict[str, VariableSpec]
) -> Goal:
    check_goal_size(len(variable_specs), "variables", MAX_VARIABLES)
    check_goal_size(len(text), "characters", MAX_INSTRUCTION_LENGTH)
    if not goal_conditions:
        raise ValueError("the goal has no facts")
    for spec in variable_specs.values():
        if spec.kind not in TYPE_BY_KIND and spec.kind not in TYPES:
            raise ValueError(format_unknown_name("kind", spec.kind, [*TYPE_BY_KIND, *TYPES]))
    infer_types(
        goal_conditions,
        {variable: TYPE_BY_KIND.get(spec.kind, spec.kind) for variable, spec in variable_specs.items()},
    )
    text = text.strip() or ", ".join(str(to_fact(atom)) for atom in goal_conditions)
    return Goal(text, tuple(dict.fromkeys(goal_conditions)), variable_specs)
