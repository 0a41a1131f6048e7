"""Learns preconditions that restrict an action to states like those in which it succeeded.

Facts that held before every success are kept, as in safe action-model learning (Juba, Le and Stern, KR 2021).
Planning with these operators is therefore incomplete, but its plans should not fail.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

from groundplan.logic.atoms import Fact
from groundplan.planning.learning.evidence import (
    Binding,
    BoundAttempt,
    EvidenceIndex,
    check_candidate_count,
    create_role_fact,
    get_constants,
    iter_lifted_facts,
)

_SIGNIFICANCE_LEVEL = 1e-3
_MIN_TRACES = 3


@dataclass(frozen=True)
class PreconditionLearner:
    """Learns the preconditions of one action from its `successes` and `failures`."""

    evidence: EvidenceIndex
    parameters: Sequence[str]
    successes: Sequence[BoundAttempt]
    failures: Sequence[BoundAttempt]
    type_facts: Sequence[Fact]
    """The type facts of each parameter. Empty if no types are known."""

    def learn_preconditions(self, effects: Sequence[Fact], constant_facts: Collection[Fact]) -> list[Fact]:
        """Return the preconditions of the action, given its `effects`.

        `constant_facts` is the union of `find_significant_constant_facts` over all actions: a tool that one
        action requires is not coincidental for another.
        """
        affected = {name for effect in effects for name in get_constants(effect)}
        needed = [
            fact for fact in self.common_facts if get_constants(fact) <= affected or fact in constant_facts
        ]
        kept = needed + self._find_exclusions(needed)
        return kept + self._explain_failures(kept)

    @cached_property
    def common_facts(self) -> list[Fact]:
        """The lifted facts that held before every success."""
        _, first, binding = self.successes[0]
        candidates = {lifted for fact in first.before for lifted in iter_lifted_facts(fact, binding)}
        return sorted(filter(self._is_true_at_all_successes, candidates))

    def find_significant_constant_facts(self, constants: Collection[str]) -> list[Fact]:
        """Return the candidate facts about constants, such as a held tool, that held too often to be
        coincidental. `constants` are those of the domain.
        """
        if len({case.attempt.trace_index for case in self.successes}) < _MIN_TRACES:
            return []
        return [
            fact
            for fact in self.find_candidate_facts(constants)
            if get_constants(fact) and self._compute_coincidence_probability(fact) < _SIGNIFICANCE_LEVEL
        ]

    def find_candidate_facts(self, constants: Collection[str]) -> list[Fact]:
        """Return the `common_facts` that could be preconditions.

        Excluded are facts about a numbered object such as `box7` or an argument of the action, unless it is
        in `constants`, and facts about named objects that were always true.
        """
        ordinary_objects = self.evidence.numbered_objects.union(
            *(case.attempt.action.args for case in self.successes)
        )

        def is_candidate(fact: Fact) -> bool:
            return (
                ordinary_objects.isdisjoint(get_constants(fact).difference(constants))
                and self._compute_coincidence_probability(fact) < 1
            )

        return [fact for fact in self.common_facts if not get_constants(fact) or is_candidate(fact)]

    def _compute_coincidence_probability(self, fact: Fact) -> float:
        """Return the probability that `fact` would hold at every success if each occurred at a random step of
        its trace.
        """
        spans = (
            (self.evidence.trace_masks[attempt.trace_index], binding)
            for _, attempt, binding in self.successes
        )
        return math.prod(
            (self.evidence.get_state_mask(fact, b) & s).bit_count() / s.bit_count() for s, b in spans
        )

    def _is_true_at_all_successes(self, literal: Fact) -> bool:
        is_ground = not any(term[0] == "?" for term in literal.args)
        groups = [({}, self._success_mask)] if is_ground else self._binding_masks
        return all(
            self.evidence.get_state_mask(literal, binding) & attempt_mask == attempt_mask
            for binding, attempt_mask in groups
        )

    @cached_property
    def _binding_masks(self) -> list[tuple[Binding, int]]:
        """Each successful binding, with the bit mask of the attempts that used it."""
        masks_by_arguments = Counter[tuple[str, ...]]()
        for case in self.successes:
            masks_by_arguments[case.attempt.action.args] |= 1 << case.attempt_index
        return [
            (dict(zip(self.parameters, args, strict=True)), bits) for args, bits in masks_by_arguments.items()
        ]

    @cached_property
    def _success_mask(self) -> int:
        return sum(attempt_mask for _, attempt_mask in self._binding_masks)

    def _find_exclusions(self, needed: list[Fact]) -> list[Fact]:
        """Return equality constraints and negative preconditions: facts that never held at a success, except
        those that no observed state has together with `needed`.
        """
        known, kept = [*needed, *self.type_facts], []
        for first, second in combinations(self.parameters, 2):
            same = Fact("=", (first, second))
            merged = [
                fact._replace(args=tuple(first if t == second else t for t in fact.args)) for fact in known
            ]
            if self._is_true_at_all_successes(same):
                kept.append(same)
            elif self._is_true_at_all_successes(same.negate()) and self.evidence.is_satisfiable(merged):
                kept.append(same.negate())
        known += [literal for literal in kept if not literal.positive]
        for fact in () if self.type_facts else self._iter_unobserved_roles():
            if self.evidence.is_satisfiable([*known, fact]):
                known.append(fact.negate())
                kept.append(fact.negate())
        absent = (
            fact for fact in self._iter_parameter_facts() if self._is_true_at_all_successes(fact.negate())
        )
        return kept + [
            f.negate()
            for f in absent
            if self.evidence.is_satisfiable([*known, f]) or self._is_possible_static_blocker(f)
        ]

    def _is_possible_static_blocker(self, fact: Fact) -> bool:
        """Return whether `fact` is static and held at a failure.

        No action makes a static fact mutually exclusive with others, so a new problem can combine them.
        """
        cases = (
            case
            for case in self.failures
            if all(self.evidence.evaluate_literal(f, case) for f in self.type_facts)
        )
        return fact.predicate in self.evidence.static_predicates and any(
            self.evidence.evaluate_literal(fact, case) for case in cases
        )

    def _iter_unobserved_roles(self) -> Iterator[Fact]:
        """Yield the predicate positions that a parameter's objects never occupy.

        These substitute for types.
        """
        for parameter, (predicate, arity) in product(self.parameters, sorted(self.evidence.arities.items())):
            for position in range(arity if arity > 1 else 0):
                fact = create_role_fact(predicate, arity, position, parameter)
                if not any(self.evidence.get_state_mask(fact, case.binding) for case in self.successes):
                    yield fact

    def _iter_parameter_facts(self) -> Iterator[Fact]:
        check_candidate_count(sum(len(self.parameters) ** arity for arity in self.evidence.arities.values()))
        for predicate, arity in sorted(self.evidence.arities.items()):
            yield from (Fact(predicate, args) for args in product(self.parameters, repeat=arity))

    def _explain_failures(self, kept: list[Fact]) -> list[Fact]:
        """Return literals that explain the failures that `kept` allows.

        A single failure counts as noise unless exactly one literal distinguishes it.
        """
        evaluate_literal, known = self.evidence.evaluate_literal, [*kept, *self.type_facts]
        allowed = [
            case for case in self.failures if all(evaluate_literal(literal, case) for literal in known)
        ]
        candidates = [
            {fact for fact in self.common_facts if not evaluate_literal(fact, case)}
            | set(
                filter(
                    self._is_true_at_all_successes,
                    (f.negate() for s in case.attempt.before for f in iter_lifted_facts(s, case.binding)),
                )
            )
            for case in allowed
        ]
        explanations = []
        while candidates := [literals for literals in candidates if literals]:
            votes = Counter(literal for literals in candidates for literal in literals)
            votes.update(literal for literals in candidates if len(literals) == 1 for literal in literals)
            best = max(votes, key=lambda lit: (votes[lit], lit.positive, -len(get_constants(lit)), lit))
            if votes[best] < 2:
                break
            explanations.append(best)
            candidates = [literals for literals in candidates if best not in literals]
        return explanations
