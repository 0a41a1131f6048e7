"""Goal locations of objects, and the order in which to move the objects.

Grasping an object removes its links. All spatial goals of one object must therefore be achieved by a single
placement, and the object that it is placed relative to must already be at its final location.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from groundplan.logic.atoms import Fact
from groundplan.logic.goal import Goal
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import HOLDING_PREDICATES, PARENT_RELATIONS

# These goals can move the object and its tools, so they are ordered before all placements.
_PREPARATION_GOALS = [("cooked", True), ("soaked", True), ("stained", False), ("dusty", False)]


class GoalLayout:
    """Index of the spatial conditions of `goal`, with a placement order for the `initial` state."""

    def __init__(self, initial: State, goal: Goal) -> None:
        self._initial = initial
        self._goal = goal
        self.facts_by_object: dict[str, list[Fact]] = defaultdict(list)
        self.support_facts: dict[str, Fact] = {}
        """Maps an object to the goal fact that puts it in or on its support."""
        self.anchor_facts: dict[str, Fact] = {}
        """Maps an object to the `nextto` or `under` fact that places it; the object is the fact's first
        argument.
        """
        self.forbidden_facts = {fact.negate() for fact in goal.facts if not fact.positive} | set(
            goal.avoid_facts
        )
        self._neighbours: dict[str, list[str]] = defaultdict(list)
        for fact in goal.facts:
            for name in fact.args:
                self.facts_by_object[name].append(fact)
            if fact.positive and fact.predicate in (*PARENT_RELATIONS, "onfloor"):
                if fact.predicate != "inside" or fact.args[0] not in self.support_facts:
                    self.support_facts[fact.args[0]] = fact
            elif fact.positive and fact.predicate == "under":
                self.anchor_facts[fact.args[0]] = fact
            elif fact.positive and fact.predicate == "nextto":
                self._neighbours[fact.args[0]].append(fact.args[1])
                self._neighbours[fact.args[1]].append(fact.args[0])
        self._located_names = {
            *initial.parents,
            *(name for name, _ in initial.links),
            *initial.get_held_objects(),
        }
        self._assign_anchors()

    def is_furniture(self, name: str) -> bool:
        """Return whether `name` is immovable or has no initial location.

        Scenes state the locations of movable objects and omit those of furniture.
        """
        return name not in self._located_names or not self.can_move(name)

    def can_move(self, name: str) -> bool:
        """Return whether `name` is neither a floor, nor fixed, nor an avoided object."""
        has_property = self._initial.objects.has_property
        return not (
            has_property(name, "floor") or has_property(name, "fixed") or name in self._goal.avoid_objects
        )

    def get_moved_object(self, fact: Fact) -> str:
        """Return the argument of the binary `fact` whose placement achieves it."""
        first, second = fact.args
        is_reversed = fact.predicate == "nextto" and self.anchor_facts.get(second) == Fact(
            "nextto", (second, first)
        )
        return second if is_reversed else first

    def find_adjacency_cycle(self, fact: Fact) -> list[str]:
        """Return the path from the first to the second argument of the `nextto` goal `fact` if that goal
        closes a cycle, otherwise an empty list.
        """
        first_path, second_path = ([name] for name in fact.args)
        for path in (first_path, second_path):
            while (anchor_fact := self.anchor_facts.get(path[-1])) and anchor_fact.predicate == "nextto":
                path.append(anchor_fact.args[1])
        if first_path[-1] != second_path[-1]:
            return []
        while len(first_path) > 1 and len(second_path) > 1 and first_path[-2] == second_path[-2]:
            del first_path[-1], second_path[-1]
        cycle = first_path + second_path[-2::-1]
        return cycle if len(cycle) > 2 else []

    def order_goal_facts(self) -> list[Fact]:
        """Return the goal facts in achievement order: cooking, soaking and cleaning, other states,
        placements, slicing, opening and toggling (innermost first), then holding.
        """
        move_index = {name: index for index, name in enumerate(self._compute_move_order())}

        def get_sort_key(fact: Fact) -> tuple[int, int]:
            predicate, args, positive = fact
            if positive and predicate == "nextto" and self.find_adjacency_cycle(fact):
                return 2, len(move_index)
            if len(args) == 2:
                return 2, move_index.get(self.get_moved_object(fact), -1)
            if (predicate, positive) in _PREPARATION_GOALS:
                return 0, _PREPARATION_GOALS.index((predicate, positive))
            if (predicate, positive) == ("frozen", True) and self._initial.objects.get_with_property(
                "freezer"
            ):
                # Freeze an object that stays in the freezer after it is placed, and any other one before.
                support = self.support_facts.get(args[0])
                return (3, 0) if support is None or support.predicate == "inside" else (1, 0)
            if predicate == "sliced":
                return 3, 0
            if predicate in ("open", "toggled_on"):
                return 4, -self._get_goal_depth(args[0])
            return 5 if predicate in HOLDING_PREDICATES else 1, 0

        return sorted(self._goal.facts, key=get_sort_key)

    def _assign_anchors(self) -> None:
        """Build a spanning tree of each connected `nextto` component.

        The root does not move; every other object is placed next to its parent.
        """
        subjects = {fact.args[0] for fact in self._goal.facts if len(fact.args) == 2}
        support_pairs = (fact.args for fact in self.support_facts.values())
        supports = {below for above, below in support_pairs if below in self._neighbours.get(above, ())}

        def get_root_priority(name: str) -> tuple[bool, ...]:
            is_inside = name in self.support_facts and self.support_facts[name].predicate == "inside"
            is_furniture = self.is_furniture(name) and name not in subjects
            return (
                not self.can_move(name),
                name in self.anchor_facts,
                name in supports,
                is_inside,
                is_furniture,
                name not in subjects,
            )

        visited = set()
        for root in sorted(self._neighbours, key=get_root_priority, reverse=True):
            component = [] if root in visited else [root]
            visited.add(root)
            for name in component:
                for other in self._neighbours[name]:
                    if other not in visited:
                        visited.add(other)
                        component.append(other)
                        self.anchor_facts.setdefault(other, Fact("nextto", (other, name)))

    def _compute_move_order(self) -> Sequence[str]:
        """Return objects in topological order: anchors before anchored objects and, unless that creates a
        cycle, containers before their contents.
        """
        for dependency_maps in ((self.anchor_facts, self.support_facts), (self.anchor_facts,)):
            names = (
                name
                for name in self.facts_by_object
                if name in self.anchor_facts or name in self.support_facts
            )
            predecessors = {
                name: [
                    dependency_map[name].args[1]
                    for dependency_map in dependency_maps
                    if name in dependency_map
                ]
                for name in names
            }
            with suppress(CycleError):
                return list(TopologicalSorter(predecessors).static_order())
        return ()

    def _get_goal_depth(self, name: str) -> int:
        return sum(1 for _ in self._iter_goal_ancestors(name))

    def _iter_goal_ancestors(self, name: str) -> Iterator[str]:
        seen = set()
        while name not in seen and (name in self.support_facts or name in self._initial.parents):
            seen.add(name)
            name = (
                self.support_facts[name].args[1]
                if name in self.support_facts
                else self._initial.parents[name][1]
            )
            yield name
