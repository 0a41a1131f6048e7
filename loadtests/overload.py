"""Offers three times the gateway's peak request rate, from clients that never back off."""

import os
from typing import Annotated, Any

import typer

from groundplan_benchmarks.harness.load import CONNECTION_COUNT, NO_STORE
from groundplan_benchmarks.harness.measurement import get_cpu_seconds
from groundplan_benchmarks.harness.servers import ServerProcess, run_gateway_process
from loadtests.locust_runner import (
    LoadTestResult,
    Seconds,
    open_reference_workload,
    run_locust,
    summarize_latencies,
)
from loadtests.workload import Workload

_MIN_THROUGHPUT_RATIO = 0.9
_WARM_UP_S = 3


def run_overload_test(
    seconds: Seconds = 6,
    rounds: Annotated[int, typer.Option(min=1, help="How many times both loads are measured.")] = 5,
    times: Annotated[float, typer.Option(min=1, help="The load, as a multiple of the peak rate.")] = 3,
    whole: Annotated[bool, typer.Option(help="Send whole scenes, not their ids.")] = False,
    large: Annotated[bool, typer.Option(help="Plan in a house of 3,000 objects.")] = False,
) -> dict[str, Any]:
    """Measure the peak planning rate, then offer a multiple of it.

    The gateway must shed load and keep 90% of that rate in the median of `rounds`, since the speed of a
    shared machine drifts.
    """
    with open_reference_workload() as workload:
        if large:
            workload.add_large_house_calls()
        else:
            workload.add_virtualhome_calls(subtask_range=(3, 7))
    workload.calls = [c for c in workload.calls if c.path == "/v1/actions" and c.is_whole == whole]
    workload.calls = [call for call in workload.calls if not (call.fields or {}).get("scene_changes")]
    workload.call_sequences = {"loop": [[number] for number in range(len(workload.calls))]}
    *other_cores, last_core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [last_core])  # Children inherit it, so the server and locust never share a core.
    with run_gateway_process("--rate-limit", "off") as gateway:
        os.sched_setaffinity(0, other_cores or [last_core])
        _run_load_phase(gateway, workload, _WARM_UP_S, robots=CONNECTION_COUNT)
        results = [_run_round(gateway, workload, seconds, times) for _ in range(rounds)]
    results.sort(key=lambda result: result["kept"])
    median_round = results[len(results) // 2]
    failures = [failure for result in results for failure in result["failures"]]
    if median_round["kept"] < _MIN_THROUGHPUT_RATIO:
        failures.append(f"throughput under overload was {median_round['kept']:.0%} of the peak rate")
    return median_round | {"kept_range": [results[0]["kept"], results[-1]["kept"]], "failures": failures}


def _run_round(gateway: ServerProcess, workload: Workload, seconds: int, times: float) -> dict[str, Any]:
    """Measure the peak rate for `seconds`, offer `times` that rate for as long, and return the figures."""
    baseline, peak, baseline_cpu = _run_load_phase(gateway, workload, seconds, robots=CONNECTION_COUNT)
    overloaded, overloaded_rate, overloaded_cpu = _run_load_phase(
        gateway, workload, seconds, rate=times * peak
    )
    shed = [
        r
        for r in overloaded.records
        if r.status == 503 and overloaded.replies[r.reply_index]["has_retry_after"]
    ]
    failures = (
        baseline.collect_failures()
        + overloaded.collect_failures(frozenset(shed))
        + ["nothing was shed"] * (not shed)
    )
    if (
        offered := len(overloaded.records) / _get_send_duration(overloaded)
    ) < _MIN_THROUGHPUT_RATIO * times * peak:
        failures.append(f"locust could offer only {offered / peak:.1f} times the peak rate")
    return {
        "peak_per_s": round(peak),
        "offered_per_s": round(offered),
        "answers_per_s": round(overloaded_rate),
        "kept": round(overloaded_rate / peak, 3),
        "kept_by_cpu": round(baseline_cpu / overloaded_cpu, 3),
        "answered": summarize_latencies(overloaded.successful_records),
        "shed": summarize_latencies(shed),
        "failures": failures,
    }


def _get_send_duration(result: LoadTestResult) -> float:
    """Return the seconds between the first and the last request start in `result`."""
    starts = [record.started for record in result.records]
    return max(starts) - min(starts)


def _run_load_phase(
    gateway: ServerProcess, workload: Workload, seconds: int, **load: Any
) -> tuple[LoadTestResult, float, float]:
    """Run `workload` for `seconds`.

    Return the result, the responses per second and the server's CPU seconds per response.
    """
    with run_locust(gateway.url, workload, seconds, headers=NO_STORE, **load) as result:
        before = get_cpu_seconds(gateway.process.pid)
    response_count = max(1, len(result.successful_records))
    return (
        result,
        response_count / result.get_duration(),
        (get_cpu_seconds(gateway.process.pid) - before) / response_count,
    )
