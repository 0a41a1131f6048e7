"""Policies with `prompt: terse`, in a Robotouille kitchen."""

import json

import pytest
import yaml

from groundplan import Client, GroundplanError
from support.mock_model import HttpReply
from worlds.robotouille.support import build_robotouille_kitchen

GOAL = "dish: bread cheese bread"
SCENE = "hold/nothing @table/bread spot/cheese table table/bread"


@pytest.fixture
def open_client(mock_server, tmp_path):
    def create_client(kind):
        policies = {"terse": {"kind": kind, "model": "mock", "prompt": "terse"}}
        models = {"mock": {"url": mock_server.url, "model": "mock"}}
        config = tmp_path / "config.yaml"
        config.write_text(
            yaml.safe_dump({"version": 1, "models": models, "episodes": {"policies": policies}})
        )
        return Client(settings={"config": config, "offline": True})

    return create_client


def play_steps(client, count):
    kitchen = build_robotouille_kitchen(
        "Prepare a cheese sandwich on a table", table1="bread1", table2="bread2", sink1="cheese1", table3=""
    )
    actions = []
    with client.episode("robotouille", kitchen.goal, policy="terse") as episode:
        for _ in range(count):
            actions.append(episode.step(kitchen.observation, kitchen.valid_actions))
            assert episode.last.source == "model"
            kitchen.step(actions[-1])
    return actions


@pytest.mark.parametrize(
    ("kind", "first_prompt", "second_prefix"),
    [
        (
            "graph_in_graph",
            f"graph {GOAL} {SCENE} take >hold/bread >@table wait",
            "graph did:spot/cheese dish:",
        ),
        ("react", f"react {GOAL} {SCENE} take wait", "react was:hold/nothing was:@table/bread"),
        ("inner_monologue", f"monologue {GOAL} {SCENE} take wait", "monologue did:spot/cheese dish:"),
        ("zero_shot", f"plan {GOAL}", f"plan {GOAL} did:spot/cheese"),
    ],
)
def test_names_in_replies_select_valid_actions(open_client, mock_server, kind, first_prompt, second_prefix):
    mock_server.set_script("spot/cheese", "take")
    with open_client(kind) as client:
        actions = play_steps(client, 2)
    assert actions == ["Move robot1 from table1 to sink1", "Pick up cheese1 from sink1 using robot1"]
    first, second = mock_server.get_prompts()
    assert first == first_prompt
    assert second.startswith(second_prefix)


def test_graph_in_graph_shows_loop_and_tried_action(open_client, mock_server):
    mock_server.set_script("take", "put", "wait")
    with open_client("graph_in_graph") as client:
        play_steps(client, 3)
    prompt = mock_server.get_prompts()[-1]
    assert f"{SCENE} loop did:take did:put take" in prompt
    assert prompt.endswith("tried did:take")


def test_saycan_scores_names(open_client, mock_server):
    def score_names(request):
        return HttpReply(
            200, json.dumps({"likelihoods": [-(n != "table") for n in request["continuations"]]})
        )

    mock_server.set_script(score_names)
    with open_client("saycan") as client:
        assert play_steps(client, 1) == ["Move robot1 from table1 to table3"]


def test_program_acts_by_name(open_client, mock_server):
    mock_server.set_script('act(" spot/cheese "); act(" take "); act(" table/bread ");')
    with open_client("code_as_policies") as client:
        assert play_steps(client, 3)[-1] == "Move robot1 from sink1 to table1"
    assert len(mock_server.get_prompts()) == 1


def test_world_without_notation_is_refused(open_client):
    with open_client("react") as client, pytest.raises(GroundplanError, match="TerseFormatter"):
        client.episode("custom", "get out", policy="terse").step("A door.", ["open the door"])
