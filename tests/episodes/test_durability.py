"""Episodes after a killed server, and with damaged stored values."""

import random
import sqlite3
import stat
from contextlib import closing, contextmanager

import httpx
import pytest

from groundplan.config.settings import Settings
from groundplan_benchmarks.harness.servers import run_gateway_process
from groundplan_cli.doctor import run_checks
from support.episodes import (
    EPISODE_REQUEST,
    EPISODE_STEPS,
    begin_episode,
    get_status_and_reason,
    post_episode_step,
    start_authenticated_server,
    wait_until,
)


@contextmanager
def start_server(variables):
    with (
        run_gateway_process("--offline", variables=variables) as server,
        httpx.Client(base_url=server.url, timeout=30, trust_env=False) as client,
    ):
        yield client, server.process


def begin_episode_with_steps(client):
    path = begin_episode(client)
    for index in range(2):
        post_episode_step(client, path, index).raise_for_status()
    return path


def assert_damage_is_reported(client, path):
    assert get_status_and_reason(client.get(path)) in [(409, "damaged"), (409, "format")]
    responses = [*(post_episode_step(client, path, index) for index in range(3)), client.post(f"{path}/end")]
    assert {response.status_code for response in responses} <= {200, 409}
    assert client.delete(path).status_code == 204


def corrupt_value(value, rng):
    """Return truncated, altered and foreign variants of the stored `value`."""
    index = rng.randrange(3, len(value))
    altered = value[:index] + bytes([value[index] ^ 0xFF]) + value[index + 1 :]
    return [b"", value[:1], value[:index], value[:-1], altered, b"text", rng.randbytes(50)]


def test_episodes_survive_kill_and_are_shared_by_two_servers(tmp_path):
    variables = {"GROUNDPLAN_DATA_DIR": str(directory := tmp_path / "new" / "data")}
    with start_server(variables) as (client, process):
        path = begin_episode_with_steps(client)
        history = client.get(path).json()
        process.kill()
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in directory.iterdir()} == {0o600}
    with start_server(variables) as (first, _), start_server(variables) as (second, _):
        assert first.get(path).json() == history
        for index, client in zip(range(2, 5), [first, second, first], strict=True):
            assert post_episode_step(client, path, index).json()["action"] == EPISODE_STEPS[index][2]
        second.delete(path).raise_for_status()
        assert "was deleted" in first.get(path).json()["detail"]


def test_damaged_episode_file_is_reported_and_not_modified(tmp_path, monkeypatch):
    (file := tmp_path / "episodes.sqlite").write_text("my notes")
    monkeypatch.setenv("GROUNDPLAN_DATA_DIR", str(tmp_path))
    check = run_checks(Settings())[-1]
    assert (check.name, check.ok, str(file) in check.detail) == ("episodes", False, True)
    with start_server({"GROUNDPLAN_DATA_DIR": str(tmp_path)}) as (client, _):
        response = client.post("/v1/episodes", json=EPISODE_REQUEST)
        assert get_status_and_reason(response) == (503, "store_down")
        assert "file is not a database" in response.json()["detail"]
        assert file.read_text() == "my notes"
        file.unlink()
        begin_episode_with_steps(client)


def test_damaged_sqlite_values_return_409(tmp_path):
    with (
        start_server({"GROUNDPLAN_DATA_DIR": str(tmp_path)}) as (client, _),
        closing(sqlite3.connect(tmp_path / "episodes.sqlite", isolation_level=None)) as database,
    ):
        for table, column in [("episodes", "head"), ("steps", "content")]:
            begin_episode_with_steps(client)
            (stored,) = database.execute(f"SELECT {column} FROM {table}").fetchone()
            for value in [*corrupt_value(stored, random.Random(0)), None, 7, "text"]:
                path = begin_episode_with_steps(client)
                database.execute(f"UPDATE {table} SET {column} = ? WHERE id = ?", [value, path[-32:]])
                assert_damage_is_reported(client, path)
        path = begin_episode_with_steps(client)
        database.execute("DELETE FROM steps WHERE id = ? AND number = 0", [path[-32:]])
        assert_damage_is_reported(client, path)

        path = begin_episode_with_steps(client)
        database.executescript("UPDATE episodes SET revision = 'x', size = NULL; UPDATE usage SET size = 'x'")
        assert post_episode_step(client, path, 2).json()["action"] == EPISODE_STEPS[2][2]


@pytest.fixture(scope="module")
def redis_client(persistent_redis):
    with start_authenticated_server("--redis-url", persistent_redis.url) as client:
        wait_until(lambda: client.post("/v1/episodes", json=EPISODE_REQUEST).is_success)
        yield client


def find_episode_key(database, path):
    (key,) = database.keys(f"groundplan:episode:1:*:{path[-32:]}")
    return key


@pytest.mark.parametrize("field", ["head", "0", "1", "revision", "size"])
def test_damaged_redis_field_returns_409(redis_client, database, field):
    stored = database.hget(find_episode_key(database, begin_episode_with_steps(redis_client)), field)
    is_number = field in ("revision", "size")
    for value in [
        None,
        *(["", "x", "03", "-1", "1.5"] if is_number else corrupt_value(stored, random.Random(0))),
    ]:
        key = find_episode_key(database, path := begin_episode_with_steps(redis_client))
        if value is None:
            database.hdel(key, field)
        else:
            database.hset(key, field, value)
        assert_damage_is_reported(redis_client, path)


def test_redis_keys_of_wrong_type_affect_no_other_episode(redis_client, database):
    path, other_path = begin_episode_with_steps(redis_client), begin_episode_with_steps(redis_client)
    redis_client.post(begin_episode(redis_client) + "/end").raise_for_status()
    quota_keys = database.keys("groundplan:episode:1:usage:*") + database.keys("groundplan:episode:1:ended:*")
    for key in [find_episode_key(database, path), *quota_keys]:
        database.set(key, "text")
    assert_damage_is_reported(redis_client, path)
    database.hset(quota_keys[0], mapping={"count": "x", "size": "x"})
    assert post_episode_step(redis_client, other_path, 2).json()["action"] == EPISODE_STEPS[2][2]
