"""Key-value stores for responses and scenes. A failed read counts as a cache miss."""

import hashlib

from cachetools import TTLCache

from groundplan_gateway.storage.shared_redis import SharedRedis

_MAX_MEMORY_BYTES = 64 * 2**20
_ENTRY_OVERHEAD_BYTES = 500
_FORMAT_VERSION = 1


class MemoryStore:
    """In-process `Store` of at most 64 MiB, whose entries expire after `ttl_s` seconds."""

    def __init__(self, ttl_s: int) -> None:
        self._entries: TTLCache[str, bytes] = TTLCache(
            _MAX_MEMORY_BYTES, ttl_s, getsizeof=lambda value: len(value) + _ENTRY_OVERHEAD_BYTES
        )

    def peek(self, key: str) -> bytes | None:
        """Return the value of `key`, or None on a miss."""
        return self._entries.get(key)

    async def get(self, key: str) -> bytes | None:
        """Return the value of `key`, or None on a miss."""
        return self.peek(key)

    async def set(self, key: str, value: bytes) -> bool:
        """Store `value` under `key` if it is smaller than 8 MiB, and return whether it was stored."""
        if fits := len(value) < _MAX_MEMORY_BYTES // 8:
            self._entries[key] = value
        return fits


class RedisStore:
    """`Store` in `redis`, with keys in `namespace` that expire after `ttl_s` seconds.

    Each value is prefixed with a checksum of its key and content, so a corrupt or misplaced value is a miss.
    """

    def __init__(self, redis: SharedRedis, namespace: str, ttl_s: int) -> None:
        self._redis = redis
        self._prefix = f"groundplan:{namespace}:{_FORMAT_VERSION}:"
        self._ttl_s = ttl_s

    def peek(self, key: str) -> None:
        """Return None for every `key`, since Redis cannot be read without awaiting."""
        return

    async def get(self, key: str) -> bytes | None:
        """Return the value of `key`, or None if it is absent or corrupt or Redis fails."""
        stored = await self._redis.try_command(lambda: self._redis.client.get(self._prefix + key))
        return remove_checksum(key, stored)

    async def set(self, key: str, value: bytes) -> bool:
        """Store `value` under `key`, and return whether Redis accepted it."""
        name, stored = self._prefix + key, add_checksum(key, value)
        return bool(
            await self._redis.try_command(lambda: self._redis.client.set(name, stored, ex=self._ttl_s))
        )


def add_checksum(key: str, value: bytes) -> bytes:
    """Return `value` prefixed with the SHA-256 digest of `key` and `value`."""
    return hashlib.sha256(key.encode() + value).digest() + value


def remove_checksum(key: str, stored: object) -> bytes | None:
    """Return the value that `add_checksum` encoded in `stored` for `key`, or None if `stored` is damaged."""
    if isinstance(stored, bytes) and add_checksum(key, value := stored[32:]) == stored:
        return value
    return None
