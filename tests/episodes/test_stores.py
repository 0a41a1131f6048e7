"""Contract tests for every `EpisodeStore` implementation."""

import asyncio
import time

import pytest

from groundplan.config.episodes import RetentionConfig
from groundplan.config.settings import Settings
from groundplan.storage.episode_store import EpisodeKey, EpisodeUpdate, StoredEpisode
from groundplan.storage.sqlite_episode_store import SqliteEpisodeStore
from groundplan_gateway.storage.redis_episodes import RedisEpisodeStore
from groundplan_gateway.storage.shared_redis import SharedRedis

A, B, C = (EpisodeKey("mine", name) for name in "abc")
OTHER_TENANT_KEY = EpisodeKey("theirs", "d")
INITIAL_UPDATE = EpisodeUpdate(0, b"head", 100)
KIB = 1 / 1024


@pytest.fixture
def async_runner():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture(params=["memory", "file", "redis"])
def store_factory(request, async_runner, tmp_path, persistent_redis, database):
    if request.param == "redis":
        shared = SharedRedis(Settings(redis_url=persistent_redis.url))
        yield lambda **limits: RedisEpisodeStore(shared, RetentionConfig(**limits))
        async_runner(shared.aclose())
    else:
        file = tmp_path / "episodes" if request.param == "file" else None
        yield lambda **limits: SqliteEpisodeStore(RetentionConfig(**limits), file)


def test_write_requires_current_revision(store_factory, async_runner):
    store = store_factory()
    assert async_runner(store.write_episode(A, INITIAL_UPDATE)) == "written"
    racing = [EpisodeUpdate(1, head, 200, (0, head + b"\0\xff")) for head in (b"first", b"second")]
    assert [async_runner(store.write_episode(A, write)) for write in racing] == ["written", "stale"]
    assert async_runner(store.write_episode(A, EpisodeUpdate(2, b"third", 150, (1, b"more")))) == "written"
    assert async_runner(store.read_episode(A, 0, 5)) == StoredEpisode(3, b"third", [b"first\0\xff", b"more"])
    assert [async_runner(store.read_episode(A, *span)).steps for span in [(1, 1), (0, 0), (2, 1)]] == [
        [b"more"],
        [],
        [],
    ]
    assert (async_runner(store.delete_episode(A)), async_runner(store.delete_episode(A))) == (True, False)
    assert (
        async_runner(store.write_episode(A, EpisodeUpdate(3, b"late", 100))),
        async_runner(store.read_episode(A, 0, 1)),
    ) == ("stale", None)


def test_other_tenant_cannot_access_episode(store_factory, async_runner):
    store, foreign_key = store_factory(), EpisodeKey("theirs", A.id)
    async_runner(store.write_episode(A, INITIAL_UPDATE))
    assert (
        async_runner(store.read_episode(foreign_key, 0, 1)),
        async_runner(store.delete_episode(foreign_key)),
    ) == (None, False)
    assert async_runner(store.write_episode(foreign_key, EpisodeUpdate(1, b"theirs", 100))) == "stale"
    assert async_runner(store.read_episode(A, 0, 1)).state == b"head"


@pytest.mark.parametrize("limit", [{"per_key": 2}, {"key_mb": KIB / 4}])
def test_quota_evicts_ended_episodes_but_not_running_ones(store_factory, async_runner, limit):
    store = store_factory(**limit)
    outcomes = [async_runner(store.write_episode(key, INITIAL_UPDATE)) for key in (A, B, C, OTHER_TENANT_KEY)]
    assert outcomes == ["written", "written", "full", "written"]
    assert async_runner(store.write_episode(B, EpisodeUpdate(1, b"over", 500, is_ended=True))) == "written"
    assert async_runner(store.write_episode(C, INITIAL_UPDATE)) == "written"
    assert [bool(async_runner(store.read_episode(key, 0, 0))) for key in (A, B, C)] == [True, False, True]
    async_runner(store.delete_episode(A))
    assert async_runner(store.write_episode(B, INITIAL_UPDATE)) == "written"


def test_write_over_quota_has_no_effect(store_factory, async_runner):
    store = store_factory(key_mb=KIB)
    async_runner(store.write_episode(A, INITIAL_UPDATE))
    assert async_runner(store.write_episode(A, EpisodeUpdate(1, b"large", 1025, (0, b"step")))) == "full"
    assert async_runner(store.read_episode(A, 0, 1)) == StoredEpisode(1, b"head", [])
    assert async_runner(store.write_episode(A, EpisodeUpdate(1, b"large", 1024, (0, b"step")))) == "written"


def test_episode_expires_after_last_write_and_is_fully_deleted(store_factory, async_runner, database):
    store = store_factory(ttl_s=1, per_key=2)
    async_runner(store.write_episode(A, INITIAL_UPDATE))
    async_runner(store.write_episode(B, INITIAL_UPDATE))
    store._retention = RetentionConfig(per_key=2)  # B gets the longer TTL only if the next write resets it.
    async_runner(store.write_episode(B, EpisodeUpdate(1, b"head", 100)))
    time.sleep(1.05)
    assert [bool(async_runner(store.read_episode(key, 0, 0))) for key in (A, B)] == [False, True]
    assert (
        async_runner(store.write_episode(A, EpisodeUpdate(1, b"late", 100))),
        async_runner(store.write_episode(C, INITIAL_UPDATE)),
    ) == ("stale", "full")
    assert (
        async_runner(store.delete_expired_episodes()),
        async_runner(store.delete_expired_episodes()),
        async_runner(store.write_episode(C, INITIAL_UPDATE)),
    ) == (1, 0, "written")
    assert all(async_runner(store.delete_episode(key)) for key in (B, C))
    assert database.keys() == []
