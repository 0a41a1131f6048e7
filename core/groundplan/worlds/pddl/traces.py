"""Parses the `traces`, `types` and `objects` fields of a request."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

from groundplan.errors import TooLarge, attribute_errors_to_field, create_field_error
from groundplan.io.incremental import dump_pickle, load_pickle
from groundplan.logic.atoms import Fact
from groundplan.planning.learning.evidence import Attempt
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.notation import Atom, parse_atom, parse_step
from groundplan.worlds.pddl.problem import parse_domain
from groundplan.worlds.pddl.symbol_table import MAX_VARIABLES, format_unknown_symbol
from groundplan.worlds.pddl.trace_logs import LoggedStep, LoggedTrace, iter_logged_traces
from groundplan.worlds.pddl.type_hierarchy import ROOT_TYPE, TypeHierarchy

MAX_ATTEMPTS = 20_000
MAX_FACTS = 5_000_000
_UNPICKLE_BYTES_PER_S = 10_000_000
_RESERVED_WORDS = ("and", "or", "not", "imply", "forall", "exists", "when", "increase", "decrease", "assign")


@dataclass
class Traces:
    """Parsed action attempts, with the name and the declarations of their domain."""

    name: str
    types: TypeHierarchy
    constants: dict[str, str]
    predicates: dict[str, list[str]]
    functions: dict[str, list[str]]
    signatures: dict[str, dict[str, str]]
    """The typed parameters of the actions that the request's domain declares."""
    attempts: list[Attempt] = field(default_factory=list)
    objects: list[dict[str, str]] = field(default_factory=list)
    """For each trace, maps its objects to their types."""


@dataclass(frozen=True)
class SerializedTraces:
    """Pickled `Traces`. As bytes, millions of facts pass to and from the workers without blocking the event
    loop.
    """

    actions: tuple[str, ...]
    pickled: bytes = field(repr=False)

    def load(self, deadline: Deadline) -> Traces:
        """Return the unpickled traces.

        Raises TimedOut if unpickling is not expected to finish before `deadline`.
        """
        if len(self.pickled) / _UNPICKLE_BYTES_PER_S > deadline.remaining_s:  # Unpickling is uninterruptible.
            raise deadline.create_timeout_error()
        traces: Traces = load_pickle(self.pickled)
        return traces


def parse_traces(
    traces: Sequence[Any], domain: str | None, types: Mapping[str, Any], objects: Any, deadline: Deadline
) -> SerializedTraces:
    """Return `traces` parsed and serialized. The optional PDDL `domain`, `types` and `objects` supply
    declarations.

    Raises:
        InvalidRequest: An input is malformed, or no step succeeds.
        TooLarge: The traces exceed `MAX_ATTEMPTS` or `MAX_FACTS`.
        TimedOut: `deadline` has passed.
    """
    header = parse_domain(domain or "(define (domain learned))", deadline)
    symbols = header.symbols
    del symbols.predicates["="], symbols.functions["total-cost"]
    signatures = {name: {p.name: p.type_name for p in a.parameters} for name, a in header.actions.items()}
    result = Traces(
        header.name, symbols.types, symbols.objects, symbols.predicates, symbols.functions, signatures
    )
    for type_name, parents in types.items():
        with attribute_errors_to_field(f"types.{type_name[:80]}"):
            for parent in [parents] if isinstance(parents, str) else parents:
                deadline.raise_if_expired()
                result.types.declare_type(_parse_name(type_name), _parse_name(parent))
    parser = _TraceParser(result, deadline)
    shared_objects = result.constants | parser.parse_objects("objects", objects)
    for trace in iter_logged_traces(traces):
        own_objects = parser.parse_objects(f"{trace.field_path}.objects", trace.objects)
        parser.parse_trace(trace, shared_objects | own_objects)
    if all(attempt.failed for attempt in result.attempts):
        raise create_field_error(
            "traces", "no step succeeds and changes the state, so there is nothing to learn from"
        )
    actions = sorted({attempt.action.verb for attempt in result.attempts} | signatures.keys())
    return SerializedTraces(tuple(actions), dump_pickle(result))


class _TraceParser:
    def __init__(self, traces: Traces, deadline: Deadline) -> None:
        self._traces, self._deadline = traces, deadline
        self._has_declared_predicates = bool(traces.predicates)
        self._arities = {name: len(parameters) for name, parameters in traces.signatures.items()}
        self._fact_cache: dict[str, Atom] = {}
        self._fact_count = 0

    def parse_trace(self, trace: LoggedTrace, declared: dict[str, str]) -> None:
        """Append the attempts and objects of `trace`, whose `declared` objects have known types."""
        self._deadline.raise_if_expired()
        attempts = list(self._parse_attempts(trace.steps))
        self._traces.attempts += attempts
        self._traces.objects.append(self._infer_object_types(trace.steps_path, attempts, declared))

    def parse_objects(self, field_path: str, objects: Any) -> dict[str, str]:
        """Return the types by name of `objects`, the request field at `field_path`, declaring any
        new type.
        """
        if not isinstance(objects := objects or {}, dict):
            raise create_field_error(field_path, 'give each object with its type, as in {"box1": "box"}')
        typed = {}
        with attribute_errors_to_field(field_path):
            for name, type_name in objects.items():
                self._deadline.raise_if_expired()
                if (type_name := _parse_name(type_name)) not in self._traces.types.parents:
                    self._traces.types.declare_type(type_name)
                typed[_parse_name(name)] = type_name
        return typed

    def _parse_attempts(self, steps: Iterable[LoggedStep]) -> Iterator[Attempt]:
        state = None
        padded_steps = chain(steps, [("", dict[str, Any]())])
        for index, ((field_path, step), (next_path, next_step)) in enumerate(pairwise(padded_steps)):
            self._deadline.raise_if_expired()
            if index and step.keys() == {"state"}:  # The final state of a run.
                state = None
                continue
            before = (
                self._parse_state(field_path, step, "state") if state is None or "state" in step else state
            )
            if not isinstance(failed := step.get("failed", False), bool):
                raise create_field_error(f"{field_path}.failed", "must be true or false")
            if "next_state" not in step and ("added" in step or "removed" in step or failed):
                changes: dict[str, Any] = {"added": [], "removed": []} | step
                state = before - self._parse_state(field_path, changes, "removed") | self._parse_state(
                    field_path, changes, "added"
                )
            elif "next_state" not in step and "state" in next_step:
                state = self._parse_state(next_path, next_step, "state")
            else:
                state = self._parse_state(field_path, step, "next_state")
            with attribute_errors_to_field(f"{field_path}.action"):
                action = parse_step(_require_string(step.get("action")))
                _check_arity(
                    action.verb, action.args, self._arities.setdefault(action.verb, len(action.args))
                )
            self._fact_count += len(before) + len(state)
            if self._fact_count > MAX_FACTS or len(self._traces.attempts) + index >= MAX_ATTEMPTS:
                limit = f"{MAX_ATTEMPTS} steps, and {MAX_FACTS} facts in all their states"
                raise TooLarge(f"traces: the limit is {limit}", field="traces")
            # An unmarked step that changes nothing is a failure; as a success it would eliminate a real
            # precondition.
            failed = failed or (state == before and "failed" not in step)
            yield Attempt(field_path, len(self._traces.objects), before, action, state, failed)

    def _parse_state(self, field_path: str, step: dict[str, Any], key: str) -> frozenset[Fact]:
        if not isinstance(texts := step.get(key), list):
            raise create_field_error(
                f"{field_path}.{key}", 'must be a list of facts, such as ["(at robot1 dock)"]'
            )
        facts = []
        for index, text in enumerate(texts):
            self._deadline.raise_if_expired()
            if not (isinstance(text, str) and text in self._fact_cache):
                with attribute_errors_to_field(f"{field_path}.{key}[{index}]"):
                    self._fact_cache[text] = self._parse_fact(text, allow_negation="state" in key)
            facts.append(self._fact_cache[text])
        return frozenset(fact for fact in facts if fact.positive)

    def _parse_fact(self, text: Any, *, allow_negation: bool) -> Atom:
        fact, predicates = parse_atom(_require_string(text)), self._traces.predicates
        if fact.predicate in _RESERVED_WORDS or not (fact.positive or allow_negation):
            raise ValueError(f"{fact} is not an atomic fact")
        if self._has_declared_predicates and fact.predicate not in predicates:
            raise ValueError(format_unknown_symbol("predicate", fact.predicate, predicates))
        _check_arity(
            fact.predicate,
            fact.args,
            len(predicates.setdefault(fact.predicate, [ROOT_TYPE] * len(fact.args))),
        )
        return fact

    def _infer_object_types(
        self, field_path: str, attempts: list[Attempt], declared: dict[str, str]
    ) -> dict[str, str]:
        """Return the type of every object.

        An undeclared object gets the most specific type that its uses in `attempts` require.
        """
        traces, inferred = self._traces, dict[str, str]()
        facts = frozenset[Fact]().union(*(state for a in attempts for state in (a.before, a.after)))
        uses = [(fact.args, traces.predicates[fact.predicate]) for fact in sorted(facts)]
        for _, _, _, (verb, args), _, failed in attempts:
            signature = {} if failed else traces.signatures.get(verb, {})
            uses.append((args, list(signature.values()) or [ROOT_TYPE] * len(args)))
        for args, parameter_types in uses:
            self._deadline.raise_if_expired()
            for name, type_name in zip(args, parameter_types, strict=True):
                if (
                    traces.types.is_subtype(type_name, inferred.setdefault(name, ROOT_TYPE))
                    and "|" not in type_name
                ):
                    inferred[name] = type_name
        untyped = (
            name for name, type_name in inferred.items() if type_name == ROOT_TYPE and name not in declared
        )
        if declared.keys() - traces.constants.keys() and (name := next(untyped, "")):
            raise create_field_error(
                field_path,
                f"`objects` gives no type for the {format_unknown_symbol('object', name, declared)}",
            )
        return inferred | declared


def _check_arity(name: str, args: Sequence[str], count: int) -> None:
    if len(args) > MAX_VARIABLES:
        raise ValueError(f"`{name}` has more than {MAX_VARIABLES} arguments")
    if len(args) != count:
        raise ValueError(f"`{name}` has {len(args)} arguments here, and {count} elsewhere")


def _require_string(value: Any) -> str:
    if not isinstance(value, str) or len(value) > 1000:
        raise ValueError('must be a string of at most 1000 characters, such as "(at robot1 dock)"')
    return value


def _parse_name(value: Any) -> str:
    if (step := parse_step(_require_string(value))).args:
        raise ValueError(f"{value!r} is more than one name")
    return step.verb
