"""A scene graph as instructions refer to it."""

from collections.abc import Hashable

from groundplan.language.lexicon import make_key, split_name
from groundplan.language.scene_index import Entity, Requirement, SceneIndex
from groundplan.worlds.virtualhome.affordances import ArgumentConstraint, has_affordance
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject
from groundplan.worlds.virtualhome.language.vocabulary import LEXICON, get_constraint
from groundplan.worlds.virtualhome.vocabulary import HANDS

_ATTRIBUTE_PROPERTIES = frozenset({"EATABLE", "DRINKABLE", "READABLE"})
_USUAL_ROOMS = {"coffeetable": "livingroom", "kitchentable": "kitchen"}


class HouseIndex(SceneIndex):
    """The objects of `graph`, without the robot."""

    def __init__(self, graph: SceneGraph) -> None:
        self.graph = graph
        held_ids = {number for hand in HANDS for number in graph.edges[hand].get(graph.robot.id, ())}
        self._by_id = {
            obj.id: Entity(
                str(obj),
                (obj.class_name,),
                number=obj.id,
                attributes=frozenset(
                    name.lower()
                    for name in (
                        *obj.states,
                        *obj.properties & _ATTRIBUTE_PROPERTIES,
                        *["held"] * (obj.id in held_ids),
                    )
                ),
                is_portable="GRABBABLE" in obj.properties,
                is_room=obj.is_room,
            )
            for obj in graph.objects.values()
        }
        locations = (
            (self._by_id[source], relation, self._by_id[target])
            for relation, name in (("on", "ON"), ("in", "INSIDE"))
            for source, targets in graph.edges[name].items()
            for target in targets
        )
        self._robot = self._by_id[graph.robot.id]
        super().__init__(
            (each for each in self._by_id.values() if each is not self._robot), locations, LEXICON
        )
        if self.attribute_words.isdisjoint(("dirty", "clean")):  # Unity graphs record neither
            self.unverifiable_words = frozenset({"dirty", "used"})

    def get_object(self, entity: Entity) -> SceneObject:
        """Return the node of `entity`."""
        return self.graph.objects_by_name[entity.id]

    def get_entity(self, obj: SceneObject) -> Entity:
        """Return the entity of the node `obj`."""
        return self._by_id[obj.id]

    def make_requirement(self, constraint: ArgumentConstraint | str) -> Requirement:
        """Return `constraint`, or that of the state or script verb of that name, as a requirement."""
        found = get_constraint(constraint) if isinstance(constraint, str) else constraint
        if found is None:
            return Requirement(lambda entity: not entity.is_room, "is a room; name the objects in it")
        return Requirement(
            lambda entity: found.is_satisfied_by(self.get_object(entity)), found.failure_reason
        )

    def can_apply(self, verb: str, entity: Entity) -> bool:
        """Return whether the script verb `verb` accepts `entity` as its first argument."""
        return has_affordance(verb, self.get_object(entity))

    def get_neighbors(self, entity: Entity) -> list[Entity]:
        """Return the targets of the `CLOSE` edges of `entity`."""
        return [
            self._by_id[number] for number in self.graph.edges["CLOSE"].get(self.get_object(entity).id, ())
        ]

    def get_signature(self, entity: Entity) -> Hashable:
        """Return the class and states of `entity`, and also the room of a fixture or a device."""
        is_loose = entity.is_portable and not self.can_apply("SWITCHON", entity)
        room = None if is_loose else self.get_room(entity)
        return entity.types, entity.attributes, room

    def get_cost(self, entity: Entity) -> float:
        """Return a cost that prefers held objects, then those in the open, then those in the robot's room."""
        enclosure_count = sum("closed" in each.attributes for each in self.get_ancestors(entity))
        is_elsewhere = self.get_room(entity) is not self.get_room(self._robot)
        return 2.0 * enclosure_count + is_elsewhere - 4.0 * ("held" in entity.attributes)

    def select_default(self, candidates: list[Entity]) -> list[Entity]:
        """Return the held candidate, or those of the usual class, or those that stand in their usual room."""
        if held := [entity for entity in candidates if "held" in entity.attributes]:
            return held
        keys = {make_key(split_name(entity.types[0])) for entity in candidates}
        if keys == {"waterglass", "wineglass"}:  # a glass, unqualified, is a drinking glass
            return [entity for entity in candidates if "water" in entity.types[0]]
        usual = _USUAL_ROOMS.get(keys.pop()) if len(keys) == 1 else None
        rooms = ((entity, self.get_room(entity)) for entity in candidates)
        return [e for e, room in rooms if room and make_key(split_name(room.types[0])) == usual] or candidates
