"""The simulator's transition rules for all VirtualHome actions.

Each rule checks its preconditions and then updates its own copy of the state. Rules reproduce the official
simulator's quirks, and a comment marks each one.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from groundplan.logic.atoms import Fact
from groundplan.logic.world import AffordanceError, PreconditionError, RedundantActionError
from groundplan.worlds.virtualhome import preconditions as require
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.state import DYNAMIC_RELATIONS, State
from groundplan.worlds.virtualhome.vocabulary import HANDS

# The maximum number of objects on a seat, including the robot. The default is 1.
_SEAT_CAPACITY = {
    "SITTING": {"bed": 4, "couch": 4, "sofa": 4, "bench": 2, "loveseat": 2, "pianobench": 2},
    "LYING": {"bed": 3, "bathtub": 2, "couch": 2, "loveseat": 2, "sofa": 2},
}


def apply_action(state: State, verb: str, objects: list[SceneObject]) -> State:
    """Return the successor of `state` under `verb` applied to `objects`, or raise `PreconditionError`."""
    for constraint, obj in zip(VERB_SIGNATURES[verb], objects, strict=True):
        if constraint and not constraint.is_satisfied_by(obj):
            raise AffordanceError(f"{obj} {constraint.failure_reason}")
    successor = replace(state)
    _RULES[verb](successor, *objects)
    return successor


def evaluate_fact(state: State, fact: Fact) -> bool:
    """Return whether `fact` is true in the simulator's graph for `state`."""
    predicate, args, positive = fact
    first = state.graph.objects_by_name[args[0]]
    if len(args) == 1:
        if positive:
            return state.has_known_state(first, predicate)
        return predicate not in state.get_object_states(first)
    second = state.graph.objects_by_name[args[1]]
    if predicate == "HOLDS":
        return any(state.get_relation(hand).has_edge(first.id, second.id) for hand in HANDS) == positive
    carried_to = (
        state.carried_object_rooms.get(first.id) if state.is_conservative and second.is_room else None
    )
    if predicate == "INSIDE" and carried_to is not None and (carried_to == second.id) != positive:
        # The INSIDE edge of a carried object lags; the planner must not rely on the stale room.
        return False
    return state.get_relation(predicate).has_edge(first.id, second.id) == positive


# Moving and looking


def _apply_walk(state: State, target: SceneObject) -> None:
    """Move the robot to `target`. Closed doors do not block a walk."""
    destination = require.get_required_room(state, target)
    require.check_standing(state)
    robot, carried = state.robot, state.get_held_objects()
    departure = require.get_required_room(state, robot) if carried else destination
    _move_to_room(state, robot, destination)
    if not target.is_room:
        containers = [container.id for container in state.get_containers(target)]
        state.add_close_edges(robot, [*containers, *state.graph.body_part_ids, target.id])
    for obj in carried:
        _move_to_room(state, obj, departure)  # A carried object's room lags one walk behind.
        state.carried_object_rooms = state.carried_object_rooms | {obj.id: destination.id}
    contents = state.inside.get_sources(target.id) if "CAN_OPEN" in target.properties else []
    if neighbors := [obj.id for obj in carried] + contents + state.on.get_targets(target.id):
        state.add_close_edges(robot, neighbors)


def _move_to_room(state: State, obj: SceneObject, room: SceneObject) -> None:
    state.inside = state.inside.remove_node_edges(obj.id).add_edges([(obj.id, room.id)])
    state.close = state.close.remove_node_edges(obj.id)
    state.facing = state.facing.remove_node_edges(obj.id)


def _apply_find(state: State, target: SceneObject) -> None:
    if state.on.has_edge(target.id, state.robot.id) or "BODY_PART" in target.properties:
        require.check_near(state, target)
    elif not state.is_near(target):
        _apply_walk(state, target)
        return
    _clear_facing(state)
    state.add_close_edges(state.robot, [target.id])


def _apply_turn_to(state: State, target: SceneObject) -> None:
    _clear_facing(state)
    state.facing = state.facing.add_edges([(state.robot.id, target.id)])


def _clear_facing(state: State) -> None:
    state.facing = state.facing.remove_edges(
        (state.robot.id, faced) for faced in state.facing.get_targets(state.robot.id)
    )


def _apply_watch(state: State, target: SceneObject) -> None:
    require.check_not_enclosed(state, target)
    room = require.get_required_room(state, target)
    if state.get_room(state.robot) is not room:
        raise PreconditionError(
            f"{target} is in another room: walk to it first", make_fact(require.WITHIN_REACH, target)
        )
    require.check_facing(state, target)
    if (
        state.get_posture()
        and target.class_name != "computer"
        and not state.facing.has_edge(state.robot.id, target.id)
    ):
        reason = f"{state.robot} is not standing and must face {target} directly: turn to it first"
        raise PreconditionError(reason, make_fact("FACING", state.robot, target))


# Posture


def _apply_sit_or_lie(posture: str, state: State, seat: SceneObject) -> None:
    if len(occupants := state.get_objects(state.on.get_sources(seat.id))) >= _SEAT_CAPACITY[posture].get(
        seat.class_name, 1
    ):
        reason = f"{seat} is taken up by {', '.join(map(str, occupants))}: clear it, or choose another"
        raise PreconditionError(reason, make_fact(require.SPACE_ON, seat))
    if posture in state.get_object_states(state.robot):
        require.check_standing(state)
    require.check_near(state, seat)
    state.on = state.on.add_edges([(state.robot.id, seat.id)])
    if posture == "SITTING":
        state.facing = state.facing.add_edges(
            (state.robot.id, faced) for faced in state.facing.get_targets(seat.id)
        )
    state.set_posture(posture)


def _apply_stand_up(state: State) -> None:
    """Clear the posture. As in the simulator, the robot stays ON its seat and still counts toward its
    capacity.
    """
    if not state.get_posture():
        raise RedundantActionError(
            f"{state.robot} is already standing: leave this step out", make_fact(require.RESTING)
        )
    state.set_posture(None)


# Picking up and putting down


def _apply_grab(state: State, obj: SceneObject) -> None:
    robot = state.robot
    if obj.id in state.origins:
        if state.is_held(obj):
            reason = f"{obj} is already in hand: leave this step out"
            raise RedundantActionError(reason, make_fact("HOLDS", robot, obj, positive=False))
        raise PreconditionError(f"{obj} was put on or poured away, and cannot be picked up again")
    require.check_free_hand(state)
    require.check_not_enclosed(state, obj)
    require.check_near(state, obj)
    room, origin = require.get_required_room(state, robot), state.get_placement(obj)
    is_nondeterministic = (
        state.is_conservative
        and origin is not None
        and len(state.get_relation(origin.relation).get_targets(obj.id)) > 1
        and any(state.get_placement(obj, copy_count) != origin for copy_count in (1, 2))
    )
    hand = "left_hand" if state.right_hand.get_targets(robot.id) else "right_hand"
    # Grabbing also removes the edges from whatever was on or in the object.
    for field in ("on", "inside", "close", "right_hand", "left_hand"):
        setattr(state, field, getattr(state, field).remove_node_edges(obj.id))
    setattr(state, hand, getattr(state, hand).add_edges([(robot.id, obj.id)]))
    state.inside = state.inside.add_edges([(obj.id, room.id)])
    state.add_close_edges(robot, [obj.id])
    if origin:
        state.origins = state.origins | {obj.id: origin}
        state.add_close_edges(robot, [] if is_nondeterministic else [origin.anchor])


def _apply_put(relation: str, state: State, obj: SceneObject, target: SceneObject) -> None:
    require.check_held(state, obj)
    if relation == "INSIDE" and "CAN_OPEN" in target.properties and not state.has_known_state(target, "OPEN"):
        raise PreconditionError(f"{target} is closed: open it first", make_fact("OPEN", target))
    require.check_near(state, target)
    state.release_object(obj)
    state.clear_origin(obj)
    state.add_close_edges(target, [state.robot.id, obj.id])
    setattr(state, DYNAMIC_RELATIONS[relation], state.get_relation(relation).add_edges([(obj.id, target.id)]))


def _apply_put_back(state: State, obj: SceneObject) -> None:
    if obj.id not in state.origins:
        reason = f"{obj} was not picked up from anywhere, so it has no place to go back to"
        raise PreconditionError(reason, None if state.is_held(obj) else make_fact("HOLDS", state.robot, obj))
    relation, anchor = state.origins[obj.id]
    with suppress(PreconditionError):  # If the origin is out of reach or closed, the step is a no-op.
        _apply_put(relation, state, obj, state.graph.objects[anchor])


def _apply_drop(state: State, obj: SceneObject) -> None:
    require.check_held(state, obj)
    state.inside = state.inside.add_edges([(obj.id, require.get_required_room(state, state.robot).id)])
    state.release_object(obj)
    state.clear_origin(obj)


def _apply_pour(state: State, obj: SceneObject, vessel: SceneObject) -> None:
    require.check_held(state, obj)
    require.check_near(state, vessel)
    state.inside = state.inside.add_edges([(obj.id, vessel.id)])
    if obj.class_name == "water":  # Any other poured object also stays in the hand.
        state.release_object(obj)


def _apply_put_on(state: State, garment: SceneObject) -> None:
    require.check_held(state, garment)
    state.on = state.on.add_edges([(garment.id, state.robot.id)])
    state.release_object(garment)


def _apply_take_off(state: State, garment: SceneObject) -> None:
    if not state.on.has_edge(garment.id, state.robot.id):
        raise PreconditionError(
            f"{state.robot} is not wearing {garment}", make_fact("ON", garment, state.robot)
        )
    state.on = state.on.remove_edges([(garment.id, state.robot.id)])


# Changing an object's state


def _apply_toggle(object_state: str, state: State, obj: SceneObject) -> None:
    require.check_opposite_state(state, obj, object_state)
    if object_state == "OPEN" and "ON" in state.get_object_states(obj):
        raise PreconditionError(f"{obj} is on: switch it off first", make_fact("OFF", obj))
    if object_state == "ON" and "PLUGGED_OUT" in state.get_object_states(obj):
        raise PreconditionError(f"{obj} is unplugged: plug it in first", make_fact("PLUGGED_IN", obj))
    if object_state in ("OPEN", "PLUGGED_IN", "PLUGGED_OUT"):
        require.check_free_hand(state)
    require.check_near(state, obj)
    state.set_state(obj, object_state)


def _apply_wash(state: State, obj: SceneObject) -> None:
    require.check_near(state, obj)
    state.set_state(obj, "CLEAN")


def _apply_wipe(state: State, obj: SceneObject) -> None:
    if not state.get_held_objects():
        reason = f"wiping {obj} takes something in hand: grab a cloth first"
        raise PreconditionError(reason, make_fact(require.SOMETHING_IN_HAND))
    _apply_wash(state, obj)


# Actions with preconditions but no effects


def _apply_touch(state: State, obj: SceneObject) -> None:
    require.check_not_enclosed(state, obj)
    require.check_near(state, obj)


def _apply_move(state: State, obj: SceneObject) -> None:
    require.check_free_hand(state)
    _apply_touch(state, obj)


def _apply_squeeze(state: State, obj: SceneObject) -> None:
    require.check_free_hand(state)
    require.check_near(state, obj)


def _apply_cut(state: State, food: SceneObject) -> None:
    if "EATABLE" not in food.properties:
        raise AffordanceError(f"{food} is not food, and only food can be cut")
    if not any(map(require.is_knife, state.get_held_objects())):
        raise PreconditionError(
            f"cutting {food} takes a knife: grab one first", make_fact(require.KNIFE_IN_HAND)
        )
    _apply_squeeze(state, food)


def _apply_eat(state: State, dish: SceneObject) -> None:
    if not any(
        "EATABLE" in obj.properties for obj in [dish, *state.get_objects(state.on.get_sources(dish.id))]
    ):
        raise PreconditionError(f"{dish} is not food and has no food on it", make_fact(require.FOOD_ON, dish))
    require.check_near(state, dish)


def _apply_greet(state: State, person: SceneObject) -> None:
    """Do nothing: GREET has no distance precondition and no effect."""


STATE_BY_TOGGLE_VERB = {
    "OPEN": "OPEN",
    "CLOSE": "CLOSED",
    "SWITCHON": "ON",
    "SWITCHOFF": "OFF",
    "PLUGIN": "PLUGGED_IN",
    "PLUGOUT": "PLUGGED_OUT",
}

_RULES: dict[str, Callable[..., None]] = {
    **{verb: partial(_apply_toggle, state) for verb, state in STATE_BY_TOGGLE_VERB.items()},
    **dict.fromkeys(("WALK", "RUN"), _apply_walk),
    **dict.fromkeys(("LOOKAT", "POINTAT"), require.check_facing),
    **dict.fromkeys(("SLEEP", "WAKEUP"), require.check_sitting_or_lying),
    **dict.fromkeys(("DRINK", "READ"), require.check_held),
    **dict.fromkeys(("DROP", "RELEASE"), _apply_drop),
    **dict.fromkeys(("WASH", "RINSE", "SCRUB"), _apply_wash),
    **dict.fromkeys(("PUSH", "PULL", "MOVE"), _apply_move),
    "FIND": _apply_find,
    "TURNTO": _apply_turn_to,
    "WATCH": _apply_watch,
    "SIT": partial(_apply_sit_or_lie, "SITTING"),
    "LIE": partial(_apply_sit_or_lie, "LYING"),
    "STANDUP": _apply_stand_up,
    "GRAB": _apply_grab,
    "PUTBACK": partial(_apply_put, "ON"),
    "PUTIN": partial(_apply_put, "INSIDE"),
    "PUTOBJBACK": _apply_put_back,
    "POUR": _apply_pour,
    "PUTON": _apply_put_on,
    "PUTOFF": _apply_take_off,
    "WIPE": _apply_wipe,
    "TOUCH": _apply_touch,
    "TYPE": require.check_near,
    "SQUEEZE": _apply_squeeze,
    "CUT": _apply_cut,
    "EAT": _apply_eat,
    "GREET": _apply_greet,
}
