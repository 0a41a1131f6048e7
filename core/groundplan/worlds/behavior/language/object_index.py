"""A BEHAVIOR scene as instructions refer to it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from groundplan.language.lexicon import make_key, split_name
from groundplan.language.scene_index import Entity, SceneIndex
from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior.language.vocabulary import LEXICON
from groundplan.worlds.behavior.objects import SceneObject, get_type_name
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import HOLDING_PREDICATES, PARENT_RELATIONS, PROPERTY_FOR_STATE

SUPPORT_RELATIONS = (*PARENT_RELATIONS, "onfloor")
"""An object has at most one of these."""
_RELATIONS = {"inside": "in", "ontop": "on", "onfloor": "on", "under": "under", "nextto": "near"}
_INSTANCE_NUMBER = re.compile(r"[._](\d{1,9})$")
_FLOOR_NAME = re.compile(r"room_floor_(\w+?)(?:_\d+)?$")


class ObjectIndex(SceneIndex):
    """`objects` and the `facts` about them.

    A room is known by `inroom`, or by a floor that bears its name.
    """

    def __init__(self, objects: Iterable[SceneObject], facts: Iterable[Fact]) -> None:
        self.objects = {obj.name: obj for obj in objects}
        self.facts = frozenset(fact for fact in facts if all(name in self.objects for name in fact.args))
        predicates = defaultdict(set)
        for fact in self.facts:
            predicates[fact.args[0]].add(fact.predicate)
        entities = {
            name: _create_entity(obj, predicates[name])
            for name, obj in self.objects.items()
            if obj.type_name != "agent"
        }
        locations = [
            (entities[fact.args[0]], _RELATIONS[fact.predicate], entities[fact.args[1]])
            for fact in sorted(self.facts)
            if fact.predicate in _RELATIONS and all(name in entities for name in fact.args)
        ]
        rooms: dict[str, Entity] = {}
        for name, entity in entities.items():
            floor = _FLOOR_NAME.match(name)
            if room := self.objects[name].room or (floor[1] if floor else None):
                room_entity = Entity(room, (room.lower(),), is_room=True)
                locations.append((entity, "in", rooms.setdefault(make_key(split_name(room)), room_entity)))
        super().__init__([*entities.values(), *rooms.values()], locations, LEXICON)

    @classmethod
    def from_state(cls, state: State) -> "ObjectIndex":
        """Return the index of the objects and facts of `state`."""
        return cls(state.objects.declared, state.get_facts())

    def is_true(self, fact: Fact) -> bool:
        """Return whether the literal `fact` holds in the scene."""
        return (fact._replace(positive=True) in self.facts) == fact.positive

    def has_state(self, entity: Entity, state: str) -> bool:
        """Return whether the unary predicate `state` applies to `entity`."""
        return not entity.is_room and PROPERTY_FOR_STATE[state] in self.objects[entity.id].properties

    def get_heads(self, entity: Entity) -> set[str]:
        """Return the last word of each of the type names of `entity`."""
        return {re.split(r"[\W_]", type_name)[-1] for type_name in entity.types}


def _create_entity(obj: SceneObject, predicates: set[str]) -> Entity:
    types = [obj.type_name, get_type_name(obj.category), *["floor"] * ("floor" in obj.properties)]
    number = _INSTANCE_NUMBER.search(obj.name)
    # Scenes say where loose objects are, and omit where the furniture stands.
    is_located = not predicates.isdisjoint((*SUPPORT_RELATIONS, *HOLDING_PREDICATES, "under"))
    return Entity(
        obj.name,
        ("floor",) if _FLOOR_NAME.match(obj.name) else tuple(dict.fromkeys(types)),
        number=int(number[1]) if number else None,
        attributes=frozenset(predicates - _RELATIONS.keys()),
        is_portable=is_located and "fixed" not in obj.properties,
    )
