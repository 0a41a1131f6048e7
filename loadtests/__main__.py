"""`python -m loadtests NAME`. The last line is one JSON object. The status is 1 if it has `failures`."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any

import typer

from groundplan_cli.app import handle_cli_errors
from loadtests import faults, overload, steady

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _register_scenario(name: str, scenario: Callable[..., dict[str, Any]]) -> None:
    @app.command(name)
    @handle_cli_errors
    @wraps(scenario)
    def print_report(**arguments: Any) -> None:
        typer.echo(json.dumps(report := scenario(**arguments)))
        raise typer.Exit(bool(report["failures"]))


_register_scenario("traffic", steady.run_traffic_test)
_register_scenario("soak", steady.run_soak_test)
_register_scenario("overload", overload.run_overload_test)
_register_scenario("faults", faults.run_fault_test)
app()
