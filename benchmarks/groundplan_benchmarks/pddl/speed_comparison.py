"""Compares the service's speed with direct use of unified-planning.

Both are warmed up and run in this process.
"""

from statistics import median
from typing import Any

from groundplan import api
from groundplan.service import Service
from groundplan_benchmarks.harness.measurement import record_duration
from groundplan_benchmarks.pddl.reference_validator import (
    plan_with_unified_planning,
    verify_with_unified_planning,
)
from groundplan_benchmarks.pddl.suite import Suite, print_progress

_ROUNDS = 3


async def measure_speed(service: Service, suite: Suite, name: str, limit_s: float) -> dict[str, Any]:
    """Return the median planning and validation times on problem `name` of `suite`, and the speedup of
    `service`.

    `limit_s` is unified-planning's timeout.
    """
    domain, problem = suite.domain, suite.problems[name]
    fields = {"world": "pddl", "domain": domain, "problem": problem}
    times: dict[str, list[float]] = {"plan": [], "plain_plan": [], "verify": [], "plain_verify": []}
    for _ in range(_ROUNDS):
        with record_duration() as planning:
            plan = (await service.find_actions(api.ActionsRequest.from_fields(fields))).plan
        with record_duration() as plain_planning:
            is_solved = plan_with_unified_planning(domain, problem, limit_s)
        with record_duration() as verifying:
            await service.verify_plan(api.VerifyRequest.from_fields(fields | {"plan": plan}))
        with record_duration() as plain_verifying:
            verify_with_unified_planning(domain, problem, plan)
        for seconds, record in zip(
            times.values(), (planning, plain_planning, verifying, plain_verifying), strict=True
        ):
            seconds.append(record["wall_s"])
    result: dict[str, Any] = {f"{operation}_s": median(seconds) for operation, seconds in times.items()}
    for operation in ("plan", "verify"):
        result[f"{operation}_ratio"] = round(
            result[f"plain_{operation}_s"] / max(result[f"{operation}_s"], 0.001), 1
        )
    print_progress(suite, name, result := result | {"plain_solves_it": is_solved})
    return result
