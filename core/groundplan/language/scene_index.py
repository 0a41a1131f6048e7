"""A scene as instructions refer to it: entities with names, attributes and locations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from groundplan.language.lexicon import Lexicon, get_name_index, make_key, split_name

CONTAINMENT_RELATIONS = ("in", "on", "at")


@dataclass(frozen=True, eq=False, slots=True)
class Entity:
    """An object that an instruction can name. Entities are compared by identity."""

    id: str
    """The object as goals write it."""
    types: tuple[str, ...]
    """Its type, then any supertypes or categories."""
    name: str = ""
    """Its own name, if people say it: `tray_1`, `alice`."""
    number: int | None = None
    """The number that `cup 7` refers to."""
    attributes: frozenset[str] = frozenset()
    """Lower-case states and attribute values: `open`, `blue`."""
    is_portable: bool = False
    is_room: bool = False

    def __str__(self) -> str:
        return self.id


class Requirement(NamedTuple):
    """What an action requires of an object. `failure` completes `<object> ...` when `accepts` is false."""

    accepts: Callable[[Entity], bool]
    failure: str


class SceneIndex:
    """`entities`, with the `(entity, relation, anchor)` triples `locations` and the world's `lexicon`.

    A relation is `in`, `on`, `at`, `under` or `near`. A world may override the methods.
    """

    unverifiable_words: frozenset[str] = frozenset()
    """Adjectives that this scene can neither confirm nor contradict, and that select nothing."""

    def __init__(
        self, entities: Iterable[Entity], locations: Iterable[tuple[Entity, str, Entity]], lexicon: Lexicon
    ) -> None:
        self.entities = list(entities)
        self.by_type: dict[str, list[Entity]] = defaultdict(list)
        self.by_name: dict[str, list[Entity]] = defaultdict(list)
        self.positions = {entity: index for index, entity in enumerate(self.entities)}
        for entity in self.entities:
            for type_name in entity.types:
                self.by_type[type_name].append(entity)
            if entity.name:
                self.by_name[make_key(split_name(entity.name))].append(entity)
        self.names = get_name_index(frozenset(self.by_type), lexicon)
        self._anchors: dict[Entity, list[tuple[str, Entity]]] = defaultdict(list)
        self._ancestors: dict[Entity, list[Entity]] = {}
        self._contents: dict[Entity, list[tuple[str, Entity]]] = defaultdict(list)
        for entity, relation, anchor in locations:
            self._anchors[entity].append((relation, anchor))
            if relation in CONTAINMENT_RELATIONS:
                self._contents[anchor].append((relation, entity))

    @cached_property
    def words(self) -> frozenset[str]:
        """Every word that occurs in the name of a type or an entity."""
        own_words = (word for entity in self.entities if entity.name for word in split_name(entity.name))
        return frozenset(word for word in (*self.names.words, *own_words) if len(word) > 1)

    @cached_property
    def attribute_words(self) -> frozenset[str]:
        """The attributes that some entity has."""
        return frozenset().union(*(entity.attributes for entity in self.entities))

    def get_anchors(self, entity: Entity, *relations: str) -> list[Entity]:
        """Return the entities to which `entity` has one of `relations` directly."""
        return [anchor for relation, anchor in self._anchors.get(entity, ()) if relation in relations]

    def get_contents(self, entity: Entity) -> list[tuple[str, Entity]]:
        """Return `(relation, content)` for what is directly in, on or at `entity`."""
        return self._contents.get(entity, [])

    def get_ancestors(self, entity: Entity) -> list[Entity]:
        """Return what `entity` is in, on or at, transitively, the innermost first."""
        if entity not in self._ancestors:
            found = [entity]
            for current in found:
                anchors = self.get_anchors(current, *CONTAINMENT_RELATIONS)
                found += [anchor for anchor in anchors if anchor not in found]
            self._ancestors[entity] = found[1:]
        return self._ancestors[entity]

    def get_associates(self, entity: Entity) -> list[Entity]:
        """Return the entities that `entity` belongs to or is meant for, wherever it is."""
        return []

    def get_room(self, entity: Entity) -> Entity | None:
        """Return the room that `entity` is or is in, if any."""
        return next((each for each in (entity, *self.get_ancestors(entity)) if each.is_room), None)

    def get_neighbors(self, entity: Entity) -> list[Entity]:
        """Return the entities that the scene places `entity` beside. It may record only one direction."""
        return self.get_anchors(entity, "near")

    def filter_near(self, entities: Iterable[Entity], anchors: Collection[Entity]) -> set[Entity]:
        """Return the `entities` that are beside one of `anchors`."""
        beside = {neighbor for anchor in anchors for neighbor in self.get_neighbors(anchor)}
        return {e for e in entities if e in beside or any(each in anchors for each in self.get_neighbors(e))}

    def evaluate_attribute(self, entity: Entity, word: str) -> bool | None:
        """Return whether the adjective `word` holds of `entity`, or None if the scene does not record it."""
        if tests := self.names.lexicon.attributes.get(word):
            holds = any(test.removeprefix("not ") in entity.attributes for test in tests)
            return holds != tests[0].startswith("not ")
        if word in self.attribute_words:
            return word in entity.attributes
        return not self.get_contents(entity) if word == "empty" else None

    def get_signature(self, entity: Entity) -> Hashable:
        """Return a value that is equal for interchangeable entities."""
        contents = frozenset(content for _, content in self.get_contents(entity))
        own_words = tuple(word for word in split_name(entity.name) if word.isalpha() and len(word) > 1)
        return entity.types, own_words, entity.attributes, frozenset(self._anchors.get(entity, ())), contents

    def get_cost(self, entity: Entity) -> float:
        """Return the relative effort of reaching `entity`. A free choice takes the cheapest."""
        return 0.0

    def select_default(self, candidates: list[Entity]) -> list[Entity]:
        """Return those of the ambiguous `candidates` that people mean by convention, or all of them."""
        return candidates
