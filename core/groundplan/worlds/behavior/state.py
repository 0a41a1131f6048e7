"""The state of a BEHAVIOR scene."""

from collections.abc import Hashable, Iterator

import msgspec
from msgspec.structs import replace

from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior.objects import ObjectIndex
from groundplan.worlds.behavior.vocabulary import HANDS, NESTED_CONTENTS, PARENT_RELATIONS

Flag = tuple[str, str]
"""A unary predicate and the object of which it is true."""

_HAND_INDEX = {name: index for index, pair in enumerate(HANDS.items()) for name in pair}


def get_contact_facts(upper: str, lower: str, *, is_floor: bool) -> tuple[Fact, ...]:
    """Return the atoms that each imply `touching(upper, lower)`, in the order in which a planner should try
    them. `is_floor` tells whether `lower` is a floor.
    """
    if is_floor:
        return (Fact("onfloor", (upper, lower)),)
    return (
        Fact("ontop", (upper, lower)),
        Fact("nextto", (upper, lower)),
        Fact("ontop", (lower, upper)),
        Fact("inside", (upper, lower)),
        Fact("inside", (lower, upper)),
    )


class State(msgspec.Struct, frozen=True):
    """An immutable world state. Its dicts are shared between states and must not be mutated."""

    objects: ObjectIndex
    flags: frozenset[Flag]
    parents: dict[str, tuple[str, str]]
    """Maps an object to its relation (`inside` or `ontop`) and its parent object."""
    links: dict[tuple[str, str], str]
    """Maps an ordered pair of objects to its single `onfloor`, `under` or `nextto` relation."""
    hands: tuple[str | None, ...] = (None, None)
    unknown_flags: frozenset[Flag] = frozenset()
    """Flags with an unknown value. No precondition can rely on one until an action has set it."""
    is_lenient: bool = False
    """Whether an action whose effect already holds is skipped, as in the benchmark."""

    def get_key(self) -> Hashable:
        """Return a hashable value that is equal for equivalent states."""
        return (
            self.flags,
            frozenset(self.parents.items()),
            frozenset(self.links.items()),
            self.hands,
            self.unknown_flags,
        )

    def is_known(self, predicate: str, name: str, value: bool = True) -> bool:
        """Return whether the unary `predicate` is known to have `value` for the object `name`."""
        flag = predicate, name
        return (flag in self.flags) == value and flag not in self.unknown_flags

    def set_flags(self, value: bool, *flags: Flag) -> "State":
        """Return a copy in which each of `flags` is known to have `value`."""
        changed = self.flags.union(flags) if value else self.flags.difference(flags)
        return replace(self, flags=changed, unknown_flags=self.unknown_flags.difference(flags))

    def get_held_object(self, hand: str) -> str | None:
        """Return the object in `hand` (`RIGHT` or `LEFT`), or None."""
        return self.hands[_HAND_INDEX[hand]]

    def set_held_object(self, hand: str, name: str | None) -> "State":
        """Return a copy in which `hand` holds the object `name`, or is empty if `name` is None."""
        right, left = self.hands
        return replace(self, hands=(name, left) if hand == "RIGHT" else (right, name))

    def get_held_objects(self) -> list[str]:
        """Return the names of the objects in either hand."""
        return [name for name in self.hands if name]

    def iter_ancestors(self, name: str) -> Iterator[tuple[str, str]]:
        """Yield `(relation, parent)` for the object `name` and for each of its ancestors, innermost first."""
        while parent_edge := self.parents.get(name):
            yield parent_edge
            name = parent_edge[1]

    def has_location(self, name: str) -> bool:
        """Return whether the object `name` has a parent, a floor or a hand. Furniture usually has none."""
        return name in self.parents or name in self.hands or self.get_floor(name) is not None

    def get_children(self, name: str) -> list[str]:
        """Return the objects directly in or on the object `name`."""
        return [child for child, (_, parent) in self.parents.items() if parent == name]

    def get_floor(self, name: str) -> str | None:
        """Return the floor to which the object `name` has an `onfloor` link, or None."""
        return next((b for (a, b), link in self.links.items() if a == name and link == "onfloor"), None)

    def get_halves(self, name: str) -> tuple[str, ...]:
        """Return the halves of the object `name` if it is sliced, otherwise an empty tuple."""
        return self.objects.by_name[name].halves if ("sliced", name) in self.flags else ()

    def is_satisfied(self, fact: Fact) -> bool:
        """Return whether the literal `fact` holds.

        An atom is true of a sliced object if it is true of both halves.
        """
        predicate, args, positive = fact
        name = args[0]
        if ("sliced", name) in self.flags and (halves := self.get_halves(name)):
            half_results = (
                self.is_satisfied(Fact(predicate, (half, *args[1:]), positive)) for half in halves
            )
            return all(half_results) if positive else any(half_results)
        if len(args) == 2:
            if predicate == "inside" and self.objects.has_property(args[1], NESTED_CONTENTS):
                return ((predicate, args[1]) in self.iter_ancestors(name)) == positive
            if predicate in PARENT_RELATIONS:
                return (self.parents.get(name) == (predicate, args[1])) == positive
            if predicate == "touching":
                upper, lower = args[::-1] if self.objects.has_property(name, "floor") else args
                contacts = get_contact_facts(upper, lower, is_floor=self.objects.has_property(lower, "floor"))
                return any(map(self.is_satisfied, contacts)) == positive
            return (self.links.get((name, args[1])) == predicate) == positive
        if predicate in _HAND_INDEX:
            return (self.hands[_HAND_INDEX[predicate]] == name) == positive
        if predicate == "holding":
            return (name in self.hands) == positive
        return self.is_known(predicate, name, positive)

    def get_closed_facts(self) -> list[Fact]:
        """Return `not open(x)` for each object known to be closed.

        These are implied by the closed-world assumption, but useful in prompts.
        """
        closed_facts = (
            Fact("open", (name,), positive=False) for name in self.objects.get_with_property("openable")
        )
        return list(filter(self.is_satisfied, closed_facts))

    def get_facts(self) -> list[Fact]:
        """Return all true atoms: parents, links, flags and held objects."""
        return [
            *(Fact(relation, (name, parent)) for name, (relation, parent) in self.parents.items()),
            *(Fact(relation, endpoints) for endpoints, relation in self.links.items()),
            *(Fact(predicate, (name,)) for predicate, name in sorted(self.flags)),
            *(
                Fact(hand_predicate, (name,))
                for hand_predicate, name in zip(HANDS.values(), self.hands, strict=True)
                if name
            ),
        ]
