"""Servers in child processes on loopback, for benchmarks and tests."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

import httpx

from groundplan.errors import Unavailable
from groundplan.runtime.loopback import LOOPBACK, find_free_port

_EXCLUDED_VARIABLE_PREFIXES = ("GROUNDPLAN_", "OTEL_", "LITELLM_", "DATABASE_URL")


class ServerProcess(NamedTuple):
    """A running server's base URL and process."""

    url: str
    process: subprocess.Popen[bytes]


@contextmanager
def serve_gateway(*options: str, variables: Mapping[str, str] = {}) -> Iterator[str]:
    """Run `groundplan serve` with `options` and the environment `variables`, and yield its URL once it is
    ready.
    """
    with run_gateway_process(*options, variables=variables) as server:
        yield server.url


@contextmanager
def run_gateway_process(
    *options: str, variables: Mapping[str, str] = {}, log: IO[bytes] | None = None
) -> Iterator[ServerProcess]:
    """Like `serve_gateway`, but yield the URL and the process.

    Its stdout and stderr go to `log`, if given.
    """
    with run_server_process(
        [sys.executable, "-m", "groundplan_cli", "serve", *options], "/readyz", variables, log
    ) as server:
        yield server


@contextmanager
def run_server_process(
    command: Sequence[str | Path],
    probe_path: str,
    variables: Mapping[str, str] = {},
    log: IO[bytes] | None = None,
) -> Iterator[ServerProcess]:
    """Run `command` with a free `--port`, yield it once `GET probe_path` succeeds, and terminate it on exit.

    The process gets `variables`, and inherits none of the caller's settings except the cache directory. Its
    data directory is temporary unless `variables` names one. Its stdout and stderr go to `log`, if given.

    Raises:
        Unavailable: The process exited before it was ready.
    """
    inherited = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(_EXCLUDED_VARIABLE_PREFIXES) or k.endswith("CACHE_DIR")
    }
    url = f"http://{LOOPBACK}:{(port := find_free_port())}"
    with (
        TemporaryDirectory(prefix="groundplan-data-") as data_directory,
        subprocess.Popen(
            [*command, "--port", str(port)],
            env=inherited | {"GROUNDPLAN_DATA_DIR": data_directory} | dict(variables),
            stdout=log or subprocess.DEVNULL,
            stderr=log,
        ) as process,
    ):
        try:
            with httpx.Client(trust_env=False) as client:
                while not _is_ready(client, url + probe_path):
                    if process.poll() is not None:
                        raise Unavailable(
                            f"the server stopped with status {process.returncode} before it was ready"
                        )
                    time.sleep(0.1)
            yield ServerProcess(url, process)
        finally:
            process.terminate()


def _is_ready(client: httpx.Client, url: str) -> bool:
    with suppress(httpx.TransportError):
        return client.get(url).is_success
    return False
