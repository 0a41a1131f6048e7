"""Scene objects, their affordances, and name resolution."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from groundplan.errors import format_unknown_name, quote_text
from groundplan.worlds.behavior.vocabulary import PROPERTY_FOR_STATE, ROLES

_INSTANCE_SUFFIX = re.compile(r"[_.]\d+$")
_SENSE_SUFFIX = re.compile(r"[_.][nN][_.]\d\d$")


class SceneObject(msgspec.Struct, frozen=True):
    """An object of a scene, with its category and static properties."""

    name: str
    category: str
    """The category that quantifiers range over: a WordNet sense such as `jar.n.01`, or any other word."""
    properties: frozenset[str] = frozenset()
    assumed_properties: frozenset[str] = frozenset()
    """The subset of `properties` that only some members of the category have."""
    sliced_from: str | None = None
    """For a half, the name of the object that it is sliced from."""
    room: str | None = None
    """The object's room. No rule depends on it, but an instruction may refer to it."""

    def __str__(self) -> str:
        return self.name

    @property
    def type_name(self) -> str:
        """The name without instance number or sense: `jar` for `jar_0` and for `jar.n.01_1`."""
        return get_type_name(strip_instance_number(self.name))

    @property
    def supported_states(self) -> list[str]:
        """The unary predicates that the object's properties allow."""
        return [
            state
            for state, required_property in PROPERTY_FOR_STATE.items()
            if required_property in self.properties
        ]

    @property
    def halves(self) -> tuple[str, ...]:
        """The names of the object's two halves, or an empty tuple if it is not sliceable or is
        itself a half.
        """
        can_be_halved = "sliceable" in self.properties and not self.sliced_from
        return (f"{self.name}_part_0", f"{self.name}_part_1") if can_be_halved else ()


class Affordances(NamedTuple):
    """The properties that all members of a category have (`certain`) and that only some have (`likely`)."""

    certain: frozenset[str]
    likely: frozenset[str] = frozenset()


Taxonomy = Mapping[str, Affordances]
"""Affordances by the normalized name of a type (`scrub_brush`) or a sense (`brush.n.02`)."""


def normalize_name(name: str) -> str:
    """Return the lookup key of `name`: lower case, with dots and spaces as underscores.

    The benchmark writes both `jar_0` and `jar.0`.
    """
    return "_".join(name.lower().replace(".", " ").split())


def strip_instance_number(name: str) -> str:
    """Return `name` without its instance number: `jar.n.01` for `jar.n.01_1`."""
    return _INSTANCE_SUFFIX.sub("", name)


def get_type_name(category: str) -> str:
    """Return `category` normalized and without its WordNet sense: `jar` for `jar.n.01`."""
    return normalize_name(_SENSE_SUFFIX.sub("", category))


def is_robot(name: str) -> bool:
    """Return whether `name` denotes the robot, such as `agent.n.01_1`."""
    return name[:5].lower() == "agent" and get_type_name(strip_instance_number(name)) == "agent"


def get_implied_properties(name: str, category: str) -> set[str]:
    """Return the floor and role properties that follow from `name` and `category` alone."""
    type_names = (get_type_name(strip_instance_number(name)), get_type_name(category))
    if "floor" in type_names or type_names[0].startswith("room_floor"):
        return {"floor", "dustyable", "stainable"}
    return {role for role in ROLES if role in type_names[0] or role == type_names[1]}


class ObjectIndex:
    """The `objects` of a scene, indexed by name, category, type and property."""

    def __init__(self, objects: Iterable[SceneObject]) -> None:
        self.declared = tuple(objects)
        """The objects in declaration order, excluding halves."""
        halves = [
            msgspec.structs.replace(scene_object, name=half, sliced_from=scene_object.name)
            for scene_object in self.declared
            for half in scene_object.halves
        ]
        self.by_name = {scene_object.name: scene_object for scene_object in (*halves, *self.declared)}
        self._name_by_key = {normalize_name(name): name for name in self.by_name}
        self._names_by_category: dict[str, list[str]] = defaultdict(list)
        self._names_by_type: dict[str, list[str]] = defaultdict(list)
        self._names_by_property: dict[str, list[str]] = defaultdict(list)
        for scene_object in self.declared:
            self._names_by_category[normalize_name(scene_object.category)].append(scene_object.name)
            for type_name in {scene_object.type_name, get_type_name(scene_object.category)}:
                self._names_by_type[type_name].append(scene_object.name)
            for name in scene_object.properties:
                self._names_by_property[name].append(scene_object.name)

    def has_property(self, name: str, property_name: str) -> bool:
        """Return whether the object `name` has the property `property_name`."""
        return property_name in self.by_name[name].properties

    def get_with_property(self, property_name: str) -> list[str]:
        """Return the names of the declared objects that have the property `property_name`."""
        return self._names_by_property.get(property_name, [])

    def resolve_name(self, text: str) -> str:
        """Return the canonical object name for `text`.

        A category or type resolves if it has exactly one member. Raises ValueError if `text` is unknown or
        ambiguous.
        """
        if text in self.by_name:
            return text
        if name := self._name_by_key.get(normalize_name(text)):
            return name
        match self._find_by_category(text):
            case [name]:
                return name
            case []:
                raise ValueError(format_unknown_name("object", text, self.by_name))
            case candidates:
                raise ValueError(f"{quote_text(text)} could be {' or '.join(candidates[:5])}; name one")

    def get_category_members(self, category: str) -> tuple[str, ...]:
        """Return the names of the objects of the category or type `category`.

        Raises ValueError if there are none.
        """
        if members := self._find_by_category(category):
            return tuple(members)
        raise ValueError(
            format_unknown_name(
                "category", category, {scene_object.category for scene_object in self.declared}
            )
        )

    def _find_by_category(self, text: str) -> list[str]:
        return self._names_by_category.get(normalize_name(text)) or self._names_by_type.get(
            normalize_name(text), []
        )
