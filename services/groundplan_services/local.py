"""Hosts models on this machine for the duration of a `with` block."""

import json
import logging
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from groundplan.errors import Unavailable
from groundplan.hosting import HostedModel, group_by_deployment
from groundplan_services.checks import check_hosting
from groundplan_services.weights import fetch_weights

# Marks the line of the node's output that reports the startup result.
REPORT_PREFIX = "groundplan-node: "

logger = logging.getLogger("groundplan.hosting")


@contextmanager
def hosting(hosted: Sequence[HostedModel], start_timeout_s: float = 1800) -> Iterator[str]:
    """Start the `hosted` models, and yield their OpenAI base URL once every model has generated tokens.

    Ray runs in subprocesses, so the caller's environment and signal handlers are unchanged.

    Raises:
        Unavailable: `hosted` is empty, or a model fails to start within `start_timeout_s` seconds.
    """
    if not hosted:
        raise Unavailable("there are no models to host")
    if failed_checks := [check for check in check_hosting(hosted) if not check.ok]:
        raise Unavailable("\n".join(f"{check.name}: {check.detail}" for check in failed_checks))
    # Imports psutil, which is in the extras that the checks have just verified.
    from groundplan_services.deployment.supervisor import run_supervised

    models = [fetch_weights(model).model_dump() for model in assign_thread_counts(hosted)]
    reports: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
    serving_event = threading.Event()
    with run_supervised([sys.executable, "-m", "groundplan_services.deployment.node"]) as (
        node_input,
        node_output,
    ):
        threading.Thread(
            target=_forward_node_output, args=(node_output, reports, serving_event), daemon=True
        ).start()
        with suppress(BrokenPipeError):  # if the node has exited, its output has the cause
            print(json.dumps(models), file=node_input, flush=True)
        try:
            report = reports.get(timeout=start_timeout_s)
        except queue.Empty:
            report = {"error": f"timed out after start_timeout_s={start_timeout_s:g}"}
        if "error" in report:
            raise Unavailable(f"the hosted models could not start: {report['error']}")
        serving_event.set()
        try:
            yield report["url"]
        finally:
            serving_event.clear()


def assign_thread_counts(hosted: Sequence[HostedModel]) -> list[HostedModel]:
    """Return copies of `hosted` in which an unset `threads` is an equal share per replica of all cores but
    one, which is left for the gateway. Oversubscribed cores are much slower than fewer threads.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    share = max(1, (cores - 1) // sum(models[0].max_replicas for models in group_by_deployment(hosted)))
    return [model.model_copy(update={"threads": model.threads or share}) for model in hosted]


def _forward_node_output(
    output: Iterable[str], reports: queue.SimpleQueue[dict[str, str]], serving_event: threading.Event
) -> None:
    """Put the node's reports on `reports`, and log its other `output`: at WARNING while `serving_event` is
    set, and otherwise at DEBUG.
    """
    last_lines: deque[str] = deque(maxlen=5)
    for line in filter(None, map(str.rstrip, output)):
        if line.startswith(REPORT_PREFIX):
            reports.put(json.loads(line.removeprefix(REPORT_PREFIX)))
        else:
            logger.log(logging.WARNING if serving_event.is_set() else logging.DEBUG, "%s", line)
            last_lines.append(line)
    reports.put({"error": "\n".join(["Ray exited.", *last_lines])})
