"""Episodes across two servers that share a real Redis, and across one server's workers without Redis."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from groundplan.config.settings import Settings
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
from support.mock_model import start_mock_model

OTHER_KEY = {"Authorization": "Bearer two"}


@pytest.fixture(scope="module")
def model_server():
    with start_mock_model() as server:
        yield server


@pytest.fixture(scope="module")
def replicas(persistent_redis, model_server):
    options = "--redis-url", persistent_redis.url, "--model-url", model_server.url, "--model", "mock"
    with ExitStack() as stack:
        yield [stack.enter_context(start_authenticated_server(*options)) for _ in range(2)]


def wait_for_response(request):
    """Repeat `request` until the server has reconnected to Redis, and return the response."""
    return wait_until(lambda: (response := request()).status_code != 503 and response)


def test_any_replica_serves_any_step_with_tenant_isolation(replicas, database):
    path = begin_episode(replicas[0])
    for number, (*_, action) in enumerate(EPISODE_STEPS):
        assert post_episode_step(replicas[number % 2], path, number).json()["action"] == action
    for method, suffix in [("GET", ""), ("DELETE", ""), ("POST", "/end")]:
        assert get_status_and_reason(replicas[1].request(method, path + suffix, headers=OTHER_KEY)) == (
            404,
            "unknown_episode",
        )
        assert replicas[1].request(method, path + suffix, headers={"Authorization": ""}).status_code == 401
    assert replicas[1].get(path).json()["status"] == "running"


def test_racing_replicas_return_same_action(replicas, database, model_server):
    barrier, choices = threading.Barrier(2, timeout=20), EPISODE_STEPS[0][1]
    model_server.set_script(lambda _: f"Action: {choices[barrier.wait()]}")
    path = begin_episode(replicas[0], policy="react")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda replica: post_episode_step(replica, path, 0).json(), replicas)
    assert (len(model_server.requests["mock"]), first["source"]) == (2, "model")
    assert first == second
    assert [step["action"] for step in replicas[1].get(path).json()["steps"]] == [first["action"]]


def test_cache_pressure_does_not_evict_episodes(replicas, database):
    path = begin_episode(replicas[0])
    post_episode_step(replicas[0], path, 0)
    database.config_set("maxmemory", database.info("memory")["used_memory"] + 2**20)
    for number in range(300):
        database.set(f"groundplan:answer:1:{number}", os.urandom(30_000), ex=3600)
    assert database.info("stats")["evicted_keys"] > 200
    assert post_episode_step(replicas[1], path, 1).json()["action"] == EPISODE_STEPS[1][2]
    assert {database.ttl(key) for key in database.keys("groundplan:episode:*")} == {-1}


def test_full_redis_rejects_new_steps_and_retains_episodes(replicas, database):
    path, spare = begin_episode(replicas[0]), begin_episode(replicas[0])
    first = post_episode_step(replicas[0], path, 0).json()
    database.config_set("maxmemory", 1)
    assert get_status_and_reason(post_episode_step(replicas[0], path, 1)) == (503, "store_down")
    assert (post_episode_step(replicas[0], path, 0).json(), replicas[0].delete(spare).status_code) == (
        first,
        204,
    )
    database.config_set("maxmemory", "512mb")
    assert post_episode_step(replicas[0], path, 1).json()["action"] == EPISODE_STEPS[1][2]


def test_episode_creation_fails_under_allkeys_eviction_policy(replicas, database):
    database.config_set("maxmemory-policy", "allkeys-lru")
    response = replicas[0].post("/v1/episodes", json=EPISODE_REQUEST)
    assert (get_status_and_reason(response), "retry-after" in response.headers) == (
        (503, "evicting_redis"),
        False,
    )
    database.config_set("maxmemory", 0)
    assert replicas[0].post("/v1/episodes", json=EPISODE_REQUEST).status_code == 200


def test_redis_outage_returns_503_without_data_loss(replicas, persistent_redis, database):
    path = begin_episode(replicas[0])
    first = post_episode_step(replicas[0], path, 0).json()
    persistent_redis.kill()
    try:
        responses = [
            post_episode_step(replicas[0], path, 1),
            replicas[1].post("/v1/episodes", json=EPISODE_REQUEST),
            replicas[1].get(path),
        ]
        assert replicas[0].get("/readyz").status_code == 200
    finally:
        persistent_redis.start()
    assert {(*get_status_and_reason(each), each.headers["retry-after"]) for each in responses} == {
        (503, "store_down", "1")
    }
    assert wait_for_response(lambda: post_episode_step(replicas[1], path, 0)).json() == first
    assert (
        wait_for_response(lambda: post_episode_step(replicas[0], path, 1)).json()["action"]
        == EPISODE_STEPS[1][2]
    )


def test_step_with_unacknowledged_write_can_be_retried(replicas, persistent_redis, database, model_server):
    def freeze_redis_and_answer(_):
        persistent_redis.process.send_signal(signal.SIGSTOP)
        return "Action: look"

    model_server.set_script(freeze_redis_and_answer, "Action: go to shelf 1")
    path = begin_episode(replicas[0], policy="react")
    try:
        assert get_status_and_reason(post_episode_step(replicas[0], path, 0)) == (503, "store_down")
    finally:
        persistent_redis.process.send_signal(signal.SIGCONT)
    wait_until(lambda: replicas[1].get(path).json().get("next_step"))
    assert wait_for_response(lambda: post_episode_step(replicas[0], path, 0)).json()["action"] == "look"


def test_workers_share_episodes_without_redis():
    with start_authenticated_server("--workers", "2") as client:
        client.headers["Connection"] = "close"  # Each request may then go to either worker.

        def run_episode(_):
            path = begin_episode(client)
            return [
                post_episode_step(client, path, number).json()["action"]
                for number in range(len(EPISODE_STEPS))
            ]

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(run_episode, range(40))) == [[action for *_, action in EPISODE_STEPS]] * 40


@pytest.mark.slow
def test_server_deletes_expired_episodes_from_redis(persistent_redis, database, tmp_path):
    (config := tmp_path / "config.yaml").write_text("{version: 1, episodes: {keep: {ttl_s: 1}}}")
    with start_authenticated_server("--redis-url", persistent_redis.url, "--config", str(config)) as client:
        path = begin_episode(client)
        assert database.keys("groundplan:episode:*")
        wait_until(lambda: not database.keys("groundplan:episode:*"))
        assert get_status_and_reason(post_episode_step(client, path, 0)) == (404, "unknown_episode")


def test_doctor_reports_redis_durability(persistent_redis, database):
    def get_last_check():
        return run_checks(Settings(redis_url=persistent_redis.url))[-1]

    assert get_last_check() == ("episodes", True, "Redis evicts none, and writes them to disk")
    database.config_set("maxmemory-policy", "allkeys-lfu")
    assert get_last_check()[:2] == ("episodes", False)
