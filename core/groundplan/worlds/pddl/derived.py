"""Derived predicates: their stratification and their evaluation in one state."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

from groundplan.logic.atoms import Fact
from groundplan.logic.formulas import Condition


class DerivationRule(NamedTuple):
    """A derived atom holds if its arguments fit `parameters` and `condition` holds."""

    parameters: dict[str, str]
    """Maps each parameter name to its type."""
    condition: Condition


class DerivedPredicate(NamedTuple):
    """The `rules` of a predicate. They negate only predicates of a lower `stratum`."""

    stratum: int
    rules: tuple[DerivationRule, ...]


def compute_strata(dependencies: Mapping[str, Collection[tuple[str, bool]]]) -> dict[str, int]:
    """Return the stratum of each derived predicate, given the `(predicate, is_negated)` pairs that it reads.

    Raises ValueError if a predicate depends on its own negation.
    """
    strata, is_changed = dict.fromkeys(dependencies, 0), True
    while is_changed:
        is_changed = False
        for name, literals in dependencies.items():
            bounds = (strata[other] + is_negated for other, is_negated in literals if other in strata)
            if (stratum := max(bounds, default=0)) > strata[name]:
                strata[name], is_changed = stratum, True
            if stratum > len(strata):
                raise ValueError(f"the derived predicate `{name}` depends on a cycle through `not`")
    return strata


FactLookup = Callable[[Fact], bool]


class DerivedFacts:
    """Evaluates the derived `predicates` on demand, in the state whose basic atoms `is_basic_true` gives.

    `is_derivable(fact, is_true)` returns whether a rule derives `fact` if atoms have the values `is_true`.
    """

    def __init__(
        self,
        predicates: Mapping[str, DerivedPredicate],
        is_basic_true: FactLookup,
        is_derivable: Callable[[Fact, FactLookup], bool],
    ) -> None:
        self._predicates, self._is_basic_true, self._is_derivable = predicates, is_basic_true, is_derivable
        self._known: dict[Fact, bool] = {}

    def is_true(self, fact: Fact) -> bool:
        """Return whether the ground atom `fact`, basic or derived, holds."""
        if fact.predicate not in self._predicates:
            return self._is_basic_true(fact)
        if fact not in self._known:
            self._known.update(self._compute_fixpoint(fact))
        return self._known[fact]

    def _compute_fixpoint(self, query: Fact) -> dict[Fact, bool]:
        """Return the least fixpoint over the atoms of the stratum of `query` on which it depends."""
        stratum = self._predicates[query.predicate].stratum
        values, pending, readers = {query: False}, [query], defaultdict[Fact, list[Fact]](list)

        def read_atom(reader: Fact, fact: Fact) -> bool:
            predicate = self._predicates.get(fact.predicate)
            if predicate is None or predicate.stratum < stratum or fact in self._known:
                return self.is_true(fact)
            if fact not in values:
                values[fact] = False
                pending.append(fact)
            readers[fact].append(reader)
            return values[fact]

        while pending:
            if not values[fact := pending.pop()] and self._is_derivable(fact, partial(read_atom, fact)):
                values[fact] = True
                pending += readers.pop(fact, ())
        return values
