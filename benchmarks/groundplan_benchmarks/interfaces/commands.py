"""The CPU time of the commands that have no client method."""

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from groundplan_benchmarks.harness.measurement import get_cpu_seconds, measure_median_cpu_ms
from groundplan_benchmarks.harness.servers import run_gateway_process

_PROMPT_COUNTS = (10, 100)
_MCP_MESSAGE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    },
}


def run_python(arguments: list[str], directory: Path | None = None, stdin: str = "") -> None:
    """Run Python with `arguments` and the input `stdin` in `directory`. Raises CalledProcessError."""
    command = [sys.executable, *arguments]
    subprocess.run(command, input=stdin.encode(), cwd=directory, check=True, capture_output=True)


def measure_other_commands(model_url: str, rng: Random) -> Iterator[tuple[str, float]]:
    """Yield each command line with its CPU milliseconds. `evaluate` calls the model at `model_url`."""
    with run_gateway_process("--log-level", "warning") as gateway:
        yield "serve", round(1000 * get_cpu_seconds(gateway.process.pid))
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)

        def measure_command(line: str, stdin: str = "") -> tuple[str, float]:
            arguments = ["-m", "groundplan_cli", *line.replace("URL", model_url).split()]
            return line, round(measure_median_cpu_ms([partial(run_python, arguments, directory, stdin)]))

        yield from map(measure_command, ("--help", "example", "cluster --profile cpu", "fetch", "doctor"))
        yield measure_command("mcp", json.dumps(_MCP_MESSAGE) + "\n")
        yield measure_command("prompts as -o prompts.json")
        rows = json.loads((directory / "prompts.json").read_text())
        for count in _PROMPT_COUNTS:
            (directory / f"prompts{count}.json").write_text(json.dumps(rng.sample(rows, count)))
            yield measure_command(f"answer prompts{count}.json -o answers{count}.json")
            yield measure_command(
                f"evaluate prompts{count}.json --model-url URL --model instant -o run{count}"
            )
            yield measure_command(f"compare run{count} run{count}")
        yield measure_command("answer prompts.json -o answers.json")
        for count in _PROMPT_COUNTS:
            yield measure_command(f"score answers.json --sample {count}")
