"""Heuristic for the search: the remaining stages of a grounded goal and an estimate of their step count."""

from groundplan.worlds.robotouille.grounded_goal import RESULT_PREDICATES, GroundedGoal
from groundplan.worlds.robotouille.rules import STATION_PREDICATES
from groundplan.worlds.robotouille.state import State
from groundplan.worlds.robotouille.timers import REQUIRED_CUTS, is_running

PLACE, ADD, POUR = "home", "add-to", "fill-bowl"
DEAD_END_COST = 10_000
_TRANSPORT_COST = 4
"""Move to the object, pick it up, move to the destination, and place it."""


class CostEstimator:
    """Computes the remaining stages and `estimated_steps` from `state` to `grounded_goal`.

    An estimate of `DEAD_END_COST` or more marks a dead end.
    """

    def __init__(self, state: State, grounded_goal: GroundedGoal) -> None:
        self.state, self.grounded_goal = state, grounded_goal
        self.station_by_object = {obj: station for station, stack in state.stacks.items() for obj in stack}
        self.running_timers = {
            timer.object_name: timer for timer in state.timers if timer.station and is_running(state, timer)
        }
        self.remaining_stages: dict[str, list[str]] = {}
        """For each unfinished object: its processing verbs, optionally followed by PLACE, ADD or POUR."""
        self.pots: dict[str, str] = {}
        """The pot assigned to each meal."""
        self.blocking_objects: dict[str, None] = {}
        self.ready_stations: set[str] = set()
        """The goal stations from which no object must be removed."""
        self.required_appliances: set[str] = set()
        self.estimated_steps = 0
        self.unstarted_timer_count = 0
        """The number of timers still to start. Each may add waiting time."""
        self._add_processing_stages()
        self._add_soup_stages()
        self._add_placement_stages()
        self._estimate_total_steps()

    def is_on_appliance(self, obj: str, verb: str) -> bool:
        """Return whether `obj` is directly on a station that supports `verb`."""
        station = self.station_by_object.get(obj, "")
        return (STATION_PREDICATES.get(verb), station) in self.state.nonspatial_atoms and self.state.stacks[
            station
        ][0] == obj

    def is_in_progress(self, obj: str) -> bool:
        """Return whether the timer of the next stage of `obj` is running."""
        return (
            obj in self.running_timers
            and [self.running_timers[obj].verb] == self.remaining_stages.get(obj, [])[:1]
        )

    def can_place_at_goal(self, obj: str) -> bool:
        """Return whether `obj` can be put in its final position now."""
        goal_station = self.grounded_goal.goal_stations[obj]
        return goal_station in self.ready_stations and self.grounded_goal.is_final_placement(
            obj, goal_station, self.state.stacks[goal_station]
        )

    def _add_processing_stages(self) -> None:
        true_atoms = self.state.nonspatial_atoms
        for item, verbs in self.grounded_goal.processing_verbs.items():
            if remaining := [verb for verb in verbs if (RESULT_PREDICATES[verb], item) not in true_atoms]:
                self.remaining_stages[item] = remaining
        for item, meal in self.grounded_goal.meal_by_item.items():
            if ("addedto", item, meal) not in true_atoms:
                self.remaining_stages.setdefault(item, []).append(ADD)

    def _add_soup_stages(self) -> None:
        if not self.grounded_goal.soups:
            return
        state, true_atoms = self.state, self.state.nonspatial_atoms
        containers = state.get_objects_by_type("container")
        empty = [
            pot
            for pot in containers
            if ("ispot", pot) in true_atoms and ("container_empty", pot) in true_atoms
        ]
        empty.sort(
            key=lambda pot: (
                pot not in self.running_timers,
                not self.is_on_appliance(pot, "fill-pot"),
                pot != state.held_object,
            )
        )
        # The simulator numbers water objects in creation order.
        for meal in sorted(self.grounded_goal.soups, key=lambda meal: (len(meal), meal)):
            soup = self.grounded_goal.soups[meal]
            stages = ["boil-water"] if soup.must_boil and ("isboiling", meal) not in true_atoms else []
            pot = next((name for name in containers if ("in", meal, name) in true_atoms), "")
            if not pot:
                stages.insert(0, "fill-pot")
                pot = soup.container if soup.container in empty else empty[0] if empty else ""
                empty = [other for other in empty if other != pot]
            if soup.container and soup.container != pot:
                stages.append(POUR)
                self.estimated_steps += DEAD_END_COST * (
                    ("container_empty", soup.container) not in true_atoms
                )
            if not pot:
                self.estimated_steps += (_TRANSPORT_COST + 2) * len(stages)
            elif ("ispot", pot) not in true_atoms:
                self.estimated_steps += DEAD_END_COST * bool(
                    stages or any(item in self.remaining_stages for item in soup.items)
                )
            else:
                self.pots[meal] = pot
                if stages:
                    self.remaining_stages[pot] = stages

    def _add_placement_stages(self) -> None:
        grounded_goal = self.grounded_goal
        for station, members in grounded_goal.objects_by_station.items():
            stack, height = self.state.stacks[station], 0
            while height < len(stack) and stack[height] not in self.remaining_stages:
                if not grounded_goal.is_final_placement(stack[height], station, stack[:height]):
                    break
                height += 1
            missing = [obj for obj in members if obj not in stack[:height]]
            for obj in missing:
                self.remaining_stages.setdefault(obj, []).append(PLACE)
            if height == len(stack):
                self.ready_stations.add(station)
            elif missing or station in grounded_goal.must_be_clear:
                self.blocking_objects.update(dict.fromkeys(stack[height:]))

    def _estimate_total_steps(self) -> None:
        state = self.state
        for obj, stages in self.remaining_stages.items():
            self.estimated_steps += self._estimate_object_steps(obj, stages)
        for obj in (*self.remaining_stages, *self.grounded_goal.must_be_clear):
            if (
                obj in self.station_by_object
                and (stack := state.stacks[self.station_by_object[obj]])[-1] != obj
            ):
                self.blocking_objects.update(dict.fromkeys(stack[stack.index(obj) + 1 :]))
        for appliance in sorted(self.required_appliances):
            stacks = [
                stack
                for station, stack in state.stacks.items()
                if (appliance, station) in state.nonspatial_atoms
            ]
            if not stacks:
                self.estimated_steps += DEAD_END_COST
            elif all(stacks):
                easiest = min(
                    stacks, key=lambda stack: sum(obj not in self.remaining_stages for obj in stack)
                )
                self.blocking_objects.update(dict.fromkeys(easiest))
                if appliance == STATION_PREDICATES["fill-pot"]:
                    self.estimated_steps += _TRANSPORT_COST * sum(map(self._is_waiting_for_water, easiest))
        self.estimated_steps += _TRANSPORT_COST * sum(
            obj not in self.remaining_stages for obj in self.blocking_objects
        )
        if state.held_object:
            self.estimated_steps += 2 * bool(
                self.estimated_steps and state.held_object not in self.remaining_stages
            )
        elif (stack := state.stacks[state.robot_station]) and self._can_advance_object(stack[-1]):
            self.estimated_steps -= 1

    def _is_waiting_for_water(self, obj: str) -> bool:
        return (
            self.remaining_stages.get(obj) == [ADD]
            and self.grounded_goal.meal_by_item[obj] not in self.state.types
        )

    def _can_advance_object(self, obj: str) -> bool:
        if obj not in self.remaining_stages:
            return obj in self.blocking_objects
        return not self.is_in_progress(obj) and (
            self.remaining_stages[obj][0] != PLACE or self.can_place_at_goal(obj)
        )

    def _estimate_object_steps(self, obj: str, stages: list[str]) -> int:
        steps, previous = 0, ""
        for stage in stages:
            if not previous and self.is_in_progress(obj):
                previous = stage
                continue
            if not previous and self.is_on_appliance(obj, stage):
                steps += 1
            else:
                steps += _TRANSPORT_COST - (previous == "cut")
                if stage in STATION_PREDICATES:
                    self.required_appliances.add(STATION_PREDICATES[stage])
            if stage == "cut":
                steps += REQUIRED_CUTS - sum(
                    t.progress for t in self.state.timers if t.object_name == obj and t.verb == stage
                )
            elif stage in STATION_PREDICATES:
                steps += 1
                self.unstarted_timer_count += 1
            previous = stage
        if obj == self.state.held_object:
            steps -= 2
        elif obj not in self.station_by_object:
            return DEAD_END_COST
        return steps + (_TRANSPORT_COST if stages[0] == PLACE and self._needs_temporary_move(obj) else 0)

    def _needs_temporary_move(self, obj: str) -> bool:
        """Return whether `obj` is held too early, is misplaced on its goal station, or is on an object that
        must be placed first.
        """
        if obj not in self.station_by_object:
            return not self.can_place_at_goal(obj)
        goal_stations, ranks, stack = (
            self.grounded_goal.goal_stations,
            self.grounded_goal.ranks,
            self.state.stacks[self.station_by_object[obj]],
        )
        below = stack[: stack.index(obj)]
        return self.station_by_object[obj] == goal_stations[obj] or any(
            goal_stations.get(other) == goal_stations[obj] and ranks[other] < ranks[obj] for other in below
        )
