"""Achievers that grasp and place objects.

The right hand carries by default, which keeps the left free for tools.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import Goal
from groundplan.logic.world import Achiever
from groundplan.worlds.behavior.placement import GoalLayout
from groundplan.worlds.behavior.rules import get_closed_containers, is_closed
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import HANDS, NESTED_CONTENTS

_MOVE_BY_PREDICATE = {
    "inside": "PLACE_INSIDE",
    "ontop": "PLACE_ONTOP",
    "onfloor": "PLACE_ONTOP",
    "nextto": "PLACE_NEXTTO",
    "under": "PLACE_UNDER",
}
_SURFACE_TYPES = ("countertop", "table", "shelf", "desk")
_MAX_CANDIDATES = 3


class ManipulationAchievers:
    """Generates achievers for holding facts and spatial relations, given the `initial` state, the `goal` and
    its placement `layout`.
    """

    def __init__(self, initial: State, goal: Goal, layout: GoalLayout) -> None:
        self._initial = initial
        self._goal = goal
        self._layout = layout
        self._objects = initial.objects
        self._hands = [hand for hand in HANDS if goal.is_verb_allowed(f"{hand}_GRASP")] or list(HANDS)

    def get_holding_achievers(self, state: State, fact: Fact) -> Iterator[Achiever]:
        """Yield achievers of the holding literal `fact` in `state`: a grasp if it is positive, otherwise a
        placement.
        """
        (name,) = fact.args
        if not fact.positive:
            yield from self._get_put_down_achievers(state, name)
            return
        hands = [
            hand for hand, hand_predicate in HANDS.items() if hand_predicate == fact.predicate
        ] or self._hands[::-1]
        yield from ([Action(f"{hand}_GRASP", (name,))] for hand in hands)

    def get_load_achievers(self, hand: str, targets: Sequence[str]) -> Iterator[Achiever]:
        """Return achievers that put some movable object in `hand`, for a placement at `targets` that names no
        object to place. Objects that the goal relates to the first target come first.
        """
        related_names = (
            [fact.args[0] for fact in self._layout.facts_by_object.get(targets[0], ()) if fact.positive]
            if targets
            else []
        )
        names = (
            *related_names,
            *self._layout.facts_by_object,
            *(scene_object.name for scene_object in self._objects.declared),
        )
        movable_names = (
            name for name in names if name not in targets and not self._layout.is_furniture(name)
        )
        return ([Fact(HANDS[hand], (name,))] for name in islice(movable_names, _MAX_CANDIDATES))

    def get_relation_achievers(self, state: State, fact: Fact) -> Iterator[Achiever]:
        """Yield achievers of the binary literal `fact` in `state`, preferred ones first."""
        layout = self._layout
        if not fact.positive:
            endpoints = fact.args if fact.predicate in ("nextto", "under") else fact.args[:1]
            for name in sorted(endpoints, key=layout.is_furniture):
                yield from self._get_put_down_achievers(state, name, away_from=fact.args)
            return
        if fact.args[0] == fact.args[1]:
            return
        if fact.predicate == "nextto" and (cycle := layout.find_adjacency_cycle(fact)):
            yield self._build_cycle_achiever(cycle)
        name = layout.get_moved_object(fact)
        link = Fact(fact.predicate, fact.args if name == fact.args[0] else fact.args[::-1])
        support_fact, anchor_fact = layout.support_facts.get(name), layout.anchor_facts.get(name)
        if support_fact and (fact.predicate, support_fact.predicate) == ("inside", "ontop"):
            support, container = support_fact.args[1], fact.args[1]
            if self._objects.has_property(container, NESTED_CONTENTS) and not layout.is_furniture(support):
                yield [support_fact, Fact("inside", (support, container))]
        if link in (support_fact, anchor_fact) and anchor_fact:
            yield from self._get_anchored_achievers(state, anchor_fact, support_fact)
        yield from self._get_move_achievers(state, name, _MOVE_BY_PREDICATE[fact.predicate], link.args[1])
        if fact.predicate == "nextto":
            yield from self._get_move_achievers(state, link.args[1], "PLACE_NEXTTO", name)

    def _build_cycle_achiever(self, cycle: list[str]) -> Achiever:
        """Return an achiever for a `cycle` of `nextto` goals.

        The left hand holds the first object while the others are placed in a chain, and then places it next
        to the last.
        """

        def build_placement_steps(hand: str, name: str, neighbour: str) -> Achiever:
            support_fact = self._layout.support_facts.get(name)
            surface = support_fact.args[1:] if support_fact and support_fact.predicate != "inside" else ()
            verb = f"{hand}_PLACE_NEXTTO{'_ONTOP' if surface else ''}"
            return [Fact(HANDS[hand], (name,)), Action(verb, (neighbour, *surface))]

        chain_steps = (
            step for last, name in pairwise(cycle) for step in build_placement_steps("RIGHT", name, last)
        )
        return [
            Fact(HANDS["LEFT"], (cycle[0],)),
            *chain_steps,
            *build_placement_steps("LEFT", cycle[0], cycle[-1]),
        ]

    def _get_anchored_achievers(
        self, state: State, anchor_fact: Fact, support_fact: Fact | None
    ) -> Iterator[Achiever]:
        """Yield achievers of `anchor_fact` that respect `support_fact`.

        An object placed next to or under another inherits that object's parent unless the action names a
        surface.
        """
        name, anchor = anchor_fact.args
        move = _MOVE_BY_PREDICATE[anchor_fact.predicate]
        if support_fact is None:
            inherited_support = self._get_support_fact(state, anchor, name)
            is_furniture_off_floor = (
                inherited_support
                and inherited_support.predicate != "onfloor"
                and self._layout.is_furniture(name)
            )
            if anchor_fact.predicate == "nextto" and (
                inherited_support in self._layout.forbidden_facts or is_furniture_off_floor
            ):
                for surface in islice(self._iter_surfaces(name, (anchor,)), _MAX_CANDIDATES):
                    yield from self._get_move_achievers(state, name, "PLACE_NEXTTO_ONTOP", anchor, surface)
            yield from self._get_move_achievers(state, name, move, anchor)
            return
        if anchor_fact.predicate == "nextto" and support_fact.predicate != "inside":
            yield from self._get_move_achievers(
                state, name, "PLACE_NEXTTO_ONTOP", anchor, support_fact.args[1]
            )
        anchor_support = Fact(support_fact.predicate, (anchor, support_fact.args[1]))
        yield from (
            [anchor_support, *achiever] for achiever in self._get_move_achievers(state, name, move, anchor)
        )

    def _get_put_down_achievers(
        self, state: State, name: str, away_from: Sequence[str] = ()
    ) -> Iterator[Achiever]:
        """Yield achievers that put `name` down: at its goal location, at its initial location, on a surface
        and, last, by releasing it. Supports in `away_from` are skipped.
        """
        for location in (
            self._layout.support_facts.get(name),
            self._get_support_fact(self._initial, name, name),
        ):
            if (
                location
                and location not in self._layout.forbidden_facts
                and location.args[1] not in away_from
            ):
                yield from self._get_move_achievers(
                    state, name, _MOVE_BY_PREDICATE[location.predicate], location.args[1]
                )
        for surface in islice(self._iter_surfaces(name, away_from), _MAX_CANDIDATES):
            yield from self._get_move_achievers(state, name, "PLACE_ONTOP", surface)
        yield from self._get_move_achievers(state, name, "RELEASE", name)

    def _get_support_fact(self, state: State, name: str, subject: str) -> Fact | None:
        """Return the fact that puts `subject` in or on the current support of `name`, or None if `name` has
        no support.
        """
        if name in state.parents:
            return Fact(state.parents[name][0], (subject, state.parents[name][1]))
        floor = state.get_floor(name)
        return Fact("onfloor", (subject, floor)) if floor else None

    def _iter_surfaces(self, name: str, excluded: Sequence[str]) -> Iterator[str]:
        surface_facts = (
            Fact("ontop", (name, t.name))
            for t in self._objects.declared
            if t.type_name.endswith(_SURFACE_TYPES)
        )
        floor_facts = (Fact("onfloor", (name, floor)) for floor in self._objects.get_with_property("floor"))
        for locations in (
            (floor_facts, surface_facts) if self._layout.is_furniture(name) else (surface_facts, floor_facts)
        ):
            for location in locations:
                surface = location.args[1]
                is_allowed = (
                    location not in self._layout.forbidden_facts and surface not in self._goal.avoid_objects
                )
                if is_allowed and surface != name and surface not in excluded:
                    yield surface

    def _get_move_achievers(self, state: State, name: str, move: str, *targets: str) -> Iterator[Achiever]:
        """Yield the achiever that grasps `name` and applies `move` to `targets`.

        Containers are opened before the grasp, while a hand is still free.
        """
        closed_containers = [
            container
            for target in targets
            if target != name
            for container in get_closed_containers(state, target)
        ]
        closed_containers += [
            target for target in targets if move == "PLACE_INSIDE" and is_closed(state, target)
        ]
        hands = sorted(
            self._hands,
            key=lambda hand: (state.get_held_object(hand) != name, bool(state.get_held_object(hand))),
        )
        hands = [hand for hand in HANDS if state.get_held_object(hand) == name and hand not in hands] + hands
        hand = next((hand for hand in hands if self._goal.is_verb_allowed(f"{hand}_{move}")), hands[0])
        yield [
            *(Fact("open", (container,)) for container in closed_containers),
            Fact(HANDS[hand], (name,)),
            Action(f"{hand}_{move}", targets),
        ]
