"""Closed-loop load on every endpoint, within the gateway's capacity."""

import time
from statistics import median
from typing import Any

import psutil

from groundplan_benchmarks.harness.servers import run_gateway_process
from loadtests.locust_runner import Robots, Scenes, Seconds, build_robot_workload, run_locust
from loadtests.workload import SCENE_COUNT

_MAX_MEMORY_GROWTH = 0.05
_SAMPLE_COUNT = 60


def run_traffic_test(
    seconds: Seconds = 30, robots: Robots = 32, scenes: Scenes = SCENE_COUNT
) -> dict[str, Any]:
    """Robot-like traffic on default settings. No request may fail, and every answer is checked."""
    workload = build_robot_workload(scenes)
    with (
        run_gateway_process() as gateway,
        run_locust(gateway.url, workload, seconds, robots=robots) as result,
    ):
        pass
    return result.build_summary() | {"failures": result.collect_failures()}


def run_soak_test(seconds: Seconds = 600, robots: Robots = 32) -> dict[str, Any]:
    """Run the traffic test for longer.

    Memory may grow by at most 5% from the second quarter of the run to the last.
    """
    workload, samples = build_robot_workload(), []
    # The TTL is a tenth of the run, so that a cache that is still filling is not mistaken for a leak.
    ttl_s = str(max(1, seconds // 10))
    with (
        run_gateway_process("--cache-ttl-s", ttl_s, "--scene-ttl-s", ttl_s) as gateway,
        run_locust(gateway.url, workload, seconds, robots=robots) as result,
    ):
        process = psutil.Process(gateway.process.pid)
        for _ in range(_SAMPLE_COUNT):
            time.sleep(seconds / _SAMPLE_COUNT)
            samples.append((process.memory_info().rss / 2**20, len(process.children())))
    size = _SAMPLE_COUNT // 4
    quarters = [samples[start : start + size] for start in range(0, _SAMPLE_COUNT, size)]
    memory = [round(median(mib for mib, _ in quarter), 1) for quarter in quarters]
    failures = result.collect_failures()
    if memory[-1] > memory[1] * (1 + _MAX_MEMORY_GROWTH):
        failures.append(f"memory grew from {memory[1]} to {memory[-1]} MiB")
    search_process_counts = [max(children for _, children in quarter) for quarter in quarters]
    return result.build_summary() | {
        "memory_mib": memory,
        "search_processes": search_process_counts,
        "failures": failures,
    }
