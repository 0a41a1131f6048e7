"""Admission control for one worker: limits requests in flight, buffered body bytes and queueing delay.

Most responses are computed on the event loop. Without admission control, excess requests would accumulate in
socket buffers, where they cannot be counted, and would delay health probes and 503 responses. Requests
therefore start in small batches, the loop polls its sockets between batches, and the other requests wait in a
queue of known length. A batch lasts until its CPU work is done, whether on the loop or in threads.
"""

import asyncio
import math
import time
from collections import deque

from anyio import CapacityLimiter
from anyio.to_thread import current_default_thread_limiter

from groundplan.errors import Overloaded
from groundplan.runtime.worker_pool import WorkerPool

_MAX_QUEUE_DELAY_S = 1.0
_ADMITTED_QUEUE_FACTOR = 1.5  # Scales the queue limit for requests whose body is already read.
_MIN_QUEUE_LIMIT = 64  # A few slow requests do not predict the next ones.
_MAX_BUFFERED_BYTES = 512 * 2**20
_BATCH_DURATION_S = 0.05
_MAX_BATCH_SIZE = 48  # In case requests take far longer than estimated.
_DECAY_TIME_S = 1.0
_MAX_LOOP_ITERATIONS = 100
_REJECTIONS_PER_DISPATCH = 4
_MAX_BUSY_THREADS = 4  # They share the GIL, so more of them add no throughput.
_THREAD_POLL_INTERVAL_S = 0.005
_MAX_THREAD_WAIT_S = 0.25  # Per batch, so that a few very large requests cannot stall all others.


class AdmissionController:
    """Admits at most `max_in_flight` requests, and rejects a request whose estimated queueing delay is too
    long. `worker_pool` runs the admitted requests' jobs.
    """

    def __init__(self, max_in_flight: int, worker_pool: WorkerPool) -> None:
        self.in_flight = 0
        self.connection_count = 0
        """Number of connections accepted so far."""
        self._max_in_flight, self._worker_pool = max_in_flight, worker_pool
        self._reserved_count = self._previous_connection_count = 0
        self._body_bytes = 0
        self._thread_limiter: CapacityLimiter
        self._queue: deque[asyncio.Future[None]] = deque()
        # Exponentially decayed sums; their ratio estimates the service time of one request.
        self._weighted_busy_s, self._weighted_request_count = 0.01, 4.0
        self._batch_start_time: float | None = None
        self._dispatched_count = self._rejected_count = 0  # in the current batch

    def try_reserve_slot(self) -> bool:
        """Reserve a slot for a request whose headers have just arrived, and return whether one was available.

        The reservation lasts until the next event loop iteration, in which the request calls
        `try_acquire_slot`.
        """
        if self.in_flight + self._reserved_count >= self._max_in_flight or self._is_queue_full():
            self._rejected_count += 1
            return False
        if not self._reserved_count:
            asyncio.get_running_loop().call_soon(self._clear_reservations)
        self._reserved_count += 1
        return True

    def try_acquire_slot(self) -> bool:
        """Count a request as in flight, or return False at `max_in_flight`.

        After True, the caller must call `release_slot`.
        """
        if self.in_flight >= self._max_in_flight:
            return False
        self.in_flight += 1
        return True

    def reserve_body_bytes(self, byte_count: int) -> None:
        """Count `byte_count` more bytes as buffered. Raises Overloaded if the total would exceed 512 MiB."""
        if self._body_bytes + byte_count > _MAX_BUFFERED_BYTES:
            raise create_overloaded_error()
        self._body_bytes += byte_count

    def release_slot(self, body_bytes: int) -> None:
        """Release a request's slot and the `body_bytes` that it reserved."""
        self.in_flight -= 1
        self._body_bytes -= body_bytes

    def schedule_request(self) -> asyncio.Future[None] | None:
        """Return None if the request may start now, or else a future that resolves when it may.

        Raises:
            Overloaded: The queue is over its limit.
        """
        if self._batch_start_time is None:
            self._batch_start_time, self._rejected_count = time.monotonic(), 0
            self._thread_limiter = current_default_thread_limiter()  # Callbacks cannot look it up.
            self._schedule_batch_end()
        if not self._queue and self._dispatched_count < self._get_batch_size():
            self._dispatched_count += 1
            return None
        if self._is_queue_full(_ADMITTED_QUEUE_FACTOR):  # The queue grew while the body was being read.
            raise create_overloaded_error()
        self._queue.append(dispatch_future := asyncio.get_running_loop().create_future())
        return dispatch_future

    def _clear_reservations(self) -> None:
        self._reserved_count = 0

    def _estimate_request_capacity(self, seconds: float) -> float:
        """Return how many requests the worker can serve in `seconds`, at the recent service time."""
        return seconds * self._weighted_request_count / self._weighted_busy_s

    def _get_batch_size(self) -> float:
        return min(self._estimate_request_capacity(_BATCH_DURATION_S), _MAX_BATCH_SIZE)

    def _is_queue_full(self, limit_factor: float = 1) -> bool:
        queue_length = len(self._queue) + self._reserved_count
        return queue_length >= limit_factor * max(
            _MIN_QUEUE_LIMIT, self._estimate_request_capacity(_MAX_QUEUE_DELAY_S)
        )

    def _schedule_batch_end(self, iteration_count: int = 0) -> None:
        asyncio.get_running_loop().call_soon(self._end_batch, iteration_count)

    def _end_batch(self, iteration_count: int) -> None:
        """Update the service time estimate and dispatch the next batch.

        uvloop accepts one connection per loop iteration, so a batch is extended while connections keep
        arriving. Otherwise they would wait uncounted in the listen backlog.
        """
        previous_count, self._previous_connection_count = (
            self._previous_connection_count,
            self.connection_count,
        )
        if previous_count != self.connection_count and iteration_count < _MAX_LOOP_ITERATIONS:
            self._schedule_batch_end(iteration_count + 1)
            return
        if self._worker_pool.inline_job_count:
            self._schedule_batch_end(iteration_count)
            return
        now = time.monotonic()
        elapsed_s = now - (self._batch_start_time or now)
        if elapsed_s < _MAX_THREAD_WAIT_S and self._thread_limiter.borrowed_tokens >= _MAX_BUSY_THREADS:
            asyncio.get_running_loop().call_later(_THREAD_POLL_INTERVAL_S, self._end_batch, iteration_count)
            return
        decay = math.exp(-elapsed_s / _DECAY_TIME_S)
        self._weighted_busy_s, self._weighted_request_count = (
            self._weighted_busy_s * decay + elapsed_s,
            self._weighted_request_count * decay + self._dispatched_count,
        )
        # Grow the batch with the rejections, so that immediate retries cannot use all CPU time.
        batch_size = max(self._get_batch_size(), self._rejected_count / _REJECTIONS_PER_DISPATCH, 1)
        self._dispatched_count = self._rejected_count = 0
        while self._queue and self._dispatched_count < batch_size:
            if not (dispatch_future := self._queue.popleft()).cancelled():
                dispatch_future.set_result(None)
                self._dispatched_count += 1
        self._batch_start_time = now if self._dispatched_count else None
        if self._dispatched_count:
            self._schedule_batch_end()


def create_overloaded_error() -> Overloaded:
    """Return the error for a request that admission control rejects."""
    return Overloaded("the server is overloaded; retry the request later")
