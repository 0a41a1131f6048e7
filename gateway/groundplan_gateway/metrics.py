"""Prometheus metrics. Every label has a small, fixed set of values."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import prometheus_client.values
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from groundplan.runtime.trace import Entry
from groundplan_gateway.metric_files import MetricFile

# This must precede the first metric, which opens a file.
prometheus_client.values.MmapedDict = MetricFile  # type: ignore[attr-defined, assignment]

M = TypeVar("M", Counter, Histogram)

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

REQUESTS = Counter("groundplan_requests", "Requests answered", ["route", "status"])
REQUEST_SECONDS = Histogram(
    "groundplan_request_seconds", "Time to answer a request", ["route"], buckets=_BUCKETS
)
ANSWERS = Counter("groundplan_answers", "Answers computed", ["route", "source", "verdict"])
CACHE_LOOKUPS = Counter("groundplan_cache", "Cache look-ups", ["result"])
MODEL_CALLS = Counter("groundplan_model_calls", "Calls to models", ["model", "outcome"])
MODEL_UP = Gauge(
    "groundplan_model_up", "1 if the model is running", ["model"], multiprocess_mode="livemostrecent"
)
MODEL_TOKENS = Counter("groundplan_model_tokens", "Tokens that models wrote", ["model"])
PROMPT_TOKENS = Counter("groundplan_model_prompt_tokens", "Tokens that models read", ["model"])
FALLBACKS = Counter("groundplan_fallbacks", "Answers that were replaced or repaired", ["module", "reason"])
STAGE_SECONDS = Histogram("groundplan_stage_seconds", "Time in each stage", ["stage"], buckets=_BUCKETS)
IN_FLIGHT = Gauge("groundplan_requests_in_flight", "Requests being answered", multiprocess_mode="livesum")
REDIS_ERRORS = Counter("groundplan_redis_errors", "Redis commands that failed or took too long")
EPISODE_STEPS = Counter("groundplan_episode_steps", "Steps of episodes answered", ["source"])
SCENE_LOOKUPS = Counter("groundplan_scenes", "Look-ups of a scene_id", ["result"])


@cache
def get_series(metric: M, *labels: object) -> M:
    """Return `metric.labels(*labels)`, cached to avoid its lock and validation on every request."""
    return metric.labels(*labels)


def record_request(route: str, status: int, seconds: float) -> None:
    """Count a request by `route` and `status`, and record its latency `seconds` unless `status` is 429 or
    503.
    """
    get_series(REQUESTS, route, status).inc()
    if status not in (429, 503):  # Fast rejections would hide the latency under overload.
        get_series(REQUEST_SECONDS, route).observe(seconds)


def record_stage(entry: Entry) -> None:
    """Record the duration of the trace `entry`, and its model call or fallback if it is one."""
    get_series(STAGE_SECONDS, entry.stage).observe(entry.seconds)
    if entry.stage == "model":
        get_series(MODEL_CALLS, entry.model, entry.outcome).inc()
        get_series(MODEL_TOKENS, entry.model).inc(entry.completion_tokens)
        get_series(PROMPT_TOKENS, entry.model).inc(entry.prompt_tokens)
    elif entry.stage == "fallback":
        get_series(FALLBACKS, entry.module, entry.outcome).inc()
    elif entry.stage == "repair" and entry.outcome == "ok":
        get_series(FALLBACKS, entry.module, "repaired").inc()


def record_scene_lookup(is_found: bool) -> None:
    """Count a look-up of a `scene_id` as `found` or `unknown`, according to `is_found`."""
    get_series(SCENE_LOOKUPS, "found" if is_found else "unknown").inc()


def render_metrics() -> bytes:
    """Return all metrics in the Prometheus text format, summed over all workers."""
    if not (directory := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        return generate_latest(REGISTRY)
    for gauge_file in Path(directory).glob("gauge_live*.db"):  # A killed worker has no requests in flight.
        try:
            os.kill(worker_pid := int(gauge_file.stem.rpartition("_")[2]), 0)
        except OSError:
            with suppress(FileNotFoundError):
                mark_process_dead(worker_pid)  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
