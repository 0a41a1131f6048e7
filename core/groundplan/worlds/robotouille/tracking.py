"""Infers the unobserved timers from successive observations."""

from msgspec.structs import replace

from groundplan.logic.atoms import Action
from groundplan.worlds.protocol import Outcome
from groundplan.worlds.robotouille.rules import STATION_PREDICATES, WAIT, apply_action
from groundplan.worlds.robotouille.state import State, Timer
from groundplan.worlds.robotouille.timers import (
    PROCESSING_TICKS,
    READY_TO_FRY,
    advance_timers,
    get_completion_atom,
    is_running,
)


def infer_timers(
    previous: State | None, action: Action | None, observed: State, *, failed: bool
) -> tuple[State, Outcome]:
    """Return `observed` with its timers, and the outcome of `action` in `previous` that explains it.

    If `failed` is set, timers are assumed not to have advanced unless `observed` shows otherwise: a timer
    that finishes earlier than expected is harmless, but one that finishes later must be restarted.
    """
    if previous is None:
        return _reconcile_timers((), observed, observed), "unexplained"
    successor = apply_action(previous, action) if action else None
    hypotheses: list[tuple[State | None, Outcome]] = [
        (previous, "failed"),
        (advance_timers(previous), "failed"),
    ]
    if not failed and action and (action == WAIT or action.verb in STATION_PREDICATES):
        # These actions may have no observable effect, so the no-change hypothesis could hide an unstarted
        # timer indefinitely.
        del hypotheses[0]
    hypotheses.insert(len(hypotheses) if failed else 0, (successor, "predicted"))
    for state, step_outcome in hypotheses:
        if state and state.has_same_observation(observed):
            return replace(observed, timers=state.timers), step_outcome
    most_probable = previous if failed or successor is None else successor
    return _reconcile_timers(most_probable.timers, previous, observed), "unexplained"


def _reconcile_timers(timers: tuple[Timer, ...], previous: State, observed: State) -> State:
    """Return `observed` with the plausible `timers`, plus a timer for each `iscooking` item that lacks one.

    Overdue timers are dropped, because restarting an operation is harmless. Only cooking is directly
    observable.
    """
    kept = [timer for timer in timers if _is_plausible(timer, observed)]
    for station, stack in observed.stacks.items():
        if (
            stack
            and ("iscooking", stack[0]) in observed.nonspatial_atoms
            and ("isstove", station) in observed.nonspatial_atoms
        ):
            is_overdue = previous is not observed and ("iscooking", stack[0]) in previous.nonspatial_atoms
            timer = Timer("cook", stack[0], station, progress=PROCESSING_TICKS - 1 if is_overdue else 1)
            if all(other[:3] != timer[:3] for other in kept):
                kept.append(timer)
    return replace(observed, timers=tuple(kept))


def _is_plausible(timer: Timer, observed: State) -> bool:
    if timer.is_finished or any(name and name not in observed.types for name in timer[1:4]):
        return False
    if timer.verb == "cook" and is_running(observed, timer):
        return ("iscooking", timer.object_name) in observed.nonspatial_atoms
    if timer.verb == READY_TO_FRY:
        return get_completion_atom(timer) not in observed.nonspatial_atoms
    return (get_completion_atom(timer) in observed.nonspatial_atoms) == (timer.verb == "fill-pot")
