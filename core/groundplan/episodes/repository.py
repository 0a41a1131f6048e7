"""Reads and writes episodes in an `EpisodeStore`, and enforces the retention limits."""

import asyncio
import re
import secrets
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from groundplan.config.episodes import RetentionConfig
from groundplan.episodes.records import (
    EpisodeState,
    StepRecord,
    create_damaged_error,
    decode_record,
    encode_record,
)
from groundplan.errors import QuotaExceeded, TooLarge, Unavailable, UnknownEpisode
from groundplan.runtime.concurrency import yield_to_event_loop
from groundplan.runtime.offloading import run_offloaded
from groundplan.storage.episode_store import EpisodeKey, EpisodeStore, EpisodeUpdate

_ID_PATTERN = re.compile(r"[0-9a-f]{32}")
# Estimated storage overhead of keys and indexes.
_EPISODE_OVERHEAD_BYTES = 800
_STEP_OVERHEAD_BYTES = 150
_CLEANUP_INTERVAL_S = 30
_READ_BATCH_SIZE = 10


class LoadedEpisode(NamedTuple):
    """A decoded episode, with the revision at which it was read."""

    key: EpisodeKey
    revision: int
    state: EpisodeState
    steps: list[StepRecord]
    """The requested step records only."""


class EpisodeRepository:
    """Encodes episodes into `store`, within the limits of `retention`."""

    def __init__(self, store: EpisodeStore, retention: RetentionConfig) -> None:
        self._store, self._retention = store, retention

    async def create_episode(self, tenant: str, state: EpisodeState) -> EpisodeKey:
        """Store a new episode of `tenant` with the initial `state`, and return its key."""
        key = EpisodeKey(tenant, secrets.token_hex(16))
        await self.write_episode(LoadedEpisode(key, 0, state, []), state)
        return key

    async def read_episode(self, key: EpisodeKey, start: int = 0, count: int = 0) -> LoadedEpisode:
        """Return the episode `key` with up to `count` step records from index `start`.

        Raises `UnknownEpisode`, or `Conflict` if the stored data is damaged.
        """
        stored = _ID_PATTERN.fullmatch(key.id) and await self._store.read_episode(
            key, min(start, 2**31), count
        )
        if not stored:
            raise self._create_not_found_error()
        state = await run_offloaded(decode_record, stored.state, EpisodeState, byte_count=len(stored.state))
        if len(stored.steps) != len(range(start, min(start + count, state.step_count))):
            raise create_damaged_error(f"its step records do not match step_count={state.step_count}")
        steps = [
            await run_offloaded(decode_record, step, StepRecord, byte_count=len(step))
            for step in stored.steps
        ]
        return LoadedEpisode(key, stored.revision, state, steps)

    async def iter_records(self, key: EpisodeKey, step_indices: range) -> AsyncGenerator[StepRecord, None]:
        """Yield the records at `step_indices` in batches, so that a long episode does not block other
        requests.
        """
        for start in step_indices[::_READ_BATCH_SIZE]:
            for record in (
                await self.read_episode(key, start, min(_READ_BATCH_SIZE, step_indices.stop - start))
            ).steps:
                yield record
            await yield_to_event_loop()

    async def write_episode(
        self, episode: LoadedEpisode, state: EpisodeState, record: StepRecord | None = None
    ) -> bool:
        """Replace the state of `episode` with `state`, and append `record` if given.

        Returns:
            False if another request modified the episode after it was read.

        Raises:
            TooLarge: The episode exceeds `episodes.keep.episode_mb`.
            QuotaExceeded: The tenant exceeds `episodes.keep.per_key` or `episodes.keep.key_mb`.
        """
        step = (state.step_count, await run_offloaded(encode_record, record)) if record else None
        if step:
            step_bytes = state.step_bytes + len(step[1]) + _STEP_OVERHEAD_BYTES
            state = replace(state, step_count=state.step_count + 1, step_bytes=step_bytes)
        content, is_ended = await run_offloaded(encode_record, state), state.status != "running"
        size = _EPISODE_OVERHEAD_BYTES + len(content) + state.step_bytes
        if size > self._retention.episode_bytes and not is_ended:
            raise TooLarge(
                f"the episode exceeds episodes.keep.episode_mb={self._retention.episode_mb:g} MiB; "
                "create a new episode"
            )
        update = EpisodeUpdate(episode.revision, content, size, step, is_ended)
        while (outcome := await self._store.write_episode(episode.key, update)) == "full":
            if not await self._store.delete_expired_episodes():
                raise QuotaExceeded(
                    f"this API key reached episodes.keep.per_key={self._retention.per_key} or "
                    f"episodes.keep.key_mb={self._retention.key_mb:g}; end or delete episodes, "
                    f"or wait {self._retention.ttl_s} s for them to expire"
                )
        return outcome == "written"

    def check_step_limit(self, state: EpisodeState) -> None:
        """Raise `TooLarge` if `state` has reached `episodes.keep.steps`."""
        if state.step_count >= self._retention.steps:
            max_steps = self._retention.steps
            raise TooLarge(
                f"step: the episode reached episodes.keep.steps={max_steps}; create a new episode",
                field="step",
            )

    async def delete_episode(self, key: EpisodeKey) -> None:
        """Delete the episode `key`. Raises `UnknownEpisode` if it does not exist."""
        if not (_ID_PATTERN.fullmatch(key.id) and await self._store.delete_episode(key)):
            raise self._create_not_found_error()

    async def run_cleanup_loop(self) -> None:
        """Delete expired episodes periodically until cancelled."""
        while True:
            await asyncio.sleep(min(self._retention.ttl_s, _CLEANUP_INTERVAL_S))
            with suppress(Unavailable):
                while await self._store.delete_expired_episodes():
                    await yield_to_event_loop()

    def _create_not_found_error(self) -> UnknownEpisode:
        return UnknownEpisode(
            f"no episode in {self._store.location} has this id and API key; possible causes: it was created "
            "with another key or in another store, was deleted, was evicted after its end to meet the key's "
            f"quota, or expired episodes.keep.ttl_s={self._retention.ttl_s} s after its last step"
        )
