"""Timers of multi-step actions. They reproduce the simulator's behavior, including its quirks."""

from msgspec.structs import replace

from groundplan.worlds.robotouille.state import State, Timer
from groundplan.worlds.robotouille.vocabulary import Atom

PROCESSING_TICKS = 4
"""The number of steps that a stove, fryer or sink takes, including the step that starts it."""
REQUIRED_CUTS = 3
READY_TO_FRY = "ready-to-fry"
"""The verb of a timer that starts with the first cut and then determines whether the item is fryable."""


def start_timer(state: State, timer: Timer) -> State:
    """Return `state` with `timer` started.

    An existing timer for the same operation resumes with its progress.
    """
    timers = list(state.timers)
    index = next((index for index, other in enumerate(timers) if other[:4] == timer[:4]), len(timers))
    if index == len(timers):
        timers.append(timer)
    state, timers[index] = _update_timer(state, timers[index], is_tick=False)
    return replace(state, timers=tuple(timers))


def advance_timers(state: State) -> State:
    """Return `state` with its timers advanced one tick.

    As in the simulator, the timer that follows a finishing timer skips this tick.
    """
    if not state.timers:
        return state
    kept, is_skipped = [], False
    for timer in state.timers:
        if is_skipped:
            is_skipped = False
        else:
            state, timer = _update_timer(state, timer, is_tick=True)
            is_skipped = timer.is_finished
        if not is_skipped:
            kept.append(timer)
    return replace(state, timers=tuple(kept))


def is_running(state: State, timer: Timer) -> bool:
    """Return whether `timer` is unfinished and its object is directly on its station in `state`."""
    return not timer.is_finished and state.stacks.get(timer.station, ())[:1] == (timer.object_name,)


def get_completion_atom(timer: Timer) -> Atom:
    """Return the atom that becomes true when `timer` finishes. For `fill-pot`, it becomes false instead."""
    return _COMPLETION_PREDICATES[timer.verb], timer.meal or timer.object_name


_COMPLETION_PREDICATES = {"cut": "iscut", "cook": "iscooked", "fry": "isfried", "boil-water": "isboiling"}
_COMPLETION_PREDICATES |= {"fill-pot": "container_empty", READY_TO_FRY: "isfryable"}


def _update_timer(state: State, timer: Timer, *, is_tick: bool) -> tuple[State, Timer]:
    verb, obj, station, meal, progress, is_finished = timer
    if is_finished:
        return state, timer
    if verb == READY_TO_FRY:
        is_ready = ("isfryableifcut", obj) in state.nonspatial_atoms and (
            "iscut",
            obj,
        ) in state.nonspatial_atoms
        return _set_atom(state, get_completion_atom(timer), is_ready), Timer(
            verb, obj, "", "", 0, True
        ) if is_ready else timer
    if verb == "cut":
        should_advance, required_progress = not is_tick, REQUIRED_CUTS
    else:
        is_active = is_running(state, timer)
        should_advance, required_progress = is_tick and is_active, PROCESSING_TICKS
        if verb == "cook":
            state = _set_atom(state, ("iscooking", obj), is_active)
    if not should_advance:
        return state, timer
    timer = Timer(verb, obj, station, meal, progress + 1, progress + 1 == required_progress)
    return _apply_timer_effects(state, timer) if timer.is_finished else state, timer


def _apply_timer_effects(state: State, timer: Timer) -> State:
    if timer.verb != "fill-pot":
        return state.update_atoms(
            get_completion_atom(timer),
            removed=[("iscooking", timer.object_name)] if timer.verb == "cook" else [],
        )
    [water] = state.predict_meal_names(1)
    state = replace(state, types={**state.types, water: "meal"})
    return state.update_atoms(
        ("iswater", water), ("in", water, timer.object_name), removed=[get_completion_atom(timer)]
    )


def _set_atom(state: State, atom: Atom, is_true: bool) -> State:
    return (
        state
        if (atom in state.nonspatial_atoms) == is_true
        else replace(state, nonspatial_atoms=state.nonspatial_atoms ^ {atom})
    )
