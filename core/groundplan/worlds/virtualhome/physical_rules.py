"""The transition rules of complete scenes: the simulator's rules without their artifacts.

The robot acts only on objects in its own room that no closed container encloses, it leaves a seat when it
stands up, and what it carries moves with it. From the first step on which the simulator would lose an edge
that physically remains, such as a glass's contents, the simulator's own state is computed in parallel, so
that a plan can be checked against both.
"""

from collections.abc import Callable

from msgspec.structs import replace

from groundplan.logic.world import PreconditionError, RedundantActionError
from groundplan.worlds.virtualhome import rules
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.physical_state import (
    find_closed_enclosure,
    get_carried_objects,
    get_load,
    is_in_robot_room,
    move_to_robot_room,
)
from groundplan.worlds.virtualhome.preconditions import WITHIN_REACH, check_standing, make_fact
from groundplan.worlds.virtualhome.routes import select_destination
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.unity import is_state_omitted
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE

_HELD_OBJECT_VERBS = frozenset({"PUTBACK", "PUTIN", "POUR"})  # Their first argument is always accessible.
_DOOR_INTERLOCKED_CLASSES = ("microwave", "oven", "dishwasher", "washing_machine", "washingmachine", "dryer")


def apply_action(state: State, verb: str, objects: list[SceneObject]) -> State:
    """Return the successor of `state` under `verb` applied to `objects`, or raise `PreconditionError`."""
    if verb in ("WALK", "RUN"):
        successor = _apply_walk(state, objects[0])
    elif verb == "FIND":
        successor = _apply_find(state, objects[0])
    else:
        successor = _apply_simulator_rule(state, verb, objects)
        for obj in objects[verb in _HELD_OBJECT_VERBS :]:
            _check_accessible(state, obj)
        if correct_successor := _CORRECTIONS.get(verb):
            correct_successor(state, successor, *objects)
    if state.simulator_state or successor.has_diverged:
        successor.simulator_state = _apply_simulator_rule(state.simulator_state or state, verb, objects)
    return successor


def _apply_simulator_rule(state: State, verb: str, objects: list[SceneObject]) -> State:
    """Apply the simulator's rule, except that a state which the graph omits can be set to either value."""
    target_state = rules.STATE_BY_TOGGLE_VERB.get(verb)
    if target_state and is_state_omitted(objects[0], state.get_object_states(objects[0]), target_state):
        state = replace(state)
        state.set_state(objects[0], OPPOSITE[target_state])
    return rules.apply_action(state, verb, objects)


def _check_accessible(state: State, obj: SceneObject) -> None:
    if obj.is_room or state.is_held(obj):
        return
    if not is_in_robot_room(state, obj):
        raise PreconditionError(f"{obj} is in another room: walk to it first", make_fact(WITHIN_REACH, obj))
    if container := find_closed_enclosure(state, obj):
        reason = f"{obj} is inside {container}, which is closed: open it first"
        raise PreconditionError(reason, make_fact("OPEN", container))


def _check_not_closed(state: State, container: SceneObject) -> None:
    if "CLOSED" in state.get_object_states(container):
        raise PreconditionError(f"{container} is closed: open it first", make_fact("OPEN", container))


# Moving


def _apply_walk(before: State, target: SceneObject) -> State:
    check_standing(before)
    destination, assumptions = select_destination(before, target)
    state, robot_id = replace(before, robot_room=destination), before.robot.id
    if assumptions:
        state.step_assumptions += tuple(assumptions)
    carried = get_carried_objects(before)
    held_ids = [obj.id for obj in carried if before.is_held(obj)]
    if destination is not before.robot_room or robot_id not in state.inside.detached:
        state.inside = state.inside.remove_node_edges(robot_id).add_edges([(robot_id, destination.id)])
    state.facing = state.facing.remove_node_edges(robot_id)
    state.close = state.close.remove_node_edges(robot_id)
    _clear_robot_supports(state)
    for obj in carried:
        state.close = state.close.remove_node_edges(obj.id)
    if destination is not before.robot_room:
        move_to_robot_room(state, carried)
    neighbor_ids = []
    if not target.is_room:
        containers = [container.id for container in state.get_containers(target)]
        neighbor_ids = [*containers, *state.graph.body_part_ids, target.id]
    contents = state.inside.get_sources(target.id) if "CAN_OPEN" in target.properties else []
    if neighbor_ids := neighbor_ids + held_ids + contents + state.on.get_targets(target.id):
        state.add_close_edges(state.robot, neighbor_ids)
    # The simulator's walk removes the INSIDE edges from and to each held object.
    if len(carried) > len(held_ids) or state.poured_edges:
        state.has_diverged = True
    return state


def _apply_find(before: State, target: SceneObject) -> State:
    robot_id = before.robot.id
    is_on_robot = before.on.has_edge(target.id, robot_id) or "BODY_PART" in target.properties
    if not (is_on_robot or (before.is_near(target) and is_in_robot_room(before, target))):
        return _apply_walk(before, target)
    state = rules.apply_action(before, "FIND", [target])
    if is_on_robot or before.get_posture() or before.close.has_edge(robot_id, target.id):
        return state
    # The simulator keeps every CLOSE edge, so a chain of FIND steps would stay close to both of its ends.
    vicinity = _get_neighbor_ids(before, target.id) - {robot_id}
    distant_ids = [
        obj.id
        for obj in before.get_objects(before.close.get_targets(robot_id))
        if not (before.is_held(obj) or "BODY_PART" in obj.properties)
        and vicinity.isdisjoint(_get_neighbor_ids(before, obj.id))
    ]
    state.close = state.close.remove_edges(
        edge for other in distant_ids for edge in ((robot_id, other), (other, robot_id))
    )
    return state


def _get_neighbor_ids(state: State, object_id: int) -> set[int]:
    return {object_id, *state.close.get_targets(object_id), *state.on.get_targets(object_id)}


def _clear_robot_supports(state: State) -> None:
    if support_ids := state.on.get_targets(state.robot.id):
        state.on = state.on.remove_edges([(state.robot.id, support_id) for support_id in support_ids])


# Corrections. Each checks further preconditions in `before` and updates the simulator's successor `state`.


def _correct_sit_or_lie(before: State, state: State, seat: SceneObject) -> None:
    robot = before.robot
    if before.is_held(seat):
        raise PreconditionError(
            f"{seat} is in hand: put it down first", make_fact("HOLDS", robot, seat, positive=False)
        )
    support_ids = before.on.get_targets(robot.id)
    if support_ids and seat.id not in support_ids:
        check_standing(before)
    state.on = state.on.remove_edges((robot.id, other) for other in support_ids if other != seat.id)
    if seat_view := before.facing.get_targets(seat.id):
        state.facing = state.facing.remove_edges(
            (robot.id, faced) for faced in before.facing.get_targets(robot.id) if faced not in seat_view
        )


def _correct_stand_up(before: State, state: State) -> None:
    _clear_robot_supports(state)


def _correct_grab(before: State, state: State, obj: SceneObject) -> None:
    robot = before.robot
    if before.is_held(obj):
        reason = f"{obj} is already in hand: leave this step out"
        raise RedundantActionError(reason, make_fact("HOLDS", robot, obj, positive=False))
    if before.on.has_edge(robot.id, obj.id):
        check_standing(before)
    if obj.id in state.dropped_ids:
        state.dropped_ids -= {obj.id}
    was_faced = before.facing.has_edge(robot.id, obj.id)
    state.facing = state.facing.remove_node_edges(obj.id)
    if was_faced:
        state.facing = state.facing.add_edges([(robot.id, obj.id)])
    if load := get_load(before, obj):
        _lift_load(before, state, obj, load)
    if poured_edges := [edge for edge in before.poured_edges if obj.id in edge]:
        state.inside = state.inside.add_edges(sorted(poured_edges))
        state.has_diverged = True


def _lift_load(before: State, state: State, carrier: SceneObject, load: list[SceneObject]) -> None:
    """Keep the edges between `carrier` and `load`, and remove those from `load` to its old surroundings."""
    group_ids = {carrier.id, *(obj.id for obj in load)}
    for obj in load:
        state.on = state.on.add_edges((obj.id, other) for other in before.on.get_targets(obj.id))
        for container in before.get_containers(obj):
            edges = [(obj.id, container.id)]
            is_kept = container.id in group_ids or edges[0] in before.poured_edges
            state.inside = state.inside.add_edges(edges) if is_kept else state.inside.remove_edges(edges)
        state.close = state.close.remove_node_edges(obj.id)
    move_to_robot_room(state, load)
    state.has_diverged = True


def _correct_put(before: State, state: State, obj: SceneObject, target: SceneObject) -> None:
    if target is obj or target is before.robot:
        raise PreconditionError(f"{obj} cannot be put on or in {target}: choose another object")
    if "GRABBABLE" in target.properties and target in get_load(before, obj):
        raise PreconditionError(
            f"{target} is on or in {obj}: take it from there first", make_fact("HOLDS", before.robot, target)
        )


def _correct_put_in(before: State, state: State, obj: SceneObject, container: SceneObject) -> None:
    _correct_put(before, state, obj, container)
    _check_not_closed(before, container)
    if (obj.id, container.id) in before.poured_edges:
        raise PreconditionError(f"{obj} was poured into {container}: put the rest of it elsewhere")


def _correct_put_back(before: State, state: State, obj: SceneObject) -> None:
    relation, anchor_id = before.origins[obj.id]
    anchor = before.graph.objects[anchor_id]
    # The simulator skips this step silently if the equivalent put fails, so that put raises the error.
    if obj.id in state.origins or (relation != "CLOSE" and anchor is not before.robot):
        apply_action(before, "PUTIN" if relation == "INSIDE" else "PUTBACK", [obj, anchor])
    if relation == "CLOSE":  # The object had no support, and the anchor is an arbitrary neighbor.
        _correct_drop(before, state, obj)


def _correct_drop(before: State, state: State, obj: SceneObject) -> None:
    state.dropped_ids |= {obj.id}


def _correct_switch_on(before: State, state: State, device: SceneObject) -> None:
    if device.class_name.endswith(_DOOR_INTERLOCKED_CLASSES) and "OPEN" in before.get_object_states(device):
        if before.is_conservative:
            raise PreconditionError(f"{device} is open: close it first", make_fact("CLOSED", device))
        state.step_assumptions += (f"{device} runs although its door is open",)


def _correct_pour(before: State, state: State, obj: SceneObject, vessel: SceneObject) -> None:
    if vessel is obj:
        raise PreconditionError(f"{obj} cannot be poured into itself")
    _check_not_closed(before, vessel)
    if state.is_held(obj):
        state.poured_edges |= {(obj.id, vessel.id)}


_CORRECTIONS: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("SIT", "LIE"), _correct_sit_or_lie),
    **dict.fromkeys(("DROP", "RELEASE", "PUTOFF"), _correct_drop),
    "STANDUP": _correct_stand_up,
    "GRAB": _correct_grab,
    "PUTBACK": _correct_put,
    "PUTIN": _correct_put_in,
    "PUTOBJBACK": _correct_put_back,
    "POUR": _correct_pour,
    "SWITCHON": _correct_switch_on,
}
