"""Tries a short search, and then the planning engines in a resource-limited process that ends with the
request.
"""

import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import NamedTuple

import anyio
from anyio.lowlevel import RunVar

from groundplan.errors import NoPlan, Overloaded, TimedOut, Unavailable
from groundplan.io.incremental import dump_pickle
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import Goal
from groundplan.planning.problem import Problem
from groundplan.runtime.concurrency import yield_to_event_loop
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.offloading import run_offloaded
from groundplan.worlds.pddl.fork_server import open_planner_process
from groundplan.worlds.pddl.job import ExtendedSearchJob, SearchJob
from groundplan.worlds.pddl.notation import Step, schedule_step
from groundplan.worlds.pddl.problem import PddlProblem, bind_deadline, get_scene
from groundplan.worlds.pddl.scene import State
from groundplan.worlds.pddl.short_search import find_short_plan, is_searchable

_SHORT_SEARCH_TIMEOUT_S = 2.0
_MAX_GOALS_IN_MESSAGE = 20
_MAX_QUEUE_LENGTH = 64

_Limiters = tuple[anyio.CapacityLimiter, anyio.CapacityLimiter]
_LIMITERS = RunVar[dict[int, _Limiters]]("lanes")
PlanValidator = Callable[[list[Action]], Awaitable[object]]


class SearchResult(NamedTuple):
    """A `plan`, and whether it is proved optimal."""

    plan: list[Action]
    is_optimal: bool


@dataclass(frozen=True)
class SubprocessPlanner:
    """Runs up to `processes` long searches plus one short search at a time, each limited to `memory_mb`."""

    processes: int
    memory_mb: int

    async def find_plan(
        self,
        problem: PddlProblem,
        deadline: Deadline,
        *,
        validate: PlanValidator | None = None,
        start: State = State(),  # noqa: B008  It is immutable.
        target: Fact | None = None,
        deferred_stages: tuple[int, ...] = (),
        is_sequential: bool = False,
    ) -> SearchResult:
        """Return a plan for `problem` from the state `start`; `target`, if given, replaces the goal.

        The stages at the indexes `deferred_stages` stay false until the preceding stage is reached.
        Durative steps have start times, unless `is_sequential` asks for steps that run one after another.

        With `validate`, the search continues for cheaper plans. A cheaper plan replaces the previous one only
        after `validate` returns, so that a validated plan is available at `deadline`.

        Raises:
            NoPlan: The planner proved that no plan exists.
            TimedOut: The search ran out of time or memory.
            Overloaded: Too many searches are queued.
            Unavailable: The planner process crashed.
        """
        scene = get_scene(problem)
        constraints = replace(problem.goal, facts=(), formulas=())
        goal = replace(constraints, facts=(target,)) if target else problem.goal
        if is_searchable(problem):
            await yield_to_event_loop()  # A request may run many searches in succession.
            deadline.raise_if_expired()
            with suppress(TimedOut):
                if (plan := find_short_plan(Problem(scene.rebase(start), goal))) is None:
                    raise _create_no_plan_error(goal, is_sequential=False)
                return SearchResult(plan, is_optimal=True)
        job: SearchJob | ExtendedSearchJob
        if scene.is_classical:
            added, removed = map(tuple, scene.diff_states(scene.initial_state, start))
            job = SearchJob(
                scene.domain,
                scene.problem,
                constraints,
                bool(validate),
                self.memory_mb,
                {name: schema.cost for name, schema in scene.schemas.items()},
                scene.metric is not None,
                added,
                removed,
                target,
                deferred_stages,
            )
        else:
            rebased = bind_deadline(Problem(scene.rebase(start), goal), Deadline(math.inf))
            job = ExtendedSearchJob(rebased, bool(validate), self.memory_mb, deferred_stages, is_sequential)
        if result := await self._schedule_job(job, validate, deadline):
            return result
        raise _create_no_plan_error(goal, is_sequential=is_sequential and scene.is_temporal)

    async def _schedule_job(
        self, job: SearchJob | ExtendedSearchJob, validate: PlanValidator | None, deadline: Deadline
    ) -> SearchResult | None:
        """Run `job` when a slot is free.

        If long searches occupy all their slots, try it first in the extra slot with a short timeout.
        """
        long_limiter, total_limiter = _get_limiters(self.processes)
        result = None
        async with _acquire_slot(total_limiter, deadline):
            if long_limiter.available_tokens:
                async with _acquire_slot(long_limiter, deadline):
                    return await _run_job(job, validate, deadline)
            with suppress(TimedOut):
                result = await _run_job(
                    job, validate, Deadline.from_timeout(min(_SHORT_SEARCH_TIMEOUT_S, deadline.remaining_s))
                )
                if not (result and job.should_optimize and not result.is_optimal):
                    return result
        # With a plan already found, wait only as long as leaves time to repeat the search.
        queue_deadline = deadline.allocate_time(0.5) if result else deadline
        with suppress(*(TimedOut, Overloaded) if result else ()):
            async with (
                _acquire_slot(long_limiter, queue_deadline),
                _acquire_slot(total_limiter, queue_deadline),
            ):
                return await _run_job(job, validate, deadline)
        return result


def _create_no_plan_error(goal: Goal, *, is_sequential: bool) -> NoPlan:
    goals = [str(part) for part in (*goal.conditions, *goal.must_do)]
    cause = f"the planner has proved that nothing reaches {', '.join(goals[:_MAX_GOALS_IN_MESSAGE])[:1000]}"
    cause += " together" * (len(goals) > 1)
    if stages := [str(stage) for stage in goal.ordered_goals]:
        cause += f"{' after' * bool(goals)} the ordered_goals {', then '.join(stages)[:1000]}"
    cause += ", if steps run one after another" * is_sequential
    return NoPlan(f"no plan exists: {cause.replace('  ', ' ')}", goals=stages + goals)


def _get_limiters(processes: int) -> _Limiters:
    """Return the limiters for long searches and for all searches.

    They are stored per event loop, because `SubprocessPlanner` is pickled to the workers with its task.
    """
    _LIMITERS.set(limiters := _LIMITERS.get({}))
    return limiters.setdefault(
        processes, (anyio.CapacityLimiter(processes), anyio.CapacityLimiter(processes + 1))
    )


@asynccontextmanager
async def _acquire_slot(limiter: anyio.CapacityLimiter, deadline: Deadline) -> AsyncIterator[None]:
    deadline.raise_if_expired()
    if limiter.statistics().tasks_waiting >= _MAX_QUEUE_LENGTH:
        raise Overloaded("too many searches are waiting for the planner; try again")
    with anyio.move_on_after(deadline.remaining_s) as cancel_scope:
        await limiter.acquire()
    if cancel_scope.cancelled_caught:
        raise deadline.create_timeout_error()
    try:
        yield
    finally:
        limiter.release()


async def _run_job(
    job: SearchJob | ExtendedSearchJob, validate: PlanValidator | None, deadline: Deadline
) -> SearchResult | None:
    """Run `job` in a new process and return its best plan, or None if it proves that no plan exists."""
    best: SearchResult | None = None
    request = await run_offloaded(dump_pickle, (job, deadline))
    with anyio.move_on_after(deadline.remaining_s) as timeout_scope, suppress(ConnectionError):
        async with open_planner_process(request, is_classical=isinstance(job, SearchJob)) as reports:
            while (job.should_optimize or not best) and (line := await reports.readline()).endswith(b"\n"):
                event, steps, timings = json.loads(line)
                if event == "finished":
                    if not best:
                        raise deadline.create_timeout_error()
                    break
                if event == "exhausted":
                    return best and SearchResult(best.plan, is_optimal=True)
                if event == "plan":
                    plan: list[Action] = [Step(verb, tuple(args)) for verb, args in steps]
                    if timings:
                        plan = [
                            schedule_step(step, *timing) for step, timing in zip(plan, timings, strict=True)
                        ]
                    result = SearchResult(plan, is_optimal=False)
                    best = best or result
                    if validate:
                        await validate(result.plan)
                    best = result
                elif event == "inconclusive":
                    if not find_spec("kairos"):
                        cause = "this temporal or numeric problem needs `kairos-planner`, which runs on Linux"
                        raise Unavailable(
                            f"{cause}: run `pip install 'groundplan[pddl]'`", reason="missing_extra"
                        )
                    raise TimedOut(
                        "the planner found neither a plan nor a proof that none exists; one may still exist"
                    )
                elif not best:
                    cause = f"the planner exceeded memory_mb={job.memory_mb} before it found a plan"
                    raise TimedOut(f"{cause}; one may still exist", reason="out_of_memory")
    if best:
        return best
    if not timeout_scope.cancel_called and deadline.remaining_s > 0:
        raise Unavailable("the planner's process died; try again")
    raise deadline.create_timeout_error()
