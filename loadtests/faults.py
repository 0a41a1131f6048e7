"""Fault injection: kills Redis, a model replica and a gateway worker in turn, under load."""

import json
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import httpx
import psutil
import typer

from groundplan.errors import Unavailable
from groundplan.runtime.loopback import LOOPBACK, find_free_port
from groundplan_benchmarks.harness.instant_model import run_instant_model
from groundplan_benchmarks.harness.servers import ServerProcess, run_gateway_process
from loadtests.locust_runner import LoadTestResult, Robots, Scenes, Seconds, build_robot_workload, run_locust
from loadtests.workload import SCENE_COUNT, Workload

_HOSTED_MODEL = {"name": "smol", "weights": "HuggingFaceTB/SmolLM2-135M-Instruct", "context": 4096}
_MODEL_CALLS = re.compile(r'groundplan_model_calls_total\{model="(.+)",outcome="(.+)"\} (\d+)')
_IDLE_METRIC = "\ngroundplan_requests_in_flight 0.0\n"
_REAP_TIMEOUT_S = 15
_API_KEY = "load-test"
_KILL_DELAY_S = 0.2  # A client may not yet have noticed that its connection is closed.


def run_fault_test(
    seconds: Seconds = 40,
    robots: Robots = 16,
    scenes: Scenes = SCENE_COUNT,
    ray: Annotated[
        bool, typer.Option(help="Also host a real model on Ray Serve, and kill its replica.")
    ] = False,
) -> dict[str, Any]:
    """Inject faults. No answer may be wrong.

    Only requests in flight on the killed worker may fail, and episode requests while Redis restarts.
    """
    workload, auth_headers = (
        build_robot_workload(scenes, has_episode_steps=False),
        {"Authorization": f"Bearer {_API_KEY}"},
    )
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        redis = stack.enter_context(_run_redis(port := find_free_port(), directory))
        replicas = [stack.enter_context(run_instant_model(_collect_chat_answers(workload))) for _ in range(2)]
        (config := directory / "config.yaml").write_text(json.dumps(_build_config(replicas, ray)))
        options = "--workers", "2", "--config", str(config), "--redis-url", f"redis://{LOOPBACK}:{port}"
        gateway = stack.enter_context(
            run_gateway_process(*options, variables={"GROUNDPLAN_API_KEYS": _API_KEY})
        )
        server = psutil.Process(gateway.process.pid)
        processes_to_kill = [
            psutil.Process(replicas[0].process.pid),
            *([_find_ray_replica(server)] if ray else []),
        ]
        events: dict[str, Callable[[], object]] = {
            "calm": lambda: None,
            "redis killed": redis.kill,
            "redis back, empty": lambda: stack.enter_context(_run_redis(port, directory)),
            "replica killed": lambda: list(map(psutil.Process.kill, processes_to_kill)),
            "worker killed": lambda: _kill_and_wait(_find_busiest_worker(server, gateway.url)),
        }
        starts = {}
        with run_locust(gateway.url, workload, seconds, robots=robots, headers=auth_headers) as result:
            for name, event in events.items():
                start_time = time.time()
                event()
                starts[name] = start_time, time.time()
                time.sleep(seconds / len(events))
                result.wait_for_success(starts[name][1])
        metrics = _wait_for_idle_metrics(gateway.url, auth_headers)
    earliest, latest = starts["worker killed"]
    disconnected = (record for record in result.records if not record.status)
    lost = [
        record
        for record in disconnected
        if record.started < latest + _KILL_DELAY_S and record.ended > earliest
    ]
    phases = _summarize_phases(result, {name: start_time for name, (start_time, _) in starts.items()})
    rejected = [
        record
        for record in result.records
        if result.replies[record.reply_index].get("reason") == "store_down"
        and record.ended > starts["redis killed"][0]
        and record.started < starts["replica killed"][0]
    ]
    degraded = [
        record
        for record in result.records
        if result.replies[record.reply_index].get("status") == "degraded"
        and record.ended > starts["replica killed"][0]
    ]
    failures = result.collect_failures(frozenset(lost + rejected + degraded))
    failures += [
        f"no request succeeded in phase {name!r}" for name, phase in phases.items() if not phase["answers"]
    ]
    if _IDLE_METRIC not in metrics:
        failures.append("requests are still counted as in flight")
    return {
        "requests": len(result.records),
        "phases": phases,
        "model_calls": {f"{model} {end}": int(n) for model, end, n in _MODEL_CALLS.findall(metrics)},
        "lost_with_the_worker": len(lost),
        "episodes_rejected_without_redis": len(rejected),
        "failures": failures,
    }


def _wait_for_idle_metrics(url: str, headers: dict[str, str]) -> str:
    """Return `/metrics` once no request is in flight, or on timeout.

    A killed worker's requests count until it is reaped.
    """
    for _ in range(_REAP_TIMEOUT_S):
        if _IDLE_METRIC in (text := httpx.get(f"{url}/metrics", headers=headers, trust_env=False).text):
            break
        time.sleep(1)
    return text


def _build_config(replicas: list[ServerProcess], ray: bool) -> dict[str, Any]:
    models = {
        f"replica-{n}": {"url": f"{replica.url}/v1", "model": "instant"} for n, replica in enumerate(replicas)
    }
    routes = {"virtualhome/actions": [{"model": list(models)}, "planner"]}
    if ray:  # This route's prompts are short enough for a CPU.
        step = {"model": "smol", "prompt": "compact", "max_tokens": 4}
        routes |= {f"{world}/transitions": [step, "library"] for world in ("virtualhome", "behavior")}
    return {"version": 1, "models": models, "routes": routes, "hosted": [_HOSTED_MODEL] * ray}


def _find_ray_replica(server: psutil.Process) -> psutil.Process:
    return next(
        child for child in server.children(recursive=True) if "model-smol" in " ".join(child.cmdline())
    )


def _find_busiest_worker(server: psutil.Process, url: str) -> psutil.Process:
    def count_connections(worker: psutil.Process) -> int:
        return sum(connection.laddr.port == httpx.URL(url).port for connection in worker.net_connections())

    return max(server.children(), key=count_connections)


def _kill_and_wait(process: psutil.Process) -> None:
    """Kill `process`, and return once its sockets are closed, which takes longer on a loaded machine."""
    process.kill()
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            time.sleep(0.01)


def _collect_chat_answers(workload: Workload) -> dict[str, str]:
    """Return the reference answer to each benchmark prompt in `workload`.

    Other prompts get an invalid plan from the replicas.
    """
    chats = (call for call in workload.calls if "choices" in call.expected)
    return {
        c.fields["messages"][0]["content"]: c.expected["choices"][0]["message"]["content"]
        for c in chats
        if c.fields
    }


def _summarize_phases(result: LoadTestResult, starts: dict[str, float]) -> dict[str, dict[str, Any]]:
    phases = {}
    for (name, start), end in zip(starts.items(), [*list(starts.values())[1:], float("inf")], strict=True):
        records = [record for record in result.successful_records if start <= record.started < end]
        phases[name] = {
            "answers": len(records),
            "scenes_sent_again": sum(record.was_resent for record in records),
            "longest_ms": round(1000 * max((record.ended - record.started for record in records), default=0)),
        }
    return phases


@contextmanager
def _run_redis(port: int, directory: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = ["redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", "", "--dir", str(directory)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            if not any(b"Ready to accept" in line for line in process.stdout or ()):
                raise Unavailable(f"redis-server did not start on port {port}")
            yield process
        finally:
            process.kill()
