"""The CPU time of each operation in process, over HTTP and from the command line, beside its required time.

The required time is the operation's work plus the interface's fixed cost. The work is to encode the request
and to run the service's method in the calling thread. The fixed cost is an empty request over HTTP, and for a
command the start of Python with the libraries that read a request and that the work needs.
"""

import asyncio
import gc
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import httpx
import msgspec
import typer

from groundplan import Client
from groundplan.client.dispatcher import InProcessDispatcher
from groundplan.client.transport import encode_fields
from groundplan.config.options import create_option
from groundplan.config.settings import Settings
from groundplan.errors import Unavailable
from groundplan.runtime.worker_pool import InlineWorkerPool
from groundplan_benchmarks.harness.instant_model import run_instant_model
from groundplan_benchmarks.harness.measurement import measure_median_cpu_ms
from groundplan_benchmarks.harness.options import Seed
from groundplan_benchmarks.harness.prompts import load_public_prompts
from groundplan_benchmarks.harness.servers import serve_gateway
from groundplan_benchmarks.interfaces.commands import measure_other_commands, run_python
from groundplan_benchmarks.interfaces.operations import Operation, build_operations, write_arguments

_SCALES = (1, 10)
_VISION_REPLY = "<reason>It is.</reason><answer>yes</answer>"
_BARE_COMMAND = "import asyncio, msgspec, pydantic, typer\nclass Request(pydantic.BaseModel): world: str"
_MCP_HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


class _DirectTransport:
    """Runs each request in the calling thread."""

    def __init__(self, runner: asyncio.Runner, settings: Settings) -> None:
        self._runner, self._dispatcher = runner, InProcessDispatcher(settings, None, InlineWorkerPool())

    async def send_request(self, endpoint: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        request = self._dispatcher.dispatch_request(endpoint, encode_fields(fields))
        return self._runner.get_loop().run_until_complete(request)

    async def close(self) -> None:
        self._runner.run(self._dispatcher.aclose())


def run_benchmark(
    rounds: Annotated[int, create_option("rounds", "Inputs for each operation and size (5).", min=1)] = 5,
    only: Annotated[str, typer.Option(help="Only these operations, as in actions,verify.")] = "",
    commands: Annotated[bool, typer.Option(help="Whether to time the command line.")] = True,
    seed: Seed = 0,
) -> dict[str, Any]:
    """Report median CPU milliseconds of all processes, and print one line for each operation on stderr."""
    rng, results = Random(seed), dict[str, dict[str, float]]()
    prompts = rng.sample(load_public_prompts("as"), rounds + 1)
    with ExitStack() as stack:
        model_url = stack.enter_context(run_instant_model({"": _VISION_REPLY})).url + "/v1"
        config_path = Path(stack.enter_context(TemporaryDirectory()), "vision.yaml")
        config = {
            "models": {"instant": {"url": model_url, "model": "instant"}},
            "vision": {"model": "instant"},
        }
        config_path.write_bytes(msgspec.json.encode({"version": 1} | config))
        url = stack.enter_context(serve_gateway("--log-level", "warning", "--config", str(config_path)))
        http = stack.enter_context(
            httpx.Client(base_url=url, headers=_MCP_HEADERS, trust_env=False, timeout=60)
        )
        runner = stack.enter_context(asyncio.Runner())
        clients = {
            "work": Client(),
            "in_process": Client(settings={"config": config_path}),
            "http": Client(url),
        }
        clients["work"]._transport = _DirectTransport(runner, Settings(config=config_path))
        for client in clients.values():
            stack.enter_context(client).health()
        http_cost = measure_median_cpu_ms([partial(http.get, "/healthz")] * 20)
        for scale in _SCALES:
            inputs = [build_operations(scale, prompt, rng) for prompt in prompts]
            gc.freeze()  # Collections would otherwise visit the inputs, at the cost of some operation.
            for name in (name for name in inputs[0] if not only or name in only.split(",")):
                times = _measure_operation([each[name] for each in inputs], clients, http, commands)
                fixed_costs = {"in_process": 0.0, "http": http_cost}
                if "command" in times:
                    times["python"] = fixed_costs["command"] = _measure_start_ms(*inputs[0][name].libraries)
                gaps = (times[key] / (times["work"] + cost) for key, cost in fixed_costs.items())
                results[key := f"{name} x{scale}"] = times | {"gap": round(max(gaps), 1)}
                typer.echo(f"{key} {results[key]}", err=True)
        other_commands = dict(measure_other_commands(model_url, rng)) if commands and not only else {}
    worst_gap = max((times["gap"] for times in results.values()), default=0)
    return {
        "worst_gap": worst_gap,
        "empty_request": http_cost,
        "operations": results,
        "other_commands": other_commands,
    }


def _measure_operation(
    operations: Sequence[Operation], clients: Mapping[str, Client], http: httpx.Client, has_commands: bool
) -> dict[str, float]:
    """Return the time for each interface. The first of `operations` warms it up."""
    samples: dict[str, list[float]] = {name: [] for name in clients}
    for operation in operations:
        for name, client in clients.items():
            is_tool = name == "http" and operation.tool_call
            call = partial(_call_tool, http, operation) if is_tool else partial(operation.call, client)
            samples[name].append(measure_median_cpu_ms([call]))
    times = {name: round(max(median(values[1:]), 0.1), 1) for name, values in samples.items()}
    if has_commands and operations[-1].command:
        with TemporaryDirectory() as directory:
            arguments = ["-m", "groundplan_cli", *write_arguments(operations[-1].command, Path(directory))]
            times["command"] = round(measure_median_cpu_ms([partial(run_python, arguments)]))
    return times


@cache
def _measure_start_ms(*libraries: str) -> float:
    program = _BARE_COMMAND + "".join(f"\nimport {name}" for name in libraries)
    return round(measure_median_cpu_ms([partial(run_python, ["-c", program])] * 3))


def _call_tool(http: httpx.Client, operation: Operation) -> None:
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": operation.tool_call}
    result = http.post("/mcp", content=msgspec.json.encode(message)).raise_for_status().json()["result"]
    if result["isError"]:
        raise Unavailable(f"the tool failed: {result['content']}")
