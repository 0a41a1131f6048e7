"""Precondition checks. Each raises `PreconditionError` with a reason and the condition that would satisfy it.

That condition is a fact, or one of the pseudo-predicates defined here, which only the search heuristic
interprets.
"""

from groundplan.logic.atoms import Fact
from groundplan.logic.world import AffordanceError, PreconditionError, RedundantActionError
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE

WITHIN_REACH = "WITHIN_REACH"
ROUTE_TO = "ROUTE_TO"
FREE_HAND = "FREE_HAND"
SOMETHING_IN_HAND = "SOMETHING_IN_HAND"
KNIFE_IN_HAND = "KNIFE_IN_HAND"
RESTING = "RESTING"
SPACE_ON = "SPACE_ON"
FOOD_ON = "FOOD_ON"


def make_fact(predicate: str, *objects: SceneObject, positive: bool = True) -> Fact:
    """Return the fact `predicate(objects)`, negated if `positive` is False."""
    return Fact(predicate, tuple(map(str, objects)), positive)


def format_state_name(object_state: str) -> str:
    """Return `object_state` as lower-case text for a precondition reason."""
    return "unplugged" if object_state == "PLUGGED_OUT" else object_state.lower().replace("_", " ")


def is_knife(obj: SceneObject) -> bool:
    """Return whether the class name of `obj` contains "knife"."""
    return "knife" in obj.class_name


def check_near(state: State, obj: SceneObject) -> None:
    """Raise `PreconditionError` unless `obj` is within the robot's reach in `state`."""
    if not state.is_near(obj):
        if obj.is_room:
            raise AffordanceError(f"{obj} is a room, which can only be entered: name a thing in it")
        raise PreconditionError(f"{obj} is out of reach: walk to it first", make_fact(WITHIN_REACH, obj))


def check_facing(state: State, obj: SceneObject) -> None:
    """Raise `PreconditionError` unless the robot faces `obj` in `state`."""
    if not state.is_faced(obj):
        raise PreconditionError(
            f"{state.robot} is not facing {obj}: turn to it first", make_fact("FACING", state.robot, obj)
        )


def check_held(state: State, obj: SceneObject) -> None:
    """Raise `PreconditionError` unless the robot holds `obj` in `state`."""
    if not state.is_held(obj):
        raise PreconditionError(
            f"{state.robot} is not holding {obj}: grab it first", make_fact("HOLDS", state.robot, obj)
        )


def check_free_hand(state: State) -> None:
    """Raise `PreconditionError` if both hands are occupied in `state`."""
    if state.left_hand.get_targets(state.robot.id) and state.right_hand.get_targets(state.robot.id):
        held_names = " and ".join(map(str, state.get_held_objects()))
        raise PreconditionError(
            f"both hands are full, with {held_names}: put one down first", make_fact(FREE_HAND)
        )


def check_standing(state: State) -> None:
    """Raise `PreconditionError` if the robot is sitting or lying in `state`."""
    if posture := state.get_posture():
        reason = f"{state.robot} is {format_state_name(posture)}: stand up first"
        raise PreconditionError(reason, make_fact(posture, state.robot, positive=False))


def check_sitting_or_lying(state: State) -> None:
    """Raise `PreconditionError` if the robot is standing in `state`."""
    if not state.get_posture():
        raise PreconditionError(f"{state.robot} is standing: sit or lie down first", make_fact(RESTING))


def check_not_enclosed(state: State, obj: SceneObject) -> None:
    """Raise `PreconditionError` if `obj` is inside a closed container in `state`."""
    for container in state.get_containers(obj):
        if "CLOSED" in state.get_object_states(container):
            reason = f"{obj} is inside {container}, which is closed: open it first"
            raise PreconditionError(reason, make_fact("OPEN", container))


def check_opposite_state(state: State, obj: SceneObject, object_state: str) -> None:
    """Raise `PreconditionError` unless `obj` has the opposite of `object_state`, as toggling requires."""
    states, opposite = state.get_object_states(obj), OPPOSITE[object_state]
    if opposite in states:
        return
    if object_state in states:
        raise RedundantActionError(
            f"{obj} is already {format_state_name(object_state)}: leave this step out",
            make_fact(opposite, obj),
        )
    raise AffordanceError(
        f"the scene has {obj} as neither {object_state} nor {opposite}: give it one of those states"
    )


def get_required_room(state: State, obj: SceneObject) -> SceneObject:
    """Return the room that contains `obj` in `state`, or raise `PreconditionError` if there is none."""
    room = state.get_room(obj)
    if room is None:
        raise PreconditionError(f"{obj} is in no room: the scene needs an INSIDE edge from it to one")
    return room
