"""Successor generation for the search.

A macro action carries one object to its next stage and starts the operation there.
"""

from collections.abc import Iterator
from contextlib import suppress

from groundplan.logic.atoms import Action
from groundplan.worlds.robotouille.cost_estimator import ADD, PLACE, POUR, CostEstimator
from groundplan.worlds.robotouille.rules import (
    STATION_PREDICATES,
    WAIT,
    apply_action,
    get_valid_station_actions,
    make_pick_up_action,
    make_place_action,
)
from groundplan.worlds.robotouille.state import State
from groundplan.worlds.robotouille.timers import REQUIRED_CUTS, is_running

_SET_ASIDE = "aside"
_MAX_UNRELATED_OBJECTS = 6


class _InapplicableActionError(Exception):
    pass


class MacroAction:
    """A sequence of `actions` under construction, and the `state` that results from it."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.actions: list[Action] = []

    def append_action(self, action: Action) -> None:
        """Apply and append `action`. Raises `_InapplicableActionError` if it is inapplicable."""
        state = apply_action(self.state, action)
        if state is None:
            raise _InapplicableActionError
        self.state = state
        self.actions.append(action)

    def move_to_station(self, station: str) -> None:
        """Append a move to `station` unless the robot is already there."""
        if self.state.robot_station != station:
            self.append_action(Action("move", (self.state.robot_station, station)))

    def wait_for_timers(self, obj: str) -> None:
        """Append waits until `obj` has no running timer."""
        while self._has_running_timer(obj):
            self.append_action(WAIT)

    def process_object(self, verb: str, obj: str) -> None:
        """Append the actions that start `verb` on `obj` at the robot's station.

        For `cut`, append all remaining cuts.
        """
        meals = self.state.get_meals_in(obj)[:1] if verb == "boil-water" else []
        action = Action(verb, (obj, self.state.robot_station, *meals))
        if not self._has_running_timer(obj):  # An interrupted timer at this station resumes automatically.
            self.append_action(action)
        for _ in range(REQUIRED_CUTS if verb == "cut" else 0):
            if ("iscut", obj) not in self.state.nonspatial_atoms:
                self.append_action(action)

    def _has_running_timer(self, obj: str) -> bool:
        return any(timer.object_name == obj and is_running(self.state, timer) for timer in self.state.timers)


def iter_macro_actions(estimator: CostEstimator, *, is_extended: bool) -> Iterator[MacroAction]:
    """Yield the macro actions from the state of `estimator`.

    With `is_extended`, also yield those that move non-blocking objects to free a station.
    """
    state = estimator.state
    objects = (
        [state.held_object] if state.held_object else [stack[-1] for stack in state.stacks.values() if stack]
    )
    relevant = {state.held_object, *estimator.remaining_stages, *estimator.blocking_objects}
    if is_extended:
        relevant.update([obj for obj in objects if obj not in relevant][:_MAX_UNRELATED_OBJECTS])
    for obj in filter(relevant.__contains__, objects):
        for stage, station in _iter_destinations(estimator, obj, is_extended):
            with suppress(_InapplicableActionError):
                yield _build_transport_macro(estimator, obj, stage, station)
    for obj in estimator.running_timers:
        if estimator.is_in_progress(obj) and (len(estimator.remaining_stages[obj]) == 1 or is_extended):
            macro = MacroAction(state)
            macro.wait_for_timers(obj)
            yield macro
    if not estimator.estimated_steps:
        yield from _iter_single_action_macros(estimator)


def _iter_destinations(estimator: CostEstimator, obj: str, is_extended: bool) -> Iterator[tuple[str, str]]:
    stages = estimator.remaining_stages.get(obj, [])[estimator.is_in_progress(obj) :]
    station = _select_station(estimator, obj, stages[0]) if stages else None
    if station:
        yield stages[0], station
    if (
        is_extended
        or obj == estimator.state.held_object
        or (not station and obj in estimator.blocking_objects)
    ):
        for storage_station in _rank_storage_stations(estimator, obj)[: 6 if is_extended else 3]:
            yield _SET_ASIDE, storage_station


def _select_station(estimator: CostEstimator, obj: str, stage: str) -> str | None:
    """Return the station for the `stage` of `obj`, or None if that stage cannot start yet."""
    state, target = estimator.state, estimator.grounded_goal
    if stage == PLACE:
        goal_station = target.goal_stations[obj]
        return goal_station if estimator.can_place_at_goal(obj) else None
    if stage == ADD:
        meal = target.meal_by_item[obj]
        pot = estimator.pots.get(meal, "")
        return (
            estimator.station_by_object.get(pot)
            if meal in state.types or pot in estimator.running_timers
            else None
        )
    if stage == POUR:
        soup = next(target.soups[meal] for meal, pot in estimator.pots.items() if pot == obj)
        return (
            None
            if any(item in estimator.remaining_stages for item in soup.items)
            else estimator.station_by_object.get(soup.container)
        )
    if estimator.is_on_appliance(obj, stage):
        return estimator.station_by_object[obj]
    free = [
        name
        for name, stack in state.stacks.items()
        if not stack and (STATION_PREDICATES[stage], name) in state.nonspatial_atoms
    ]
    return min(
        free,
        key=lambda name: (name != target.goal_stations.get(obj), name != state.robot_station),
        default=None,
    )


def _rank_storage_stations(estimator: CostEstimator, obj: str) -> list[str]:
    """Return the stations where `obj` can be set aside, best first."""
    state, target = estimator.state, estimator.grounded_goal
    penalties = {}
    for station, stack in state.stacks.items():
        if station == estimator.station_by_object.get(obj):
            continue
        if stack and "container" in (state.types[obj], state.types[stack[0]]):
            continue
        penalty = 4 * (station in target.objects_by_station) + 2 * sum(
            other in estimator.remaining_stages or other in target.must_be_clear for other in stack
        )
        penalty += 2 * any(
            (appliance, station) in state.nonspatial_atoms for appliance in estimator.required_appliances
        )
        # Containers need an empty station, so ties prefer an occupied one.
        penalties[station] = (penalty - (station == state.robot_station), not stack)
    return sorted(penalties, key=penalties.__getitem__)


def _build_transport_macro(estimator: CostEstimator, obj: str, stage: str, station: str) -> MacroAction:
    macro, origin = MacroAction(estimator.state), estimator.station_by_object.get(obj)
    if origin:
        macro.move_to_station(origin)
        if estimator.is_in_progress(obj):
            macro.wait_for_timers(obj)
        if origin != station:
            macro.append_action(make_pick_up_action(macro.state))
    macro.move_to_station(station)
    if stage == ADD:
        meal = estimator.grounded_goal.meal_by_item[obj]
        if meal not in macro.state.types:
            macro.wait_for_timers(estimator.pots[meal])
        macro.append_action(Action(ADD, (obj, estimator.pots[meal], meal)))
    elif stage == POUR:
        meal = next(meal for meal, pot in estimator.pots.items() if pot == obj)
        macro.append_action(Action(POUR, (estimator.grounded_goal.soups[meal].container, obj, meal)))
    elif origin != station:
        macro.append_action(make_place_action(macro.state, obj))
    if stage in STATION_PREDICATES:
        macro.process_object(stage, obj)
    return macro


def _iter_single_action_macros(estimator: CostEstimator) -> Iterator[MacroAction]:
    """Yield an optional move plus at most one action, for remaining goals such as the robot's location or
    held object.
    """
    state = estimator.state
    goal_stations = {
        estimator.station_by_object.get(name, name)
        for atom in estimator.grounded_goal.atoms
        for name in atom[1:]
    }
    free_appliances = {
        predicate: station
        for station in state.stacks
        if not state.stacks[station]
        for predicate in STATION_PREDICATES.values()
        if (predicate, station) in state.nonspatial_atoms
    }
    other_station = next(
        (station for station in state.stacks if station != state.robot_station), state.robot_station
    )
    for station in filter(
        {*goal_stations, *free_appliances.values(), state.robot_station, other_station}.__contains__,
        state.stacks,
    ):
        move_macro = MacroAction(state)
        move_macro.move_to_station(station)
        yield move_macro
        for action in get_valid_station_actions(move_macro.state):
            macro = MacroAction(state)
            macro.move_to_station(station)
            macro.append_action(action)
            yield macro
