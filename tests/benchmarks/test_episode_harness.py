"""The benchmark harness's use of the episode API."""

import pytest

from groundplan.errors import InvalidRequest
from groundplan.worlds.robotouille.generating import generated_kitchens
from groundplan_benchmarks.harness.episodes import run_episodes
from support.episodes import begin_episode, post_episode_step
from support.mock_model import write_mock_config


def test_action_failures_add_steps_and_failed_tasks_are_reported(gateway):
    no_failures, some_failures, all_failures = (
        run_episodes(generated_kitchens(1, 0), url=gateway, failures=failures, limit_factor=factor)
        for failures, factor in [(0, 1), (0.2, 2), (1, 1)]
    )
    assert [metrics["success"] for metrics in (no_failures, some_failures, all_failures)] == [100, 100, 0]
    assert no_failures["steps"] < some_failures["steps"]
    (cause,) = all_failures["lost"].values()
    assert "failed episodes.max_tries=6 times" in cause


def test_unknown_policy_raises_instead_of_scoring(gateway):
    with pytest.raises(InvalidRequest, match="unknown policy"):
        run_episodes(generated_kitchens(1, 0), url=gateway, policy="oracle")


@pytest.mark.slow
def test_configured_policy_uses_caller_api_key_and_data_directory(
    wheel, encoder, tmp_path, mock_server, monkeypatch
):
    mock_server.set_script("Action: Do nothing")
    monkeypatch.setenv("GROUNDPLAN_MODEL_API_KEY", "mine")
    monkeypatch.setenv("GROUNDPLAN_DATA_DIR", str(tmp_path))
    episodes = {"policies": {"gig": {"kind": "graph_in_graph", "model": "mock", "memory": True}}}
    config = write_mock_config(
        tmp_path, mock_server, {}, {"api_key_env": "GROUNDPLAN_MODEL_API_KEY"}, episodes=episodes
    ).config
    [kitchen] = generated_kitchens(1, 0)
    kitchen.step_limit = 2
    assert run_episodes([kitchen], config=config, policy="gig")["sources"] == {"model": 2}
    assert mock_server.requests["mock"][0]["key"] == "Bearer mine"
    assert (tmp_path / "memory.sqlite").exists()


@pytest.mark.slow
def test_many_unended_episodes_are_accepted(client):
    paths = [begin_episode(client) for _ in range(1000)]
    assert {post_episode_step(client, path, 0).status_code for path in paths} == {200}
