"""A success that the memory bank could not store is stored by a repeated `end`."""

import asyncio

import pytest

from groundplan import AsyncEpisode, Client
from groundplan.episodes.memory.store import PartitionKey, TrajectoryStore
from groundplan.errors import Conflict, InvalidRequest
from support.episodes import EPISODE_REQUEST, EPISODE_STEPS
from support.mock_model import write_mock_config


def test_repeated_end_stores_success_after_memory_failure(tmp_path, mock_server):
    episodes = {
        "policies": {"recalling": {"kind": "react", "model": "mock", "memory": True}},
        "memory": {"folder": "bank"},
    }
    mock_server.set_script("OK")
    config = write_mock_config(tmp_path, mock_server, {}, episodes=episodes).config
    (bank := tmp_path / "bank").touch()  # A file at this path makes the directory unusable.
    with (
        Client(settings={"config": config, "offline": True}) as client,
        client.episode(**EPISODE_REQUEST) as episode,
    ):
        for observation, valid_actions, _ in EPISODE_STEPS:
            episode.step(observation, valid_actions)
        summary = episode.end(True)
        assert (summary.status, summary.memory_pending) == ("succeeded", True)
        assert episode.history().memory_pending
        bank.unlink()
        assert [episode.end(True).memory_pending for _ in range(2)] == [False, False]
    assert len(TrajectoryStore(bank / "memory.sqlite", 5).list_digests(PartitionKey("", "alfworld"))) == 1


def test_history_with_empty_page_raises_conflict():
    async def send_request(response_type, endpoint, fields):
        summary = EPISODE_REQUEST | {"id": "a", "policy": "planner", "status": "running", "next_step": 2}
        return response_type.model_validate(summary | {"steps": []})

    with pytest.raises(Conflict, match="lacks step 0 of 2"):
        asyncio.run(AsyncEpisode(send_request, {}).history())


@pytest.mark.parametrize("page", [{"start": -1}, {"start": "0"}, {"limit": -1}, {"limit": 201}])
def test_history_bounds_are_checked_in_process(page):
    with (
        Client() as client,
        client.episode(**EPISODE_REQUEST) as episode,
        pytest.raises(InvalidRequest, match=f"{next(iter(page))}: expected an integer"),
    ):
        asyncio.run(episode._send_episode_request(dict, "history", **page))
