"""Builds the initial state from object declarations and facts, independent of the input format."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from msgspec.structs import replace

from groundplan.errors import TooLarge, create_field_error, quote_text
from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior.goals import resolve_fact
from groundplan.worlds.behavior.objects import (
    Affordances,
    ObjectIndex,
    SceneObject,
    Taxonomy,
    get_implied_properties,
    get_type_name,
    is_robot,
    normalize_name,
    strip_instance_number,
)
from groundplan.worlds.behavior.rules import split_into_halves
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import (
    HANDS,
    HOLDING_PREDICATES,
    LINK_RELATIONS,
    PARENT_RELATIONS,
    PROPERTY_FOR_STATE,
    UNSUPPORTED_ARITY,
)

MAX_OBJECTS = 5000
MAX_FACTS = 20_000
MAX_DEPTH = 100


class ObjectDeclaration(NamedTuple):
    """An object as the input declares it: a `name`, with an optional `category` and optional `properties`."""

    name: str
    category: str | None = None
    properties: frozenset[str] | None = None
    """None means that the taxonomy supplies the properties."""
    implied_properties: frozenset[str] = frozenset()
    """Properties that the rest of the input implies, in addition to `properties` or the taxonomy's."""

    def add_properties(self, *names: str) -> "ObjectDeclaration":
        """Return this declaration with the properties `names` added to `implied_properties`."""
        return self._replace(implied_properties=self.implied_properties.union(names))


class InitialConditions(NamedTuple):
    """The initial `state` and the literals from which it was built."""

    state: State
    stated_facts: list[Fact]
    """The input literals with canonical names, including negative ones."""


def build_initial_conditions(
    objects: Sequence[ObjectDeclaration],
    facts: Sequence[Fact],
    taxonomy: Taxonomy | None,
    field: str = "scene",
) -> InitialConditions:
    """Return the initial conditions for `objects` and `facts` under the closed-world assumption. The robot
    and facts about it are ignored, as are unsupported predicates.
    `taxonomy` supplies undeclared properties; `field` is the request field
    named in errors.

    Raises:
        InvalidRequest: An object is duplicated or unknown, or the facts are contradictory.
        TooLarge: The scene exceeds a size limit.
    """
    check_scene_size(len(objects), len(facts), field)
    objects_by_key, described_names = {}, set()
    for index, declaration in enumerate(objects):
        if normalize_name(declaration.name) in objects_by_key:
            raise create_field_error(
                f"{field}.objects[{index}]", f"{quote_text(declaration.name)} is listed twice"
            )
        if not is_robot(declaration.name):
            affordances = get_affordances(declaration, taxonomy or {})
            objects_by_key[normalize_name(declaration.name)] = _build_object(
                declaration, affordances or Affordances(frozenset())
            )
            described_names |= {declaration.name} if affordances else set()
    object_index = ObjectIndex(objects_by_key.values())
    field_by_fact: dict[Fact, str] = {}
    rooms = {}
    for index, fact in enumerate(facts):
        try:
            if any(map(is_robot, fact.args)):
                continue
            if fact.predicate == "inroom":
                rooms[object_index.resolve_name(fact.args[0])] = fact.args[1]
            elif (resolved := resolve_fact(object_index, fact)).predicate not in UNSUPPORTED_ARITY:
                field_by_fact[resolved] = f"{field}.facts[{index}]"
        except ValueError as error:
            raise create_field_error(f"{field}.facts[{index}]", str(error)) from None
    return InitialConditions(
        build_initial_state(object_index, field_by_fact, rooms, described_names), list(field_by_fact)
    )


def check_scene_size(object_count: int, fact_count: int, field: str) -> None:
    """Raise TooLarge for `field` if `object_count` exceeds `MAX_OBJECTS` or `fact_count` exceeds
    `MAX_FACTS`.
    """
    if object_count > MAX_OBJECTS or fact_count > MAX_FACTS:
        raise TooLarge(f"{field}: the limit is {MAX_OBJECTS} objects and {MAX_FACTS} facts", field=field)


def build_initial_state(
    objects: ObjectIndex,
    field_by_fact: Mapping[Fact, str],
    rooms: Mapping[str, str | None],
    described_names: set[str],
) -> State:
    """Return the state of `objects` in which the literals of `field_by_fact` hold.

    `rooms` overrides object rooms; `described_names` lists the objects whose properties are already known.
    Raises InvalidRequest, naming the fact's field, on a contradiction.
    """
    if rooms:
        objects = ObjectIndex(replace(t, room=rooms.get(t.name, t.room)) for t in objects.declared)
    try:
        return _build_state_from_facts(
            _infer_properties(objects, list(field_by_fact), described_names), field_by_fact
        )
    except _ContradictionError as error:
        raise create_field_error(field_by_fact[error.fact], f"{error.fact} {error.cause}") from None


class _ContradictionError(Exception):
    def __init__(self, fact: Fact, cause: str) -> None:
        self.fact = fact
        self.cause = cause


def get_affordances(declaration: ObjectDeclaration, taxonomy: Taxonomy) -> Affordances | None:
    """Return the properties that `declaration` lists, or else its entry in `taxonomy`, or None.

    The name is looked up before the category because it is more specific: `scrub_brush_0` has the category
    `brush.n.02`.
    """
    if declaration.properties is not None:
        return Affordances(declaration.properties)
    candidate_types = (
        strip_instance_number(declaration.name),
        declaration.category or "",
        get_type_name(strip_instance_number(declaration.name)),
    )
    return next(
        (
            taxonomy[normalize_name(object_type)]
            for object_type in candidate_types
            if normalize_name(object_type) in taxonomy
        ),
        None,
    )


def _build_object(declaration: ObjectDeclaration, affordances: Affordances) -> SceneObject:
    category = declaration.category or strip_instance_number(declaration.name)
    certain = (
        affordances.certain
        | declaration.implied_properties
        | get_implied_properties(declaration.name, category)
    )
    return SceneObject(declaration.name, category, certain | affordances.likely, affordances.likely - certain)


def _infer_properties(objects: ObjectIndex, facts: list[Fact], described_names: set[str]) -> ObjectIndex:
    """Return `objects` with the properties that `facts` imply: `open(x)` makes `x` openable, and `onfloor(x,
    y)` makes `y` a floor.
    """
    inferred = defaultdict(set)
    for predicate, args, positive in facts:
        if predicate in PROPERTY_FOR_STATE and (positive or args[0] not in described_names):
            inferred[args[0]].add(PROPERTY_FOR_STATE[predicate])
        elif predicate == "onfloor":
            inferred[args[1]].add("floor")
    if all(
        found <= objects.by_name[name].properties - objects.by_name[name].assumed_properties
        for name, found in inferred.items()
    ):
        return objects
    return ObjectIndex(
        replace(
            t,
            properties=t.properties | inferred[t.name],
            assumed_properties=t.assumed_properties - inferred[t.name],
        )
        for t in objects.declared
    )


def _build_state_from_facts(objects: ObjectIndex, field_by_fact: Mapping[Fact, str]) -> State:
    facts = [fact for fact in field_by_fact if fact.positive]
    for fact in facts:
        if fact.negate() in field_by_fact:
            raise _ContradictionError(fact, "is also stated not to hold")
        if len(set(fact.args)) < len(fact.args):
            raise _ContradictionError(fact, "relates an object to itself")
        if objects.has_property(fact.args[0], "floor") and fact.predicate in (
            *PARENT_RELATIONS,
            *HOLDING_PREDICATES,
        ):
            raise _ContradictionError(fact, "is impossible for a floor")
    links = {}
    for fact in sorted(
        (f for f in facts if f.predicate in LINK_RELATIONS), key=lambda f: LINK_RELATIONS.index(f.predicate)
    ):
        links[fact.args[0], fact.args[1]] = fact.predicate
        if fact.predicate == "nextto":
            links[fact.args[1], fact.args[0]] = fact.predicate
    flags = frozenset((f.predicate, f.args[0]) for f in facts if f.predicate in PROPERTY_FOR_STATE)
    state = State(
        objects,
        flags,
        _resolve_parents([fact for fact in facts if fact.predicate in PARENT_RELATIONS]),
        links,
    )
    for fact in sorted(
        (f for f in facts if f.predicate in HOLDING_PREDICATES), key=lambda f: f.predicate == "holding"
    ):
        free_hands = [
            h
            for h, hand_predicate in HANDS.items()
            if fact.predicate in (hand_predicate, "holding") and not state.get_held_object(h)
        ]
        if fact.args[0] in state.parents:
            raise _ContradictionError(
                fact, "contradicts {}({}, {})".format(*_get_parent_triple(state, fact.args[0]))
            )
        if fact.args[0] not in state.hands:
            if not free_hands:
                raise _ContradictionError(fact, "needs a hand that is full")
            state = state.set_held_object(free_hands[0], fact.args[0])
    sliced = (f.args[0] for f in facts if f.predicate == "sliced" and objects.by_name[f.args[0]].halves)
    names_to_split = [name for name in sliced if not state.is_known("sliced", f"{name}_part_0")]
    return split_into_halves(state, *names_to_split) if names_to_split else state


def _get_parent_triple(state: State, name: str) -> tuple[str, str, str]:
    return state.parents[name][0], name, state.parents[name][1]


def _resolve_parents(facts: list[Fact]) -> dict[str, tuple[str, str]]:
    """Return each object's `(relation, parent)`.

    If `facts` give several, such as a bowl and the fridge that contains the bowl, the innermost is the
    parent.
    """
    facts_by_object = defaultdict(list)
    for fact in facts:
        facts_by_object[fact.args[0]].append(fact)
    try:
        order = list(
            TopologicalSorter(
                {n: [f.args[1] for f in object_facts] for n, object_facts in facts_by_object.items()}
            ).static_order()
        )
    except CycleError as error:
        raise _ContradictionError(
            facts_by_object[error.args[1][0]][0], "closes a cycle of `inside` and `ontop` relations"
        ) from None
    depth, parents = dict.fromkeys(order, 0), {}
    for name in filter(facts_by_object.__contains__, order):
        innermost = max(facts_by_object[name], key=lambda fact: depth[fact.args[1]])
        ancestors = [parent := innermost.args[1]]
        parents[name], depth[name] = (innermost.predicate, parent), depth[parent] + 1
        if depth[name] > MAX_DEPTH:
            raise TooLarge(f"scene: {name} is nested in or on more than {MAX_DEPTH} objects", field="scene")
        while len(facts_by_object[name]) > 1 and ancestors[-1] in parents:
            ancestors.append(parents[ancestors[-1]][1])
        for fact in facts_by_object[name]:
            if fact.args[1] not in ancestors:
                raise _ContradictionError(fact, f"contradicts {innermost}")
    return {name: parents[name] for name in facts_by_object}
