"""A circuit breaker, which makes calls to a repeatedly failing endpoint fail immediately."""

import time

_FAILURES_TO_OPEN = 4
_INITIAL_BACKOFF_S = 1.0
_MAX_BACKOFF_S = 30.0
_MAX_OPEN_S = 300.0


class CircuitBreaker:
    """Opens after consecutive failures, with exponential backoff."""

    def __init__(self) -> None:
        self._failure_count = 0
        self._open_until = 0.0

    @property
    def is_open(self) -> bool:
        """Whether calls are currently rejected."""
        return time.monotonic() < self._open_until

    def try_admit_call(self) -> bool:
        """Return whether a call may proceed.

        After a backoff period, one trial call is admitted and the next period starts.
        """
        if self.is_open:
            return False
        self._apply_backoff()
        return True

    def record_success(self) -> None:
        """Reset the failure count, and close the circuit if failures opened it."""
        if self._failure_count >= _FAILURES_TO_OPEN:
            self._open_until = 0.0
        self._failure_count = 0

    def record_failure(self) -> None:
        """Count a failure, and open the circuit once the threshold is reached."""
        self._failure_count += 1
        self._apply_backoff()

    def suspend_calls(self, seconds: float) -> None:
        """Reject all calls for `seconds`, up to a maximum.

        `Retry-After` applies to every call, not only the one that received it.
        """
        self._open_until = max(self._open_until, time.monotonic() + min(seconds, _MAX_OPEN_S))

    def _apply_backoff(self) -> None:
        if (excess := self._failure_count - _FAILURES_TO_OPEN) >= 0:
            self.suspend_calls(min(_INITIAL_BACKOFF_S * 2 ** min(excess, 10), _MAX_BACKOFF_S))
