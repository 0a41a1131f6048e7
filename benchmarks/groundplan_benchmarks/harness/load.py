"""A load generator with low enough overhead to share a small machine with the server under test."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from itertools import count, cycle
from statistics import median, quantiles
from typing import Any, NamedTuple

import msgspec
import uvloop

from groundplan.errors import Unavailable
from groundplan.runtime.loopback import LOOPBACK
from groundplan_benchmarks.harness.measurement import get_cpu_seconds
from groundplan_benchmarks.harness.servers import ServerProcess

CONNECTION_COUNT = 32
COUNTER_PLACEHOLDER = "<counter>"
"""In a request body, it is replaced by a number that is unique to the request."""
_request_numbers = count(10**8)  # same length as COUNTER_PLACEHOLDER
NO_STORE = {"Cache-Control": "no-store"}


class LoadSpec(NamedTuple):
    """The `bodies` to post in rotation to `path` on `server`, with `headers`."""

    server: ServerProcess
    path: str
    bodies: list[Any]
    expected: bytes
    """Every response must have status 200 and contain these bytes."""
    headers: Mapping[str, str] = {}


def measure_load(load: LoadSpec, seconds: float) -> dict[str, float]:
    """Send `load` in a closed loop for `seconds`, and return throughput, server CPU time per request and
    latency.

    Raises:
        Unavailable: A response does not match `load.expected`.
    """
    templates = [
        _encode_request(load, msgspec.json.encode(body)).split(COUNTER_PLACEHOLDER.encode())
        for body in load.bodies
    ]
    requests = ((b"%d" % next(_request_numbers)).join(parts) for parts in cycle(templates))
    started, cpu_before = time.perf_counter(), get_cpu_seconds(load.server.process.pid)

    async def run_connections() -> list[list[float]]:
        return await asyncio.gather(
            *(_run_connection(load, requests, started + seconds) for _ in range(CONNECTION_COUNT))
        )

    latencies = [
        latency for connection_latencies in uvloop.run(run_connections()) for latency in connection_latencies
    ]
    cpu = get_cpu_seconds(load.server.process.pid) - cpu_before
    return {
        "requests_per_s": len(latencies) / (time.perf_counter() - started),
        "cpu_ms": 1000 * cpu / len(latencies),
        "p50_ms": 1000 * median(latencies),
        "p99_ms": 1000 * quantiles(latencies, n=100, method="inclusive")[-1],
    }


def _encode_request(load: LoadSpec, body: bytes) -> bytes:
    headers = {"Host": "localhost", "Content-Type": "application/json", "Content-Length": len(body)}
    lines = (f"{name}: {value}\r\n" for name, value in {**headers, **load.headers}.items())
    return f"POST {load.path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body


async def _run_connection(load: LoadSpec, requests: Iterator[bytes], end_time: float) -> list[float]:
    reader, writer = await asyncio.open_connection(LOOPBACK, int(load.server.url.rpartition(":")[2]))
    latencies: list[float] = []
    try:
        while (send_time := time.perf_counter()) < end_time or not latencies:
            writer.write(next(requests))
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            reply = await reader.readexactly(int(head.partition(b"content-length:")[2].partition(b"\r")[0]))
            if not head.startswith(b"http/1.1 200") or load.expected not in reply:
                raise Unavailable(f"{load.path} did not answer as expected: {reply[:600]!r}")
            latencies.append(time.perf_counter() - send_time)
    finally:
        writer.close()
    return latencies
