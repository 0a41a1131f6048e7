"""Timing, statistics and progress output."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median, quantiles
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")
_SINGLE_RUN_THRESHOLD_MS = 2000  # Above this, noise is negligible and one run suffices.


def measure_alternately(
    first: Callable[[], float], second: Callable[[], float], rounds: int
) -> tuple[list[float], list[float]]:
    """Call `first` and `second` in alternating order for one warm-up round and `rounds` rounds.

    Return both lists of measurements, without the warm-up.
    """
    measurements: dict[Callable[[], float], list[float]] = {first: [], second: []}
    for round_index in range(rounds + 1):
        for measure in (first, second) if round_index % 2 else (second, first):
            measurements[measure].append(measure())
    return measurements[first][1:], measurements[second][1:]  # the first round warms up


def summarize_ratios(name: str, numerators: list[float], denominators: list[float]) -> dict[str, Any]:
    """Return the median of the pairwise ratios of `numerators` to `denominators` under the key `name`, and
    their minimum and maximum under `{name}_range`.
    """
    ratios = [
        round(numerator / denominator, 2)
        for numerator, denominator in zip(numerators, denominators, strict=True)
    ]
    return {name: median(ratios), f"{name}_range": [min(ratios), max(ratios)]}


def get_cpu_seconds(pid: int, *, includes_self: bool = True) -> float:
    """Return the CPU time of the descendants of process `pid`, running or reaped, and by default its own."""
    reaped_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    seconds = sum(map(int, reaped_ticks)) / os.sysconf("SC_CLK_TCK")
    if includes_self:
        seconds += time.clock_gettime(~pid << 3 | 2)  # The id that `clock_getcpuclockid` returns.
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # The thread or the child has just exited.
            seconds += sum(get_cpu_seconds(int(child)) for child in children.read_text().split())
    return seconds


def measure_median_cpu_ms(calls: Sequence[Callable[[], object]]) -> float:
    """Return the median CPU milliseconds that one of `calls` takes, in this process and its descendants."""
    times_s = []
    for call in calls:
        # Reading the descendants' times takes time itself, so this process is timed separately.
        before_s, started_s = get_cpu_seconds(os.getpid(), includes_self=False), time.process_time()
        call()
        own_s = time.process_time() - started_s
        times_s.append(own_s + get_cpu_seconds(os.getpid(), includes_self=False) - before_s)
    return round(1000 * median(times_s), 2)


@contextmanager
def record_duration() -> Iterator[dict[str, Any]]:
    """Yield a dict that receives `wall_s` and `cpu_s` on exit.

    CPU time includes child processes.
    """
    record: dict[str, Any] = {}
    wall, cpu = time.perf_counter(), get_cpu_seconds(os.getpid())
    yield record
    record |= {
        "wall_s": round(time.perf_counter() - wall, 3),
        "cpu_s": round(get_cpu_seconds(os.getpid()) - cpu, 2),
    }


def summarize_distribution(values: list[float]) -> dict[str, float]:
    """Return the 10th, 50th and 90th percentiles of `values`, rounded to one decimal."""
    deciles = quantiles(values, n=10, method="inclusive")
    return {"p10": round(deciles[0], 1), "median": round(median(values), 1), "p90": round(deciles[-1], 1)}


def measure_min_ms(function: Callable[[T], object], arguments: Iterable[T]) -> float:
    """Call `function` with each of `arguments`, and return the shortest duration in milliseconds.

    A call that exceeds `_SINGLE_RUN_THRESHOLD_MS` is not repeated.
    """
    durations_ms = []
    for argument in arguments:
        started = time.perf_counter()
        function(argument)
        durations_ms.append(1000 * (time.perf_counter() - started))
        if durations_ms[-1] > _SINGLE_RUN_THRESHOLD_MS:
            break
    return min(durations_ms)


def track_progress(items: Iterable[T], description: str) -> Iterable[T]:
    """Yield `items`, and show a progress bar labelled `description` on stderr."""
    return track(items, description, console=Console(stderr=True))
