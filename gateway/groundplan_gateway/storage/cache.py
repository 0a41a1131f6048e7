"""Response cache. Identical requests in flight share one computation."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from groundplan.storage.key_value_store import Store
from groundplan_gateway import metrics

ComputeResponse = Callable[[], Awaitable[tuple[bytes, bool]]]
"""Returns a serialized response and whether it may be cached."""


@dataclass
class _SharedComputation:
    task: asyncio.Task[tuple[bytes, bool]]
    waiter_count: int = 0


class ResponseCache:
    """Caches serialized responses in `store`, and coalesces concurrent requests that have the same key."""

    def __init__(self, store: Store, fingerprint: str) -> None:
        """`fingerprint` identifies everything other than the request that a response depends on."""
        self._store = store
        self._fingerprint = fingerprint.encode()
        self._in_flight: dict[str, _SharedComputation] = {}

    def build_key(self, *parts: bytes) -> str:
        """Return the SHA-256 hex digest of the fingerprint and the length-prefixed `parts`."""
        digest = hashlib.sha256(self._fingerprint)
        for part in parts:
            digest.update(len(part).to_bytes(8))
            digest.update(part)
        return digest.hexdigest()

    async def get_or_compute(self, key: str, compute: ComputeResponse) -> tuple[bytes, bool]:
        """Return the response for `key`, calling `compute` on a miss, and whether it came from the store.

        An exception reaches every concurrent caller, but is never cached.
        """
        if stored := self._store.peek(key):
            metrics.get_series(metrics.CACHE_LOOKUPS, "hit").inc()
            return stored, True
        if computation := self._in_flight.get(key):
            metrics.get_series(metrics.CACHE_LOOKUPS, "shared").inc()
        else:
            computation = self._in_flight[key] = _SharedComputation(
                asyncio.create_task(self._load_or_compute(key, compute))
            )
        computation.waiter_count += 1
        try:
            return await asyncio.shield(computation.task)
        finally:
            computation.waiter_count -= 1
            if not computation.waiter_count:  # Cancel the computation when its last waiter is gone.
                computation.task.cancel()
                del self._in_flight[key]
            # The task's error refers to this frame. That cycle would retain the request's body and scene.
            del computation

    async def _load_or_compute(self, key: str, compute: ComputeResponse) -> tuple[bytes, bool]:
        stored = await self._store.get(key)
        metrics.get_series(metrics.CACHE_LOOKUPS, "hit" if stored else "miss").inc()
        if stored:
            return stored, True
        response, is_cacheable = await compute()
        if is_cacheable:
            await self._store.set(key, response)
        return response, False
