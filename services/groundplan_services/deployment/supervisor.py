"""Runs a command with a temporary home directory, and removes its processes and files when the caller exits.

The supervisor is a separate process, so that it can clean up after a caller that was killed.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from groundplan_services.privacy import create_isolated_environment

_PR_SET_CHILD_SUBREAPER = 36
_MAX_TEMP_ROOT_LENGTH = 20  # Ray's socket paths are deeply nested, and limited to 103 bytes
_TERMINATION_TIMEOUT_S = 3
_POLL_INTERVAL_S = 0.1


@contextmanager
def run_supervised(command: Sequence[str]) -> Iterator[tuple[IO[str], Iterator[str]]]:
    """Start `command`, and yield its stdin and an iterator over its output lines.

    Leaving the block terminates it and all its descendants.
    """
    supervisor = subprocess.Popen(
        [sys.executable, "-P", "-m", "groundplan_services.deployment.supervisor", str(os.getpid()), *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))},
        start_new_session=True,  # only the caller gets Ctrl-C: it may have requests to finish
    )
    assert supervisor.stdin
    assert supervisor.stdout
    try:
        yield supervisor.stdin, _read_lines(supervisor.stdout)
    finally:
        supervisor.terminate()
        supervisor.wait()
        with suppress(BrokenPipeError):
            supervisor.stdin.close()


def _read_lines(pipe: IO[str]) -> Iterator[str]:
    """Yield the lines of `pipe` and then close it.

    The reader closes it, because it may run on another thread.
    """
    with pipe:
        yield from pipe


def _supervise_command(caller_pid: int, command: Sequence[str]) -> None:
    stop = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: stop.set())
    if sys.platform == "linux":
        # Orphans are reparented to this process instead of init, so they remain descendants.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    root = tempfile.gettempdir()
    directory = Path(
        tempfile.mkdtemp(prefix="gp-", dir=root if len(root) <= _MAX_TEMP_ROOT_LENGTH else "/tmp")
    )
    try:
        child = subprocess.Popen(command, env=create_isolated_environment(directory), cwd=directory)
        while child.poll() is None and os.getppid() == caller_pid and not stop.is_set():
            time.sleep(_POLL_INTERVAL_S)
    finally:
        segments = _find_shared_memory_segments()
        _terminate_descendants()
        for segment in segments:
            segment.unlink(missing_ok=True)
        shutil.rmtree(directory, ignore_errors=True)


def _find_shared_memory_segments() -> list[Path]:
    """Return the `multiprocessing` files in /dev/shm that descendants have mapped.

    Ray kills vLLM before it can unlink them.
    """
    inodes = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(OSError):
            # By inode, since a semaphore is mapped under a temporary name.
            mappings = Path(f"/proc/{process.pid}/maps").read_bytes().splitlines()
            inodes |= {int(mapping.split()[4]) for mapping in mappings if b" /dev/shm/" in mapping}
    if not inodes:
        return []
    with os.scandir("/dev/shm") as entries:
        mapped_paths = [Path(entry) for entry in entries if entry.inode() in inodes]
    return [path for path in mapped_paths if path.name.startswith(("psm_", "sem.mp-"))]


def _terminate_descendants() -> None:
    signal_number = signal.SIGTERM
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)
        psutil.wait_procs(descendants, timeout=_TERMINATION_TIMEOUT_S)
        signal_number = signal.SIGKILL


if __name__ == "__main__":
    _supervise_command(int(sys.argv[1]), sys.argv[2:])
