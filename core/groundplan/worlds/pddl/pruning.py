"""Prunes operators that no plan can use, by computing mutex pairs of facts.

This is forward and backward h2 (Alcázar and Torralba, ICAPS 2015), which Fast Downward lacks. It removes
operators that lead to dead ends that the heuristics cannot detect. Sets of facts are integer bitsets.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from groundplan.runtime.deadline import Deadline

_MAX_FACTS = 20_000  # The pair table is quadratic in the number of facts.


class _Operator(NamedTuple):
    preconditions: list[int]
    postconditions: list[int]
    changed_mask: int
    """Bitset of all values of the variables that the operator assigns."""
    original: Any


def is_strips(task: Any) -> bool:
    """Return whether the grounded `task` has no derived variables and no conditional effects."""
    return not task.axioms and not any(e[3] for operator in task.operators for e in operator.pre_post)


def prune_operators(task: Any, deadline: Deadline) -> None:
    """Remove unusable operators from the grounded `task` in place; if no plan exists, it may remove all.

    Raises TimedOut at `deadline`, leaving the completed passes applied.
    """
    if not is_strips(task) or sum(task.variables.ranges) > _MAX_FACTS:
        return
    table = _MutexTable(task.variables.ranges, deadline)
    operators = [table.encode_operator(operator) for operator in task.operators]
    start, goal = table.encode_facts(enumerate(task.init.values)), table.encode_facts(task.goal.pairs)
    is_forward, unchanged_pass_count = True, 0
    while operators and unchanged_pass_count < 2:
        previous = table.compatible, len(operators)
        operators = table.run_pass(start if is_forward else goal, operators, is_forward=is_forward)
        if not (table.get_compatible_facts(start) and table.get_compatible_facts(goal)):
            operators = []
        task.operators = [operator.original for operator in operators]
        unchanged_pass_count = (
            unchanged_pass_count + 1 if previous == (table.compatible, len(operators)) else 0
        )
        is_forward = not is_forward


class _MutexTable:
    def __init__(self, ranges: list[int], deadline: Deadline) -> None:
        self._offsets = [0, *accumulate(ranges)]
        self._variable_masks = [
            (1 << size) - 1 << offset for size, offset in zip(ranges, self._offsets, strict=False)
        ]
        self._all_facts = (1 << self._offsets[-1]) - 1
        self._deadline = deadline
        self.compatible = [
            self._all_facts ^ values | 1 << fact
            for values in self._variable_masks
            for fact in sorted(_iter_set_bits(values))
        ]
        """For each fact, the bitset of facts that are not mutex with it.

        It includes the fact itself if that is reachable.
        """

    def encode_facts(self, assignments: Iterable[tuple[int, int]]) -> list[int]:
        """Return the fact index of each `(variable, value)` in `assignments`."""
        return [self._offsets[variable] + value for variable, value in assignments]

    def encode_operator(self, operator: Any) -> _Operator:
        """Return the SAS+ `operator` with its conditions as fact indices."""
        before = [(variable, old) for variable, old, _, _ in operator.pre_post if old >= 0]
        after = [(variable, new) for variable, _, new, _ in operator.pre_post]
        changed = sum(self._variable_masks[variable] for variable in dict(after))
        prevail = operator.prevail
        return _Operator(
            self.encode_facts(prevail + before), self.encode_facts(prevail + after), changed, operator
        )

    def get_compatible_facts(self, facts: list[int]) -> int:
        """Return the bitset of facts that can hold together with `facts`, or 0 if `facts` are
        inconsistent.
        """
        possible, propagated, pending = self._all_facts, set(facts), facts
        while True:
            for fact in pending:
                possible &= self.compatible[fact]
            remaining_values = [possible & values for values in self._variable_masks]
            if not all(remaining_values):
                return 0
            # A variable with one remaining value must have that value, which excludes more facts.
            if not (
                pending := list(
                    {v.bit_length() - 1 for v in remaining_values if v.bit_count() == 1} - propagated
                )
            ):
                return possible
            propagated.update(pending)

    def run_pass(self, origin: list[int], operators: list[_Operator], *, is_forward: bool) -> list[_Operator]:
        """Keep only the pairs reachable from `origin` in the direction `is_forward`, and return the
        applicable subset of `operators`.
        """
        transitions = []
        for operator in operators:
            self._deadline.raise_if_expired()
            before, after = (
                self.get_compatible_facts(operator.preconditions),
                self.get_compatible_facts(operator.postconditions),
            )
            unchanged = before & after & ~operator.changed_mask
            source, target = (before, after) if is_forward else (after, before)
            required = source & operator.changed_mask | unchanged
            remaining_values = [required & values for values in self._variable_masks]
            if before and after and all(remaining_values):
                certain = [values.bit_length() - 1 for values in remaining_values if values.bit_count() == 1]
                transitions.append((certain, unchanged, target & operator.changed_mask, operator))

        reachable = self.get_compatible_facts(origin)
        reached = [
            compatible & reachable if reachable >> fact & 1 else 0
            for fact, compatible in enumerate(self.compatible)
        ]
        while True:
            previously_reached, applicable = reached.copy(), []
            for certain, unchanged, produced, operator in transitions:
                self._deadline.raise_if_expired()
                context = reachable
                for fact in certain:
                    context &= reached[fact]
                if all(context >> fact & 1 for fact in certain):
                    applicable.append(operator)
                    reachable |= produced
                    for fact in _iter_set_bits(produced):
                        new_pairs = (context & unchanged | produced) & self.compatible[fact] & ~reached[fact]
                        reached[fact] |= new_pairs
                        for other in _iter_set_bits(new_pairs):
                            reached[other] |= 1 << fact
            if reached == previously_reached:
                self.compatible = reached
                return applicable


def _iter_set_bits(bits: int) -> Iterator[int]:
    while bits:
        yield (highest := bits.bit_length() - 1)
        bits ^= 1 << highest
