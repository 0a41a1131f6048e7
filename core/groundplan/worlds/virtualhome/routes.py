"""Routes between the rooms of a complete scene, derived from the BETWEEN edges of its doors."""

from collections.abc import Collection, Iterator, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from groundplan.logic.world import PreconditionError
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject
from groundplan.worlds.virtualhome.physical_state import get_carried_objects
from groundplan.worlds.virtualhome.preconditions import ROUTE_TO, get_required_room, make_fact
from groundplan.worlds.virtualhome.state import State

_MAX_NAMED_OBSTACLES = 8


class Hop(NamedTuple):
    """One step of a route: through `door` into `room`."""

    door: SceneObject
    room: SceneObject


def get_approach_room_ids(state: State, target: SceneObject) -> Sequence[int]:
    """Return the ids of the rooms from which the robot can reach `target`. A door has two.

    Raises `PreconditionError` if `target` is in no room.
    """
    if state.robot_room and "BODY_PART" in target.properties:
        return [state.robot_room.id]
    return state.graph.room_ids_by_door.get(target.id) or [get_required_room(state, target).id]


def get_avoided_room_ids(state: State) -> set[int]:
    """Return the ids of the rooms that `avoid` forbids for the robot or for an object that it carries."""
    if not state.avoided_facts:
        return set()
    movers = {str(obj) for obj in (state.robot, *get_carried_objects(state))}
    locations = (
        state.graph.objects_by_name[fact.args[1]]
        for fact in state.avoided_facts
        if fact.positive and fact.predicate == "INSIDE" and fact.args[0] in movers
    )
    return {location.id for location in locations if location.is_room}


def is_door_closed(state: State, door: SceneObject) -> bool:
    """Return whether `door` is CLOSED in `state`. A door without a state is passable."""
    return "CLOSED" in state.get_object_states(door)


def find_route(state: State, room_ids: Collection[int], excluded_ids: Collection[int]) -> list[Hop] | None:
    """Return a route from the robot's room to one of `room_ids` that uses no room or door in `excluded_ids`.

    The route has the fewest closed doors, and then the fewest hops. The result is None if there is no route.
    """
    if state.robot_room is None:
        return None
    graph, origin_id = state.graph, state.robot_room.id
    predecessors: dict[int, tuple[int, int]] = {}
    visited_door_ids: set[int] = set()
    frontier = [(0, 0, origin_id, origin_id, origin_id)]
    while frontier:
        closed_count, hop_count, room_id, door_id, previous_id = heappop(frontier)
        if room_id in predecessors:
            continue
        predecessors[room_id] = door_id, previous_id
        if room_id in room_ids:
            route = []
            while room_id != origin_id:
                door_id, previous_id = predecessors[room_id]
                route.append(Hop(graph.objects[door_id], graph.objects[room_id]))
                room_id = previous_id
            return route[::-1]
        for door_id, next_id in _iter_exits(graph, room_id, visited_door_ids):
            if door_id not in excluded_ids and next_id not in excluded_ids:
                cost = closed_count + is_door_closed(state, graph.objects[door_id])
                heappush(frontier, (cost, hop_count + 1, next_id, door_id, room_id))
    return None


def select_destination(state: State, target: SceneObject) -> tuple[SceneObject, list[str]]:
    """Return the room in which a walk to `target` ends, and the assumptions that the walk needs.

    Raises:
        PreconditionError: Every route crosses an avoided room, or `state` is conservative and opening doors
            or walking room by room would remove an assumption.
    """
    graph, origin, room_ids = state.graph, state.robot_room, get_approach_room_ids(state, target)
    if origin and origin.id in room_ids:
        return origin, []
    destination = graph.objects[room_ids[0]]
    if not graph.room_ids_by_door:
        return destination, []
    avoided_ids = get_avoided_room_ids(state)
    closed_doors = [door for door in state.get_objects(graph.room_ids_by_door) if is_door_closed(state, door)]
    # A walk that ends in an avoided room is rejected by the check of its successor state.
    if avoided_ids.issuperset(room_ids) or not (avoided_ids or closed_doors or len(room_ids) > 1):
        return destination, []
    if route := find_route(state, room_ids, avoided_ids):
        return route[-1].room, _check_route(state, target, route, avoided_ids)
    if route := find_route(state, room_ids, ()):
        crossed = " and ".join(str(hop.room) for hop in route if hop.room.id in avoided_ids)
        raise PreconditionError(
            f"every route from {origin} to {destination} passes through a room that is to be avoided, "
            f"here {crossed}"
        )
    obstacles = [*closed_doors, *state.get_objects(sorted(avoided_ids))][:_MAX_NAMED_OBSTACLES]
    if not obstacles or not any(room and room.id in graph.door_ids_by_room for room in (origin, destination)):
        return destination, []
    cause = "no BETWEEN edges connect them" if origin else "the scene does not say where that is"
    return destination, [
        f"a route from {origin or 'the starting room'} to {destination} does not pass through "
        f"{' or '.join(map(str, obstacles))}; {cause}"
    ]


def _check_route(state: State, target: SceneObject, route: list[Hop], avoided_ids: set[int]) -> list[str]:
    """Return the assumptions of a walk along `route`; raise for the first one if `state` is conservative."""
    assumptions = []
    for door, room in route:
        if is_door_closed(state, door):
            if state.is_conservative:
                raise PreconditionError(f"{door} is closed: open it first", make_fact(ROUTE_TO, target))
            assumptions.append(f"{door} is closed, and {state.robot} opens it on its way into {room}")
    if avoided_ids and len(route) > 1 and (shortcut := _find_avoided_shortcut(state, route, avoided_ids)):
        waypoints = " and ".join(str(hop.room) for hop in route[:-1])
        if state.is_conservative:
            reason = f"the shortest route to {target} may cross {shortcut}: walk through {waypoints} first"
            raise PreconditionError(reason, make_fact(ROUTE_TO, target))
        assumptions.append(f"{state.robot} walks to {target} through {waypoints}, and not through {shortcut}")
    return assumptions


def _find_avoided_shortcut(state: State, route: list[Hop], avoided_ids: set[int]) -> SceneObject | None:
    """Return an avoided room on an alternative to `route` that has no more hops, or None."""
    from_origin = _compute_hop_counts(state.graph, get_required_room(state, state.robot))
    from_destination = _compute_hop_counts(state.graph, route[-1].room)
    for room_id in sorted(avoided_ids & from_origin.keys()):
        if from_origin[room_id] + from_destination[room_id] <= len(route):
            return state.graph.objects[room_id]
    return None


def _compute_hop_counts(graph: SceneGraph, origin: SceneObject) -> dict[int, int]:
    hop_counts, queue, visited_door_ids = {origin.id: 0}, [origin.id], set[int]()
    for room_id in queue:
        for _, next_id in _iter_exits(graph, room_id, visited_door_ids):
            if next_id not in hop_counts:
                hop_counts[next_id] = hop_counts[room_id] + 1
                queue.append(next_id)
    return hop_counts


def _iter_exits(graph: SceneGraph, room_id: int, visited_door_ids: set[int]) -> Iterator[tuple[int, int]]:
    """Yield `(door id, next room id)` for each door of `room_id` not in `visited_door_ids`, and add it."""
    for door_id in graph.door_ids_by_room.get(room_id, ()):
        if door_id not in visited_door_ids:
            visited_door_ids.add(door_id)
            yield from ((door_id, other) for other in graph.room_ids_by_door[door_id] if other != room_id)
