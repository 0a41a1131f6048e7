"""Behaviour specific to each policy."""

import json
import math

import pytest

from episodes.policies.support import BACK, FORWARD, GRAB, PolicyAgent
from groundplan.episodes.api import BeginRequest, StepRequest
from groundplan.errors import InvalidRequest, ModelFailed
from groundplan.storage.episode_store import EpisodeKey
from groundplan.vision.frames import Frame
from support.episodes import EPISODE_REQUEST, EPISODE_STEPS
from support.mock_model import HttpReply, build_choice, call_service, write_mock_config

FRAMES = [Frame(b"pixels", "image/png", 1, 1)]
VISION = {"vision": {"model": "eyes"}}


def test_react_prompt_contains_all_previous_turns(mock_server):
    mock_server.set_script("Thought: it is ahead\nAction: walk forward")
    agent = PolicyAgent(mock_server, "react")
    assert agent.run_step().reason == "it is ahead"
    agent.run_step()
    agent.run_step(failed=True)
    turns = (
        f"Observation: You are at door {n}.\nThought: it is ahead\nAction: {FORWARD}\n\n" for n in (0, 1)
    )
    assert (
        "".join(turns) + "Observation: The last action failed.\nYou are at door 1."
        in mock_server.get_prompts()[-1]
    )


def test_react_drops_oldest_turns_at_history_limit(mock_server):
    mock_server.set_script("Action: walk forward")
    agent = PolicyAgent(mock_server, "react", history_chars=120)
    for _ in range(5):
        agent.run_step()
    assert [n for n in range(5) if f"door {n}." in mock_server.get_prompts()[-1]] == [2, 3, 4]
    assert len(json.dumps(agent.policy_state)) < 200


def test_zero_shot_maps_first_step_to_nearest_action_and_records_it(mock_server, encoder):
    mock_server.set_script(
        build_choice("Here is my plan:\nStep 1: Go ahead, forwards\nStep 2: Grab the", "length"),
        "Grab the mug",
    )
    agent = PolicyAgent(mock_server, "zero_shot", encoder=encoder)
    assert [agent.run_step().action, agent.run_step().action] == [FORWARD, GRAB]
    agent.run_step(failed=True)
    assert mock_server.get_prompts()[1] == mock_server.get_prompts()[2]
    assert mock_server.get_prompts()[1].endswith("Task: fetch the cup\nStep 1: walk forward\nStep 2:")


def test_zero_shot_falls_back_below_similarity_threshold(mock_server, encoder):
    mock_server.set_script("The quarterly tax rate is unchanged.")
    assert PolicyAgent(mock_server, "zero_shot", encoder=encoder).run_step().source == "planner"


def reply_with_likelihoods(request):
    probabilities = {FORWARD: 0.1, BACK: 0.3, GRAB: 0.6}
    return HttpReply(
        200, json.dumps({"likelihoods": [math.log(probabilities[a]) for a in request["continuations"]]})
    )


@pytest.mark.parametrize(
    ("feasibility", "best"),
    [
        ({}, BACK),  # The most likely action is inapplicable.
        ({GRAB: 0.6}, GRAB),
        ({GRAB: 0.4}, BACK),
        ({BACK: 0.3}, FORWARD),
        ({BACK: 0, FORWARD: 0}, GRAB),
    ],
)
def test_saycan_maximizes_likelihood_times_feasibility(mock_server, feasibility, best):
    mock_server.set_script(reply_with_likelihoods)
    assert PolicyAgent(mock_server, "saycan").run_step(feasibility=feasibility)[:2] == (best, "model")


def test_saycan_rejects_all_zero_feasibility(mock_server):
    mock_server.set_script(reply_with_likelihoods)
    with pytest.raises(InvalidRequest, match="feasibility"):
        PolicyAgent(mock_server, "saycan").run_step(feasibility={FORWARD: 0, BACK: 0, GRAB: 0})


def test_saycan_falls_back_if_model_lacks_likelihoods(mock_server):
    mock_server.set_script("walk back")
    decision = PolicyAgent(mock_server, "saycan").run_step()
    assert decision.source == "planner"
    assert "cannot give likelihoods" in decision.reason


def test_saycan_fallback_excludes_infeasible_actions(mock_server, tmp_path):
    mock_server.set_script(HttpReply(500))
    request = {
        "step": 0,
        "observation": EPISODE_STEPS[0][0],
        "valid_actions": ["go to desk 1", "go to shelf 1"],
    }
    settings = write_mock_config(
        tmp_path,
        mock_server,
        {},
        {"retries": 0},
        episodes={"policies": {"it": {"kind": "saycan", "model": "mock"}}},
    )

    async def check_fallback_actions(service):
        for infeasible_action in request["valid_actions"]:
            key = EpisodeKey(
                "me",
                (await service.episodes.begin_episode("me", BeginRequest(**EPISODE_REQUEST, policy="it"))).id,
            )
            answer = await service.episodes.step_episode(
                key, StepRequest(**request, feasibility={infeasible_action: 0})
            )
            assert (answer.source, answer.action != infeasible_action) == ("planner", True)

    call_service(settings, check_fallback_actions)


def test_inner_monologue_prompt_contains_outcomes_and_scene(mock_server):
    mock_server.set_script("Action: walk forward")
    agent = PolicyAgent(mock_server, "inner_monologue")
    for outcome in ({}, {}, {"failed": True}, {"stuck": True}):
        agent.run_step(**outcome)
    told = "".join(f"Action: {FORWARD}\nSuccess: {word}\n" for word in ("yes", "no", "no"))
    assert f"{told}Scene:\nAT(robot, door1)\n" in mock_server.get_prompts()[-1]


@pytest.mark.parametrize(
    ("seen", "outcome", "told", "looks"),
    [
        ("<answer>no</answer>", {}, "no", 1),
        ("<answer>yes</answer>", {"stuck": True}, "yes", 1),
        ("<answer>yes</answer>", {"failed": True}, "no", 0),
        (HttpReply(500), {"stuck": True}, "no", 1),
    ],
)
def test_success_is_detected_from_frames_unless_failure_is_reported(mock_server, seen, outcome, told, looks):
    mock_server.set_script("Action: walk forward")
    mock_server.set_script(seen, model="eyes")
    agent = PolicyAgent(mock_server, "inner_monologue", config=VISION)
    agent.run_step(frames=FRAMES)
    assert agent.run_step(frames=FRAMES, **outcome).source == "model"
    assert f"Success: {told}\n" in mock_server.get_prompts()[-1]
    assert [
        f"Is this step done: {FORWARD}" in text["text"] for _, text in mock_server.get_prompts("eyes")
    ] == [True] * looks


def test_success_detector_failure_raises_without_fallback(mock_server):
    mock_server.set_script("Action: walk forward")
    mock_server.set_script(HttpReply(500), model="eyes")
    agent = PolicyAgent(mock_server, "inner_monologue", config=VISION, fallback=False)
    agent.run_step()
    with pytest.raises(ModelFailed, match="eyes"):
        agent.run_step(frames=FRAMES)


def test_palm_e_selects_action_from_frames_and_goal(mock_server):
    mock_server.set_script("<reason>it is in reach</reason><answer>Pick up the cup</answer>", model="eyes")
    decision = PolicyAgent(mock_server, "palm_e", config=VISION, memory=True, recalls=["duck"]).run_step(
        frames=FRAMES
    )
    assert (decision.action, decision.source, decision.reason) == (GRAB, "model", "it is in reach")
    [(image, text)] = mock_server.get_prompts("eyes")
    assert image == FRAMES[0].to_message_part()
    assert all(
        part in text["text"]
        for part in ("Task: fetch the cup", "duck", " | ".join(sorted([FORWARD, BACK, GRAB])))
    )


@pytest.mark.parametrize(("fallback", "taken"), [(True, (FORWARD, "planner")), (False, (GRAB, "model"))])
def test_palm_e_invalid_choice_falls_back_or_is_mapped(mock_server, encoder, fallback, taken):
    mock_server.set_script("<answer>grab the mug</answer>", model="eyes")
    agent = PolicyAgent(mock_server, "palm_e", config=VISION, encoder=encoder, fallback=fallback)
    assert agent.run_step(frames=FRAMES)[:2] == taken


def test_palm_e_rejects_step_without_frames(mock_server):
    mock_server.set_script("unused", model="eyes")
    with pytest.raises(InvalidRequest, match=r"^frames: "):
        PolicyAgent(mock_server, "palm_e", config=VISION).run_step()
