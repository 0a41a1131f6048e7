"""Runs searches in threads, because a spawned worker process would re-execute the caller's script."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeVar, TypeVarTuple

import anyio.to_thread

from groundplan.runtime.deadline import Deadline
from groundplan.runtime.worker_pool import WorkerPool

T = TypeVar("T")
Args = TypeVarTuple("Args")


@dataclass(frozen=True, slots=True)
class _CancellableDeadline(Deadline):
    cancelled: threading.Event

    def allocate_time(self, fraction: float) -> Self:
        """Return a deadline at `fraction` of the remaining time that shares this cancellation event."""
        return replace(self, expires_at=Deadline(self.expires_at).allocate_time(fraction).expires_at)

    def raise_if_expired(self) -> None:
        """Raise `TimedOut` if the deadline has passed or the job was cancelled."""
        if self.cancelled.is_set():
            raise self.create_timeout_error()
        Deadline.raise_if_expired(self)


class ThreadWorkerPool(WorkerPool):
    """A worker pool that runs each job in a thread."""

    async def run_job(self, job: Callable[[*Args, Deadline], T], *args: *Args, deadline: Deadline) -> T:
        """Run `job` with `args` in a thread, and return its result.

        Cancellation expires the job's deadline.
        """
        cancellable = _CancellableDeadline(deadline.expires_at, threading.Event())
        try:
            return await anyio.to_thread.run_sync(lambda: job(*args, cancellable), abandon_on_cancel=True)
        finally:
            cancellable.cancelled.set()  # Stops the search if the caller was cancelled.

    run_in_process = run_job
