"""Starts planner processes by forking a server process that has already imported the engines.

A fork takes a millisecond, and the imports 0.2 s. The server never reads a job, so jobs share no state.
"""

import asyncio
import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from groundplan.worlds.pddl.job import CLASSICAL_COMMAND, EXTENDED_COMMAND

_MAX_REPORT_BYTES = 64 << 20
_EXIT_TIMEOUT_S = 0.5


class _ForkServer:
    """The server process, which starts on first use and exits when its control socket closes."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.Lock()

    def request_fork(self, command: bytes, connection: socket.socket) -> None:
        """Have the server fork a process whose stdin and stdout are `connection`."""
        with self._lock:
            if self._running:
                with suppress(ConnectionError):  # The server has died.
                    socket.send_fds(self._running[1], [command], [connection.fileno()])
                    return
            self.stop()
            self._running = _start_server()
            socket.send_fds(self._running[1], [command], [connection.fileno()])

    def stop(self) -> None:
        """Terminate the server, if it is running. Its forks end with their connections."""
        if self._running:
            (process, control), self._running = self._running, None
            control.close()
            if process.poll() is None:  # In a fork of the caller, `poll` reports an exit.
                process.kill()
                process.wait()


def _start_server() -> tuple[subprocess.Popen[bytes], socket.socket]:
    command = [sys.executable, "-P", "-m", "groundplan.worlds.pddl.search"]
    # A fixed hash seed makes the grounding order deterministic.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "PYTHONHASHSEED": "0"}
    control, server_end = socket.socketpair()
    with server_end:
        process = subprocess.Popen(
            command,
            stdin=server_end.fileno(),
            stdout=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
    return process, control


_SERVER = _ForkServer()
atexit.register(_SERVER.stop)


@asynccontextmanager
async def open_planner_process(job: bytes, *, is_classical: bool) -> AsyncIterator[asyncio.StreamReader]:
    """Start a planner process for the pickled `job`, yield its output, and terminate it on exit."""
    connection, process_end = socket.socketpair()
    with process_end:
        _SERVER.request_fork(CLASSICAL_COMMAND if is_classical else EXTENDED_COMMAND, process_end)
    reader, writer = await asyncio.open_unix_connection(sock=connection, limit=_MAX_REPORT_BYTES)
    process_id = 0
    try:
        writer.write(job)
        process_id = int(await reader.readline() or 0)
        yield reader
    finally:
        try:
            with anyio.move_on_after(_EXIT_TIMEOUT_S, shield=True), suppress(OSError):
                writer.write_eof()
                await reader.read()
                process_id = 0
        finally:
            if process_id and not reader.exception():
                with suppress(ProcessLookupError):
                    os.killpg(process_id, signal.SIGKILL)
            writer.transport.abort()
