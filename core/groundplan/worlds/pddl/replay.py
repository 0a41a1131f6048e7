"""Validates operators from any proposer by replaying traces with the rules that validate plans."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from groundplan.errors import InvalidRequest
from groundplan.logic.verdict import create_accepted_verdict, create_rejected_verdict
from groundplan.pipeline.tasks import ValidationResult
from groundplan.planning.learning.evidence import Attempt, EvidenceIndex
from groundplan.planning.operators import Operator
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.formatter import format_domain
from groundplan.worlds.pddl.learner import LearnedOperators, create_precondition_learner
from groundplan.worlds.pddl.notation import Atom, format_condition
from groundplan.worlds.pddl.problem import make_object_lookup, parse_domain
from groundplan.worlds.pddl.rules import StateEvaluator
from groundplan.worlds.pddl.schemas import ActionSchema, convert_action
from groundplan.worlds.pddl.traces import Traces

_GENERALIZATION_ASSUMPTION = "each action behaves everywhere as it did in the traces"


def validate_operators(
    traces: Traces, operators: Mapping[str, Operator], deadline: Deadline
) -> ValidationResult:
    """Return the result of replaying `traces` with `operators` before `deadline`.

    An accepted result includes the domain text, the unconfirmed preconditions and the unexplained failures.
    """
    try:
        replayer = _TraceReplayer(traces, operators, deadline)
    except InvalidRequest as error:
        # Omit the line number, which refers to the generated domain and not to the proposer's text.
        return ValidationResult(create_rejected_verdict(None, error.detail.split(": ", 2)[-1]))
    unexplained = []
    for attempt in (attempt for attempt in traces.attempts if attempt.action.verb in operators):
        if mismatch := replayer.find_mismatch(attempt):
            if not (attempt.failed and isinstance(operators, LearnedOperators)):
                return ValidationResult(
                    create_rejected_verdict(None, f"at {attempt.location}, {attempt.action} {mismatch}")
                )
            unexplained.append(attempt.location)
    assumptions = [_GENERALIZATION_ASSUMPTION]
    for name, facts in replayer.get_omitted_preconditions().items():
        if facts:
            assumptions.append(
                f"{name} needs none of these, though they held whenever it worked: {', '.join(facts)}"
            )
    assumptions.append(_describe_coverage(traces, operators))
    if unexplained:
        assumptions.append("the failures under `unexplained` had causes outside the facts, and can recur")
    details = {
        "domain": format_domain(traces, operators, replayer.constants),
        "uncertain": replayer.get_unconfirmed_preconditions(),
        "unexplained": unexplained,
    }
    return ValidationResult(create_accepted_verdict(assumptions), details=details)


def _describe_coverage(traces: Traces, operators: Mapping[str, Operator]) -> str:
    """Return the assumption that `operators` are the only actions.

    Predicates that never change are the only evidence of an action missing from `traces`.
    """
    successes = [
        attempt for attempt in traces.attempts if attempt.action.verb in operators and not attempt.failed
    ]
    changed = {fact.predicate for attempt in successes for fact in attempt.before ^ attempt.after}
    static_predicates = ", ".join(sorted(traces.predicates.keys() - changed))
    consequence = f", so nothing changes {static_predicates}" if static_predicates else ""
    return (
        f"the only actions are {', '.join(operators) or 'none'}{consequence}; a task gets `no_plan` if it "
        "needs an action that never worked in the traces, or must break an `uncertain` precondition"
    )


class _TraceReplayer:
    def __init__(self, traces: Traces, operators: Mapping[str, Operator], deadline: Deadline) -> None:
        self._traces, self._deadline = traces, deadline
        domain = parse_domain(format_domain(traces, operators), deadline)
        all_objects = {name: type_name for objects in traces.objects for name, type_name in objects.items()}
        self.constants = {name: all_objects[name] for name in sorted(domain.symbols.undeclared_constants)}
        object_lookups = [make_object_lookup(traces.types, objects, deadline) for objects in traces.objects]
        self._get_schema = cache(
            lambda name, trace: convert_action(domain.actions[name], object_lookups[trace])
        )
        self._schemas: dict[str, ActionSchema] = {name: self._get_schema(name, 0) for name in operators}
        self._confirmed: dict[str, set[int]] = defaultdict(set)

    def find_mismatch(self, attempt: Attempt) -> str | None:
        """Return how `attempt` contradicts its operator, or None.

        A failure that exactly one precondition explains confirms that precondition.
        """
        (name, args), objects = attempt.action, self._traces.objects[attempt.trace_index]
        schema: ActionSchema = self._get_schema(name, attempt.trace_index)
        if len(args) != len(schema.parameters):
            return f"has {len(args)} arguments, but the operator has {len(schema.parameters)}"
        binding = dict(zip(schema.parameters, args, strict=True))
        evaluator = StateEvaluator(attempt.before.__contains__, binding, self._deadline)
        for parameter, type_name in schema.parameters.items():
            if not self._traces.types.is_subtype(objects[binding[parameter]], type_name):
                return None if attempt.failed else f"worked, but {binding[parameter]} is no {type_name}"
        unsatisfied = [
            index for index, part in enumerate(schema.preconditions) if not evaluator.is_satisfied(part)
        ]
        if unsatisfied and attempt.failed:
            self._confirmed[name].update(unsatisfied if len(unsatisfied) == 1 else ())
            return None
        if unsatisfied:
            return f"worked, but {evaluator.explain_inapplicability(schema)}"
        added, removed = evaluator.compute_effects(schema)
        if attempt.failed:
            return "failed, but the operator allows it" if added or removed else None
        if mismatched_fact := min((attempt.before - removed | added) ^ attempt.after, default=None):
            observed, predicted = ("true", "false") if mismatched_fact in attempt.after else ("false", "true")
            return f"left {Atom(*mismatched_fact)} {observed}, but the operator leaves it {predicted}"
        return None

    def get_unconfirmed_preconditions(self) -> dict[str, list[str]]:
        """Return, by operator name, the preconditions that no failed attempt has confirmed."""
        return {
            name: [
                format_condition(c)
                for i, c in enumerate(schema.preconditions)
                if i not in self._confirmed[name]
            ]
            for name, schema in self._schemas.items()
        }

    def get_omitted_preconditions(self) -> dict[str, list[str]]:
        """Return, by operator name, the literals that held before every success but are not preconditions."""
        evidence = EvidenceIndex(self._traces.attempts, self._deadline)
        return {
            name: [
                str(Atom(*fact))
                for fact in create_precondition_learner(
                    evidence, name, list(schema.parameters)
                ).find_candidate_facts(self._traces.constants)
                if fact not in schema.preconditions
            ]
            for name, schema in self._schemas.items()
        }
