"""The state of a VirtualHome scene, with the queries and updates that the rules use."""

from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple, Self

import msgspec

from groundplan.logic.atoms import Fact
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject
from groundplan.worlds.virtualhome.relation import MAX_LISTED_NEIGHBORS, Pair, Relation
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE, POSTURES

# The relations that actions change, mapped to the `State` attribute that stores each.
DYNAMIC_RELATIONS = {
    "ON": "on",
    "INSIDE": "inside",
    "CLOSE": "close",
    "FACING": "facing",
    "HOLDS_RH": "right_hand",
    "HOLDS_LH": "left_hand",
}


class Placement(NamedTuple):
    """The location of an object: its `relation` to the object whose id is `anchor`."""

    relation: str
    anchor: int


class State(msgspec.Struct):
    """One state of a scene graph.

    A rule updates its own copy by replacing attributes, so attribute values are shared and never mutated. An
    object state that a benchmark prompt omits is stored as both of its values, such as OPEN and CLOSED.
    """

    graph: SceneGraph
    robot: SceneObject
    on: Relation
    inside: Relation
    close: Relation
    facing: Relation
    right_hand: Relation
    left_hand: Relation
    changed_states: dict[int, frozenset[str]] = {}
    origins: dict[int, Placement] = {}  # where each object was picked up, until it is put down
    carried_object_rooms: dict[int, int] = {}  # actual room of each carried object; its edge lags
    is_conservative: bool = False  # rely on no unobserved or nondeterministic fact
    assumed_facts: tuple[Fact, ...] = ()  # unobserved facts that the steps so far relied on
    # Only the physical rules of complete scenes use the remaining attributes.
    robot_room: SceneObject | None = None
    avoided_facts: frozenset[Fact] = frozenset()  # must not hold even in the middle of a walk
    step_assumptions: tuple[str, ...] = ()  # what the steps so far relied on
    poured_edges: frozenset[Pair] = frozenset()  # INSIDE edges of the contents of a package, not of itself
    dropped_ids: frozenset[int] = frozenset()  # released onto no surface, and not picked up again
    has_diverged: bool = False  # the simulator's rules would have lost an edge that this state has
    simulator_state: "State | None" = None  # the same steps under the simulator's rules, once needed

    @classmethod
    def from_graph(cls, graph: SceneGraph) -> Self:
        """Return the initial state of `graph`."""
        relations = {
            field: Relation(name, graph, graph.edges[name]) for name, field in DYNAMIC_RELATIONS.items()
        }
        return cls(graph, graph.robot, **relations)  # type: ignore[arg-type]

    def get_key(self) -> Hashable:
        """Return a hashable key for duplicate detection in search."""
        relations = tuple(self.get_relation(name).get_key() for name in DYNAMIC_RELATIONS)
        reference_key = self.simulator_state and self.simulator_state.get_key()
        return (
            relations,
            frozenset(self.changed_states.items()),
            frozenset(self.origins.items()),
            reference_key,
        )

    def get_relation(self, name: str) -> Relation:
        """Return the current edges of the relation `name`."""
        if name not in DYNAMIC_RELATIONS:
            return Relation(name, self.graph, self.graph.edges[name])
        relation: Relation = getattr(self, DYNAMIC_RELATIONS[name])
        return relation

    def get_objects(self, ids: Iterable[int]) -> list[SceneObject]:
        """Return the objects with the given `ids`, in order."""
        return list(map(self.graph.objects.__getitem__, ids))

    def get_object_states(self, obj: SceneObject) -> frozenset[str]:
        """Return the current states of `obj`, such as OPEN and CLEAN."""
        return self.changed_states.get(obj.id, obj.states)

    def has_known_state(self, obj: SceneObject, state: str) -> bool:
        """Return whether `obj` has `state` and not also its opposite, which would mark the value as
        unknown.
        """
        states = self.get_object_states(obj)
        return state in states and OPPOSITE.get(state) not in states

    def get_posture(self) -> str | None:
        """Return SITTING or LYING, or None if the robot is standing."""
        states = self.get_object_states(self.robot)
        return next((posture for posture in POSTURES if posture in states), None) if states else None

    def get_held_objects(self) -> list[SceneObject]:
        """Return the objects that the robot holds, left hand first."""
        return self.get_objects(
            self.left_hand.get_targets(self.robot.id) + self.right_hand.get_targets(self.robot.id)
        )

    def is_held(self, obj: SceneObject) -> bool:
        """Return whether the robot holds `obj` in either hand."""
        return self.right_hand.has_edge(self.robot.id, obj.id) or self.left_hand.has_edge(
            self.robot.id, obj.id
        )

    def is_near(self, obj: SceneObject) -> bool:
        """Return whether `obj` is within reach: close to the robot, or close to or on an object that is close
        to the robot.
        """
        if self.close.has_edge(self.robot.id, obj.id):
            return True
        supports = self.on.get_targets(obj.id)
        neighbors = self.close.get_targets(self.robot.id)
        if len(neighbors) > MAX_LISTED_NEIGHBORS:  # Reversing the scene's edges pays off only now.
            return not {*supports, *self.close.get_sources(obj.id)}.isdisjoint(neighbors)
        return any(other in supports or self.close.has_edge(other, obj.id) for other in neighbors)

    def is_faced(self, obj: SceneObject) -> bool:
        """Return whether the robot faces `obj`, directly or through an object that faces it."""
        faced = self.facing.get_targets(self.robot.id)
        return obj.id in faced or any(self.facing.has_edge(other, obj.id) for other in faced)

    def get_containers(self, obj: SceneObject) -> list[SceneObject]:
        """Return the objects, other than rooms, that `obj` is inside."""
        return [other for other in self.get_objects(self.inside.get_targets(obj.id)) if not other.is_room]

    def get_room(self, obj: SceneObject) -> SceneObject | None:
        """Return the room that contains `obj`, following INSIDE edges, or None if there is none."""
        visited = set()
        while not obj.is_room:
            parents = self.get_objects(self.inside.get_targets(obj.id))
            if len(parents) != 1 or obj.id in visited:
                rooms = [other for other in parents if other.is_room]
                if len(rooms) > 1:
                    rooms = [
                        r
                        for r in self.get_objects(self.inside.get_targets_in_simulator_order(obj.id))
                        if r.is_room
                    ]
                return rooms[0] if rooms else None
            visited.add(obj.id)
            obj = parents[0]
        return obj

    def get_placement(self, obj: SceneObject, copy_count: int = 0) -> Placement | None:
        """Return the first ON, else INSIDE, else CLOSE edge from `obj` to a non-room object, or None.

        `copy_count` is passed to `Relation.get_targets_in_simulator_order`.
        """
        for relation in (self.on, self.inside, self.close):
            for anchor in relation.get_targets_in_simulator_order(obj.id, copy_count):
                if not self.graph.objects[anchor].is_room:
                    return Placement(relation.name, anchor)
        return None

    def set_state(self, obj: SceneObject, state: str) -> None:
        """Give `obj` the state `state` and remove the opposite state."""
        states = self.get_object_states(obj).difference([OPPOSITE[state]]).union([state])
        self.changed_states = self.changed_states | {obj.id: states}

    def set_posture(self, posture: str | None) -> None:
        """Set the robot's `posture`; None means standing."""
        states = self.get_object_states(self.robot).difference(POSTURES).union([posture] if posture else [])
        self.changed_states = self.changed_states | {self.robot.id: states}

    def add_close_edges(self, obj: SceneObject, others: Collection[int]) -> None:
        """Add CLOSE edges in both directions between `obj` and each id in `others`."""
        self.close = self.close.add_symmetric_edges(obj.id, others)

    def release_object(self, obj: SceneObject) -> None:
        """Remove `obj` from both of the robot's hands."""
        held_edges = [(self.robot.id, obj.id)]
        self.right_hand, self.left_hand = (
            self.right_hand.remove_edges(held_edges),
            self.left_hand.remove_edges(held_edges),
        )

    def clear_origin(self, obj: SceneObject) -> None:
        """Delete the record of where `obj` was picked up."""
        self.origins = {
            object_id: placement for object_id, placement in self.origins.items() if object_id != obj.id
        }
