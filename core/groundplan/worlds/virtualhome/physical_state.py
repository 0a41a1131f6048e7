"""Initial states, spatial queries and fact evaluation under the physical rules of a complete scene."""

from collections.abc import Iterable, Iterator

from groundplan.logic.atoms import Fact
from groundplan.worlds.virtualhome.affordances import has_affordance
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.unity import evaluate_object_state

_BATTERY_POWERED_CLASSES = ("phone", "laptop")


def create_initial_state(graph: SceneGraph) -> State:
    """Return the initial state of `graph`, without the stale edges that the simulators leave in a graph.

    Held objects are in the robot's room and on no surface, and a standing robot is on no seat.
    """
    state, robot = State.from_graph(graph), graph.robot
    state.robot_room = state.get_room(robot)
    if not state.get_posture():
        supports = state.get_objects(state.on.get_targets(robot.id))
        state.on = state.on.remove_edges((robot.id, seat.id) for seat in supports if is_seat(seat))
    if held_objects := state.get_held_objects():
        for obj in held_objects:
            state.on = state.on.remove_edges((obj.id, other) for other in state.on.get_targets(obj.id))
            for container in state.get_containers(obj):
                if has_affordance("POUR", obj) and is_vessel(container):
                    state.poured_edges |= {(obj.id, container.id)}
                else:
                    state.inside = state.inside.remove_edges([(obj.id, container.id)])
        state.add_close_edges(robot, [obj.id for obj in held_objects])
    move_to_robot_room(state, get_carried_objects(state))
    return state


def is_seat(obj: SceneObject) -> bool:
    """Return whether the robot can sit or lie on `obj`."""
    return "SITTABLE" in obj.properties or "LIEABLE" in obj.properties


def is_vessel(obj: SceneObject) -> bool:
    """Return whether `obj` holds liquids, as a cup does, and not other objects, as a sink does."""
    return "RECIPIENT" in obj.properties and "CONTAINERS" not in obj.properties


def move_to_robot_room(state: State, objects: Iterable[SceneObject]) -> None:
    """Make the robot's room, if it has one, the only room of each of `objects` in `state`."""
    if (room := state.robot_room) is None:
        return
    for obj in objects:
        parent_ids = state.inside.get_targets(obj.id)
        if parent_ids == [room.id]:
            continue
        state.inside = state.inside.remove_edges(
            [
                (obj.id, other)
                for other in parent_ids
                if other != room.id and state.graph.objects[other].is_room
            ]
        )
        if room.id not in parent_ids:
            state.inside = state.inside.add_edges([(obj.id, room.id)])


def get_load(state: State, carrier: SceneObject) -> list[SceneObject]:
    """Return the objects that move with `carrier`: those on or in it, recursively.

    Objects that cannot be picked up, or that also rest on something else, do not move.
    """
    group = {carrier.id}
    pending = [carrier.id]
    for parent_id in pending:
        for child_id in state.on.get_sources(parent_id) + state.inside.get_sources(parent_id):
            child = state.graph.objects[child_id]
            if (
                child_id not in group
                and (child_id, parent_id) not in state.poured_edges
                and has_affordance("GRAB", child)
                and all(support_id in group for support_id in state.on.get_targets(child_id))
            ):
                group.add(child_id)
                pending.append(child_id)
    return state.get_objects(pending[1:])


def get_carried_objects(state: State) -> list[SceneObject]:
    """Return the objects that the robot holds or wears, followed by their loads."""
    carriers = state.get_held_objects() + state.get_objects(state.on.get_sources(state.robot.id))
    return carriers + [obj for carrier in carriers for obj in get_load(state, carrier)]


def iter_enclosures(state: State, obj: SceneObject) -> Iterator[tuple[SceneObject, SceneObject]]:
    """Yield `(content, container)` for each container around `obj` or its supports, innermost first."""
    objects, pending = state.graph.objects, [obj.id]
    visited_ids = {obj.id, state.robot.id}
    for content_id in pending:
        content = objects[content_id]
        parent_ids = []
        for container_id in state.inside.get_targets(content_id):
            if not (
                objects[container_id].is_room
                or container_id == obj.id
                or (content_id, container_id) in state.poured_edges
            ):
                parent_ids.append(container_id)
                yield content, objects[container_id]
        if content is obj or "GRABBABLE" in content.properties:
            parent_ids += state.on.get_targets(content_id)
        for parent_id in parent_ids:
            if parent_id not in visited_ids:
                visited_ids.add(parent_id)
                pending.append(parent_id)


def find_closed_enclosure(state: State, obj: SceneObject) -> SceneObject | None:
    """Return a closed container that blocks access to `obj`, or None.

    Graphs derive INSIDE edges from bounding boxes, so two kinds do not block: a curtain that overlaps another
    object, and a fixture that is built into furniture without a door, such as a sink in a counter.
    """
    for content, container in iter_enclosures(state, obj):
        if (
            "CLOSED" in state.get_object_states(container)
            and ("CONTAINERS" in container.properties or "COVER_OBJECT" not in container.properties)
            and (has_affordance("OPEN", container) or has_affordance("GRAB", content))
        ):
            return container
    return None


def is_in_robot_room(state: State, obj: SceneObject) -> bool:
    """Return whether `obj` is in the robot's room or one of its doorways, or has no room of its own."""
    room = state.robot_room
    if room and (
        state.inside.has_edge(obj.id, room.id) or room.id in state.graph.room_ids_by_door.get(obj.id, ())
    ):
        return True
    return "BODY_PART" in obj.properties or state.get_room(obj) in (None, room)


def evaluate_fact(state: State, fact: Fact) -> bool:
    """Return whether `fact` is physically true in `state`.

    In a conservative state, a fact that is not avoided must also hold in the simulator's graph.
    """
    predicate, args, positive = fact
    first = state.graph.objects_by_name[args[0]]
    if len(args) == 1:
        if positive and predicate == "ON" and is_unpowered(state, first):
            return False
        return evaluate_object_state(state, first, predicate, positive)
    second = state.graph.objects_by_name[args[1]]
    if _has_relation(state, predicate, first, second) != positive:
        return False
    if not positive and predicate == "INSIDE" and any(second is c for _, c in iter_enclosures(state, first)):
        return False
    if state.simulator_state is None or not state.is_conservative or fact in state.avoided_facts:
        return True
    return is_confirmed_by_simulator(state, fact)


def is_unpowered(state: State, device: SceneObject) -> bool:
    """Return whether `device` is unplugged and has no battery, so it does not run even if switched on."""
    return "PLUGGED_OUT" in state.get_object_states(device) and not (
        "GRABBABLE" in device.properties and device.class_name.endswith(_BATTERY_POWERED_CLASSES)
    )


def is_confirmed_by_simulator(state: State, fact: Fact) -> bool:
    """Return whether `state.simulator_state`, if there is one, agrees that the true `fact` holds.

    The robot's seat is exempt, because the simulator never removes that edge.
    """
    reference = state.simulator_state
    if reference is None or len(fact.args) == 1 or fact.predicate in ("HOLDS", "SITTING"):
        return True
    source, target = (state.graph.objects_by_name[name] for name in fact.args)
    if source is state.robot and fact.predicate == "ON":
        return True
    return _has_edge(reference, fact.predicate, source, target) == fact.positive


def _has_relation(state: State, relation: str, source: SceneObject, target: SceneObject) -> bool:
    if relation == "HOLDS":
        return any(hand.has_edge(source.id, target.id) for hand in (state.right_hand, state.left_hand))
    if relation == "SITTING":
        return "SITTING" in state.get_object_states(source) and state.on.has_edge(source.id, target.id)
    if not _has_edge(state, relation, source, target):
        return False
    if relation in ("CLOSE", "FACING") and (source is state.robot or target is state.robot):
        other = target if source is state.robot else source
        return other.is_room or is_in_robot_room(state, other)
    return True


def _has_edge(state: State, relation: str, source: SceneObject, target: SceneObject) -> bool:
    # Unity gives an object in a container no edge to the room.
    return state.get_relation(relation).has_edge(source.id, target.id) or (
        relation == "INSIDE" and target.is_room and source is not target and state.get_room(source) is target
    )
