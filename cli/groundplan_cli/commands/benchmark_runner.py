"""`groundplan bench`. A benchmark is a module whose `run_benchmark` declares its arguments."""

import json
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

import groundplan_benchmarks as benchmarks
from groundplan.errors import create_field_error, format_unknown_name
from groundplan_cli.app import app, handle_cli_errors


@app.command("bench", context_settings={"allow_extra_args": True, "allow_interspersed_args": False})
@handle_cli_errors
def run_named_benchmark(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(benchmarks.BENCHMARK_NAMES)}.")],
) -> None:
    """Measure the service. The last line is one JSON object. `bench NAME --help` lists the arguments."""
    if name not in benchmarks.BENCHMARK_NAMES:
        raise create_field_error("name", format_unknown_name("benchmark", name, benchmarks.BENCHMARK_NAMES))
    benchmark = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    run_benchmark = import_module(f"{benchmarks.__name__}.{name}").run_benchmark

    @benchmark.command(name)
    @wraps(run_benchmark)
    def print_results(**arguments: Any) -> None:
        typer.echo(json.dumps(run_benchmark(**arguments)))

    benchmark(context.args, prog_name=f"{context.command_path} {name}")
