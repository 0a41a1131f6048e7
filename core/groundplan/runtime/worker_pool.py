"""Runs search and validation without blocking the event loop."""

import asyncio
import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Self, TypeVar, TypeVarTuple

import anyio
import anyio.to_process

from groundplan.errors import Overloaded, TimedOut, Unavailable
from groundplan.io.incremental import dump_pickle, load_pickle
from groundplan.runtime.concurrency import yield_to_event_loop
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.offloading import LARGE_INPUT_BYTES, get_input_size, run_offloaded

T = TypeVar("T")
Args = TypeVarTuple("Args")

# Almost all jobs finish within this time, which is less than the cost of dispatching to a process.
_INLINE_TIMEOUT_S = 0.025
# Large input takes longer to pickle, so its jobs get more time, in a thread.
_THREAD_TIMEOUT_S = 0.25
# After a job of this duration, the event loop gets the iterations that a short request needs.
_BLOCKING_JOB_S, _RECOVERY_ITERATION_COUNT = 0.005, 3
# Most other jobs finish within this time. They have a separate pool, so they never queue behind a long
# search.
_SHORT_JOB_TIMEOUT_S = 2.0
_NICENESS = 10
MAX_QUEUED_JOBS = 64  # Per pool, so that long searches cannot occupy all in-flight slots.


@dataclass(frozen=True, slots=True)
class _CpuDeadline(Deadline):
    """A deadline on CPU time, within a request's deadline.

    Restarting a job that was only starved of CPU would add to the load.
    """

    request_deadline: Deadline
    cpu_expires_at: float

    @classmethod
    def from_cpu_timeout(cls, seconds: float, request_deadline: Deadline) -> Self:
        """Return a deadline after `seconds` of CPU time, or at `request_deadline` if that is earlier."""
        return cls(
            min(time.monotonic() + seconds, request_deadline.expires_at),
            request_deadline,
            time.thread_time() + seconds,
        )

    def allocate_time(self, fraction: float) -> Self:
        """Allocate `fraction` of the request's remaining time, so that the result does not depend on where
        the job runs.
        """
        request_deadline = self.request_deadline.allocate_time(fraction)
        return replace(
            self,
            expires_at=min(self.expires_at, request_deadline.expires_at),
            request_deadline=request_deadline,
        )

    def raise_if_expired(self) -> None:
        """Raise TimedOut if the CPU time is used up or the request's deadline has passed."""
        if time.monotonic() >= self.expires_at and (
            self.request_deadline.remaining_s <= 0 or time.thread_time() >= self.cpu_expires_at
        ):
            raise self.create_timeout_error()


class WorkerPool:
    """Runs CPU-bound jobs inline, then in a process pool for short jobs, then in one for long jobs."""

    def __init__(self) -> None:
        size = min(8, max(4, os.cpu_count() or 1))  # In a container, this is the host's CPU count.
        self._pools = [
            (timeout_s, anyio.CapacityLimiter(size)) for timeout_s in (_SHORT_JOB_TIMEOUT_S, math.inf)
        ]
        self._inline_lock = asyncio.Lock()
        self.inline_job_count = 0
        """The number of jobs that hold or await the event loop."""

    async def run_job(self, job: Callable[[*Args, Deadline], T], *args: *Args, deadline: Deadline) -> T:
        """Return `job(*args, deadline)`.

        The job runs inline first, or in a thread for a large request. If it exceeds the timeout for that, it
        restarts in a worker process.
        """
        with suppress(TimedOut):
            if get_input_size() >= LARGE_INPUT_BYTES:
                return await run_offloaded(_run_with_cpu_timeout, job, args, _THREAD_TIMEOUT_S, deadline)
            self.inline_job_count += 1
            try:
                return await self._run_inline(job, args, deadline)
            finally:
                self.inline_job_count -= 1
        return await self.run_in_process(job, *args, deadline=deadline)

    async def _run_inline(self, job: Callable[..., T], args: tuple[object, ...], deadline: Deadline) -> T:
        """Run `job` on the event loop. After a slow one, others wait, so that they do not form one block."""
        async with self._inline_lock:
            started = time.monotonic()
            try:
                return _run_with_cpu_timeout(job, args, _INLINE_TIMEOUT_S, deadline)
            finally:
                if time.monotonic() - started > _BLOCKING_JOB_S:
                    for _ in range(_RECOVERY_ITERATION_COUNT):
                        await yield_to_event_loop()

    async def run_in_process(
        self, job: Callable[[*Args, Deadline], T], *args: *Args, deadline: Deadline
    ) -> T:
        """Return `job(*args, deadline)`, run in a worker process that is killed if the caller is cancelled.

        Raises:
            Overloaded: The pool's queue is full.
            Unavailable: The worker process died.
            TimedOut: `deadline` expired.
        """
        deadline.raise_if_expired()
        call = await run_offloaded(dump_pickle, (job, args))
        for timeout_s, limiter in self._pools:
            deadline.raise_if_expired()
            if limiter.statistics().tasks_waiting >= MAX_QUEUED_JOBS:
                raise Overloaded(f"the worker queue is full ({MAX_QUEUED_JOBS} long searches); try again")
            try:
                with suppress(TimedOut), anyio.move_on_after(deadline.remaining_s):
                    content = await anyio.to_process.run_sync(
                        _run_worker_job, call, timeout_s, deadline, cancellable=True, limiter=limiter
                    )
                    result: T = await run_offloaded(load_pickle, content, byte_count=len(content))
                    return result
            except anyio.BrokenWorkerProcess:
                if timeout_s == math.inf:  # Otherwise the next pool retries the job.
                    raise Unavailable("the worker process for this request died; try again") from None
        raise deadline.create_timeout_error()


class InlineWorkerPool(WorkerPool):
    """Runs every job to completion in the calling thread, without suspending."""

    async def run_job(self, job: Callable[[*Args, Deadline], T], *args: *Args, deadline: Deadline) -> T:
        """Return `job(*args, deadline)`."""
        return job(*args, deadline)

    run_in_process = run_job


def lower_priority() -> None:
    """Lower this worker's scheduling priority, so that the event loop runs first under CPU contention."""
    os.nice(max(0, _NICENESS - os.nice(0)))


def _run_worker_job(call: bytes, timeout_s: float, deadline: Deadline) -> bytes:
    lower_priority()
    # anyio deletes this module if the parent's has no file, but Fast Downward's option parser reads it.
    sys.modules.setdefault("__main__", ModuleType("__main__"))
    job, args = load_pickle(call)
    return dump_pickle(_run_with_cpu_timeout(job, args, timeout_s, deadline))


def _run_with_cpu_timeout(
    job: Callable[..., T], args: tuple[object, ...], timeout_s: float, deadline: Deadline
) -> T:
    return job(*args, _CpuDeadline.from_cpu_timeout(timeout_s, deadline))
