"""Times problems with a short plan over HTTP, beside unified-planning with Fast Downward in this process."""

import math
import time
from statistics import median
from typing import Any

import httpx

from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.episode_state import PddlState, convert_problem
from groundplan.worlds.pddl.notation import parse_step
from groundplan.worlds.pddl.scene_problem import format_scene_problem
from groundplan_benchmarks.harness.load import NO_STORE
from groundplan_benchmarks.harness.measurement import get_cpu_seconds, record_duration
from groundplan_benchmarks.harness.servers import run_gateway_process
from groundplan_benchmarks.pddl.reference_validator import is_valid_plan, plan_with_unified_planning
from groundplan_benchmarks.pddl.suite import Suite, print_progress

_REMAINING_STEP_COUNT = 3
_ROUND_COUNT, _REQUESTS_PER_ROUND = 3, 10


def measure_replanning(suites: list[Suite], limit_s: float) -> dict[str, Any]:
    """Return the times for the last three steps of the first selected problem of each of `suites`.

    `limit_s` is the timeout of each search.
    """
    with (
        run_gateway_process("--offline") as server,
        httpx.Client(base_url=server.url, headers=NO_STORE, timeout=limit_s, trust_env=False) as client,
    ):
        return {s.directory.name: _measure_suite(client, server.process.pid, s, limit_s) for s in suites}


def _measure_suite(client: httpx.Client, server_id: int, suite: Suite, limit_s: float) -> dict[str, Any]:
    domain, name, deadline = suite.domain, suite.selected_problems[0], Deadline(math.inf)

    def request_plan(problem: str) -> list[str]:
        response = client.post("/v1/actions", json={"world": "pddl", "domain": domain, "problem": problem})
        return list(response.raise_for_status().json()["plan"])

    scene, goals = convert_problem(domain, suite.problems[name], deadline)
    for step in request_plan(suite.problems[name])[:-_REMAINING_STEP_COUNT]:
        scene = PddlState.from_scene(domain, scene, deadline).predict_scene(parse_step(step), deadline)
    plan = request_plan(problem := format_scene_problem(domain, scene, goals))
    is_valid, wall_times_s, peer_records = is_valid_plan(domain, problem, plan), [], []
    cpu_before_s = get_cpu_seconds(server_id)
    for _ in range(_ROUND_COUNT):
        for _ in range(_REQUESTS_PER_ROUND):
            started = time.perf_counter()
            request_plan(problem)
            wall_times_s.append(time.perf_counter() - started)
        with record_duration() as record:
            plan_with_unified_planning(domain, problem, limit_s)
        peer_records.append(record)
    times_s = {
        "wall": median(wall_times_s),
        "cpu": (get_cpu_seconds(server_id) - cpu_before_s) / len(wall_times_s),
    }
    result: dict[str, Any] = {"steps": len(plan), "is_valid": is_valid}
    for clock, time_s in times_s.items():
        peer_time_s = median(record[f"{clock}_s"] for record in peer_records)
        result |= {
            f"{clock}_ms": round(1000 * time_s, 1),
            f"{clock}_ratio": round(peer_time_s / max(time_s, 0.001), 1),
        }
    print_progress(suite, name, result)
    return result
