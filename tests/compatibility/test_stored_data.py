"""Data that release 0.1.0 stored, in `fixtures/`, opens whole."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import httpx
import redis
from fastapi.testclient import TestClient

from groundplan.config.settings import Settings
from groundplan.episodes.memory.store import PartitionKey, TrajectoryStore
from groundplan_benchmarks.harness.servers import serve_gateway
from groundplan_gateway.app import create_app

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
STORED_ACTIONS = ["WALK(food_apple.9)", "GRAB(food_apple.9)", "GRAB(food_apple.9)"]
REMAINING_ACTIONS = [
    "WALK(freezer.17)",
    "OPEN(freezer.17)",
    "PUTIN(food_apple.9, freezer.17)",
    "CLOSE(freezer.17)",
    None,
]


def assert_episode_resumes(client, episode_id):
    url = f"/v1/episodes/{episode_id}"
    history = client.get(url).raise_for_status().json()
    assert [step["action"] for step in history["steps"]] == STORED_ACTIONS
    assert [step["failed"] for step in history["steps"]] == [False, False, True]
    actions = [
        client.post(f"{url}/steps", json={"step": index, "observation": []})
        .raise_for_status()
        .json()["action"]
        for index in range(3, 8)
    ]
    assert actions == REMAINING_ACTIONS
    assert client.post(f"{url}/end", json={}).json()["status"] == "succeeded"


def load_redis_fixture(url):
    """Write the fixture's keys to the Redis at `url`, with expiry times in the future, and return them."""
    entries = json.loads((FIXTURE_DIRECTORY / "redis-keys.json").read_text())
    with redis.Redis.from_url(url) as database:
        for key, value in entries.items():
            if isinstance(value, str):
                database.set(key, bytes.fromhex(value))
            elif isinstance(value, dict):
                database.hset(key, mapping={name: bytes.fromhex(data) for name, data in value.items()})
            else:
                database.zadd(key, {member: (time.time() + 600) * 1000 for member, _ in value})
    return entries


def test_sqlite_episode_resumes(tmp_path):
    path = Path(shutil.copy(FIXTURE_DIRECTORY / "episodes.sqlite", tmp_path))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE episodes SET expires = ?", [time.time() + 600])
    with TestClient(create_app(Settings(offline=True), episode_file=path)) as client:
        assert_episode_resumes(client, "5b09d5ecc009b0ff8d5a97a8350766de")


def test_redis_episodes_and_scene_open(redis_server):
    _, redis_url = redis_server
    entries = load_redis_fixture(redis_url)
    answer = next(bytes.fromhex(value) for key, value in entries.items() if ":answer:" in key)
    scene_id = json.loads(answer[answer.index(b'{"verdict"') :])["scene_id"]
    with (
        serve_gateway("--offline", "--redis-url", redis_url) as url,
        httpx.Client(base_url=url, timeout=30, trust_env=False) as client,
    ):
        assert_episode_resumes(client, "c4b8a12127f861e35af068e67aed4a55")
        assert client.get("/v1/episodes/29e624cc63d06952e5a480d1278563f6").json()["status"] == "ended"
        request = {"world": "virtualhome", "scene_id": scene_id, "goals": ["OPEN(freezer.17)"]}
        assert client.post("/v1/actions", json=request).json()["plan"][-1] == "OPEN(freezer.17)"


def test_memory_bank_opens(tmp_path):
    store = TrajectoryStore(Path(shutil.copy(FIXTURE_DIRECTORY / "memory.sqlite", tmp_path)), 10)
    owner = PartitionKey("bf5d3affb73efd2ec6c36ad3112dd933", "robotouille")
    (digest,) = store.list_digests(owner)
    trajectory = store.read_trajectory(owner, digest)
    assert trajectory.goal_text.startswith("Prepare a burger with cheese")
    assert len(trajectory.steps) == 29
