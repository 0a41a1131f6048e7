"""Exports a PDDL plan as a behavior tree, or as the plan text that PlanSys2 and VAL read."""

from collections.abc import Sequence
from functools import reduce

from groundplan.api import ScheduleEntry
from groundplan.logic.atoms import Action
from groundplan.logic.world import PreconditionError
from groundplan.planning.behavior_tree import format_behavior_tree
from groundplan.planning.problem import SearchNode
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.dependencies import build_tree_steps
from groundplan.worlds.pddl.problem import PddlProblem, bind_deadline, get_scene

PLANSYS2 = "plansys2"
"""The value of the request field `export`."""
_INSTANT_DURATION = 0.001  # PlanSys2 requires a duration on every line; POPF prints this one.


def format_timed_plan(plan: Sequence[Action], schedule: Sequence[ScheduleEntry] | None) -> str:
    """Return one `START: (action)  [DURATION]` line per step. Without `schedule`, step `i` starts at `i`."""
    entries = schedule or [
        ScheduleEntry(start=index, duration=0, action=str(action)) for index, action in enumerate(plan)
    ]
    return "".join(
        f"{_format_time(e.start)}: {e.action}  [{_format_time(e.duration or _INSTANT_DURATION)}]\n"
        for e in entries
    )


def format_plan_tree(
    problem: PddlProblem, plan: Sequence[Action], schedule: Sequence[ScheduleEntry] | None, deadline: Deadline
) -> str:
    """Return the behavior tree of the valid `plan` for `problem`.

    Steps wait for the steps that they depend on. If the plan is valid only with its `schedule`, each step
    instead waits for its start time, which is taken to be in seconds.
    """
    steps, goal = build_tree_steps(get_scene(problem).domain, plan, deadline), problem.goal
    if schedule and _requires_schedule(bind_deadline(problem, deadline), plan):
        steps = [
            step._replace(predecessors=0, preconditions=(), delay_ms=round(entry.start * 1000))
            for step, entry in zip(steps, schedule, strict=True)
        ]
    elif goal.ordered_goals or len(goal.must_do) > 1:  # These order steps that share no variable.
        steps = [step._replace(predecessors=-1) for step in steps]
    return format_behavior_tree(steps, map(str, goal.conditions), deadline)


def _requires_schedule(problem: PddlProblem, plan: Sequence[Action]) -> bool:
    if get_scene(problem).timed_literals:
        return True
    try:
        node = reduce(problem.apply_action, plan, SearchNode(problem.scene.initial_state))
    except PreconditionError:
        return True
    return problem.find_unsatisfied_goal(node) is not None


def _format_time(value: float) -> str:
    """Return `value` with three to nine decimal digits."""
    text = f"{value:.9f}"
    return text[:-6] + text[-6:].rstrip("0")
