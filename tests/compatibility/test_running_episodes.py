"""Episodes that release 0.1.0 stored in mid-run continue as they did in that release.

`running-episodes.sqlite` has one episode per world, each after a failed step. `running-episodes.json` has the
requests that followed, with the release's responses, model prompts and state diffs.
"""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from groundplan.config.settings import Settings
from groundplan_gateway.app import create_app
from support.mock_model import start_mock_model

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
EPISODES = json.loads((FIXTURE_DIRECTORY / "running-episodes.json").read_text())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("episodes")
    path = Path(shutil.copy(FIXTURE_DIRECTORY / "running-episodes.sqlite", directory))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE episodes SET expires = ?", [time.time() + 600])
    with start_mock_model() as mock:
        mock.set_script("Thought: The door is ahead.\nAction: walk forward")
        config = {
            "version": 1,
            "models": {"mock": {"url": mock.url, "model": "mock"}},
            "episodes": {"policies": {"react": {"kind": "react", "model": "mock"}}},
        }
        (directory / "config.yaml").write_text(json.dumps(config))
        settings = Settings(offline=True, config=directory / "config.yaml")
        with TestClient(create_app(settings, episode_file=path)) as client:
            yield client, mock


@pytest.mark.parametrize("world", ["robotouille", "alfworld", "custom", "virtualhome"])
def test_episode_continues_as_in_the_release(server, world):
    (client, mock), episode = server, EPISODES[world]
    url = f"/v1/episodes/{episode['id']}"
    for step in episode["next_steps"]:
        response = client.post(f"{url}/steps", json=step["request"]).json()
        response.pop("trace", None)
        assert response == step["response"]
        if "prompt" in step:  # It contains the policy's history.
            assert mock.get_prompts()[-1] == step["prompt"]
    history = client.get(url).json()
    assert history["goal"] == episode["goal"]
    assert [[step["added"], step["removed"]] for step in history["steps"]] == episode["diffs"]
