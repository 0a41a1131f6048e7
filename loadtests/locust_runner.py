"""Runs locust against a gateway, and summarizes the responses."""

import json
import os
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

import httpx
import typer

from groundplan.io.environments import ensure_virtual_environment
from groundplan_benchmarks.harness.servers import serve_gateway
from loadtests.workload import SCENE_COUNT, Reply, Workload

Seconds = Annotated[int, typer.Option(min=3, help="How long the load lasts.")]
Robots = Annotated[int, typer.Option(min=1, help="Clients. Each sends a request after each response.")]
Scenes = Annotated[int, typer.Option(min=1, max=100, help="VirtualHome scenes in the workload.")]

_PROGRESS_TIMEOUT_S = 60
_LOCUSTFILE = Path(__file__).with_name("locustfile.py")
_LOCUST_REQUIREMENT = "locust==2.49.0"


class RequestRecord(NamedTuple):
    """One request: indexes into the workload's calls and the result's replies, its timestamps and
    its status.
    """

    call_index: int
    started: float
    ended: float
    status: int
    """0 if the connection failed."""
    reply_index: int
    was_resent: bool


@dataclass
class LoadTestResult:
    """The requests that locust sent for `workload`, and the distinct replies."""

    workload: Workload
    progress_file: Path
    """While locust runs, its mtime is the start of the latest successful request."""
    records: list[RequestRecord] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)

    @property
    def successful_records(self) -> list[RequestRecord]:
        """The records with a 2xx status."""
        return [record for record in self.records if 200 <= record.status < 300]

    def wait_for_success(self, start_time: float) -> None:
        """Wait until a request that started after the Unix time `start_time` has succeeded, at most 60 s."""
        deadline = time.monotonic() + _PROGRESS_TIMEOUT_S
        while self.progress_file.stat().st_mtime <= start_time and time.monotonic() < deadline:
            time.sleep(0.05)

    def collect_failures(self, allowed_failures: frozenset[RequestRecord] = frozenset()) -> list[str]:
        """Return a message for each wrong answer and for each kind of failed request that is not in
        `allowed_failures`.
        """
        calls, failed = (
            self.workload.calls,
            set(self.records) - set(self.successful_records) - allowed_failures,
        )
        checked = (record for record in self.successful_records if record not in allowed_failures)
        wrong = [
            f"wrong answer from {calls[call].path}: {str(self.replies[reply])[:300]}"
            for call, reply in {(record.call_index, record.reply_index) for record in checked}
            if not self.workload.is_correct_reply(calls[call], self.replies[reply])
        ]
        failure_counts = Counter(
            (record.status, calls[record.call_index].path, record.reply_index) for record in failed
        )
        errors = [
            f"{n} times {status} from {path}: {self.replies[r]}"
            for (status, path, r), n in failure_counts.items()
        ]
        return wrong + errors + ["no request succeeded"] * (not self.successful_records)

    def build_summary(self) -> dict[str, Any]:
        """Return the request counts, the throughput and the latency of each path."""
        by_path = defaultdict(list)
        for record in self.successful_records:
            by_path[self.workload.calls[record.call_index].path].append(record)
        return {
            "requests": len(self.records),
            "answers_per_s": round(len(self.successful_records) / self.get_duration()),
            "distinct_answers_checked": len(
                {(record.call_index, record.reply_index) for record in self.successful_records}
            ),
            "scenes_sent_again": sum(record.was_resent for record in self.records),
            "paths": {
                path: summarize_latencies(path_records) for path, path_records in sorted(by_path.items())
            },
        }

    def get_duration(self) -> float:
        """Return the seconds from the first request's start to the last one's end."""
        return max(record.ended for record in self.records) - min(record.started for record in self.records)


def summarize_latencies(records: list[RequestRecord]) -> dict[str, float]:
    """Return the count of `records`, and their median and 99th percentile latency in milliseconds."""
    ms = [1000 * (record.ended - record.started) for record in records] or [0]
    p99 = quantiles(ms * 2, n=100, method="inclusive")[-1]
    return {"count": len(records), "p50_ms": round(median(ms), 1), "p99_ms": round(p99, 1)}


@contextmanager
def open_reference_workload() -> Iterator[Workload]:
    """Start a reference server, and yield an empty workload that must be filled within the block."""
    with (
        serve_gateway("--log-level", "warning") as url,
        httpx.Client(base_url=url, timeout=70, trust_env=False) as client,
    ):
        yield Workload(client)


def build_robot_workload(scene_count: int = SCENE_COUNT, *, has_episode_steps: bool = True) -> Workload:
    """Return a workload on `scene_count` scenes, with its expected responses.

    It covers every endpoint that needs no model, except episode steps unless `has_episode_steps`.
    """
    with open_reference_workload() as workload:
        workload.add_virtualhome_calls(count=scene_count)
        workload.add_pddl_calls(has_episode_steps=has_episode_steps)
        workload.add_remaining_calls()
    return workload


@contextmanager
def run_locust(
    url: str,
    workload: Workload,
    seconds: int,
    *,
    robots: int = 0,
    rate: float = 0,
    headers: dict[str, str] | None = None,
) -> Iterator[LoadTestResult]:
    """Run locust on `workload` against `url` for `seconds`, with `headers`, concurrently with the block.

    The load is `robots` closed-loop clients or, if that is 0, `rate` requests per second. Closed-loop clients
    continue until the block has ended and a request has succeeded. The yielded result is filled in after the
    block.
    """
    with TemporaryDirectory() as name:
        directory, result = Path(name), LoadTestResult(workload, Path(name, "progress"))
        (directory / "running").touch()
        result.progress_file.touch()
        os.utime(result.progress_file, (0, 0))
        (directory / "workload.json").write_text(workload.to_json(headers or {}))
        command = [
            str(ensure_virtual_environment("locust", [_LOCUST_REQUIREMENT]) / "locust"),
            "-f",
            str(_LOCUSTFILE),
        ]
        options = f"--headless --only-summary --skip-log-setup --stop-timeout 70 -H {url}"
        users = f"-u {robots} -r {robots} ClosedLoopUser" if robots else f"-u 1 -t {seconds} OpenLoopUser"
        variables = {"LOADTEST_DIRECTORY": name, "LOADTEST_RATE": str(rate), "LOADTEST_SECONDS": str(seconds)}
        with subprocess.Popen(
            [*command, *options.split(), *users.split()],
            env=variables,
            cwd=directory,
            stdout=subprocess.DEVNULL,
        ) as locust:
            try:
                while not (directory / "started").exists() and locust.poll() is None:
                    time.sleep(0.05)
                start_time = time.time()
                yield result
                if robots:
                    time.sleep(max(0, start_time + seconds - time.time()))
                    result.wait_for_success(start_time)
                    (directory / "running").unlink()
                locust.wait(seconds + 120)
            finally:
                locust.kill()
        output = json.loads((directory / "records.json").read_text())
    result.records = [RequestRecord(*record) for record in output["records"]]
    result.replies = list(map(json.loads, output["replies"]))
