"""Derives object declarations from a BDDL problem: its wildcards, and the affordances of BEHAVIOR-1K."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior.initial_state import ObjectDeclaration, get_affordances
from groundplan.worlds.behavior.objects import Taxonomy, get_type_name, normalize_name, strip_instance_number
from groundplan.worlds.behavior.syntax import Tree
from groundplan.worlds.behavior.vocabulary import (
    FURTHER_INSTANCES,
    NESTED_CONTENTS,
    PLACEHOLDER,
    PROPERTY_FOR_STATE,
    SUBSTANCE_PREDICATES,
    WILDCARD_SUFFIX,
)

_BEHAVIOR_1K_DOMAIN = re.compile(r"omnigibson|behavior[-_]?1k", re.IGNORECASE)
# From the annotations in the `bddl` package (MIT). Other BEHAVIOR-1K containers have no lid.
_OPENABLE_TYPES = (
    *("backpack", "blender", "cabinet", "car", "carton", "cedar_chest", "clothes_dryer", "compartment"),
    *("cooler", "dishwasher", "door", "electric_cauldron", "electric_refrigerator", "gate", "hinged_jar"),
    *("laptop", "mailbox", "microwave", "openable_window", "oven", "recreational_vehicle", "recycling_bin"),
    *("rice_cooker", "tank", "toaster_oven", "toolbox", "violin_case", "washer"),
)
_COOKER_TYPES = (
    *("electric_cauldron", "electric_kettle", "grill", "microwave", "oven", "pressure_cooker", "stove"),
    *("toaster", "toaster_oven"),
)
_FREEZER_TYPES = ("cooler", "deep-freeze", "electric_refrigerator", "grocery_fridge", "refrigerator")


def resolve_wildcards(
    objects: Sequence[ObjectDeclaration], facts: Sequence[Fact]
) -> tuple[list[ObjectDeclaration], list[Fact]]:
    """Return `objects` and `facts` without wildcards such as `shelf.n.01_*`, which stand for any further
    instances in the simulator's scene. If there is no other instance, a placeholder `shelf.n.01_1` is added.
    """
    wildcards = {
        normalize_name(entry.name.removesuffix(WILDCARD_SUFFIX)): entry
        for entry in objects
        if entry.name.endswith(WILDCARD_SUFFIX)
    }
    declared, instantiated_stems = [], set()
    for entry in objects:
        if not entry.name.endswith(WILDCARD_SUFFIX):
            stem = normalize_name(strip_instance_number(entry.name))
            instantiated_stems.add(stem)
            declared.append(entry.add_properties(FURTHER_INSTANCES) if stem in wildcards else entry)
    placeholders = {
        wildcard.name: wildcard._replace(name=f"{wildcard.name[:-1]}1").add_properties(PLACEHOLDER)
        for stem, wildcard in wildcards.items()
        if stem not in instantiated_stems
    }
    renamed_facts = (
        fact._replace(args=tuple(placeholders[n].name if n in placeholders else n for n in fact.args))
        for fact in facts
    )
    return [*declared, *placeholders.values()], [
        fact for fact in renamed_facts if not any(name.endswith(WILDCARD_SUFFIX) for name in fact.args)
    ]


def mark_intangible_objects(
    objects: Sequence[ObjectDeclaration], facts: Sequence[Fact]
) -> list[ObjectDeclaration]:
    """Return `objects`, with the substances and the objects that do not exist yet marked as `facts` imply."""
    properties = defaultdict(set)
    for predicate, args, positive in facts:
        if predicate == "future" and positive:
            properties[normalize_name(args[0])].add("future")
        elif predicate in SUBSTANCE_PREDICATES:
            properties[normalize_name(args[1])].add("fixed")
    if not properties:
        return list(objects)
    return [entry.add_properties(*properties[normalize_name(entry.name)]) for entry in objects]


def is_behavior_1k_domain(name: str) -> bool:
    """Return whether `name`, the `:domain` of a problem, denotes BEHAVIOR-1K."""
    return bool(_BEHAVIOR_1K_DOMAIN.fullmatch(name))


def assign_behavior_1k_properties(
    objects: Sequence[ObjectDeclaration], goals: Tree, taxonomy: Taxonomy
) -> list[ObjectDeclaration]:
    """Return `objects` with their BEHAVIOR-1K properties.

    `taxonomy` covers only BEHAVIOR-100, so a state in `goals` also shows that its object supports it.
    """
    goal_properties = defaultdict(set)
    for name, required_property in _iter_goal_properties(goals, {}):
        goal_properties[normalize_name(name)].add(required_property)
    declared = []
    for entry in objects:
        category = entry.category or strip_instance_number(entry.name)
        affordances, type_name = get_affordances(entry, taxonomy), get_type_name(category)
        properties = set(affordances.certain if affordances else ()) - {"openable"}
        properties |= goal_properties[normalize_name(entry.name)] | goal_properties[normalize_name(category)]
        properties |= {"openable"} if type_name in _OPENABLE_TYPES else set()
        properties |= {"cooker", "toggleable"} if type_name in _COOKER_TYPES else set()
        properties |= {"freezer"} if type_name in _FREEZER_TYPES else set()
        declared.append(entry._replace(properties=frozenset({*properties, NESTED_CONTENTS})))
    return declared


def _iter_goal_properties(tree: Tree, category_by_variable: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield `(object or category, property)` for each unary state in `tree`."""
    for part in tree:
        match part:
            case [str(variable), "-", str(category)]:
                category_by_variable = category_by_variable | {variable.removeprefix("?"): category}
            case [str(predicate), str(term)] if predicate.lower() in PROPERTY_FOR_STATE:
                name = term.removeprefix("?")
                yield category_by_variable.get(name, name), PROPERTY_FOR_STATE[predicate.lower()]
            case list():
                yield from _iter_goal_properties(part, category_by_variable)
