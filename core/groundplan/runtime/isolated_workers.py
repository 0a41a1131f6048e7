"""Runs jobs in reusable worker processes with a memory limit. This module is also their entry point.

Unlike the default pool's workers, these do not import the caller's main module, so an in-process client can
use them, and native code that crashes or hangs in a job cannot affect the caller.
"""

import asyncio
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, TypeVarTuple

from groundplan.errors import GroundplanError, Overloaded, TooLarge, Unavailable
from groundplan.io.incremental import dump_pickle
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.offloading import run_offloaded
from groundplan.runtime.worker_pool import MAX_QUEUED_JOBS, WorkerPool, lower_priority

T = TypeVar("T")
Args = TypeVarTuple("Args")
_Process = subprocess.Popen[bytes]

# A worker may exceed a deadline by this long. Otherwise short deadlines would kill it during its imports.
_GRACE_PERIOD_S = 5.0
_MAX_ALARM_S = 1e6
_SINGLE_THREAD_VARIABLES = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(eq=False)
class _PendingJob:
    payload: bytes
    deadline: Deadline
    process: _Process | None = None


class IsolatedWorkerPool(WorkerPool):
    """Runs each job in one of at most `process_count` processes, which start on demand and are then reused.

    `memory_mb` limits the heap of each process, and `environment` adds to its environment variables.
    """

    def __init__(self, process_count: int, memory_mb: int, environment: Mapping[str, str] = {}) -> None:
        self._memory_mb, self._environment = memory_mb, environment
        self._max_pending_jobs = process_count + MAX_QUEUED_JOBS
        self._executor = ThreadPoolExecutor(process_count, "groundplan-worker")
        self._lock = threading.Lock()
        self._idle_processes: list[_Process] = []
        self._pending_jobs: set[_PendingJob] = set()

    async def run_job(self, job: Callable[[*Args, Deadline], T], *args: *Args, deadline: Deadline) -> T:
        """Return `job(*args, deadline)`. Cancellation kills the worker.

        Raises:
            Overloaded: The queue is full.
            TooLarge: The job exceeded the memory limit.
            Unavailable: The worker died.
            TimedOut: `deadline` expired.
        """
        deadline.raise_if_expired()
        # The job's earlier deadline leaves time to return its own error.
        job_deadline = Deadline(deadline.allocate_time(0.95).expires_at)
        pending = _PendingJob(await run_offloaded(dump_pickle, (job, (*args, job_deadline))), deadline)
        if len(self._pending_jobs) >= self._max_pending_jobs:
            raise Overloaded(f"the worker queue is full ({MAX_QUEUED_JOBS} jobs); try again")
        with self._lock:
            self._pending_jobs.add(pending)
        future = self._executor.submit(self._execute_job, pending)
        try:
            result: T = await asyncio.wait_for(asyncio.wrap_future(future), deadline.remaining_s)
        except TimeoutError:
            if future.cancel():
                self._abort_job(pending)
            raise deadline.create_timeout_error() from None
        except asyncio.CancelledError:
            self._abort_job(pending)
            raise
        return result

    run_in_process = run_job

    async def aclose(self) -> None:
        """Kill all workers."""
        for pending in list(self._pending_jobs):
            self._abort_job(pending)
        while self._idle_processes:
            _stop_process(self._idle_processes.pop())

    def _abort_job(self, pending: _PendingJob) -> None:
        with self._lock:
            if pending in self._pending_jobs and pending.process:
                pending.process.kill()
            self._pending_jobs.discard(pending)

    def _execute_job(self, pending: _PendingJob) -> Any:
        """Run `pending` in a worker, blocking this thread until the worker replies or dies."""
        outcome: Any = Unavailable("the worker process for this request died; try again")
        is_reusable = False
        try:
            process = self._acquire_process()
        except OSError:
            self._abort_job(pending)
            raise
        with self._lock:
            pending.process, is_aborted = process, pending not in self._pending_jobs
        if not is_aborted:
            assert process.stdin
            assert process.stdout
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump((pending.deadline.remaining_s, pending.payload), process.stdin)
                process.stdin.flush()
                outcome = pickle.load(process.stdout)
                is_reusable = not isinstance(outcome, MemoryError)
        with self._lock:
            is_reusable = is_reusable and pending in self._pending_jobs
            self._pending_jobs.discard(pending)
            if is_reusable:
                self._idle_processes.append(process)
        if not is_reusable:
            _stop_process(process)
        if isinstance(outcome, MemoryError):
            raise TooLarge(
                f"the job exceeded the worker's memory_mb={self._memory_mb}", reason="out_of_memory"
            )
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _acquire_process(self) -> _Process:
        with suppress(IndexError):
            while (process := self._idle_processes.pop()).poll() is not None:
                _stop_process(process)
            return process
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **_SINGLE_THREAD_VARIABLES}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(self._memory_mb)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **variables, **self._environment},
        )


def _stop_process(process: _Process) -> None:
    with suppress(BrokenPipeError), process:  # The context manager closes the pipes and reaps the process.
        process.kill()


def _run_job(payload: bytes) -> bytes:
    """Return the pickled result or exception of the pickled job `payload`."""
    try:
        job, args = pickle.loads(payload)
        return pickle.dumps(job(*args))
    except MemoryError:
        return pickle.dumps(MemoryError())
    except GroundplanError as error:
        return pickle.dumps(error)
    except Exception:  # Its class may not be importable in the caller without a heavy package.
        return pickle.dumps(RuntimeError(f"a worker's job failed:\n{traceback.format_exc()}"))


def _serve_jobs(memory_mb: int) -> None:
    """Run the jobs on stdin, and write their outcomes to stdout, until stdin closes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Native code prints to this descriptor.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    lower_priority()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The inherited limit is lower.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20, memory_mb << 20))
    with suppress(EOFError, BrokenPipeError):
        while True:
            timeout_s, payload = pickle.load(sys.stdin.buffer)
            # The default action of SIGALRM terminates the process, even inside native code.
            signal.setitimer(signal.ITIMER_REAL, min(max(timeout_s, 0), _MAX_ALARM_S) + _GRACE_PERIOD_S)
            replies.write(_run_job(payload))
            signal.setitimer(signal.ITIMER_REAL, 0)
            replies.flush()


if __name__ == "__main__":
    _serve_jobs(int(sys.argv[1]))
    os._exit(0)
