"""Prepares a model for a local engine, and runs that engine alone as a baseline."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from groundplan.errors import Unavailable
from groundplan.hosting import HostedModel
from groundplan_services.deployment.gpus import list_visible_gpus
from groundplan_services.local import REPORT_PREFIX, assign_thread_counts
from groundplan_services.weights import fetch_weights

Chat = list[dict[str, str]]
# Generates the given number of tokens for each chat, and returns the tokens per second.
Generate = Callable[[list[Chat], list[int]], float]


def get_preferred_engine() -> str:
    """Return "vllm" if it is installed, and otherwise "transformers"."""
    return "vllm" if find_spec("vllm") else "transformers"


def prepare_local_model(model: HostedModel, engine: str) -> HostedModel:
    """Download `model` and return it configured for `engine`, with resources left for one other model on this
    machine.
    """
    fields: dict[str, Any] = {"engine": engine, "context": 8192, "gpu": 0}
    if engine == "vllm" and list_visible_gpus():
        fields["gpu"] = 0.4
    elif engine == "vllm":
        fields["dtype"] = "float32"  # as the transformers engine chooses on a CPU
        fields["vllm_args"] = {"enforce_eager": True, "kv_cache_memory_bytes": 1 << 30}
    return fetch_weights(assign_thread_counts([model.model_copy(update=fields)])[0])


@contextmanager
def start_bare_engine(model: HostedModel) -> Iterator[Generate]:
    """Run `model` in a subprocess without Ray or HTTP, and yield a `Generate` function that measures its
    throughput.
    """
    from groundplan_services.deployment.supervisor import run_supervised

    with run_supervised([sys.executable, "-m", "groundplan_benchmarks.inference.bare_engine"]) as (
        job_input,
        output,
    ):

        def measure_throughput(chats: list[Chat], tokens: list[int]) -> float:
            print(json.dumps({"chats": chats, "tokens": tokens}), file=job_input, flush=True)
            cause = ""
            for line in output:
                if line.startswith(REPORT_PREFIX):
                    return float(line.removeprefix(REPORT_PREFIX))
                cause = line if "Error" in line or not cause else cause
            raise Unavailable(f"the bare engine exited: {cause.strip()}")

        print(model.model_dump_json(), file=job_input, flush=True)
        yield measure_throughput
