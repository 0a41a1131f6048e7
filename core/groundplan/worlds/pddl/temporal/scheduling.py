"""Computes start times: the earliest for a valid execution, or any for steps that must overlap or wait."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from groundplan.logic.atoms import Action, Fact
from groundplan.planning.problem import SearchNode
from groundplan.worlds.pddl.notation import ScheduledStep, schedule_step
from groundplan.worlds.pddl.numeric import is_numeric, parse_template
from groundplan.worlds.pddl.problem import PddlProblem, get_scene
from groundplan.worlds.pddl.scene import PddlScene
from groundplan.worlds.pddl.schemas import ActionSchema
from groundplan.worlds.pddl.temporal.events import (
    EPSILON,
    AccessMode,
    Event,
    EventApplier,
    EventKey,
    Progress,
    StepError,
    is_write,
)
from groundplan.worlds.pddl.temporal.simulation import Execution, round_time, round_up_start

_MAX_PASSES = 200
_MAX_EXPANSIONS = 5000
# A pseudo-variable that keeps the order of the events on which the request's constraints depend.
_CONSTRAINT_VARIABLE = Fact("@constraints", ())


def parallelize_steps(problem: PddlProblem, execution: Execution) -> list[ScheduledStep] | None:
    """Return the steps of the sequential `execution` at the earliest times that keep dependent events in
    order.

    A step also keeps the facts of its `at start` condition until it ends, so that a robot does not drive off
    while it works at a place. Returns None if that is infeasible.
    """
    events = execution.events
    starts = {event.key.position: index for index, event in enumerate(events) if event.key.kind == "start"}
    predecessors: list[set[int]] = [set() for _ in events]
    groups: dict[Fact, tuple[list[int], list[int], AccessMode]] = {}
    for index, event in enumerate(events):
        get_scene(problem).deadline.raise_if_expired()
        start = events[starts[event.key.position]] if event.key.kind == "end" else None
        for variable, mode in _get_access_modes(problem, execution, event, start).items():
            previous, current, current_mode = groups.get(variable, ([], [], mode))
            if mode != current_mode or mode == "assign":
                previous, current = current, []
            predecessors[index].update(previous)
            current.append(index)
            groups[variable] = previous, current, mode
        if start:
            # Dependent steps also start in order, so that the plan stays valid one step after another.
            own_start = starts[event.key.position]
            predecessors[index].discard(own_start)
            others = (events[other].key for other in predecessors[index])
            predecessors[own_start].update(starts[key.position] for key in others if key.kind != "timed")
    return _assign_times(get_scene(problem), execution.steps, events, predecessors)


def _get_access_modes(
    problem: PddlProblem, execution: Execution, event: Event, start: Event | None
) -> dict[Fact, AccessMode]:
    """Return one mode for each variable that orders `event`. `start` is the start event of an end event."""
    modes: dict[Fact, AccessMode] = {}
    accesses = set(event.accesses)
    if start:
        written = {variable for variable, mode in start.accesses if is_write(mode)}
        accesses.update((v, "read") for v, _ in start.accesses if v.positive and v not in written)
    for variable, mode in accesses:
        mode = "read" if mode == "invariant" else mode
        modes[variable] = mode if modes.get(variable, mode) == mode else "assign"
    is_required = event.key.kind == "start" and any(
        entry.is_satisfied_by(execution.steps[event.key.position]) for entry in problem.goal.must_do
    )
    if is_required or any(is_write(mode) and v in execution.constraint_reads for v, mode in event.accesses):
        modes[_CONSTRAINT_VARIABLE] = "assign"
    return modes


def _assign_times(
    scene: PddlScene, plan: Sequence[Action], events: Sequence[Event], predecessors: Sequence[Collection[int]]
) -> list[ScheduledStep] | None:
    """Return the steps of `plan` that start in `events`, at the earliest times at which each event follows
    its `predecessors`. Returns None if there are no such times.
    """
    times = [scene.timed_literals[key.position][0] if key.kind == "timed" else 0 for key, _, _ in events]
    starts = {event.key.position: index for index, event in enumerate(events) if event.key.kind == "start"}
    for _ in range(min(len(events) + 2, _MAX_PASSES)):
        scene.deadline.raise_if_expired()
        is_stable = True
        for index, ((kind, position), duration, _) in enumerate(events):
            earliest = round_time(max((times[other] + EPSILON for other in predecessors[index]), default=0))
            if kind == "start":
                times[index] = max(times[index], round_up_start(earliest))
            elif kind == "end":
                if (required := round_up_start(earliest - duration)) > times[starts[position]]:
                    times[starts[position]] = required
                    # Only an event between the start and the end can have read the old start time.
                    is_stable &= starts[position] == index - 1
                times[index] = round_time(times[starts[position]] + duration)
            elif earliest > times[index]:
                return None
        if is_stable:
            steps = [schedule_step(plan[step], times[i], events[i].duration) for step, i in starts.items()]
            return sorted(steps, key=lambda step: step.start or 0)
    return None


def search_schedule(problem: PddlProblem, plan: Sequence[Action]) -> list[ScheduledStep] | None:
    """Return start times, in the order of `plan`, at which it reaches the goal of `problem`; None if a
    bounded depth-first search finds none.

    A step may wait for a timed literal, and may start while a step with a temporary effect is running.
    """
    scene, applier = get_scene(problem), EventApplier(problem, plan)
    can_enclose = [_can_enclose_steps(scene.schemas[step.verb]) for step in plan]
    if not (scene.timed_literals or any(can_enclose)):
        return None

    def iter_successors(progress: Progress, events: list[Event]) -> Iterator[tuple[Progress, list[Event]]]:
        counts = defaultdict[str, int](int, {key.kind: key.position + 1 for key, _, _ in events})
        keys = [EventKey("end", index) for index in reversed(list(progress.running))]
        if counts["start"] < len(plan) and all(can_enclose[index] for index in progress.running):
            keys.append(EventKey("start", counts["start"]))
        if counts["timed"] < len(scene.timed_literals):
            keys.append(EventKey("timed", counts["timed"]))
        for key in keys:
            with suppress(StepError):
                successor, applied = applier.apply_events(progress, [key])
                yield successor, events + applied

    event_count = sum(len(scene.schemas[step.verb].get_snap_actions()) for step in plan) + len(
        scene.timed_literals
    )
    stack = [iter_successors(Progress(SearchNode(scene.initial_state), {}), [])]
    for _ in range(_MAX_EXPANSIONS):
        while stack and not (entry := next(stack[-1], None)):
            stack.pop()
        if not (stack and entry):
            break
        progress, events = entry
        if (steps := _assign_times_in_order(scene, plan, events)) is None:
            continue
        if len(events) == event_count and problem.find_unsatisfied_goal(progress.node) is None:
            return steps
        stack.append(iter_successors(progress, events))
    return None


def _assign_times_in_order(
    scene: PddlScene, plan: Sequence[Action], events: list[Event]
) -> list[ScheduledStep] | None:
    """Return `_assign_times` for totally ordered `events`, all of which precede the next timed literal."""
    timed_count = sum(event.key.kind == "timed" for event in events)
    if timed_count < len(scene.timed_literals):
        events = [*events, Event(EventKey("timed", timed_count), 0, set())]
    predecessors = [
        [index - 1]
        if index and not (key.kind == "end" and events[index - 1].key == ("start", key.position))
        else []
        for index, (key, _, _) in enumerate(events)
    ]
    return _assign_times(scene, plan, events, predecessors)


def _can_enclose_steps(schema: ActionSchema) -> bool:
    """Return whether other steps can depend on running during an action of `schema`, or it on them.

    That is the case if it has `at end` conditions, or its end reverts a fact or value that its start
    provides.
    """
    if not schema.durative:
        return False

    def get_variable(literal: Fact) -> str:
        return (
            parse_template(literal.predicate).operands[0].name if is_numeric(literal) else literal.predicate
        )

    provided = {get_variable(effect.literal) for effect in schema.effects if effect.literal.positive}
    end_literals = (effect.literal for effect in schema.durative.end.effects)
    reverted = {
        get_variable(literal) for literal in end_literals if is_numeric(literal) or not literal.positive
    }
    return bool(schema.durative.end.preconditions or provided & reverted)
