"""Logs model failures and fallbacks with their cause, at a bounded rate."""

import logging
import math
import time
from collections import Counter
from collections.abc import Hashable

from groundplan.runtime.trace import Entry

_INTERVAL_S = 30
# The details of other outcomes quote the request or the model's answer, which are never logged.
_CALL_FAILURES = frozenset(
    {"down", "rate_limited", "circuit_open", "refused", "timed_out", "cut_off", "empty", "prompt_truncated"}
)
_log = logging.getLogger("groundplan.models")


class FailureLog:
    """Logs at most one warning per key in each interval, with the number that were suppressed."""

    def __init__(self) -> None:
        self._last_log_times: dict[Hashable, float] = {}
        self._suppressed_counts: Counter[Hashable] = Counter()

    def log_warning(self, key: Hashable, message: str) -> None:
        """Log `message`, unless one with the same `key` was logged recently."""
        if (now := time.monotonic()) - self._last_log_times.get(key, -math.inf) < _INTERVAL_S:
            self._suppressed_counts[key] += 1
            return
        self._last_log_times[key] = now
        count = self._suppressed_counts.pop(key, 0)
        _log.warning("%s%s", message, f" ({count} more since the last message)" if count else "")

    def observe_stage(self, entry: Entry) -> None:
        """Log the trace `entry` if it is a failed model call, a fallback or a repair."""
        key, is_call_failure = (
            (entry.stage, entry.model or entry.module, entry.outcome),
            (entry.outcome in _CALL_FAILURES),
        )
        if entry.stage == "model" and is_call_failure and entry.detail:
            self.log_warning(
                key, f"{entry.module}: model call failed, reason={entry.outcome}: {entry.detail}"
            )
        elif entry.stage == "fallback":
            detail = entry.detail if is_call_failure else "the response's `trace` has the details"
            self.log_warning(
                key, f"{entry.module}: fallback to the next proposer, reason={entry.outcome}: {detail}"
            )
        elif entry.stage == "repair" and entry.outcome == "ok":
            self.log_warning(key, f"{entry.module}: fallback to repair by search, reason=rejected")
