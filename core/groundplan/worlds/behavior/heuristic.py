"""Search heuristic for BEHAVIOR: proposes achievers for each goal. The rules check their preconditions."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import Goal, RequiredAction
from groundplan.logic.world import Achiever
from groundplan.worlds.behavior import rules
from groundplan.worlds.behavior.manipulation import ManipulationAchievers
from groundplan.worlds.behavior.placement import GoalLayout
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import (
    ARITY,
    DIRT_STATES,
    EFFECT_BY_VERB,
    HAND_VERBS,
    HOLDING_PREDICATES,
    PROPERTY_FOR_STATE,
    VERBS,
)

_VERB_BY_EFFECT = {result: verb for verb, result in EFFECT_BY_VERB.items()}
_DIRT_BY_PRECONDITION = {precondition: dirt for dirt, precondition in rules.CLEANING_PRECONDITIONS.items()}
_CLEANER_PROPERTIES = {"detergent", "cleaning_tool", "soakable"}
_HOB_TYPES = ("stove", "grill")
_PAN_TYPES = ("frying_pan", "saucepan", "saucepot", "stockpot", "wok", "griddle")
_MAX_CANDIDATES = 4


def _make_holding_fact(tool: str) -> Fact:
    return Fact("holding", (tool,))


class BehaviorHeuristic:
    """Orders the conditions of `goal` and generates their achievers, for a search from the
    `initial` state.
    """

    def __init__(self, initial: State, goal: Goal) -> None:
        self._initial = initial
        self._goal = goal
        self._objects = initial.objects
        self._layout = GoalLayout(initial, goal)
        self._manipulation = ManipulationAchievers(initial, goal, self._layout)

    def get_initial_state(self) -> State:
        """Return the state from which the search starts."""
        return self._initial

    def order_goals(self) -> list[Fact | RequiredAction]:
        """Return the goals in the order in which to achieve them.

        Required actions come first, since they may undo any fact.
        """
        return [*self._goal.must_do, *self._layout.order_goal_facts()]

    def get_achievers(
        self, state: State, target: Fact | RequiredAction, in_use: Collection[str]
    ) -> Iterable[Achiever]:
        """Return achievers of `target` in `state`, preferred ones first.

        `target` is a fact, a disjunctive precondition or a required action.
        """
        if isinstance(target, RequiredAction):
            return self._get_required_action_achievers(state, target)
        predicate, args, positive = target
        if predicate not in ARITY:
            return self._get_precondition_achievers(state, predicate, args)
        if halves := state.get_halves(args[0]):
            return [[Fact(predicate, (half, *args[1:]), positive) for half in halves]]
        if len(args) == 2:
            return self._manipulation.get_relation_achievers(state, target)
        if predicate in HOLDING_PREDICATES:
            return self._manipulation.get_holding_achievers(state, target)
        if predicate in DIRT_STATES:
            return () if positive else self._get_cleaning_achievers(state, predicate, args[0])
        verb = _VERB_BY_EFFECT.get((predicate, positive))
        return [self._build_action_achiever(Action(verb, args))] if verb else ()

    def _build_action_achiever(self, action: Action) -> Achiever:
        """Return an achiever that ends in `action`.

        A sliced object cannot be manipulated as a whole, so its other goals precede SLICE.
        """
        if action.verb != "SLICE":
            return [action]
        object_goals = [
            fact
            for fact in self._layout.facts_by_object.get(action.args[0], ())
            if fact.predicate != "sliced"
        ]
        return [*sorted(object_goals, key=lambda fact: len(fact.args)), action]

    def _get_cleaning_achievers(self, state: State, dirt: str, name: str) -> Iterator[Achiever]:
        clean = Action("CLEAN", (name,))
        if rules.can_remove_dirt(state, dirt, name):
            yield [clean]
        yield from (
            [*preparation, clean]
            for preparation in self._get_cleaner_achievers(state, dirt, name, with_water=False)
        )
        for machine in self._select_tools(state, "dishwasher", name):
            stopped = Fact("toggled_on", (machine,), positive=False)
            if not self._layout.is_furniture(name):
                yield [Fact("inside", (name, machine)), stopped, Action("TOGGLE_ON", (machine,))]
        yield from (
            [*preparation, clean] for preparation in self._get_immersion_achievers(state, name, "sink")
        )

    def _get_cleaner_achievers(
        self, state: State, dirt: str, name: str, *, with_water: bool
    ) -> Iterator[Achiever]:
        if dirt == "dusty":
            yield from ([_make_holding_fact(tool)] for tool in self._select_tools(state, "cleaning_tool"))
        else:
            cloths = self._select_tools(state, "cleaning_tool", extra_property="soakable")
            may_need_dusting = ("dusty", name) in state.unknown_flags and not state.is_known("stained", name)
            detergents = [] if may_need_dusting else self._select_tools(state, "detergent")
            achievers = [[_make_holding_fact(cloth)] for cloth in cloths if state.is_known("soaked", cloth)]
            achievers += [[_make_holding_fact(detergent)] for detergent in detergents]
            achievers += [
                [Fact("soaked", (c,)), _make_holding_fact(c)]
                for c in cloths
                if not state.is_known("soaked", c)
            ]
            objects_by_name = self._objects.by_name
            yield from sorted(
                achievers,
                key=lambda achiever: bool(
                    objects_by_name[achiever[0].args[0]].assumed_properties & _CLEANER_PROPERTIES
                ),
            )
        if with_water:
            yield from self._get_immersion_achievers(state, name, "sink")

    def _get_immersion_achievers(self, state: State, name: str, role: str) -> Iterator[Achiever]:
        for container in self._select_tools(state, role, name) if self._layout.can_move(name) else ():
            is_inside = any(parent == container for _, parent in state.iter_ancestors(name))
            running = [Fact("toggled_on", (container,))] * self._objects.has_property(container, "toggleable")
            yield [*[Fact("inside", (name, container))] * (not is_inside), *running]

    def _get_appliance_achievers(self, state: State, name: str, role: str) -> Iterator[Achiever]:
        """Yield achievers that put `name` in an appliance of `role`, or on a stove, preferably in a pan."""
        for appliance in self._select_tools(state, role, name):
            if not self._objects.by_name[appliance].type_name.endswith(_HOB_TYPES):
                yield [Fact("inside", (name, appliance))]
                continue
            for pan in self._objects.declared:
                if pan.type_name.endswith(_PAN_TYPES) and not self._layout.is_furniture(pan.name):
                    yield [Fact("ontop", (pan.name, appliance)), Fact("inside", (name, pan.name))]
            yield [Fact("ontop", (name, appliance))]

    def _get_precondition_achievers(
        self, state: State, precondition: str, args: tuple[str, ...]
    ) -> Iterator[Achiever]:
        match precondition:
            case rules.FREE_HAND:
                has_property = self._objects.has_property
                held_objects = sorted(
                    state.get_held_objects(),
                    key=lambda name: args == ("SLICE",) and has_property(name, "slicer"),
                )
                yield from ([Fact("holding", (name,), positive=False)] for name in held_objects)
            case rules.OBJECT_IN_HAND:
                yield from self._manipulation.get_load_achievers(args[0], args[1:])
            case rules.SLICER_IN_HAND:
                yield from ([_make_holding_fact(knife)] for knife in self._select_tools(state, "slicer"))
            case rules.IN_WATER:
                support_fact = self._layout.support_facts.get(args[0])
                prefers_teapot = support_fact is not None and self._objects.has_property(
                    support_fact.args[1], "teapot"
                )
                for role in ("teapot", "sink") if prefers_teapot else ("sink", "teapot"):
                    yield from self._get_immersion_achievers(state, args[0], role)
            case rules.IN_APPLIANCE:
                yield from self._get_appliance_achievers(state, *args)
            case rules.IN_PAN:
                yield from (
                    [Fact("inside", (args[0], pan))] for pan in self._select_tools(state, "saucepan", args[0])
                )
            case _:
                yield from self._get_cleaner_achievers(
                    state, _DIRT_BY_PRECONDITION[precondition], args[0], with_water=True
                )

    def _select_tools(
        self, state: State, required_property: str, excluded_name: str = "", extra_property: str = ""
    ) -> list[str]:
        """Return up to `_MAX_CANDIDATES` objects with `required_property`: held objects first, then those
        whose property is certain, then those inside the fewest closed containers.
        """
        objects_by_name = self._objects.by_name
        names = [
            name
            for name in self._objects.get_with_property(required_property)
            if name != excluded_name and name not in self._goal.avoid_objects
            if not extra_property or extra_property in objects_by_name[name].properties
        ]
        if len(names) > 1:
            names.sort(
                key=lambda name: (
                    name not in state.hands,
                    required_property in objects_by_name[name].assumed_properties,
                    len(rules.get_closed_containers(state, name)),
                )
            )
        return names[:_MAX_CANDIDATES]

    def _get_required_action_achievers(
        self, state: State, required_action: RequiredAction
    ) -> Iterator[Achiever]:
        for option in required_action.options:
            choices = (
                [option.args]
                if option.args
                else islice(self._iter_argument_candidates(state, option.verb), _MAX_CANDIDATES)
            )
            yield from (self._build_action_achiever(Action(option.verb, args)) for args in choices)

    def _iter_argument_candidates(self, state: State, verb: str) -> Iterator[tuple[str, ...]]:
        """Return candidate argument tuples for `verb`: objects named in the goal first, then objects that
        `verb` would change.
        """
        names = [
            scene_object.name
            for scene_object in self._objects.declared
            if scene_object.name not in self._goal.avoid_objects
        ]
        if verb in EFFECT_BY_VERB:
            predicate, value = EFFECT_BY_VERB[verb]
            names = [
                name for name in names if self._objects.has_property(name, PROPERTY_FOR_STATE[predicate])
            ]
            names.sort(key=lambda name: state.is_known(predicate, name, value))
        elif verb == "CLEAN":
            names = [name for name in names if any((dirt, name) in state.flags for dirt in DIRT_STATES)]
        names.sort(key=lambda name: name not in self._layout.facts_by_object)
        if verb in HAND_VERBS:
            needs_movable_object = HAND_VERBS[verb][1] in ("GRASP", "RELEASE")
            names.sort(key=lambda name: self._layout.is_furniture(name) == needs_movable_object)
        return zip(*(names[offset:] for offset in range(VERBS[verb])), strict=False)
