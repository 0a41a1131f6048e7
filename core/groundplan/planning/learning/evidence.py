"""Observed action attempts, indexed by the states in which each fact held."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from groundplan.errors import TooLarge
from groundplan.logic.atoms import Action, Fact
from groundplan.runtime.deadline import Deadline

ANY = "*"
"""A wildcard argument that matches some object."""
MAX_CANDIDATES = 50_000

Binding = Mapping[str, str]


class Attempt(NamedTuple):
    """One observed execution of an action. `location` identifies the step in error messages."""

    location: str
    trace_index: int
    before: frozenset[Fact]
    action: Action
    after: frozenset[Fact]
    failed: bool


class BoundAttempt(NamedTuple):
    """An attempt, its index among all attempts, and its parameter binding."""

    attempt_index: int
    attempt: Attempt
    binding: Binding


class EvidenceIndex:
    """Index of `attempts` by fact.

    A set of attempts is an integer bit mask, so one operation tests all states.
    """

    def __init__(self, attempts: Sequence[Attempt], deadline: Deadline) -> None:
        self.attempts, self.deadline = attempts, deadline
        self.full_mask = (1 << len(attempts)) - 1
        self.trace_masks: dict[int, int] = defaultdict(int)
        self.arities: dict[str, int] = {}
        self._fact_masks: dict[Fact, int] = {}
        self._facts_by_argument: dict[tuple[str, int, str], list[Fact]] = defaultdict(list)
        start_indexes: dict[Fact, int] = {}
        previous = frozenset[Fact]()
        for attempt_index, state in enumerate([*(attempt.before for attempt in attempts), frozenset[Fact]()]):
            start_indexes |= dict.fromkeys(state - previous, attempt_index)
            for fact in sorted(previous - state):
                self.record_fact(fact, (1 << attempt_index) - (1 << start_indexes.pop(fact)))
            previous = state
        fluent_predicates = set[str]()
        for attempt_index, attempt in enumerate(attempts):
            deadline.raise_if_expired()
            fluent_predicates.update(fact.predicate for fact in attempt.before ^ attempt.after)
            self.trace_masks[attempt.trace_index] |= 1 << attempt_index
        for fact, state_mask in list(self._fact_masks.items()):
            self.arities[fact.predicate] = len(fact.args)
            for position, name in enumerate(fact.args if len(fact.args) > 1 else ()):
                self.record_fact(create_role_fact(fact.predicate, len(fact.args), position, name), state_mask)
        self.static_predicates = self.arities.keys() - fluent_predicates
        """The predicates that no step changed."""
        stems = {name: re.sub(r"\d+", "#", name) for _, _, name in self._facts_by_argument}
        stem_counts = Counter(stems.values())
        self.numbered_objects = {name for name, stem in stems.items() if stem_counts[stem] > 1}
        """The objects that differ from another only by a number."""

    def record_fact(self, fact: Fact, state_mask: int) -> None:
        """Record that `fact` holds in the states of `state_mask`."""
        self.deadline.raise_if_expired()
        if fact not in self._fact_masks:
            for position, name in ((-1, ""), *enumerate(fact.args)):
                self._facts_by_argument[fact.predicate, position, name].append(fact)
        self._fact_masks[fact] = self._fact_masks.get(fact, 0) | state_mask

    def get_state_mask(self, literal: Fact, binding: Binding) -> int:
        """Return the bit mask of the states in which `literal` holds under `binding`."""
        self.deadline.raise_if_expired()
        fact = ground_literal(literal, binding)
        positive_mask = (
            self.full_mask * (len(set(fact.args)) == 1)
            if fact.predicate == "="
            else self._fact_masks.get(fact, 0)
        )
        return positive_mask if literal.positive else self.full_mask ^ positive_mask

    def evaluate_literal(self, literal: Fact, case: BoundAttempt) -> bool:
        """Return whether `literal` holds in the state before the attempt of `case`."""
        return bool(self.get_state_mask(literal, case.binding) >> case.attempt_index & 1)

    def is_satisfiable(self, literals: Collection[Fact]) -> bool:
        """Return whether some binding satisfies all `literals` in one observed state.

        Negative literals filter bindings, but bind no variables.
        """
        return self._is_satisfiable(list(literals), {}, self.full_mask)

    def _is_satisfiable(self, literals: list[Fact], binding: Binding, state_mask: int) -> bool:
        unbound = []
        for literal in literals:
            if any(term[0] == "?" and term not in binding for term in literal.args):
                unbound.append(literal)
            elif not (state_mask := state_mask & self.get_state_mask(literal, binding)):
                return False
        choices = [(lit, self._get_candidate_facts(lit, binding)) for lit in unbound if lit.positive]
        if not choices:
            return True
        narrowest, facts = min(choices, key=lambda choice: len(choice[1]))
        for fact in facts:
            pairs = zip(narrowest.args, fact.args, strict=True)
            chosen = {term: name for term, name in pairs if term[0] == "?"}
            if ANY not in chosen.values() and self._is_satisfiable(
                unbound, {**chosen, **binding}, state_mask
            ):
                return True
        return False

    def _get_candidate_facts(self, literal: Fact, binding: Binding) -> list[Fact]:
        known = ((i, name) for i, name in enumerate(ground_literal(literal, binding).args) if name[0] != "?")
        return min(
            (self._facts_by_argument.get((literal.predicate, *key), []) for key in ((-1, ""), *known)),
            key=len,
        )


def create_role_fact(predicate: str, arity: int, position: int, term: str) -> Fact:
    """Return a fact of `predicate` with `term` at `position` and wildcards for the rest of its `arity`
    arguments.
    """
    return Fact(predicate, tuple(term if index == position else ANY for index in range(arity)))


def ground_literal(literal: Fact, binding: Binding) -> Fact:
    """Return the positive form of `literal`, with its parameters replaced according to `binding`."""
    return Fact(literal.predicate, tuple(map(binding.get, literal.args, literal.args)))


def iter_lifted_facts(fact: Fact, binding: Binding) -> Iterator[Fact]:
    """Yield each way to replace the objects of `fact` by parameters of `binding`.

    An unbound object remains a constant.
    """
    terms = ([p for p, name in binding.items() if name == arg] or [arg] for arg in fact.args)
    for count, args in enumerate(product(*terms)):
        check_candidate_count(count)
        yield Fact(fact.predicate, args)


def get_constants(literal: Fact) -> set[str]:
    """Return the arguments of `literal` that are neither parameters nor wildcards."""
    return {term for term in literal.args if term[0] != "?" and term != ANY}


def check_candidate_count(candidate_count: int) -> None:
    """Raise TooLarge if `candidate_count` exceeds `MAX_CANDIDATES`."""
    if candidate_count > MAX_CANDIDATES:
        cause = f"an action has more than {MAX_CANDIDATES} candidate preconditions"
        raise TooLarge(f"traces: {cause}; use fewer arguments in actions or facts", field="traces")
