"""Learns operators from the traces of a transition task."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from groundplan.errors import Rejected
from groundplan.logic.atoms import Fact
from groundplan.logic.verdict import create_rejected_verdict
from groundplan.planning.learning.effects import InconsistentEffectsError, learn_effects
from groundplan.planning.learning.evidence import Attempt, BoundAttempt, EvidenceIndex, get_constants
from groundplan.planning.learning.preconditions import PreconditionLearner
from groundplan.planning.operators import Operator
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.formatter import format_conjunction, format_typed_list
from groundplan.worlds.pddl.notation import Atom
from groundplan.worlds.pddl.traces import SerializedTraces, Traces
from groundplan.worlds.pddl.type_hierarchy import ROOT_TYPE, make_union_type


class LearnedOperators(dict[str, Operator]):
    """Operators by name, whose preconditions exclude every failed attempt that the observed facts can
    explain.
    """


def learn_operators(
    serialized: SerializedTraces, actions: Sequence[str], deadline: Deadline
) -> LearnedOperators:
    """Return an operator for each of `actions` that succeeds at least once in `serialized`.

    Raises Rejected if no operator is consistent with the traces, and TimedOut at `deadline`.
    """
    traces = serialized.load(deadline)
    evidence, signatures = EvidenceIndex(traces.attempts, deadline), infer_signatures(traces, deadline)
    learners = {
        name: create_precondition_learner(
            evidence, name, list(parameters), _record_type_facts(traces, evidence, parameters)
        )
        for name, parameters in signatures.items()
    }
    constant_facts = {
        name: learner.find_significant_constant_facts(traces.constants) for name, learner in learners.items()
    }
    shared = {
        fact for facts in constant_facts.values() for fact in facts if get_constants(fact) == set(fact.args)
    }
    learned = LearnedOperators()
    for name in filter(learners.__contains__, actions):
        try:
            effects = learn_effects(learners[name].successes, deadline)
        except InconsistentEffectsError as inconsistency:
            raise _build_inconsistency_error(inconsistency) from None
        precondition = format_conjunction(
            learners[name].learn_preconditions(effects, shared.union(constant_facts[name]))
        )
        learned[name] = Operator(
            name, f"({format_typed_list(signatures[name])})", precondition, format_conjunction(effects)
        )
    return learned


def _record_type_facts(traces: Traces, evidence: EvidenceIndex, parameters: dict[str, str]) -> list[Fact]:
    """Record the objects' types as facts in `evidence`, and return a type fact for each of `parameters`."""
    if len(traces.types.parents) == 1:
        return []
    for type_name in set(parameters.values()):
        for trace, objects in enumerate(traces.objects):
            for member in (name for name in objects if traces.types.is_subtype(objects[name], type_name)):
                evidence.record_fact(Fact(f"@{type_name}", (member,)), evidence.trace_masks.get(trace, 0))
    return [Fact(f"@{type_name}", (parameter,)) for parameter, type_name in parameters.items()]


def create_precondition_learner(
    evidence: EvidenceIndex, name: str, parameters: list[str], type_facts: Sequence[Fact] = ()
) -> PreconditionLearner:
    """Return the precondition learner for the action `name` with `parameters`, from its attempts in
    `evidence`. `type_facts` gives the parameters' types.
    """
    evidence.deadline.raise_if_expired()
    cases = [
        BoundAttempt(attempt_index, attempt, dict(zip(parameters, attempt.action.args, strict=True)))
        for attempt_index, attempt in enumerate(evidence.attempts)
        if attempt.action.verb == name
    ]
    successes, failures = ([c for c in cases if c.attempt.failed == failed] for failed in (False, True))
    return PreconditionLearner(evidence, parameters, successes, failures, type_facts)


def infer_signatures(traces: Traces, deadline: Deadline) -> dict[str, dict[str, str]]:
    """Return the typed parameters of each action that succeeds at least once in `traces`: declared if
    available, otherwise inferred before `deadline`.
    """
    successes = defaultdict(list)
    for attempt in traces.attempts:
        if not attempt.failed:
            successes[attempt.action.verb].append(attempt)
    return {
        name: traces.signatures.get(name) or _infer_parameters(traces, successes[name], deadline)
        for name in sorted(successes)
    }


def _infer_parameters(traces: Traces, successes: list[Attempt], deadline: Deadline) -> dict[str, str]:
    stems, parameter_types = [], []
    for position in range(len(successes[0].action.args)):
        deadline.raise_if_expired()
        seen = {(a.action.args[position], a.trace_index) for a in successes}
        parameter_types.append(
            type_name := _find_covering_type(traces, {traces.objects[trace][name] for name, trace in seen})
        )
        # `box1` and `box2` yield `?box`, but an unnumbered name such as `left` does not identify a class.
        names = (
            {type_name}
            if type_name != ROOT_TYPE and "|" not in type_name
            else {re.sub(r"^\D*$", "", name) for name, _ in seen}
        )
        words = {re.split(r"[-_]?\d", name)[0] or "x" for name in names}
        stems.append(words.pop() if len(words) == 1 else "x")
    uses = Counter(stems)
    variables = [
        f"?{stem}{stems[: i + 1].count(stem) if uses[stem] > 1 else ''}" for i, stem in enumerate(stems)
    ]
    return dict(zip(variables, parameter_types, strict=True))


def _find_covering_type(traces: Traces, seen: set[str]) -> str:
    """Return the lowest common ancestor of the types `seen` if it admits no other type in use, otherwise
    their union.
    """
    hierarchy, used_types = (
        traces.types,
        {type_name for objects in traces.objects for type_name in objects.values()},
    )
    shared = set.intersection(*(hierarchy.get_ancestors(type_name) for type_name in seen))
    lowest = max(sorted(shared), key=lambda type_name: len(hierarchy.get_ancestors(type_name)))
    is_exact = lowest in seen or all(
        type_name in seen for type_name in used_types if hierarchy.is_subtype(type_name, lowest)
    )
    return lowest if is_exact else make_union_type(seen)


def _build_inconsistency_error(inconsistency: InconsistentEffectsError) -> Rejected:
    attempt, other, change = inconsistency.attempt, inconsistency.other, Atom(*inconsistency.change)
    reason = (
        f"{attempt.action} at {attempt.location} has the effect {change}, "
        f"but {other.action} at {other.location} does not have the corresponding effect"
    )
    non_arguments = [name for name in change.args if name not in attempt.action.args]
    hint = (
        f"make {non_arguments[0]} an argument of the action"
        if non_arguments
        else "log the two as different actions"
    )
    return Rejected(
        f"no operator fits the traces: {reason}. Correct the step, or {hint}",
        verdict=create_rejected_verdict(None, reason).model_dump(exclude_unset=True),
    )
