"""Executes a plan on a timeline: at its stated start times, or else one step after another."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import Formula
from groundplan.logic.verdict import Verdict, create_rejected_verdict
from groundplan.planning.problem import SearchNode
from groundplan.planning.validation import validate_final_state
from groundplan.worlds.pddl.notation import ScheduledStep, get_timing, schedule_step
from groundplan.worlds.pddl.numeric import format_number
from groundplan.worlds.pddl.problem import PddlProblem, get_scene
from groundplan.worlds.pddl.scene import State
from groundplan.worlds.pddl.schemas import iter_lifted_literals
from groundplan.worlds.pddl.temporal.events import EPSILON, Event, EventApplier, EventKey, Progress, StepError


class Execution(NamedTuple):
    """The outcome of executing a plan."""

    verdict: Verdict
    node: SearchNode[State]
    """Its path has one node per executed step, with the state in which the next step starts."""
    last_event_node: SearchNode[State]
    """Its path has one node for each time at which an event occurs."""
    steps: list[ScheduledStep]
    """The executed steps, with their start times and durations."""
    events: list[Event]
    constraint_reads: set[Fact]
    """The variables on which `avoid` and `ordered_goals` depended."""

    @property
    def is_valid(self) -> bool:
        """Whether the plan is accepted."""
        return self.verdict.status != "rejected"

    @property
    def makespan(self) -> float:
        """The time at which the last of `steps` ends."""
        return max((round_time((step.start or 0) + (step.duration or 0)) for step in self.steps), default=0)


def round_time(time: float) -> float:
    """Return `time` without the rounding errors of sums, so that simultaneous events compare equal."""
    return round(time, 9)


def round_up_start(time: float) -> float:
    """Return the first multiple of `EPSILON` at or after `time`. Such a time is exact with three decimals."""
    return round_time(math.ceil(round(time / EPSILON, 5)) * EPSILON)


def execute_plan(problem: PddlProblem, plan: Sequence[Action]) -> Execution:
    """Execute `plan` for `problem`. Steps with start times must be in order of those times.

    A step without a start time starts after its predecessor ends. Every timed literal applies before the goal
    is tested.
    """
    scene, applier = get_scene(problem), EventApplier(problem, plan)
    progress, steps, events = (
        Progress(SearchNode(scene.initial_state), {}),
        list[ScheduledStep](),
        list[Event](),
    )
    nodes_before_steps: list[SearchNode[State]] = []
    # The second element orders the events of one time: 1 marks the end of a step of duration 0.
    queue = [(time, 0, EventKey("timed", index)) for index, (time, _) in enumerate(scene.timed_literals)]
    starts = [get_timing(step)[0] for step in plan]
    for index, start in enumerate(starts):
        if start is not None or not index:
            heapq.heappush(queue, (round_time(start or 0), 0, EventKey("start", index)))
    verdict = _check_preliminaries(problem, starts)
    while queue and not verdict:
        scene.deadline.raise_if_expired()
        time, phase, keys = *queue[0][:2], []
        while queue and queue[0][:2] == (time, phase):
            keys.append(heapq.heappop(queue)[2])
        node = progress.node
        try:
            progress, applied = applier.apply_events(
                progress, sorted(keys, key=lambda k: (k.kind == "start", k))
            )
        except StepError as error:
            prefix = f"at time {format_number(time)}, " if scene.is_temporal else ""
            verdict = create_rejected_verdict(error.step_index, prefix + error.reason)
            break
        events += applied
        for (kind, index), duration, _ in applied:
            if kind != "start":
                continue
            steps.append(schedule_step(plan[index], time, duration))
            nodes_before_steps.append(node)
            end = round_time(time + duration)
            if index in progress.running:
                heapq.heappush(queue, (end, int(end == time), EventKey("end", index)))
            if index + 1 < len(plan) and starts[index + 1] is None:
                heapq.heappush(queue, (round_up_start(end + EPSILON), 0, EventKey("start", index + 1)))
    node = SearchNode(scene.initial_state)
    for step, reached in zip(
        steps[: verdict.step if verdict else None], [*nodes_before_steps[1:], progress.node], strict=False
    ):
        node = replace(reached, action=step, parent=node)
    verdict = verdict or _validate_goal(problem, progress.node)
    return Execution(
        verdict,
        node if steps else progress.node,
        progress.node,
        steps[: verdict.step],
        events,
        applier.constraint_reads,
    )


def _check_preliminaries(problem: PddlProblem, starts: list[float | None]) -> Verdict | None:
    """Return a rejection if the initial state violates `avoid` or only some of `starts` are given."""
    if fact := problem.find_forbidden_fact(problem.scene.initial_state):
        return create_rejected_verdict(None, f"{fact} is to be avoided, but holds from the start")
    if None in starts and any(start is not None for start in starts):
        return create_rejected_verdict(starts.index(None), "it has no start time, but other steps have one")
    return None


def _validate_goal(problem: PddlProblem, node: SearchNode[State]) -> Verdict:
    """Return the verdict on the final `node`, with the actual values if a numeric goal is false."""
    unsatisfied = problem.find_unsatisfied_goal(node)
    if isinstance(unsatisfied, Fact | Formula):
        condition = unsatisfied if isinstance(unsatisfied, Fact) else unsatisfied.condition
        evaluator = get_scene(problem).create_evaluator(node.state)
        if values := evaluator.describe_values(iter_lifted_literals(condition)):
            return create_rejected_verdict(None, f"at the end, the goal {unsatisfied} is false{values}")
    return validate_final_state(problem, node)
