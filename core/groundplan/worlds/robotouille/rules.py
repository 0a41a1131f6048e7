"""The Robotouille transition rules.

Each returns the state before timers advance, or None if the action is inapplicable.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from groundplan.logic.atoms import Action
from groundplan.worlds.robotouille.state import State, Timer
from groundplan.worlds.robotouille.timers import READY_TO_FRY, advance_timers, start_timer

WAIT = Action("wait")
STATION_PREDICATES = {
    "cut": "isboard",
    "cook": "isstove",
    "fry": "isfryer",
    "fill-pot": "issink",
    "boil-water": "isstove",
}
"""For each processing verb, the predicate that its station must satisfy."""
OBJECT_PREDICATES = {
    "cut": "iscuttable",
    "cook": "iscookable",
    "fry": "isfryable",
    "fill-pot": "ispot",
    "boil-water": "ispot",
}


def _apply_move(state: State, origin: str, station: str) -> State | None:
    return (
        replace(state, robot_station=station)
        if origin == state.robot_station != station and station in state.stacks
        else None
    )


def _apply_pick_up(state: State, obj: str, support: str) -> State | None:
    stack = state.stacks[state.robot_station]
    if state.held_object or (state.robot_station, *stack)[-2:] != (support, obj):
        return None
    return replace(state, held_object=obj, stacks={**state.stacks, state.robot_station: stack[:-1]})


def _apply_place(state: State, obj: str, support: str) -> State | None:
    stack = state.stacks[state.robot_station]
    if state.held_object != obj or support != (stack[-1] if stack else state.robot_station):
        return None
    if stack and "container" in (state.types[obj], state.types[support]):
        return None
    return replace(state, held_object=None, stacks={**state.stacks, state.robot_station: (*stack, obj)})


def _apply_processing(verb: str, state: State, obj: str, station: str, meal: str = "") -> State | None:
    true_atoms = state.nonspatial_atoms
    if state.held_object or station != state.robot_station or state.stacks[station] != (obj,):
        return None
    if (STATION_PREDICATES[verb], station) not in true_atoms or (
        OBJECT_PREDICATES[verb],
        obj,
    ) not in true_atoms:
        return None
    match verb:
        case "cut":
            return start_timer(start_timer(state, Timer(verb, obj)), Timer(READY_TO_FRY, obj))
        case "cook" if ("iscooking", obj) in true_atoms:
            return None
        case "fill-pot" if ("container_empty", obj) not in true_atoms:
            return None
        case "boil-water" if ("in", meal, obj) not in true_atoms or ("iswater", meal) not in true_atoms:
            return None
    return start_timer(state, Timer(verb, obj, station, meal))


def _apply_add_to(state: State, item: str, pot: str, meal: str) -> State | None:
    if (
        state.held_object != item
        or state.types[item] != "item"
        or state.stacks[state.robot_station] != (pot,)
    ):
        return None
    if not {("ispot", pot), ("in", meal, pot)} <= state.nonspatial_atoms:
        return None
    return replace(state.update_atoms(("addedto", item, meal)), held_object=None)


def _apply_fill_bowl(state: State, bowl: str, pot: str, meal: str) -> State | None:
    deleted_atoms = [("container_empty", bowl), ("in", meal, pot)]
    if state.held_object != pot or state.stacks[state.robot_station] != (bowl,):
        return None
    if not {("isbowl", bowl), ("ispot", pot), *deleted_atoms} <= state.nonspatial_atoms:
        return None
    return state.update_atoms(("in", meal, bowl), ("container_empty", pot), removed=deleted_atoms)


class _Rule(NamedTuple):
    template: str
    apply: Callable[..., State | None]


# In the order in which the simulator lists valid actions.
_RULES = {
    "move": _Rule("Move {robot} from {0} to {1}", _apply_move),
    "pick-up-item": _Rule("Pick up {0} from {1} using {robot}", _apply_pick_up),
    "place-item": _Rule("Place {0} on {1} using {robot}", _apply_place),
    "pick-up-container": _Rule("Pick up {0} from {1} using {robot}", _apply_pick_up),
    "place-container": _Rule("Place {0} on {1} using {robot}", _apply_place),
    "cook": _Rule("Cook {0} on {1} using {robot}", partial(_apply_processing, "cook")),
    "cut": _Rule("Cut {0} on {1} using {robot}", partial(_apply_processing, "cut")),
    "fry": _Rule("Fry {0} on {1} using {robot}", partial(_apply_processing, "fry")),
    "fill-pot": _Rule("Fill {0} with water from {1} using {robot}", partial(_apply_processing, "fill-pot")),
    "boil-water": _Rule("Boil {0}'s contents on {1} using {robot}", partial(_apply_processing, "boil-water")),
    "add-to": _Rule("Add {0} into {1} using {robot}", _apply_add_to),
    "fill-bowl": _Rule("Fill {0} with {1}'s contents using {robot}", _apply_fill_bowl),
    "stack": _Rule("Stack {0} on top of {1} using {robot}", _apply_place),
    "unstack": _Rule("Unstack {0} from {1} using {robot}", _apply_pick_up),
    "wait": _Rule("Do nothing", lambda state: state),
}
_VERB_ORDER = {verb: rank for rank, verb in enumerate(_RULES)}


def apply_action(state: State, action: Action) -> State | None:
    """Return the successor of `state`: apply `action`, then advance the timers one tick.

    None if it is inapplicable.
    """
    changed = _RULES[action.verb].apply(state, *action.args)
    return changed and advance_timers(changed)


def format_action(state: State, action: Action) -> str:
    """Return the simulator's text for `action`, with the robot name from `state`."""
    return _RULES[action.verb].template.format(*action.args, robot=state.robot)


def make_pick_up_action(state: State) -> Action:
    """Return the action that picks up the top object at the robot's station in `state`."""
    *rest, top = state.stacks[state.robot_station]
    return (
        Action("unstack", (top, rest[-1]))
        if rest
        else Action(f"pick-up-{state.types[top]}", (top, state.robot_station))
    )


def make_place_action(state: State, obj: str) -> Action:
    """Return the action that places `obj` on the robot's station in `state`, or on top of its stack."""
    stack = state.stacks[state.robot_station]
    return (
        Action("stack", (obj, stack[-1]))
        if stack
        else Action(f"place-{state.types[obj]}", (obj, state.robot_station))
    )


def get_valid_actions(state: State) -> list[Action]:
    """Return the actions that are applicable in `state`, in the simulator's order."""
    moves = (Action("move", (state.robot_station, station)) for station in state.stacks)
    return [*(move for move in moves if _apply_move(state, *move.args)), *get_valid_station_actions(state)]


def get_valid_station_actions(state: State) -> list[Action]:
    """Return the applicable actions in `state` other than moves, in the simulator's order."""
    valid = (
        action for action in _iter_station_actions(state) if _RULES[action.verb].apply(state, *action.args)
    )
    return sorted(valid, key=lambda action: _VERB_ORDER[action.verb])


def _iter_station_actions(state: State) -> Iterator[Action]:
    station, held, stack = state.robot_station, state.held_object, state.stacks[state.robot_station]
    yield WAIT
    if held:
        yield make_place_action(state, held)
    if not stack:
        return
    yield make_pick_up_action(state)
    yield from (Action(verb, (stack[0], station)) for verb in STATION_PREDICATES if verb != "boil-water")
    for meal in state.get_objects_by_type("meal"):
        yield Action("boil-water", (stack[0], station, meal))
        if held:
            yield Action("add-to", (held, stack[0], meal))
            yield Action("fill-bowl", (stack[0], held, meal))
