"""Graph-in-Graph through the episode API of a real server."""

import re
from copy import deepcopy

import pytest
import yaml

from groundplan.client import Client
from groundplan.worlds.robotouille.generating import generated_kitchens
from groundplan_benchmarks.harness.servers import serve_gateway
from support.mock_model import start_mock_model


def reply_with_retrieved_action(request):
    """Return the first retrieved action in the prompt, or `Do nothing` if there is none."""
    match = re.search(r"went on with:\n(.*)", request["messages"][-1]["content"])
    return f"Action: {match[1] if match else 'Do nothing'}"


@pytest.fixture(scope="module")
def policy_server(tmp_path_factory):
    with start_mock_model() as mock:
        mock.set_script(reply_with_retrieved_action)
        policies = {"gig": {"kind": "graph_in_graph", "model": "mock", "memory": True, "fallback": False}}
        config = {
            "version": 1,
            "models": {"mock": {"url": mock.url, "model": "mock"}},
            "episodes": {"policies": policies, "memory": {"folder": "bank"}},
        }
        (path := tmp_path_factory.mktemp("served") / "config.yaml").write_text(yaml.safe_dump(config))
        with serve_gateway("--config", str(path), variables={"GROUNDPLAN_API_KEYS": "ann,bob"}) as url:
            yield url, mock


def run_episode(url, key, task, policy, steps):
    kitchen = deepcopy(task)
    with (
        Client(url, api_key=key) as client,
        client.episode("robotouille", task.goal, policy=policy) as episode,
    ):
        while not kitchen.is_won and episode.steps < steps:
            kitchen.step(episode.step(kitchen.observation, kitchen.valid_actions))
        episode.end(success=kitchen.is_won)
    return kitchen.is_won


def test_successful_episode_is_retrieved_only_for_same_api_key(policy_server):
    url, mock = policy_server
    task = min(generated_kitchens(8, seed=0), key=lambda kitchen: kitchen.step_limit)
    assert run_episode(url, "ann", task, "planner", task.step_limit)
    assert run_episode(url, "ann", task, "gig", task.step_limit)
    mock.set_script(reply_with_retrieved_action)
    assert not run_episode(url, "bob", task, "gig", 6)
    assert not any("went on with" in prompt for prompt in mock.get_prompts())
    assert "you are in a loop" in mock.get_prompts()[-1]


def test_raw_text_observation_is_prompted_and_identifies_states(policy_server):
    url, mock = policy_server
    with Client(url, api_key="ann") as client, client.episode("custom", "get out", policy="gig") as episode:
        for location in ("hall", "attic", "cellar", "attic"):
            episode.step(f"You are in the {location}.", ["Do nothing", "Climb"])
            assert f"You are in the {location}." in mock.get_prompts()[-1]
    assert ["in a loop" in prompt for prompt in mock.get_prompts()[-4:]] == [False, False, False, True]
