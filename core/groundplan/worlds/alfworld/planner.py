"""Plans the next few actions: fetch objects whose location is known, otherwise search the receptacle with the
highest prior per step.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from groundplan.errors import NoPlan, format_unknown_name
from groundplan.logic.atoms import Action
from groundplan.worlds.alfworld.goals import GoalSpec
from groundplan.worlds.alfworld.household import (
    APPLIANCES,
    STATE_BY_VERB,
    get_location_prior,
    get_type_name,
    is_match,
)
from groundplan.worlds.alfworld.room import Room

# Prior factor for the goal receptacle: a task rarely asks to put an object where it already is.
_DESTINATION_PRIOR_FACTOR = 0.1


class Subplan(NamedTuple):
    """The `steps` for one visit to a receptacle, their estimated `cost`, and whether the visit is a
    search.
    """

    steps: list[Action]
    cost: float
    is_search: bool = False


class ExplorationPlanner:
    """Chooses the next subplan for `goal_specs` in the partially known `room`."""

    def __init__(
        self, room: Room, goal_specs: Sequence[GoalSpec], excluded_actions: Collection[Action] = ()
    ) -> None:
        """Compute the unsatisfied goals.

        A subplan with one of `excluded_actions` is chosen only if no other exists.
        """
        self._room = room
        self._excluded_actions = excluded_actions
        self._assigned_objects: set[str] = set()
        self._unsatisfied_goals: list[tuple[GoalSpec, str | None]] = []
        # Of two goals for the same type, the more constrained one is assigned objects first.
        for goal_spec in sorted(
            goal_specs, key=lambda goal_spec: (goal_spec.is_held, -len(goal_spec.states))
        ):
            must_wait_for_hand = goal_spec.is_held and self._unsatisfied_goals
            receptacle, objects = (
                (None, []) if must_wait_for_hand else self._find_satisfying_objects(goal_spec)
            )
            self._assigned_objects.update(objects[: goal_spec.count])
            if len(objects) < goal_spec.count:
                self._unsatisfied_goals.append((goal_spec, receptacle if objects else None))

    @property
    def is_done(self) -> bool:
        """Whether all goals are satisfied."""
        return not self._unsatisfied_goals

    def select_subplan(self) -> Subplan:
        """Return the best subplan for an unsatisfied goal.

        Raises NoPlan if the room lacks a required receptacle or object.
        """
        for goal_spec, _ in self._unsatisfied_goals:
            self._check_feasibility(goal_spec)
        held, is_last = self._room.held, len(self._unsatisfied_goals) == 1
        active_goals = [
            (goal_spec, receptacle)
            for goal_spec, receptacle in self._unsatisfied_goals
            if is_last or not goal_spec.is_held
        ]
        if held is None:
            options = [subplan for goal_spec, _ in active_goals for subplan in self._plan_fetches(goal_spec)]
        elif matching_goals := [
            (w, receptacle)
            for w, receptacle in active_goals
            if is_match(held, w.object_type) and held not in self._assigned_objects
        ]:
            options = self._plan_deliveries(held, *matching_goals[0])
        else:
            options = [
                self._plan_put(held, name, get_location_prior(held, name)) for name in self._room.receptacles
            ]
        if not options:
            missing = active_goals[0][0].lamp_type if held else active_goals[0][0].object_type
            raise NoPlan(f"every place has been searched, and the task needs one more {missing}", goals=[])
        return min(options, key=lambda e: (self._has_excluded_action(e), e.is_search, e.cost, e.steps))

    def _has_excluded_action(self, subplan: Subplan) -> bool:
        return any(step in self._excluded_actions for step in subplan.steps)

    def _find_satisfying_objects(self, goal_spec: GoalSpec) -> tuple[str | None, list[str]]:
        """Return the receptacle that holds the most objects satisfying `goal_spec` (None if the goal has no
        receptacle), and those objects.
        """
        room = self._room

        def filter_matching_objects(objects: Iterable[str]) -> list[str]:
            same_type = (
                object_name
                for object_name in objects
                if is_match(object_name, goal_spec.object_type) and object_name not in self._assigned_objects
            )
            return sorted(
                object_name
                for object_name in same_type
                if goal_spec.states <= room.get_object_states(object_name)
            )

        if goal_spec.receptacle_type:
            matches_by_receptacle = [
                (name, filter_matching_objects(room.receptacles[name].objects))
                for name in self._find_receptacles(goal_spec.receptacle_type)
            ]
            return max(matches_by_receptacle, key=lambda entry: len(entry[1]), default=(None, []))
        if not goal_spec.is_held:
            return None, filter_matching_objects(room.states)
        lit_lamps = (lamp for lamp in room.get_reachable_objects() if "ON" in room.get_object_states(lamp))
        is_lit = not goal_spec.lamp_type or any(is_match(lamp, goal_spec.lamp_type) for lamp in lit_lamps)
        return None, filter_matching_objects([room.held] if room.held and is_lit else [])

    def _check_feasibility(self, goal_spec: GoalSpec) -> None:
        if goal_spec.receptacle_type and not self._find_receptacles(goal_spec.receptacle_type):
            type_names = {
                name if " " in goal_spec.receptacle_type else get_type_name(name)
                for name in self._room.receptacles
            }
            raise NoPlan(
                format_unknown_name("place", goal_spec.receptacle_type.partition("|")[0], type_names),
                goals=[],
            )
        for verb, state in STATE_BY_VERB.items():
            if state in goal_spec.states and not self._find_receptacles(*APPLIANCES[verb]):
                raise NoPlan(f"the room has no {APPLIANCES[verb][0]} to {verb.lower()} with", goals=[])

    def _plan_fetches(self, goal_spec: GoalSpec) -> list[Subplan]:
        fetch_subplans = [
            self._plan_visit(name, Action("TAKE", (object_name, name)), should_open=True)
            for object_name, name in self._locate_objects(goal_spec.object_type)
            if object_name not in self._assigned_objects
        ]
        return fetch_subplans + self._plan_searches(
            goal_spec.object_type, None if goal_spec.states else goal_spec.receptacle_type
        )

    def _plan_deliveries(
        self, object_name: str, goal_spec: GoalSpec, chosen_receptacle: str | None
    ) -> list[Subplan]:
        room = self._room
        appliance_subplans = [
            self._plan_visit(name, Action(verb, (object_name, name)))
            for verb, state in STATE_BY_VERB.items()
            if state in goal_spec.states - room.get_object_states(object_name)
            for name in self._find_receptacles(*APPLIANCES[verb])
        ]
        if appliance_subplans:
            return appliance_subplans
        if goal_spec.receptacle_type:
            return [
                self._plan_put(object_name, name)
                for name in (
                    [chosen_receptacle]
                    if chosen_receptacle
                    else self._find_receptacles(goal_spec.receptacle_type)
                )
            ]
        assert goal_spec.lamp_type, (
            "a held object with no remaining requirement is already assigned to a goal"
        )
        lamp_subplans = [
            self._plan_visit(name, None if "ON" in room.get_object_states(lamp) else Action("USE", (lamp,)))
            for lamp, name in self._locate_objects(goal_spec.lamp_type)
        ]
        return lamp_subplans + self._plan_searches(goal_spec.lamp_type)

    def _plan_searches(self, type_name: str, destination: str | None = None) -> list[Subplan]:
        subplans, destinations = [], self._find_receptacles(destination or "")
        for name, receptacle in self._room.receptacles.items():
            if not receptacle.is_searched:
                steps, cost, _ = self._plan_visit(name, None, should_open=True)
                is_destination = name in destinations
                prior = get_location_prior(type_name, name) * (
                    _DESTINATION_PRIOR_FACTOR if is_destination else 1
                )
                subplans.append(Subplan(steps or [Action("EXAMINE", (name,))], max(cost, 1) / prior, True))
        return subplans

    def _plan_put(self, object_name: str, name: str, prior: float = 1.0) -> Subplan:
        steps, cost, _ = self._plan_visit(name, Action("PUT", (object_name, name)), should_open=True)
        return Subplan(steps, cost / min(prior, 1.0))

    def _plan_visit(self, name: str, final_action: Action | None, *, should_open: bool = False) -> Subplan:
        receptacle, is_near = self._room.receptacles[name], name in self._room.reachable
        steps = [] if is_near else [Action("GOTO", (name,))]
        steps += [Action("OPEN", (name,))] if should_open and receptacle.is_closed else []
        steps += [final_action] if final_action else []
        may_need_opening = should_open and not receptacle.is_closed and self._room.can_be_closed(name)
        return Subplan(steps, len(steps) + may_need_opening)

    def _find_receptacles(self, *type_names: str) -> list[str]:
        """Return the receptacles of the first type in `type_names` that the room has."""
        options = (option for type_name in type_names for option in type_name.split("|"))
        matches = ([name for name in self._room.receptacles if is_match(name, option)] for option in options)
        return next(filter(None, matches), [])

    def _locate_objects(self, type_name: str) -> list[tuple[str, str]]:
        receptacles = self._room.receptacles.items()
        return [
            (object_name, name)
            for name, receptacle in receptacles
            for object_name in receptacle.objects
            if is_match(object_name, type_name)
        ]
