"""The Redis connection that workers share. Only episodes require it; everything else works without it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import TypeVar

from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest, Unavailable, create_field_error
from groundplan_gateway import metrics

T = TypeVar("T")

_OPTIONAL_TIMEOUT_S = 0.25
_OPTIONAL_BACKOFF_S = 2.0
_REQUIRED_TIMEOUT_S = 1.0
_REQUIRED_BACKOFF_S = 0.5  # Shorter than Retry-After, so that a retry reaches Redis.
_SHARD_PROBE_KEYS = [f"groundplan:probe:{index}" for index in range(64)]  # spread over the hash slots
_CLUSTER_MESSAGE = (
    "redis_url names a node of a Redis Cluster that does not serve every hash slot, and an episode's keys "
    "lie in several slots; use a standalone Redis (cluster mode disabled)"
)
_log = logging.getLogger(__name__)


class SharedRedis:
    """Client for `settings.redis_url` that applies timeouts, and backs off after a failure."""

    def __init__(self, settings: Settings) -> None:
        from redis.asyncio import Redis  # Imported late: start-up without Redis is faster.
        from redis.exceptions import AskError, ClusterDownError, RedisError, ResponseError

        self._failure_types = RedisError, OSError, ValueError
        self._rejection_types = ResponseError, ValueError  # ValueError: a counter holds a non-numeric value.
        url = settings.redis_url.get_secret_value() if settings.redis_url else ""
        try:
            self.client = Redis.from_url(url, max_connections=settings.max_in_flight + 1, socket_timeout=None)
        except ValueError:  # Its message can quote the password.
            raise create_field_error(
                "redis_url",
                "expected redis://, rediss:// or unix://, as in redis://:PASSWORD@HOST:6379/0, with special "
                "characters in PASSWORD percent-encoded",
            ) from None
        self._cluster_error_types = AskError, ClusterDownError  # MOVED is a subclass of ASK.
        self._is_single_shard = False
        self._skip_optional_until = self._skip_required_until = self._next_warning_time = 0.0

    async def require_single_shard(self) -> None:
        """Raise Unavailable if Redis fails, or with reason `redis_cluster` if it redirects some keys.

        After one success, it sends no command. The probe needs no permission for INFO or CLUSTER.
        """
        if not self._is_single_shard:
            await self.run_required_command(self._probe_hash_slots)
            self._is_single_shard = True

    async def try_command(self, command: Callable[[], Awaitable[T]]) -> T | None:
        """Return the result of `command`, or None if it fails, times out or is skipped during a backoff."""
        if time.monotonic() < self._skip_optional_until:
            return None
        try:
            async with asyncio.timeout(_OPTIONAL_TIMEOUT_S):
                return await command()
        except self._failure_types as error:
            consequence = _CLUSTER_MESSAGE if self._is_cluster_error(error) else "continuing without it"
            self._record_failure(error, consequence)
            return None

    async def run_required_command(self, command: Callable[[], Awaitable[T]]) -> T:
        """Return the result of `command`.

        Raises:
            Unavailable: Redis failed or timed out. The command may have been executed nevertheless.
        """
        state = "is not responding"
        if time.monotonic() >= self._skip_required_until:
            try:
                async with asyncio.timeout(_REQUIRED_TIMEOUT_S):
                    return await command()
            except self._failure_types as error:
                if self._is_cluster_error(error):
                    self._record_failure(error, _CLUSTER_MESSAGE)
                    raise Unavailable(_CLUSTER_MESSAGE, reason="redis_cluster") from None
                self._record_failure(error, "episodes are unavailable")
                if isinstance(error, TimeoutError):
                    self._skip_required_until = time.monotonic() + _REQUIRED_BACKOFF_S
                if isinstance(error, self._rejection_types):
                    state = "is full or rejects commands"
        raise Unavailable(f"Redis, the episode store, {state}; retry the request", reason="store_down")

    async def _probe_hash_slots(self) -> None:
        async with self.client.pipeline(transaction=False) as pipeline:
            for key in _SHARD_PROBE_KEYS:
                pipeline.exists(key)
            for reply in await pipeline.execute(raise_on_error=False):
                if isinstance(reply, self._cluster_error_types):
                    raise reply

    def _is_cluster_error(self, error: Exception) -> bool:
        # SELECT and scripts report cluster mode only in the text of a generic error.
        return isinstance(error, self._cluster_error_types) or (
            isinstance(error, self._rejection_types) and "cluster" in str(error).lower()
        )

    def _record_failure(self, error: Exception, consequence: str) -> None:
        metrics.REDIS_ERRORS.inc()
        now = time.monotonic()
        # No backoff for a full Redis: it rejects writes immediately and still serves reads.
        if not isinstance(error, self._rejection_types):
            self._skip_optional_until = now + _OPTIONAL_BACKOFF_S
        if now >= self._next_warning_time:
            self._next_warning_time = now + _OPTIONAL_BACKOFF_S
            _log.warning("Redis failed (%s: %s); %s", type(error).__name__, error, consequence)

    async def aclose(self) -> None:
        """Close the connection pool."""
        await self.client.aclose()


async def check_redis_topology(settings: Settings) -> None:
    """Raise InvalidRequest if `settings.redis_url` is malformed or names a Redis Cluster of several shards.

    An unreachable Redis passes: it is checked again before its first use for an episode.
    """
    if not settings.redis_url:
        return
    async with aclosing(SharedRedis(settings)) as redis:
        try:
            await redis.require_single_shard()
        except Unavailable as error:
            if error.reason == "redis_cluster":
                raise InvalidRequest(error.detail, field="redis_url") from None
