"""Applies simultaneous events to a state, with the semantics of PDDL 2.1 (Fox and Long, JAIR 2003)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.world import PreconditionError
from groundplan.planning.problem import SearchNode
from groundplan.worlds.pddl.notation import Atom, Step, get_timing
from groundplan.worlds.pddl.problem import PddlProblem, get_scene
from groundplan.worlds.pddl.rules import Changes
from groundplan.worlds.pddl.scene import State

EPSILON = 0.001
"""The separation of dependent events in the schedules that groundplan computes."""
_TIMED_LITERAL = Step("timed initial literal")

EventKind = Literal["start", "end", "timed"]
AccessMode = Literal["read", "invariant", "add", "delete", "increase", "assign"]
"""Two accesses to one variable commute if they have the same mode, unless it is `assign`."""


class EventKey(NamedTuple):
    """The start or the end of the step at `position`, or the timed literals at `position`."""

    kind: EventKind
    position: int


class Event(NamedTuple):
    """An event that has been applied, with the `duration` of its step."""

    key: EventKey
    duration: float
    accesses: set[tuple[Fact, AccessMode]]
    """A variable is an atom, or a function term written as a negated atom."""


class Progress(NamedTuple):
    """The state of an execution, and the duration of each step that is running, by its index."""

    node: SearchNode[State]
    running: Mapping[int, float]


class StepError(PreconditionError):
    """The step at `step_index` fails for `reason`. The index is None if a timed literal is the cause."""

    def __init__(self, step_index: int | None, reason: str) -> None:
        super().__init__(reason)
        self.step_index = step_index


class EventApplier:
    """Applies the events of `plan` under the rules and the constraints of `problem`."""

    def __init__(self, problem: PddlProblem, plan: Sequence[Action]) -> None:
        self.problem, self.plan, self.scene = problem, plan, get_scene(problem)
        self.constraint_reads: set[Fact] = set()
        """The variables on which `avoid` and `ordered_goals` have depended so far."""

    def apply_events(self, progress: Progress, keys: Sequence[EventKey]) -> tuple[Progress, list[Event]]:
        """Return the progress after the simultaneous events `keys`, and those events. Raises StepError."""
        problem, (node, running) = self.problem, progress
        state, completed_count = node.state, node.completed_required_count
        events, changes, errors = self._evaluate_events(progress, keys)
        self._check_interference(events, errors)
        running = dict(running)
        for ((kind, index), duration, _), event_changes in zip(events, changes, strict=True):
            try:
                state = self.scene.apply_changes(state, event_changes)
            except PreconditionError as error:
                raise StepError(None if kind == "timed" else index, error.reason) from None
            if kind == "end":
                del running[index]
            elif kind == "start":
                required_actions = problem.goal.must_do[completed_count:][:1]
                completed_count += any(entry.is_satisfied_by(self.plan[index]) for entry in required_actions)
                running |= {index: duration} if self.scene.schemas[self.plan[index].verb].durative else {}
        self._check_invariants(state, running, events)
        self._check_constraints(state, events)
        steps = (self.plan[index] for kind, index in keys if kind != "timed")
        action, stage_count = next(steps, _TIMED_LITERAL), problem.count_reached_stages(node)
        return Progress(SearchNode(state, completed_count, action, node, stage_count), running), events

    def _evaluate_events(
        self, progress: Progress, keys: Sequence[EventKey]
    ) -> tuple[list[Event], list[Changes], dict[EventKey, str]]:
        """Return the events `keys`, their effects, and the reason for which each inapplicable one fails."""
        events, changes, errors = [], [], {}
        for key in keys:
            reads, invariant_reads = set[Fact](), set[Fact]()
            try:
                duration, event_changes = self._evaluate_event(progress, key, reads)
            except PreconditionError as error:
                duration, event_changes, errors[key] = 0, Changes(set(), set(), []), error.reason
            if key.kind == "end":
                self._explain_invariants(progress.node.state, key.position, duration, invariant_reads)
            accesses = set(_iter_accesses(reads, event_changes))
            accesses.update((variable, "invariant") for variable in invariant_reads)
            events.append(Event(key, duration, accesses))
            changes.append(event_changes)
        return events, changes, errors

    def _evaluate_event(self, progress: Progress, key: EventKey, reads: set[Fact]) -> tuple[float, Changes]:
        scene, state = self.scene, progress.node.state
        if key.kind == "timed":
            return 0, scene.create_evaluator(state).compute_changes(scene.timed_literals[key.position][1])
        action = self.plan[key.position]
        schema, duration, label = scene.schemas[action.verb], 0.0, "precondition"
        evaluator = scene.create_evaluator(state, action, reads=reads)
        if key.kind == "start":
            self.problem.check_action_constraints(action)
            scene.check_argument_types(action)
        if durative := schema.durative:
            label = f"`at {key.kind}` condition"
            if key.kind == "start":
                duration = evaluator.resolve_duration(durative, get_timing(action)[1])
            else:
                schema, duration = durative.end, progress.running[key.position]
        evaluator = replace(evaluator, duration=duration)
        evaluator.require_conditions(schema.preconditions, label)
        return duration, evaluator.compute_changes(schema)

    def _check_interference(self, events: Sequence[Event], errors: Mapping[EventKey, str]) -> None:
        """Raise StepError for the first of `errors`, or for two of the simultaneous `events` that do not
        commute.
        """
        first_accesses: dict[Fact, dict[AccessMode, EventKey]] = {}
        conflicts: dict[EventKey, str] = {}
        for key, _, accesses in events if len(events) > 1 else ():
            accesses_in_order = sorted(access for access in accesses if access[1] != "invariant")
            for variable, mode in accesses_in_order:
                for other_mode, other in first_accesses.get(variable, {}).items():
                    if mode != other_mode or mode == "assign":
                        name = Atom(variable.predicate, variable.args)
                        conflicts.setdefault(key, f"{_describe_event(other)} uses {name} at the same time")
            for variable, mode in accesses_in_order:
                first_accesses.setdefault(variable, {}).setdefault(mode, key)
        for key in (*errors, *conflicts):
            reasons = [errors[key]] if key in errors else []
            if key in conflicts:
                reasons.append(
                    f"{conflicts[key]}, and dependent events must be apart, for example by {EPSILON}"
                )
            raise StepError(None if key.kind == "timed" else key.position, "; ".join(reasons))

    def _check_invariants(self, state: State, running: Mapping[int, float], events: Sequence[Event]) -> None:
        started = {event.key.position: event for event in events if event.key.kind == "start"}
        for index, duration in running.items():
            reads = set[Fact]()
            if reason := self._explain_invariants(state, index, duration, reads):
                raise StepError(index, reason)
            if index in started:
                started[index].accesses.update((variable, "invariant") for variable in reads)

    def _explain_invariants(self, state: State, index: int, duration: float, reads: set[Fact]) -> str | None:
        durative = self.scene.schemas[self.plan[index].verb].durative
        if not (durative and durative.invariants):
            return None
        evaluator = self.scene.create_evaluator(state, self.plan[index], duration, reads)
        return evaluator.explain_conditions(durative.invariants, "`over all` condition")

    def _check_constraints(self, state: State, events: Sequence[Event]) -> None:
        goal = self.problem.goal
        if not (goal.avoid_facts or goal.ordered_goals):
            return
        reads = set[Fact]()
        evaluator = self.scene.create_evaluator(state, reads=reads)
        for fact in goal.avoid_facts:
            if evaluator.is_literal_satisfied(fact):
                writers = (e.key for e in events if any(v in reads and is_write(m) for v, m in e.accesses))
                kind, index = next(writers, events[0].key)
                subject = "a timed initial literal" if kind == "timed" else "it"
                reason = f"{subject} would bring about {fact}, which is to be avoided"
                raise StepError(
                    None if kind == "timed" else index, reason + evaluator.describe_values([fact])
                )
        for stage in goal.ordered_goals:
            list(map(evaluator.is_literal_satisfied, stage.facts))
        self.constraint_reads |= reads


def is_write(mode: AccessMode) -> bool:
    """Return whether an access with `mode` changes its variable."""
    return mode not in ("read", "invariant")


def _iter_accesses(reads: set[Fact], changes: Changes) -> Iterator[tuple[Fact, AccessMode]]:
    yield from ((variable, "read") for variable in reads)
    yield from ((fact, "add") for fact in changes.added)
    yield from ((fact, "delete") for fact in changes.deleted)
    for symbol, term, _ in changes.updates:
        yield term.negate(), "increase" if symbol in ("increase", "decrease") else "assign"


def _describe_event(key: EventKey) -> str:
    return "a timed initial literal" if key.kind == "timed" else f"the {key.kind} of step {key.position + 1}"
