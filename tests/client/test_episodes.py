"""Episodes through the client: remote and in process, synchronous and asynchronous."""

import asyncio

import httpx
import pytest

from groundplan import AsyncClient, Client, errors
from support.episodes import EPISODE_REQUEST, EPISODE_STEPS

ACTIONS = [action for *_, action in EPISODE_STEPS]


def test_context_manager_counts_steps_and_ends_episode(any_client):
    with any_client.episode(**EPISODE_REQUEST) as episode:
        assert [episode.step(observation, iter(valid)) for observation, valid, _ in EPISODE_STEPS] == ACTIONS
    history = episode.history()
    assert (episode.done, history.status, [s.action for s in history.steps]) == (True, "succeeded", ACTIONS)
    episode.delete()
    with pytest.raises(errors.UnknownEpisode):
        episode.history()
    assert any_client.policies().default == "planner"


def test_episode_can_be_resumed_after_error(any_client):
    with pytest.raises(errors.InvalidRequest), any_client.episode(**EPISODE_REQUEST) as episode:  # noqa: PT012
        episode.step(*EPISODE_STEPS[0][:2])
        episode.step([7])
    with any_client.resume(episode.id) as resumed:
        assert (resumed.steps, resumed.step(*EPISODE_STEPS[1][:2])) == (1, ACTIONS[1])
    assert resumed.history().status == "ended"


def test_history_fetches_all_pages(any_client):
    episode = any_client.episode(**EPISODE_REQUEST)
    for _ in range(55):
        episode.step(EPISODE_STEPS[0][0] + " " * 19_000, EPISODE_STEPS[0][1], failed=False)
    assert [step.step for step in episode.history().steps] == list(range(55))


def test_step_with_lost_response_is_retried_and_executed_once(gateway):
    class ResponseDroppingTransport(httpx.HTTPTransport):
        requests = 0

        def handle_request(self, request):
            response = super().handle_request(request)
            self.requests += 1
            if self.requests == 2:
                response.close()
                raise httpx.ReadError("the connection broke")
            return response

    with (
        Client(gateway, transport=ResponseDroppingTransport()) as client,
        client.episode(**EPISODE_REQUEST) as episode,
    ):
        assert [episode.step(*turn[:2]) for turn in EPISODE_STEPS[:2]] == ACTIONS[:2]
        assert episode.history().next_step == 2


@pytest.mark.parametrize("is_remote", [False, True])
def test_async_episode_runs_to_success(gateway, is_remote):
    async def run_episode():
        async with AsyncClient(gateway if is_remote else None) as client:
            async with client.episode(**EPISODE_REQUEST) as episode:
                actions = [await episode.step(*turn[:2]) for turn in EPISODE_STEPS[:4]]
                await episode.end(success=True)
            return actions, (await episode.history()).status

    assert asyncio.run(run_episode()) == (ACTIONS[:4], "succeeded")
