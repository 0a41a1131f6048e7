"""Search heuristic for complete scenes: opens doors, follows routes and puts objects on surfaces."""

from collections.abc import Collection, Iterator
from itertools import islice

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import RequiredAction
from groundplan.logic.world import Achiever
from groundplan.worlds.virtualhome import routes
from groundplan.worlds.virtualhome.affordances import has_affordance
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.heuristic import VirtualHomeHeuristic, make_action
from groundplan.worlds.virtualhome.object_selection import rank_by_access_cost, rank_surfaces
from groundplan.worlds.virtualhome.physical_state import is_in_robot_room, is_seat, is_unpowered, is_vessel
from groundplan.worlds.virtualhome.preconditions import ROUTE_TO, make_fact
from groundplan.worlds.virtualhome.state import State

_MAX_SURFACES_PER_ACHIEVER = 3
_SAME_ROOM_RELATIONS = ("CLOSE", "FACING", "ON", "SITTING")


class PhysicalHeuristic(VirtualHomeHeuristic):
    """The heuristic for the physical rules. DROP is its last resort for everything but a seat."""

    def get_initial_state(self) -> State:
        """Return the conservative initial state.

        It tracks the simulator's state from the start if the goal depends on a room about which the simulator
        may disagree: that of a carried object, or that of a robot at a door.
        """
        state = super().get_initial_state()
        if self._depends_on_simulator_rooms():
            state.simulator_state = super().get_initial_state()
        return state

    def get_achievers(
        self, state: State, target: Fact | RequiredAction, in_use: Collection[str]
    ) -> Iterator[Achiever]:
        """Yield achievers in `state` for a fact, pseudo-predicate or required action, best first."""
        if isinstance(target, Fact) and target.positive and len(target.args) == 1:
            obj = state.graph.objects_by_name[target.args[0]]
            if target.predicate == ROUTE_TO:
                return self._iter_route_achievers(state, obj)
            if target.predicate == "ON" and is_unpowered(state, obj) and "ON" in state.get_object_states(obj):
                return iter([[make_action("PLUGIN", obj)]])
        return super().get_achievers(state, target, in_use)

    def _depends_on_simulator_rooms(self) -> bool:
        state, graph = self._initial, self._initial.graph
        subjects = {
            fact.args[0]
            for fact in self._goal.all_facts
            if fact.predicate == "INSIDE" and graph.objects_by_name[fact.args[1]].is_room
        }
        if subjects - {str(self._robot)}:
            return True
        verbs = (option.verb for required_action in self._goal.must_do for option in required_action.options)
        return (bool(subjects) or "WATCH" in verbs) and any(
            routes.is_door_closed(state, door) or str(door) in self._goal_objects
            for door in state.get_objects(graph.room_ids_by_door)
        )

    def _iter_route_achievers(self, state: State, target: SceneObject) -> Iterator[Achiever]:
        """Yield the steps that open each door on a route to `target`, room by room if a room is avoided."""
        room_ids = routes.get_approach_room_ids(state, target)
        avoided_ids = routes.get_avoided_room_ids(state)
        locked_ids = {
            door.id
            for door in state.get_objects(state.graph.room_ids_by_door)
            if routes.is_door_closed(state, door) and not self._can_open_door(door)
        }
        route = routes.find_route(state, room_ids, avoided_ids | locked_ids) or []
        steps: list[Action | Fact] = []
        for hop in route:
            if routes.is_door_closed(state, hop.door):
                steps.append(make_fact("OPEN", hop.door))
            if avoided_ids and hop is not route[-1]:
                steps.append(make_action(self._walk_verb, hop.room))
        if steps:
            yield steps

    def _can_open_door(self, door: SceneObject) -> bool:
        forbidden = make_fact("OPEN", door), make_fact("CLOSED", door, positive=False)
        return (
            has_affordance("OPEN", door)
            and str(door) not in self._goal.avoid_objects
            and not any(fact in self._goal.avoid_facts for fact in forbidden)
        )

    def _iter_relation_achievers(
        self, state: State, relation: str, source: SceneObject, target: SceneObject
    ) -> Iterator[Achiever]:
        if relation == "INSIDE" and self._robot not in (source, target) and source is not target:
            if target.is_room:
                yield from self._iter_delivery_achievers(state, source, target)
            elif self._is_to_be_poured(source, target):
                yield from self._iter_pour_achievers(state, source, target)
        yield from super()._iter_relation_achievers(state, relation, source, target)

    def _iter_robot_relation_achievers(
        self, state: State, relation: str, target: SceneObject
    ) -> Iterator[Achiever]:
        if relation in _SAME_ROOM_RELATIONS and has_affordance("GRAB", target):
            room = self._select_final_room(state)
            if room and state.get_room(target) is not room:
                for achiever in islice(super()._iter_robot_relation_achievers(state, relation, target), 2):
                    yield [make_fact("INSIDE", target, room), *achiever]
        yield from super()._iter_robot_relation_achievers(state, relation, target)
        if relation == "FACING" and has_affordance("GRAB", target):
            yield [self._make_holding_fact(target), make_action("TURNTO", target)]

    def _select_final_room(self, state: State) -> SceneObject | None:
        """Return the room in which the goal places the robot, or None if it names no location.

        A room or a fixture determines it. Otherwise, it is the room of the first movable object.
        """
        anchors = [
            self._goal_objects[fact.args[1]]
            for fact in self._goal.facts
            if fact.positive
            and fact.predicate in ("INSIDE", *_SAME_ROOM_RELATIONS)
            and fact.args[:-1] == (str(self._robot),)
        ]
        anchor = min(anchors, key=lambda obj: (not obj.is_room, has_affordance("GRAB", obj)), default=None)
        return anchor if anchor is None or anchor.is_room else state.get_room(anchor)

    def _iter_delivery_achievers(
        self, state: State, obj: SceneObject, room: SceneObject
    ) -> Iterator[Achiever]:
        """Yield achievers that put `obj` on a surface in `room`. A seat belongs on the floor instead."""
        if is_seat(obj):
            return
        surfaces = [other for other in self._rank_surfaces(state, obj) if state.get_room(other) is room]
        for surface in surfaces[:_MAX_SURFACES_PER_ACHIEVER]:
            # The simulator moves a carried object into a room only on the second walk there.
            yield [
                self._make_holding_fact(obj),
                make_fact("INSIDE", self._robot, room),
                make_action(self._walk_verb, surface),
                make_action("PUTBACK", obj, surface),
            ]

    def _is_to_be_poured(self, source: SceneObject, vessel: SceneObject) -> bool:
        pour = make_action("POUR", source, vessel)
        if not (has_affordance("POUR", source) and has_affordance("POUR", vessel, 1)):
            return False
        return (is_vessel(vessel) and not is_vessel(source)) or any(
            pour in required_action.options for required_action in self._goal.must_do
        )

    def _iter_pour_achievers(
        self, state: State, source: SceneObject, vessel: SceneObject
    ) -> Iterator[Achiever]:
        """Yield achievers that pour and then put `source` down without a walk, on which the simulator would
        empty `vessel`.
        """
        pour = make_action("POUR", source, vessel)
        yield [pour, self._make_holding_fact(source, positive=False)]
        if has_affordance("GRAB", vessel):
            surfaces = [
                state.graph.objects_by_name[fact.args[1]]
                for fact in self._goal.facts
                if fact.positive
                and fact.predicate == "ON"
                and fact.args[:-1] in ((str(source),), (str(vessel),))
            ]
            surfaces += [other for other in self._rank_surfaces(state, source) if other is not vessel]
            for surface in surfaces[:_MAX_SURFACES_PER_ACHIEVER]:
                yield [make_fact("ON", vessel, surface), pour, make_action("PUTBACK", source, surface)]
        yield [pour]

    def _iter_negated_relation_achievers(
        self, state: State, relation: str, source: SceneObject, target: SceneObject
    ) -> Iterator[Achiever]:
        if source is self._robot and relation in ("ON", "SITTING"):
            if state.get_posture():
                yield [make_action("STANDUP")]
            elif state.robot_room:
                yield [make_action(self._walk_verb, state.robot_room)]
            return
        if relation == "INSIDE" and target.is_room and source is not self._robot:
            for room in rank_by_access_cost(state, lambda obj: obj.is_room and obj is not target):
                yield from islice(self._iter_delivery_achievers(state, source, room), 1)
        yield from super()._iter_negated_relation_achievers(state, relation, source, target)

    def _iter_put_down_achievers(self, state: State, obj: SceneObject) -> Iterator[Achiever]:
        origin = state.origins.get(obj.id)
        if not is_seat(obj) and (origin is None or origin.relation == "CLOSE"):
            surfaces = [other for other in self._rank_surfaces(state, obj) if is_in_robot_room(state, other)]
            for surface in surfaces[:_MAX_SURFACES_PER_ACHIEVER]:
                yield [make_action("PUTBACK", obj, surface)]
        yield from super()._iter_put_down_achievers(state, obj)

    def _rank_surfaces(self, state: State, obj: SceneObject) -> list[SceneObject]:
        return [other for other in rank_surfaces(state, self._goal_objects) if other is not obj]
