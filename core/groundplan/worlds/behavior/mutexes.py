"""Detects mutually exclusive goal facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import HANDS, HOLDING_PREDICATES, NESTED_CONTENTS, PARENT_RELATIONS


def find_mutex(initial: State, facts: Sequence[Fact]) -> Sequence[Fact]:
    """Return a subset of `facts` that no plan from the `initial` state can satisfy together, or an empty
    sequence if none is detected.
    """
    assignments_by_variable: dict[tuple[str, ...], dict[object, Fact]] = defaultdict(dict)
    for fact in facts:
        if fact.positive and len(fact.args) == 2 and fact.args[0] == fact.args[1]:
            return [fact]
        for variable, value in _iter_assignments(initial, fact):
            assignments_by_variable[variable][value] = fact
    for variable, assignments in assignments_by_variable.items():
        if len(assignments) > (2 if variable == ("hands",) else 1) and not all(
            map(initial.is_satisfied, assignments.values())
        ):
            return list(assignments.values())
    return _find_containment_cycle(
        {fact.args[0]: fact for fact in facts if fact.positive and fact.predicate in PARENT_RELATIONS}
    )


def _find_containment_cycle(parent_facts: dict[str, Fact]) -> list[Fact]:
    """Return facts of `parent_facts` that form a cycle of `inside` and `ontop` relations, or an empty list.

    Consumes `parent_facts`.
    """
    while parent_facts:
        path = [parent_facts.popitem()[1]]
        while path[-1].args[1] in parent_facts:
            path.append(parent_facts.pop(path[-1].args[1]))
        for index, fact in enumerate(path):
            if fact.args[0] == path[-1].args[1]:
                return path[index:]
    return []


def _iter_assignments(initial: State, fact: Fact) -> Iterator[tuple[tuple[str, ...], object]]:
    """Yield the `(variable, value)` assignments that `fact` implies.

    No action gives one variable two values, except that `hands` takes two.
    """
    predicate, args, positive = fact
    if predicate == "nextto":
        yield ("beside", *sorted(args)), positive
    if not positive:
        return
    if predicate in (*PARENT_RELATIONS, "onfloor"):
        # With nested contents, an object can be on a movable support and inside a container.
        is_nested = predicate == "ontop" and initial.objects.has_property(args[1], NESTED_CONTENTS)
        yield ("support" if is_nested and initial.has_location(args[1]) else "place", args[0]), fact
        if is_nested or predicate == "onfloor":
            yield ("support", args[0]), fact
    if predicate in (*PARENT_RELATIONS, "under"):
        yield ("above", predicate if predicate == "under" else "", *sorted(args)), args
    if predicate in ("under", "nextto", "onfloor"):
        yield ("link", *sorted(args)), predicate
    if predicate == "under":
        yield ("under", args[0]), args[1]
    if predicate in ("open", "toggled_on"):
        yield ("open or running", args[0]), predicate
    if predicate in HOLDING_PREDICATES:
        yield ("place", args[0]), "in hand"
        yield ("hands",), args[0]
    if predicate in HANDS.values():
        yield (predicate,), args[0]
        yield ("hand", args[0]), predicate
