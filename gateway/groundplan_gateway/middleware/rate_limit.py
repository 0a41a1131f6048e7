"""Rate limiting per API key. Workers share a counter in Redis, and fall back to a local counter."""

import hashlib
import math
import time
from functools import partial
from typing import Any

from limits import RateLimitItem, parse
from limits.aio.storage import MemoryStorage, RedisStorage
from limits.aio.strategies import FixedWindowRateLimiter

from groundplan.errors import RateLimited
from groundplan_gateway.storage.shared_redis import SharedRedis

_PREFIX = "groundplan:rate:1"
_NO_EXPIRY = -1  # PTTL of a key that has no expiry


class RateLimiter:
    """Fixed-window limiter for `rate`, such as `100/second` or `off`.

    With `redis`, all workers share the window.
    """

    def __init__(self, rate: str, redis: SharedRedis | None) -> None:
        self._rate = None if rate == "off" else parse(rate)
        self._local_limiter = FixedWindowRateLimiter(MemoryStorage())
        self._shared = (redis, _create_redis_limiter(redis)) if redis else None

    async def check_limit(self, tenant: bytes) -> None:
        """Count one request of `tenant`. Raises RateLimited if it exceeds the rate."""
        if not (rate := self._rate):
            return
        tenant_id = hashlib.sha256(tenant).hexdigest()[:32]
        is_within_limit = await self._local_limiter.hit(rate, tenant_id)
        if (
            self._shared
            and (wait_s := await _get_shared_retry_delay(*self._shared, rate, tenant_id)) is not None
        ):
            if wait_s:
                raise _create_rate_limit_error(rate, wait_s)
        elif not is_within_limit:
            raise _create_rate_limit_error(
                rate, (await self._local_limiter.get_window_stats(rate, tenant_id)).reset_time - time.time()
            )


async def _get_shared_retry_delay(
    redis: SharedRedis, limiter: FixedWindowRateLimiter, rate: RateLimitItem, tenant_id: str
) -> float | None:
    """Count one request in Redis.

    Return the seconds until the window ends, 0 if within `rate`, or None if Redis cannot tell.
    """
    if is_within_limit := await redis.try_command(partial(limiter.hit, rate, tenant_id)):
        return 0
    key = f"{_PREFIX}:{rate.key_for(tenant_id)}"
    if (remaining_ms := await redis.try_command(partial(redis.client.pttl, key))) is None:
        return None
    # Corrupt counter: it would outlive its window.
    if remaining_ms == _NO_EXPIRY or remaining_ms > 1000 * rate.get_expiry():
        await redis.try_command(partial(redis.client.delete, key))
        return None
    return None if is_within_limit is None else float(max(remaining_ms, 1) / 1000)


def _create_redis_limiter(redis: SharedRedis) -> FixedWindowRateLimiter:
    options: dict[str, Any] = {"connection_pool": redis.client.connection_pool}  # It overrides the address.
    storage = RedisStorage("async+redis://", implementation="redispy", key_prefix=_PREFIX, **options)
    return FixedWindowRateLimiter(storage)


def _create_rate_limit_error(rate: RateLimitItem, wait_s: float) -> RateLimited:
    retry_after_s = max(1, math.ceil(wait_s))
    return RateLimited(
        f"this API key exceeded rate_limit={rate}; retry in {retry_after_s} s", retry_after=retry_after_s
    )
