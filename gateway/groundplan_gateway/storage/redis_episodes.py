"""Episode store in Redis, shared by all replicas. Each operation is one call of `redis_episodes.lua`."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from groundplan.config.episodes import RetentionConfig
from groundplan.errors import Unavailable
from groundplan.storage.episode_store import EpisodeKey, EpisodeUpdate, StoredEpisode, WriteOutcome
from groundplan_gateway.storage.shared_redis import SharedRedis

_PREFIX = "groundplan:episode:1:"
_SWEEP_BATCH_SIZE = 100


def describe_eviction_risk(info: Mapping[str, Any]) -> str | None:
    """Return a message if the Redis described by `info` can evict episodes, or else None.

    `info` is the result of INFO, which managed services allow even where they disable CONFIG.
    """
    if info.get("maxmemory") and (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        return f"with maxmemory-policy={policy}, Redis could evict an episode; set it to volatile-lru"
    return None


class RedisEpisodeStore:
    """`EpisodeStore` in `redis`, with the limits in `retention`.

    Operations raise Unavailable if Redis fails.
    """

    location = "Redis"

    def __init__(self, redis: SharedRedis, retention: RetentionConfig) -> None:
        self._redis, self._retention = redis, retention
        self._script = redis.client.register_script(Path(__file__).with_suffix(".lua").read_text())

    async def read_episode(self, key: EpisodeKey, start: int, count: int) -> StoredEpisode | None:
        """Return the episode `key` with at most `count` steps from index `start`, or None if it does not
        exist.
        """
        found = await self._run_script("read", ":".join(key), start, count)
        return StoredEpisode(int(found[0]), found[1], found[2:]) if found else None

    async def write_episode(self, key: EpisodeKey, update: EpisodeUpdate) -> WriteOutcome:
        """Compare and set the episode `key`, and return `written`, `stale` or `full`."""
        if not update.revision:
            await self._require_no_eviction()
        limits = self._retention.ttl_s, self._retention.per_key, self._retention.key_bytes
        content = update.revision, update.state, update.size, int(update.is_ended)
        outcome: WriteOutcome = (
            await self._run_script("write", ":".join(key), *content, *limits, *update.step or ())
        ).decode()
        return outcome

    async def delete_episode(self, key: EpisodeKey) -> bool:
        """Delete the episode `key`, and return whether it existed."""
        return bool(await self._run_script("delete", ":".join(key)))

    async def delete_expired_episodes(self) -> int:
        """Delete one batch of expired episodes, and return their number."""
        return int(await self._run_script("sweep", _SWEEP_BATCH_SIZE))

    async def _run_script(self, operation: str, *arguments: str | bytes | int) -> Any:
        await self._redis.require_single_shard()
        return await self._redis.run_required_command(
            lambda: self._script(args=[operation, _PREFIX, *arguments])
        )

    async def _require_no_eviction(self) -> None:
        """Raise Unavailable if Redis can evict episodes.

        Checked for each new episode, since the policy can change at run time.
        """
        if risk := describe_eviction_risk(await self._redis.run_required_command(self._get_memory_info)):
            raise Unavailable(risk, reason="evicting_redis")

    async def _get_memory_info(self) -> dict[str, Any]:
        from redis.exceptions import ResponseError

        with suppress(ResponseError):  # The operator may have disabled INFO.
            return dict(await self._redis.client.info("memory"))
        return {}
