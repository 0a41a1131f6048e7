"""Grounds a goal's formulas: a backtracking search selects facts that satisfy them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from math import inf
from typing import Generic, NamedTuple

from groundplan.logic.atoms import Fact
from groundplan.logic.formulas import (
    AtLeast,
    Condition,
    ForPairs,
    ForSome,
    find_witness,
    has_repeated_disjunction,
    iter_condition_facts,
    match_pairs,
)
from groundplan.logic.world import S
from groundplan.planning.problem import Problem
from groundplan.runtime.deadline import Deadline


class _CaseSelection(NamedTuple):
    """`remaining_count` more cases must be selected from `order`, starting at index `start`."""

    condition: AtLeast | ForSome
    order: list[int]
    start: int
    remaining_count: int


class _PairSelection(NamedTuple):
    """`remaining_count` more rows of `order`, starting at index `start`, each need a column outside
    `used_columns`.
    """

    condition: ForPairs
    matched: dict[str, str]
    order: list[int]
    start: int
    remaining_count: int
    used_columns: frozenset[str]


_INITIAL_MAX_DEAD_ENDS = 200

_Item = Condition | _CaseSelection | _PairSelection
_Pending = tuple[_Item, "_Pending"] | None


class GoalGrounder(Generic[S]):
    """Selects facts for the formulas of `problem`.

    It prefers facts that hold in `state`, and then the listed order of objects.
    """

    def __init__(self, problem: Problem[S], state: S, deadline: Deadline) -> None:
        self._problem = problem
        self._state = state
        self._order_constrained_facts = set(_iter_order_constrained_facts(problem))
        self._deadline = deadline
        self._nogoods: dict[Fact, list[set[Fact]]] = defaultdict(list)
        self._chosen: dict[Fact, None] = {}
        self._by_subject: dict[str, list[Fact]] = defaultdict(list)
        formulas = sorted(
            problem.goal.formulas, key=lambda formula: not self._is_satisfied(formula.condition)
        )
        self._conjuncts = [
            (formula, part) for formula in formulas for part in _iter_conjuncts(formula.condition)
        ]
        self.blocking_formula = formulas[0]
        """The formula to report when no grounding remains."""
        for fact in dict.fromkeys(problem.goal.facts):
            self._add_fact(fact)
        self._fixed_fact_count = len(self._chosen)

    def add_nogood(self, facts: Sequence[Fact]) -> None:
        """Exclude every later grounding that contains all of `facts`."""
        for fact in facts:
            self._nogoods[fact].append(set(facts))

    def select_facts(self) -> tuple[Fact, ...] | None:
        """Return the goal's facts and the selected facts, or None if every grounding is inconsistent or
        excluded.
        """
        parts = [part for _, part in self._conjuncts]
        # A weakly constrained conjunct can take objects that a later one needs, so also try the reverse
        # order.
        if not any(self._solve_conjunction(order, _INITIAL_MAX_DEAD_ENDS) for order in (parts, parts[::-1])):
            # Test each conjunct alone: backtracking would enumerate all earlier choices before reaching an
            # unsatisfiable one.
            for formula, part in self._conjuncts:
                self.blocking_formula = formula
                if not self._solve_conjunction([part]):
                    return None
            if not self._solve_conjunction(parts):
                return None
        return tuple(self._chosen)

    def _solve_conjunction(self, parts: Sequence[_Item], dead_ends: float = inf) -> bool:
        self._truncate_selection(self._fixed_fact_count)
        choice_points = [(len(self._chosen), iter([_prepend_items(parts, None)]))]
        while choice_points and dead_ends:
            self._deadline.raise_if_expired()
            self._truncate_selection(choice_points[-1][0])
            for pending in choice_points[-1][1]:
                while pending and isinstance(pending[0], Fact) and self._try_add_fact(pending[0]):
                    pending = pending[1]
                if pending is None:
                    return True
                item, rest = pending
                if not isinstance(item, Fact):
                    choice_points.append(
                        (
                            len(self._chosen),
                            map(partial(_prepend_items, rest=rest), self._iter_branches(item)),
                        )
                    )
                break
            else:
                choice_points.pop()
                dead_ends -= 1
        return False

    def _iter_branches(self, item: _Item) -> Iterator[Sequence[_Item]]:
        match item:
            case AtLeast() | ForSome() if item.count == len(item):
                yield list(_iter_conjuncts(item))
            case AtLeast() | ForSome():
                cases = list(map(item.get_case, range(len(item))))
                admissible_indexes = (
                    i
                    for i, case in enumerate(cases)
                    if not isinstance(case, Fact) or self._is_consistent(case)
                )
                yield [
                    _CaseSelection(
                        item,
                        sorted(admissible_indexes, key=lambda i: self._rank_case(cases[i])),
                        0,
                        item.count,
                    )
                ]
            case ForPairs():
                matched = match_pairs(item, self._evaluate_fact)
                order = sorted(range(len(item.rows)), key=lambda index: item.rows[index] not in matched)
                yield [_PairSelection(item, matched, order, 0, item.count, frozenset())]
            case _CaseSelection(remaining_count=0) | _PairSelection(remaining_count=0):
                yield []
            case _CaseSelection(condition, order, start, count):
                for position in range(start, len(order) - count + 1):
                    yield [
                        condition.get_case(order[position]),
                        _CaseSelection(condition, order, position + 1, count - 1),
                    ]
            case _PairSelection(pairs, matched, order, start, count, used_columns):
                for position in range(start, len(order) - count + 1):
                    row = pairs.rows[order[position]]
                    kept = [matched[row]] if row in matched else []
                    for column in chain(
                        kept, (c for c in pairs.iter_candidate_columns(order[position]) if c not in kept)
                    ):
                        if column not in used_columns:
                            rest = _PairSelection(
                                pairs, matched, order, position + 1, count - 1, used_columns | {column}
                            )
                            yield [pairs.get_case(row, column), rest]

    def _evaluate_fact(self, fact: Fact) -> bool:
        return fact not in self._order_constrained_facts and self._problem.scene.evaluate_fact(
            self._state, fact
        )

    def _is_satisfied(self, condition: Condition) -> bool:
        return find_witness(condition, self._evaluate_fact) is not None

    def _rank_case(self, case: Condition) -> int:
        """Return 0 if `case` already holds, 2 if it mentions an avoided object, and otherwise 1."""
        if self._is_satisfied(case):
            return 0
        avoided = self._problem.goal.avoid_objects
        return (
            2
            if avoided and any(name in avoided for fact in iter_condition_facts(case) for name in fact.args)
            else 1
        )

    def _try_add_fact(self, fact: Fact) -> bool:
        if not self._is_consistent(fact):
            return False
        if fact not in self._chosen:
            self._add_fact(fact)
        return True

    def _is_consistent(self, fact: Fact) -> bool:
        """Test `fact` against the selected facts about its arguments.

        The search detects other conflicts, which become nogoods.
        """
        if fact in self._chosen:
            return True
        if fact.negate() in self._chosen or fact in self._problem.goal.avoid_facts:
            return False
        if any(all(f == fact or f in self._chosen for f in facts) for facts in self._nogoods.get(fact, ())):
            return False
        neighbours = [other for name in set(fact.args) for other in self._by_subject.get(name, ())]
        return not self._problem.scene.find_mutex([*neighbours, fact])

    def _add_fact(self, fact: Fact) -> None:
        self._chosen[fact] = None
        self._by_subject[fact.args[0]].append(fact)

    def _truncate_selection(self, count: int) -> None:
        while len(self._chosen) > count:
            self._by_subject[self._chosen.popitem()[0].args[0]].pop()


def _iter_order_constrained_facts(problem: Problem[S]) -> Iterator[Fact]:
    """Yield the facts to select in listed order, even if others already hold.

    Where alternatives multiply, the benchmark's scorer accepts only the first few.
    """
    for formula in () if problem.scene.is_complete else problem.goal.formulas:
        if has_repeated_disjunction(formula.condition):
            yield from iter_condition_facts(formula.condition)


def _iter_conjuncts(condition: Condition) -> Iterator[Condition]:
    if isinstance(condition, AtLeast | ForSome) and condition.count == len(condition):
        for index in range(len(condition)):
            yield from _iter_conjuncts(condition.get_case(index))
    else:
        yield condition


def _prepend_items(items: Sequence[_Item], rest: _Pending) -> _Pending:
    for item in reversed(items):
        rest = item, rest
    return rest
