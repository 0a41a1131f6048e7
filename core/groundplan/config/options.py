"""Command-line options that the commands and the benchmarks share."""

from pathlib import Path
from typing import Annotated, Any

import typer

# The service enforces the deadline. This timeout only ends an unresponsive connection.
CLIENT_TIMEOUT_S = 600


def create_option(name: str, help_text: str, *short_flags: str, **constraints: Any) -> Any:
    """Return a Typer option `--name` with the variable `GROUNDPLAN_NAME`, `help_text` and `short_flags`.

    `constraints` go to `typer.Option`.
    """
    flag = "--" + name.replace("_", "-")
    return typer.Option(
        flag,
        *short_flags,
        envvar=f"GROUNDPLAN_{name.upper()}",
        help=help_text,
        show_default=False,
        **constraints,
    )


ConfigFile = Annotated[Path | None, create_option("config", "A YAML file of models and routes.")]
Model = Annotated[str | None, create_option("model", "The model's name at --model-url.")]
Url = Annotated[
    str | None, create_option("url", "Use the running service at this URL. By default none is needed.")
]
RedisUrl = Annotated[str | None, create_option("redis_url", "Cache in this Redis, not in process.")]
