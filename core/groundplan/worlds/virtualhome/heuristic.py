"""Search heuristic for VirtualHome: proposes achievers for each subgoal.

The rules check their preconditions.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, zip_longest
from typing import TypeVar

from msgspec.structs import replace

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import Goal, RequiredAction
from groundplan.logic.world import Achiever
from groundplan.worlds.virtualhome import object_selection, preconditions
from groundplan.worlds.virtualhome.affordances import VERB_SIGNATURES, has_affordance
from groundplan.worlds.virtualhome.agenda import build_agenda
from groundplan.worlds.virtualhome.effects import CLEANING_VERBS, NAVIGATION_VERBS
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.preconditions import make_fact
from groundplan.worlds.virtualhome.rules import STATE_BY_TOGGLE_VERB
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE

W = TypeVar("W", bound=Achiever)

VERB_FOR_STATE = {state: verb for verb, state in STATE_BY_TOGGLE_VERB.items()}
_VERB_FOR_POSTURE = {"SITTING": "SIT", "LYING": "LIE"}
_VERB_FOR_PLACEMENT = {"ON": "PUTBACK", "INSIDE": "PUTIN"}


def make_action(verb: str, *objects: SceneObject) -> Action:
    """Return the action `verb(objects)`."""
    return Action(verb, tuple(map(str, objects)))


def _interleave_achievers(*options: Iterable[W]) -> Iterator[W]:
    """Yield the achievers of `options` round-robin: the first of each, then the second of each, and so on."""
    return (achiever for achievers in zip_longest(*options) for achiever in achievers if achiever)


class VirtualHomeHeuristic:
    """Orders the subgoals of `goal` and proposes their achievers, for a search that starts in `initial`."""

    def __init__(self, initial: State, goal: Goal) -> None:
        self._initial = initial
        self._goal = goal
        self._robot = initial.robot
        names = [
            name
            for required_action in goal.must_do
            for option in required_action.options
            for name in option.args
        ]
        names += [name for goal_fact in goal.facts for name in goal_fact.args]
        self._goal_objects = {name: initial.graph.objects_by_name[name] for name in names}
        self._walk_verb = self._select_allowed_verb(NAVIGATION_VERBS)

    def get_initial_state(self) -> State:
        """Return the initial state with `is_conservative` set."""
        return replace(self._initial, is_conservative=True)

    def order_goals(self) -> list[Fact | RequiredAction]:
        """Return the goal's facts and required actions in the order in which to achieve them."""
        return build_agenda(self._initial.graph, self._goal)

    def get_achievers(
        self, state: State, target: Fact | RequiredAction, in_use: Collection[str]
    ) -> Iterator[Achiever]:
        """Yield achievers in `state` for a fact, pseudo-predicate or required action, best first."""
        if isinstance(target, RequiredAction):
            return self._iter_required_action_achievers(state, target)
        objects = [state.graph.objects_by_name[name] for name in target.args]
        if len(objects) == 2:
            iter_achievers = (
                self._iter_relation_achievers if target.positive else self._iter_negated_relation_achievers
            )
            return iter_achievers(state, target.predicate, *objects)
        if target.predicate in _VERB_FOR_POSTURE:
            return self._iter_posture_achievers(state, target)
        if target.predicate in OPPOSITE:
            return self._iter_object_state_achievers(
                objects[0], target.predicate if target.positive else OPPOSITE[target.predicate]
            )
        return self._iter_pseudo_predicate_achievers(state, target.predicate, objects, in_use)

    def _select_allowed_verb(self, verbs: tuple[str, ...]) -> str:
        """Return the first allowed verb of the equivalent `verbs`.

        Trying the others would only repeat the search.
        """
        return next(filter(self._goal.is_verb_allowed, verbs), verbs[0])

    def _make_holding_fact(self, obj: SceneObject, *, positive: bool = True) -> Fact:
        return make_fact("HOLDS", self._robot, obj, positive=positive)

    def _iter_required_action_achievers(
        self, state: State, required_action: RequiredAction
    ) -> Iterator[Achiever]:
        # Prefer verbs with argument constraints, which are more specific: WATCH before LOOKAT.
        options = sorted(required_action.options, key=lambda option: not any(VERB_SIGNATURES[option.verb]))
        grounded = [([option] for option in options if len(option.args) == len(VERB_SIGNATURES[option.verb]))]
        ungrounded = [
            self._iter_groundings(state, o.verb)
            for o in options
            if len(o.args) < len(VERB_SIGNATURES[o.verb])
        ]
        for (action,) in _interleave_achievers(*grounded, *ungrounded):
            # A toggle needs its opposite state to be known: only a device known to be ON can be switched off.
            setup_facts = (
                [Fact(OPPOSITE[STATE_BY_TOGGLE_VERB[action.verb]], action.args)]
                if action.verb in STATE_BY_TOGGLE_VERB
                else []
            )
            yield [*setup_facts, action]

    def _iter_groundings(self, state: State, verb: str) -> Iterator[list[Action]]:
        for first in object_selection.iter_argument_candidates(state, verb, 0, self._rank_goal_objects(verb)):
            if len(VERB_SIGNATURES[verb]) == 1:
                yield [make_action(verb, first)]
            else:
                seconds = object_selection.iter_argument_candidates(
                    state, verb, 1, self._goal_objects.values()
                )
                yield from ([make_action(verb, first, second)] for second in seconds if second is not first)

    def _rank_goal_objects(self, verb: str) -> list[SceneObject]:
        """Return the goal's objects: first those to be faced, if `verb` is a looking verb, or else those to
        be held.
        """
        predicate = "FACING" if verb in ("WATCH", "LOOKAT", "POINTAT") else "HOLDS"
        preferred = {goal.args[-1] for goal in self._goal.facts if goal.predicate.startswith(predicate)}
        return sorted(self._goal_objects.values(), key=lambda obj: str(obj) not in preferred)

    def _iter_object_state_achievers(self, obj: SceneObject, object_state: str) -> Iterator[Achiever]:
        if object_state != "DIRTY":
            yield [
                make_action(
                    self._select_allowed_verb(CLEANING_VERBS)
                    if object_state == "CLEAN"
                    else VERB_FOR_STATE[object_state],
                    obj,
                )
            ]

    def _iter_posture_achievers(self, state: State, pose: Fact) -> Iterator[Achiever]:
        if pose.args != (str(self._robot),):
            return
        if pose.positive:
            verb = _VERB_FOR_POSTURE[pose.predicate]
            yield from _interleave_achievers(
                self._iter_groundings(state, verb), self._iter_portable_seat_achievers(state, verb)
            )
        else:
            yield [make_action("STANDUP")]

    def _iter_portable_seat_achievers(self, state: State, verb: str) -> Iterator[Achiever]:
        """Yield achievers that carry a seat to the robot's goal location, for locations that have no seat."""
        robot = str(self._robot)
        location_facts = [
            f
            for f in self._goal.facts
            if f.positive and f.predicate in ("INSIDE", "CLOSE") and robot in f.args
        ]
        seats = (
            object_selection.rank_by_access_cost(
                state, lambda seat: has_affordance(verb, seat) and has_affordance("GRAB", seat)
            )
            if location_facts
            else []
        )
        for seat in seats:
            yield [
                self._make_holding_fact(seat),
                *location_facts,
                make_action(self._select_allowed_verb(("DROP", "RELEASE")), seat),
                make_action(verb, seat),
            ]

    def _iter_pseudo_predicate_achievers(
        self, state: State, predicate: str, objects: list[SceneObject], in_use: Collection[str]
    ) -> Iterator[Achiever]:
        reserved = {*in_use, *self._goal_objects}
        match predicate:
            case preconditions.WITHIN_REACH:
                # Body parts become reachable after a walk to any object.
                if "BODY_PART" in objects[0].properties:
                    yield from (
                        [make_action(self._walk_verb, location)]
                        for location in object_selection.rank_washing_locations(state)[:1]
                    )
                yield [make_action(self._walk_verb, objects[0])]
                if state.get_room(objects[0]) is None:
                    neighbours = state.on.get_targets(objects[0].id) + state.close.get_sources(objects[0].id)
                    yield from (
                        [make_action(self._walk_verb, other)] for other in state.get_objects(neighbours)
                    )
            case preconditions.FREE_HAND:
                candidates = sorted(
                    state.get_held_objects(), key=lambda obj: (str(obj) in in_use, str(obj) in reserved)
                )
                yield from _interleave_achievers(
                    *(self._iter_put_down_achievers(state, obj) for obj in candidates)
                )
            case preconditions.SOMETHING_IN_HAND:
                yield from (
                    [self._make_holding_fact(cloth)]
                    for cloth in object_selection.rank_cloths(state, reserved)
                )
            case preconditions.KNIFE_IN_HAND:
                yield from (
                    [self._make_holding_fact(k)]
                    for k in object_selection.rank_by_access_cost(state, preconditions.is_knife)
                )
            case preconditions.RESTING:
                yield from _interleave_achievers(
                    self._iter_groundings(state, "LIE"), self._iter_groundings(state, "SIT")
                )
            case preconditions.SPACE_ON:
                candidates = sorted(
                    state.get_objects(state.on.get_sources(objects[0].id)),
                    key=lambda obj: str(obj) in reserved,
                )
                yield from ([make_fact("ON", obj, *objects, positive=False)] for obj in candidates)
            case preconditions.FOOD_ON if not objects[0].properties.isdisjoint(("SURFACES", "RECIPIENT")):
                yield from (
                    [make_fact("ON", food, *objects)]
                    for food in object_selection.iter_argument_candidates(state, "EAT", 0, [])
                )

    def _iter_relation_achievers(
        self, state: State, relation: str, source: SceneObject, target: SceneObject
    ) -> Iterator[Achiever]:
        robot = self._robot
        if source is robot:
            yield from self._iter_robot_relation_achievers(state, relation, target)
        elif target is robot:
            if relation == "CLOSE":
                yield from self._iter_robot_relation_achievers(state, relation, source)
            elif relation == "ON":
                yield [make_action("PUTON", source)]
        elif source is target:
            return
        elif relation == "INSIDE" and target.is_room:
            release = make_action(self._select_allowed_verb(("DROP", "RELEASE")), source)
            yield [self._make_holding_fact(source), make_fact("INSIDE", robot, target), release]
            yield [
                self._make_holding_fact(source),
                make_fact("INSIDE", robot, target),
                make_action(self._walk_verb, target),
            ]
        elif relation == "CLOSE":
            yield from ([make_action(verb, source, target)] for verb in _VERB_FOR_PLACEMENT.values())
            yield from ([make_action(verb, target, source)] for verb in _VERB_FOR_PLACEMENT.values())
        elif relation in _VERB_FOR_PLACEMENT:
            put = [make_action(_VERB_FOR_PLACEMENT[relation], source, target)]
            pour = make_action("POUR", source, target)
            pours: list[Achiever] = []
            if relation == "INSIDE" and has_affordance("POUR", source) and has_affordance("POUR", target, 1):
                # A poured object stays in the hand, and the next walk would remove its INSIDE edge.
                pours = [
                    [pour, self._make_holding_fact(source, positive=False)],
                    [pour, make_action("DROP", source)],
                    [pour],
                ]
            is_to_be_poured = source.class_name == "water" or any(
                pour in d.options for d in self._goal.must_do
            )
            yield from [*pours, put] if is_to_be_poured else [put, *pours]

    def _iter_robot_relation_achievers(
        self, state: State, relation: str, target: SceneObject
    ) -> Iterator[Achiever]:
        match relation:
            case "HOLDS":
                yield [make_action("GRAB", target)]
                if make_fact("HOLDS_RH", self._robot, target) in self._goal.avoid_facts:
                    yield from self._iter_hand_achievers(state, "HOLDS_LH", target)
            case "HOLDS_RH" | "HOLDS_LH":
                yield from self._iter_hand_achievers(state, relation, target)
            case "INSIDE" if target.is_room:
                yield [make_action(self._walk_verb, target)]
                yield from self._iter_goal_object_walks(state, state.inside.get_sources(target.id))
                fixtures = object_selection.rank_by_access_cost(
                    state, lambda obj: state.get_room(obj) is target
                )
                yield from ([make_action(self._walk_verb, obj)] for obj in fixtures if obj is not self._robot)
            case "CLOSE":
                if state.is_near(target):
                    # FIND keeps other CLOSE edges, and works while seated.
                    yield [make_action("FIND", target)]
                yield [make_action(self._walk_verb, target)]
                neighbors = state.on.get_sources(target.id) + state.inside.get_sources(target.id)
                yield from self._iter_goal_object_walks(
                    state, neighbors + [container.id for container in state.get_containers(target)]
                )
                yield [self._make_holding_fact(target)]  # A carried object stays CLOSE.
            case "ON":
                lying = make_fact("LYING", self._robot) in self._goal.facts
                yield from (
                    [make_action(verb, target)] for verb in (("LIE", "SIT") if lying else ("SIT", "LIE"))
                )
            case "SITTING":
                yield [make_action("SIT", target)]
            case "FACING":
                yield [make_action("TURNTO", target)]
                seats = [
                    seat
                    for seat in state.get_objects(state.facing.get_sources(target.id))
                    if has_affordance("SIT", seat)
                ]
                yield from ([make_action("SIT", seat)] for seat in seats)

    def _iter_goal_object_walks(self, state: State, ids: list[int]) -> Iterator[Achiever]:
        """Yield a walk to each goal object among `ids`, because one walk may achieve two goal facts."""
        named = [
            obj for obj in state.get_objects(ids) if str(obj) in self._goal_objects and obj is not self._robot
        ]
        return ([make_action(self._walk_verb, obj)] for obj in named)

    def _iter_hand_achievers(self, state: State, hand: str, obj: SceneObject) -> Iterator[Achiever]:
        blocking_objects = state.get_objects(state.get_relation(hand).get_targets(self._robot.id)) + [
            obj
        ] * state.is_held(obj)
        cleared = [self._make_holding_fact(other, positive=False) for other in blocking_objects]
        right = state.right_hand.get_targets(self._robot.id)
        if hand == "HOLDS_RH" or (right and obj.id not in right) or not has_affordance("GRAB", obj):
            yield [*cleared, make_action("GRAB", obj)]
            return
        # GRAB uses the right hand whenever it is free, so another object must occupy it first.
        for filler in object_selection.rank_grabbable_objects(state, self._goal_objects):
            if filler is not obj:
                yield [*cleared, make_action("GRAB", filler), make_action("GRAB", obj)]

    def _iter_negated_relation_achievers(
        self, state: State, relation: str, source: SceneObject, target: SceneObject
    ) -> Iterator[Achiever]:
        robot = self._robot
        if relation in ("HOLDS", *HANDS):
            yield from (
                self._iter_put_down_achievers(state, target)
                if source is robot
                else [[make_action("GRAB", target)]]
            )
        elif relation == "ON" and target is robot:
            yield from ([make_action(verb, source)] for verb in ("PUTOFF", "GRAB"))
        elif relation != "ON" and robot in (source, target):
            if state.is_held(other := target if source is robot else source) and relation == "CLOSE":
                yield [
                    self._make_holding_fact(other, positive=False),
                    make_action(self._walk_verb, state.get_room(robot) or other),
                ]
            rooms = object_selection.rank_by_access_cost(state, lambda obj: obj.is_room)
            yield from (
                [make_action(self._walk_verb, room)]
                for room in sorted(rooms, key=lambda r: r is not state.get_room(robot))
            )
            if relation == "FACING":
                yield from ([make_action("TURNTO", room)] for room in rooms)
        elif target.is_room:
            for room in object_selection.rank_by_access_cost(
                state, lambda obj: obj.is_room and obj is not target
            ):
                yield [
                    self._make_holding_fact(source),
                    make_action(self._walk_verb, room),
                    make_action(self._walk_verb, room),
                ]
        else:
            for obj in (source, target):
                # GRAB removes the object's edges except FACING, which a walk removes.
                yield [self._make_holding_fact(obj, positive=False), make_action("GRAB", obj)]
                if relation == "FACING":
                    yield [self._make_holding_fact(obj), make_action(self._walk_verb, obj)]

    def _iter_put_down_achievers(self, state: State, obj: SceneObject) -> Iterator[Achiever]:
        """Yield achievers that release `obj`: return it to its origin, else put it on a surface, else drop
        it.
        """
        release = [make_action(self._select_allowed_verb(("DROP", "RELEASE")), obj)]
        relation, anchor = state.origins.get(obj.id, ("CLOSE", 0))
        if relation in _VERB_FOR_PLACEMENT:
            origin = state.graph.objects[anchor]
            if origin is not self._robot:
                yield [make_action(_VERB_FOR_PLACEMENT[relation], obj, origin)]
                if not self._goal.is_verb_allowed(_VERB_FOR_PLACEMENT[relation]):
                    yield [make_fact("CLOSE", self._robot, origin), make_action("PUTOBJBACK", obj)]
        elif not self._initial.is_held(obj) and (room := self._initial.get_room(obj)):
            yield [make_fact("INSIDE", self._robot, room), *release]  # It had no initial support.
        surfaces = (
            other for other in object_selection.rank_surfaces(state, self._goal_objects) if other is not obj
        )
        yield from chain(([make_action("PUTBACK", obj, surface)] for surface in surfaces), [release])
