"""Runs the engines in turn, and reports only plans that groundplan's own rules accept."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.engines.compilation import compile_task
from groundplan.worlds.pddl.engines.downward import run_downward
from groundplan.worlds.pddl.engines.kairos import run_kairos
from groundplan.worlds.pddl.engines.lpg import run_lpg
from groundplan.worlds.pddl.engines.protocol import Engine
from groundplan.worlds.pddl.job import ExtendedSearchJob, SearchReport
from groundplan.worlds.pddl.notation import ScheduledStep, schedule_step
from groundplan.worlds.pddl.temporal.elimination import remove_redundant_steps
from groundplan.worlds.pddl.temporal.simulation import Execution, execute_plan
from groundplan.worlds.pddl.temporal.validation import compute_cost, execute_in_parallel

_FIRST_TIMEOUT_S = 2.0
_ELIMINATION_TIMEOUT_S = 0.5
# The rest of the limit is for the interpreter and for address space that is reserved but unused.
_KAIROS_MEMORY_SHARE = 0.5


class EnginePortfolio:
    """Searches for the temporal or numeric `job` until `deadline`."""

    def __init__(self, job: ExtendedSearchJob, deadline: Deadline) -> None:
        self._job, self._deadline = job, deadline
        self._task = compile_task(job.problem, job.deferred_stages, is_sequential=job.is_sequential)
        self._run_kairos = partial(run_kairos, memory_mb=int(job.memory_mb * _KAIROS_MEMORY_SHARE))

    def iter_reports(self) -> Iterator[SearchReport]:
        """Yield a plan, a proof that none exists, or why there is neither. To optimize, yield better plans
        too.
        """
        report, best = self._find_first_plan()
        yield report
        if not (best and self._job.should_optimize):
            return
        # Kairos counts auxiliary steps, and its optimum for a temporal task covers only part of the
        # schedules.
        is_proof_sound = not (self._task.scene.is_temporal or self._job.problem.goal.ordered_goals)
        is_last_valid = False
        for result in self._run_kairos(self._task, self._deadline, is_tolerant=True):
            if not isinstance(result, str):
                execution = min(self._iter_executions(result), key=self._rank_execution, default=None)
                is_last_valid = execution is not None
                if execution and self._rank_execution(execution) < self._rank_execution(best):
                    yield self._create_report(best := execution)
            elif result == "optimal" and is_proof_sound and is_last_valid:
                yield SearchReport("exhausted")

    def _find_first_plan(self) -> tuple[SearchReport, Execution | None]:
        if (empty := execute_plan(self._job.problem, [])).is_valid:
            return self._create_report(empty), empty
        report = SearchReport("inconclusive")
        for engine, timeout_s in self._iter_schedule():
            for result in engine(self._task, Deadline.from_timeout(timeout_s)):
                if result == "unsolvable":
                    return SearchReport("exhausted"), None
                if result == "out_of_memory":
                    report = SearchReport("out_of_memory")
                elif not isinstance(result, str) and (execution := next(self._iter_executions(result), None)):
                    execution = self._shorten_execution(execution)
                    return self._create_report(execution), execution
        return report, None

    def _shorten_execution(self, execution: Execution) -> Execution:
        """Return a valid execution without the redundant steps of `execution`, or else `execution`."""
        deadline = Deadline.from_timeout(min(_ELIMINATION_TIMEOUT_S, self._deadline.remaining_s * 0.1))
        steps = remove_redundant_steps(self._job.problem, execution.steps, deadline)
        if len(steps) == len(execution.steps):
            return execution
        return next(self._iter_executions(steps), execution)

    def _iter_schedule(self) -> Iterator[tuple[Engine, float]]:
        """Yield `(engine, timeout_s)` pairs. Kairos comes first, because its plans are shorter than LPG's."""
        deadline = self._deadline
        yield self._run_kairos, min(_FIRST_TIMEOUT_S, deadline.remaining_s * 0.4)
        yield run_lpg, min(_FIRST_TIMEOUT_S, deadline.remaining_s * 0.2)
        yield run_downward, deadline.remaining_s * 0.5
        yield partial(run_lpg, first_seed=3), deadline.remaining_s * 0.7
        yield self._run_kairos, deadline.remaining_s

    def _iter_executions(self, plan: list[ScheduledStep]) -> Iterator[Execution]:
        """Yield the valid executions of `plan`: with groundplan's own schedule, and with the engine's."""
        problem, is_timed = self._job.problem, self._task.scene.is_temporal and not self._job.is_sequential
        untimed = [schedule_step(step, None, step.duration if is_timed else None) for step in plan]
        if (own := (execute_in_parallel if is_timed else execute_plan)(problem, untimed)).is_valid:
            yield own
        if is_timed and (execution := execute_plan(problem, plan)).is_valid:
            yield execution
        elif not own.is_valid and len(problem.goal.ordered_goals) > 1:
            # The compiled task accepts a stage that is achieved early; `find_ordered_plan` then searches
            # again.
            unordered = replace(problem, goal=replace(problem.goal, ordered_goals=()))
            executions = (execute_plan(unordered, steps) for steps in (untimed, plan)[: 1 + is_timed])
            yield from (execution for execution in executions if execution.is_valid)

    def _rank_execution(self, execution: Execution) -> float:
        """Return the value to minimize: the metric, or else the makespan or the number of steps."""
        scene = self._task.scene
        if scene.is_temporal and not scene.metric:
            return execution.makespan
        cost = compute_cost(self._job.problem, execution)
        return math.inf if cost is None else -cost if scene.metric and scene.metric.is_maximized else cost

    def _create_report(self, execution: Execution) -> SearchReport:
        is_timed = self._task.scene.is_temporal and not self._job.is_sequential
        timings = tuple((step.start, step.duration) for step in execution.steps) if is_timed else ()
        return SearchReport("plan", tuple(execution.steps), timings)
