"""Learns the effects that explain every observed change of an action."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from groundplan.logic.atoms import Fact
from groundplan.planning.learning.evidence import (
    Attempt,
    BoundAttempt,
    get_constants,
    ground_literal,
    iter_lifted_facts,
)
from groundplan.runtime.deadline import Deadline


class InconsistentEffectsError(Exception):
    """No lifted effect explains `change` in `attempt` without contradicting the attempt `other`."""

    def __init__(self, attempt: Attempt, change: Fact, other: Attempt) -> None:
        self.attempt, self.change, self.other = attempt, change, other


def learn_effects(successes: Sequence[BoundAttempt], deadline: Deadline) -> list[Fact]:
    """Return the add effects and negated delete effects that explain all `successes`.

    Raises:
        InconsistentEffectsError: No set of lifted effects is consistent with all of them.
    """

    def is_valid_add_effect(literal: Fact, case: BoundAttempt) -> bool:
        deadline.raise_if_expired()
        return ground_literal(literal, case.binding) in case.attempt.after

    def is_valid_delete_effect(literal: Fact, case: BoundAttempt) -> bool:
        deadline.raise_if_expired()
        fact = ground_literal(literal, case.binding)
        # Otherwise an argument missing from the trace would be learned as one constant for each of its
        # values.
        if get_constants(literal) and fact not in case.attempt.before:
            return False
        return fact not in case.attempt.after or any(
            ground_literal(add, case.binding) == fact for add in added
        )

    added = _select_covering_effects(successes, is_valid_add_effect, deadline, positive=True)
    return added + [
        fact.negate()
        for fact in _select_covering_effects(successes, is_valid_delete_effect, deadline, positive=False)
    ]


def _select_covering_effects(
    successes: Sequence[BoundAttempt],
    is_consistent: Callable[[Fact, BoundAttempt], bool],
    deadline: Deadline,
    *,
    positive: bool,
) -> list[Fact]:
    """Greedily select consistent literals that cover all changes.

    If one object binds two parameters, a change has several liftings, and the one that explains the most
    changes is selected.
    """
    explained_changes: dict[Fact, set[tuple[int, Fact]]] = defaultdict(set)
    for index, (_, attempt, binding) in enumerate(successes):
        for fact in attempt.after - attempt.before if positive else attempt.before - attempt.after:
            for literal in iter_lifted_facts(fact, binding):
                deadline.raise_if_expired()
                explained_changes[literal].add((index, fact))
    counterexamples = {
        lit: next((case for case in successes if not is_consistent(lit, case)), None)
        for lit in explained_changes
    }
    chosen, unexplained = [], set().union(*explained_changes.values())
    for literal in sorted(explained_changes, key=lambda literal: (-len(explained_changes[literal]), literal)):
        if counterexamples[literal] is None and not unexplained.isdisjoint(explained_changes[literal]):
            chosen.append(literal)
            unexplained -= explained_changes[literal]
    if unexplained:
        index, fact = min(unexplained)
        other = counterexamples[next(iter_lifted_facts(fact, successes[index].binding))]
        assert other is not None  # A literal without a counterexample covers its changes.
        raise InconsistentEffectsError(
            successes[index].attempt, fact if positive else fact.negate(), other.attempt
        )
    return sorted(chosen)
