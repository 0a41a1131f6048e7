"""Disjunctive and quantified goals.

They are grounded one case at a time, and never expanded to disjunctive normal form.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from groundplan.logic.atoms import Fact
from groundplan.logic.matching import find_maximum_matching

FactEvaluator = Callable[[Fact], bool]


@dataclass(frozen=True, slots=True)
class AtLeast:
    """At least `count` of `parts` hold: all of them for `and`, one for `or`."""

    count: int
    parts: tuple["Condition", ...]

    def __len__(self) -> int:
        return len(self.parts)

    def get_case(self, index: int) -> "Condition":
        """Return the part at `index`."""
        return self.parts[index]


@dataclass(frozen=True, slots=True)
class ForSome:
    """`body` holds for at least `count` of `objects`: all of them for `forall`, one for `exists`."""

    count: int
    variable: str
    objects: tuple[str, ...]
    body: "Condition"

    def __len__(self) -> int:
        return len(self.objects)

    def get_case(self, index: int) -> "Condition":
        """Return `body` with `variable` bound to the object at `index`."""
        return _bind_variables(self.body, {self.variable: self.objects[index]})


@dataclass(frozen=True, slots=True)
class ForPairs:
    """`body` holds for at least `count` (row, column) pairs, of which no two share a row or a column."""

    count: int
    variables: tuple[str, str]
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    body: "Condition"

    def get_case(self, row: str, column: str) -> "Condition":
        """Return `body` with `variables` bound to `row` and `column`."""
        return _bind_variables(self.body, {self.variables[0]: row, self.variables[1]: column})

    def iter_candidate_columns(self, index: int) -> Iterator[str]:
        """Iterate over the columns that the row at `index` can pair with, starting at the same index."""
        columns = chain(self.columns[index:], self.columns[:index])
        return (column for column in columns if column != self.rows[index])


Condition = Fact | AtLeast | ForSome | ForPairs
"""Negation applies only to facts, and each quantifier has a distinct variable."""


@dataclass(frozen=True)
class Formula:
    """A goal condition with its source text. Equality compares only `text`."""

    text: str
    condition: Condition = field(compare=False)

    def __str__(self) -> str:
        return self.text


def find_witness(condition: Condition, evaluate_fact: FactEvaluator) -> list[Fact] | None:
    """Return facts that hold under `evaluate_fact` and together satisfy `condition`, or None if it
    is false.
    """
    if isinstance(condition, Fact):
        return [condition] if evaluate_fact(condition) else None
    if isinstance(condition, ForPairs):
        cases = [
            condition.get_case(row, column) for row, column in match_pairs(condition, evaluate_fact).items()
        ]
        condition = AtLeast(condition.count, tuple(cases))
    witnesses = list(islice(_iter_witnesses(condition, evaluate_fact), condition.count))
    return list(chain(*witnesses)) if len(witnesses) == condition.count else None


def _iter_witnesses(condition: AtLeast | ForSome, evaluate_fact: FactEvaluator) -> Iterator[list[Fact]]:
    allowed_failure_count = len(condition) - condition.count
    for index in range(len(condition)):
        if (facts := find_witness(condition.get_case(index), evaluate_fact)) is not None:
            yield facts
        elif (allowed_failure_count := allowed_failure_count - 1) < 0:
            return


def match_pairs(pairs: ForPairs, evaluate_fact: FactEvaluator) -> dict[str, str]:
    """Return a maximum row-to-column matching that satisfies the body of `pairs` under `evaluate_fact`."""
    index_by_row = {row: index for index, row in enumerate(pairs.rows)}
    return find_maximum_matching(
        pairs.rows,
        lambda row: pairs.iter_candidate_columns(index_by_row[row]),
        lambda row, column: find_witness(pairs.get_case(row, column), evaluate_fact) is not None,
    )


def iter_condition_facts(condition: Condition) -> Iterator[Fact]:
    """Yield every ground fact that `condition` can depend on."""
    if isinstance(condition, Fact):
        yield condition
    elif isinstance(condition, ForPairs):
        for index, row in enumerate(condition.rows):
            for column in condition.iter_candidate_columns(index):
                yield from iter_condition_facts(condition.get_case(row, column))
    else:
        for index in range(len(condition)):
            yield from iter_condition_facts(condition.get_case(index))


def is_disjunctive(condition: Condition) -> bool:
    """Return whether more than one set of facts can satisfy `condition`."""
    match condition:
        case AtLeast():
            return condition.count != len(condition) or any(map(is_disjunctive, condition.parts))
        case ForSome():
            return condition.count != len(condition) or is_disjunctive(condition.body)
    return isinstance(condition, ForPairs)


def has_repeated_disjunction(condition: Condition) -> bool:
    """Return whether `condition` has a separate disjunction for each of several objects, so that the
    alternatives multiply.
    """
    match condition:
        case AtLeast():
            return any(map(has_repeated_disjunction, condition.parts))
        case ForSome():
            return (is_disjunctive if condition.count > 1 else has_repeated_disjunction)(condition.body)
    return isinstance(condition, ForPairs)


def count_cases(condition: Condition) -> int:
    """Return an upper bound on the number of facts that one evaluation of `condition` tests."""
    match condition:
        case AtLeast():
            return 1 + sum(map(count_cases, condition.parts))
        case ForSome():
            return 1 + len(condition) * count_cases(condition.body)
        case ForPairs():
            return 1 + len(condition.rows) * len(condition.columns) * count_cases(condition.body)
    return 1


def _bind_variables(condition: Condition, objects: dict[str, str]) -> Condition:
    if isinstance(condition, Fact):
        predicate, args, positive = condition
        return type(condition)(predicate, tuple(map(objects.get, args, args)), positive)
    if isinstance(condition, AtLeast):
        return AtLeast(condition.count, tuple(_bind_variables(part, objects) for part in condition.parts))
    return replace(condition, body=_bind_variables(condition.body, objects))
