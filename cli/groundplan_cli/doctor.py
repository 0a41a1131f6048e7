"""Checks, without starting anything, that a config can be served."""

import asyncio
from contextlib import closing, suppress

import redis

from groundplan.config.episodes import RetentionConfig
from groundplan.config.profiles import load_effective_config
from groundplan.config.settings import Settings
from groundplan.episodes.memory import create_trajectory_store
from groundplan.episodes.memory.store import TrajectoryStore
from groundplan.errors import InvalidRequest, Unavailable
from groundplan.hosting import CheckResult
from groundplan.io.data_directory import get_data_directory
from groundplan.language.example_index import ExampleIndex
from groundplan.pipeline.routing import resolve_remote_models
from groundplan.runtime.concurrency import gather_all
from groundplan.runtime.resources import Resources
from groundplan.service import Service
from groundplan.storage.sqlite_episode_store import EPISODE_FILE_NAME, SqliteEpisodeStore
from groundplan.worlds.registry import WORLDS
from groundplan_cli.endpoint_check import check_endpoint
from groundplan_cli.models import apply_hosted_url
from groundplan_gateway.storage.redis_episodes import describe_eviction_risk
from groundplan_gateway.storage.shared_redis import check_redis_topology
from groundplan_services.checks import check_hosting


def run_checks(settings: Settings) -> list[CheckResult]:
    """Check the config, models, endpoints, trajectory memory and Redis of `settings`, and return the results.

    An unreadable config raises an error instead of giving a failed check.
    """
    config, notices = load_effective_config(settings, WORLDS)
    # Building the routes validates the templates. No model is called, so the URL is a placeholder.
    Service(apply_hosted_url("http://127.0.0.1/v1", settings), Resources(None, None, ExampleIndex()))
    checks = [
        CheckResult(
            "config", True, f"{len(config.routes)} routes, {len(config.used_model_names)} models in use"
        )
    ]
    checks += [CheckResult("note", True, notice) for notice in notices]
    remotes = {name: remote for name, remote in config.models.items() if name in config.used_model_names}
    if settings.hosted_url:
        remotes = resolve_remote_models(config, settings.hosted_url)
    elif config.hosted:
        checks += check_hosting(config.hosted)
    checks += asyncio.run(
        gather_all(check_endpoint(name, remote, config) for name, remote in remotes.items())
    )
    if not settings.redis_url:
        checks.append(_check_episode_file(config.episodes.keep))
    if store := create_trajectory_store(config.episodes):
        checks.append(_check_memory(store))
    if settings.redis_url:
        checks += _check_redis(settings, settings.redis_url.get_secret_value())
    return checks


def _check_episode_file(retention: RetentionConfig) -> CheckResult:
    file = get_data_directory() / EPISODE_FILE_NAME
    try:
        with closing(SqliteEpisodeStore(retention, file)) as store:
            store.check_writable()
    except Unavailable as error:
        return CheckResult("episodes", False, f"{file}: {error.detail}")
    return CheckResult("episodes", True, f"{file} accepts writes")


def _check_memory(store: TrajectoryStore) -> CheckResult:
    try:
        store.check_writable()
    except Unavailable as error:
        return CheckResult("memory", False, error.detail)
    return CheckResult("memory", True, "the bank takes writes")


def _check_redis(settings: Settings, url: str) -> list[CheckResult]:
    info = None
    try:
        asyncio.run(check_redis_topology(settings))
        with redis.Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5) as client:
            client.set("groundplan:doctor", "", px=1000)
            with suppress(redis.ResponseError):
                info = client.info()
    except (redis.RedisError, InvalidRequest) as error:
        return [CheckResult("redis", False, str(error))]
    if info is None:
        episodes = CheckResult(
            "note", True, "Redis denies INFO; check that maxmemory-policy is not allkeys-*"
        )
    elif risk := describe_eviction_risk(info):
        episodes = CheckResult("episodes", False, risk)
    elif not info.get("aof_enabled"):
        episodes = CheckResult("note", True, "without `appendonly yes`, a restart of Redis may lose episodes")
    else:
        episodes = CheckResult("episodes", True, "Redis evicts none, and writes them to disk")
    return [CheckResult("redis", True, "accepts writes"), episodes]
