"""Interface of the key-value stores that cache responses and share scenes between processes."""

from typing import Protocol


class Store(Protocol):
    """Best-effort key-value store: a backend failure gives a miss or False, not an exception."""

    def peek(self, key: str) -> bytes | None:
        """Return the value of `key` if it is available without awaiting, or else None."""

    async def get(self, key: str) -> bytes | None:
        """Return the value of `key`, or None on a miss."""

    async def set(self, key: str, value: bytes) -> bool:
        """Store `value` under `key`, and return whether it was stored."""
