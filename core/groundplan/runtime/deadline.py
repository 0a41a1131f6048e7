"""The time by which work on a request must stop."""

import time
from dataclasses import dataclass
from typing import Self

from groundplan.errors import TimedOut


@dataclass(frozen=True, slots=True)
class Deadline:
    """A time on the monotonic clock, which all processes of a machine share."""

    expires_at: float

    @classmethod
    def from_timeout(cls, seconds: float) -> Self:
        """Return the deadline `seconds` from now."""
        return cls(time.monotonic() + seconds)

    @property
    def remaining_s(self) -> float:
        """Seconds until the deadline; negative after it."""
        return self.expires_at - time.monotonic()

    def allocate_time(self, fraction: float) -> Self:
        """Return an earlier deadline that allows `fraction` of the remaining time."""
        return self.from_timeout(self.remaining_s * fraction)

    def raise_if_expired(self) -> None:
        """Raise TimedOut if the deadline has passed."""
        if time.monotonic() >= self.expires_at:
            raise self.create_timeout_error()

    @staticmethod
    def create_timeout_error() -> TimedOut:
        """Return the error that reports an expired deadline."""
        return TimedOut("the deadline passed before an answer was found; one may still exist")
