"""The Typer application, and the decorators that register commands with it."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import typer

from groundplan.errors import GroundplanError

P = ParamSpec("P")

app = typer.Typer(
    help="Goals, subgoals, plans and transition models for robots, each with a verdict.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def escape_control_characters(text: object) -> str:
    """Return `str(text)` with non-printable characters escaped, so that a name from a scene cannot control
    the terminal.
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def print_error(error: Exception) -> None:
    """Print `error` to stderr, with control characters escaped."""
    typer.echo("groundplan: " + "\n".join(map(escape_control_characters, str(error).split("\n"))), err=True)


def handle_cli_errors(function: Callable[P, None]) -> Callable[P, None]:
    """Wrap `function` so that a GroundplanError or OSError prints its message and exits with 1, without a
    traceback.
    """

    @wraps(function)
    def run_command(*args: P.args, **kwargs: P.kwargs) -> None:
        logging.basicConfig(format="%(levelname)s: %(message)s")
        try:
            function(*args, **kwargs)
        except (GroundplanError, OSError) as error:
            print_error(error)
            raise typer.Exit(1) from None

    return run_command


def register_command(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that registers a function as the CLI command `name`."""
    return lambda function: app.command(name)(handle_cli_errors(function))
