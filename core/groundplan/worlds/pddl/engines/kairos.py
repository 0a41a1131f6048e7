"""Kairos (Apache-2.0), the planner of PlanSys2. It supports every feature that groundplan parses."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from groundplan.logic.atoms import Action
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.engines.compilation import CompiledTask
from groundplan.worlds.pddl.engines.protocol import EngineResult
from groundplan.worlds.pddl.engines.writer import TaskWriter
from groundplan.worlds.pddl.notation import ScheduledStep
from groundplan.worlds.pddl.temporal.events import EPSILON
from groundplan.worlds.pddl.temporal.simulation import round_time

_INEXACT_ARITHMETIC = re.compile(r"\d\.\d|\(/ |\(scale-down ")


def run_kairos(
    task: CompiledTask, deadline: Deadline, *, memory_mb: int, is_tolerant: bool = False
) -> Iterator[EngineResult]:
    """Yield successively better plans for `task`, and then any proof, within `deadline` and `memory_mb`.

    Kairos compares floats exactly, so that 0.1 + 0.2 is not 0.3. If `task` has fractions, a proof therefore
    needs comparisons with a tolerance. `is_tolerant` uses them from the start, instead of in a second run.
    """
    if not find_spec("kairos"):
        return
    import kairos

    texts = _format_task(TaskWriter(task))
    has_fractions = any(map(_INEXACT_ARITHMETIC.search, texts))
    if has_fractions and is_tolerant:
        texts = _format_task(TaskWriter(task, is_tolerant=True))
    problem = kairos.parse_problem(texts[1], kairos.parse_domain(texts[0]))
    if (timeout_s := deadline.remaining_s) <= 0:
        return
    planner = kairos.Planner()  # type: ignore[no-untyped-call]
    search = planner.start(problem, timeout=timeout_s, threads=1, epsilon=EPSILON, memory_limit_mb=memory_mb)
    try:
        yield from (_decode_plan(task, plan) for plan in search.plans())
    finally:
        search.stop()
    result = search.wait()
    if result.status == kairos.Status.UNSOLVABLE:
        if has_fractions and not is_tolerant:
            yield from run_kairos(task, deadline, memory_mb=memory_mb, is_tolerant=True)
        else:
            yield "unsolvable"
    elif result.status in (kairos.Status.OUT_OF_MEMORY, kairos.Status.GROUNDING_TOO_LARGE):
        yield "out_of_memory"
    elif result.stop_reason == kairos.StopReason.PROVEN_OPTIMAL:
        yield "optimal"


def _format_task(writer: TaskWriter) -> tuple[str, str]:
    return writer.format_domain(), writer.format_problem()


def _decode_plan(task: CompiledTask, plan: Any) -> list[ScheduledStep]:
    steps = sorted(plan.steps, key=lambda step: step.time or 0)
    return task.decode_plan(
        (
            Action(step.name, tuple(step.args)),
            round_time(step.time or 0),
            step.duration and round_time(step.duration),
        )
        for step in steps
    )
