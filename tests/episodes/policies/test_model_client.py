"""Behaviour shared by all model policies."""

import json
import sys

import pytest
from pydantic import ValidationError

from episodes.policies.support import BACK, FORWARD, GRAB, CorridorBelief, PolicyAgent, RulelessBelief
from groundplan.config.policies import ModelPolicyConfig
from groundplan.errors import InvalidRequest, ModelFailed, Unavailable
from support.mock_model import HANG, HttpReply, build_choice

REPLIES_BY_KIND = {
    "graph_in_graph": "Action: walk back",
    "react": "Action: walk back",
    "zero_shot": "walk back",
    "saycan": HttpReply(200, json.dumps({"likelihoods": [-2, -1]})),
    "inner_monologue": "Action: walk back",
    "code_as_policies": "act('walk back')",
}
parametrize_policy_kind = pytest.mark.parametrize("kind", REPLIES_BY_KIND)


@parametrize_policy_kind
def test_planner_fallback_ends_when_model_recovers(mock_server, kind):
    mock_server.set_script(HttpReply(500), REPLIES_BY_KIND[kind])
    agent = PolicyAgent(mock_server, kind)
    first = agent.run_step()
    assert (first.action, first.source, agent.get_stage_outcomes("fallback")) == (
        FORWARD,
        "planner",
        ["down"],
    )
    assert "'mock'" in first.reason
    assert agent.run_step()[:2] == (BACK, "model")


@parametrize_policy_kind
def test_model_failure_raises_without_fallback(mock_server, kind):
    mock_server.set_script(HttpReply(500))
    with pytest.raises(ModelFailed):
        PolicyAgent(mock_server, kind, fallback=False).run_step()


@parametrize_policy_kind
def test_next_model_in_chain_precedes_planner_fallback(mock_server, kind):
    mock_server.set_script(HttpReply(500))
    mock_server.set_script(REPLIES_BY_KIND[kind], model="spare")
    assert PolicyAgent(mock_server, kind, model=["mock", "spare"]).run_step()[:2] == (BACK, "model")


@parametrize_policy_kind
@pytest.mark.parametrize("memory", [True, False])
def test_prompt_includes_memory_only_if_enabled(mock_server, kind, memory):
    mock_server.set_script(REPLIES_BY_KIND[kind])
    PolicyAgent(mock_server, kind, memory=memory, recalls=["open the $door", "go in"]).run_step()
    assert ("open the $door\ngo in\n" in mock_server.get_prompts()[0]) == memory


@parametrize_policy_kind
def test_policy_state_of_other_type_is_ignored(mock_server, kind):
    mock_server.set_script(REPLIES_BY_KIND[kind])
    agent = PolicyAgent(mock_server, kind)
    agent.policy_state = {"type": "Other", "turns": 3}
    assert agent.run_step().action == BACK


def test_model_timeout_leaves_time_for_planner(mock_server):
    mock_server.set_script(HANG)
    agent = PolicyAgent(mock_server, "react")
    assert agent.run_step(seconds=0.3).source == "planner"
    assert agent.get_stage_outcomes("fallback") == ["timed_out"]


@pytest.mark.parametrize(
    "reply",
    [
        "walk back",
        "1. Walk back\n2. Walk forward",
        "I should return.\n\nWalk back.",
        "Thought: no luck.\n**Action:** `Walk back`",
        "Thought 2: no luck. Action 2: walk back",
        "Action:\n2. walk back",
        "Action: walk back\r\nObservation: a wall\r\nAction: walk forward",
        "<think>Action: walk forward</think>Action: walk back",
        build_choice("Action: walk back\nObservation: a wa", "length"),
    ],
)
def test_action_is_parsed_from_common_reply_formats(mock_server, reply):
    mock_server.set_script(reply)
    assert PolicyAgent(mock_server, "react").run_step()[:2] == (BACK, "model")


@pytest.mark.parametrize(
    "reply", ["Action: do not walk back", "Action:", "?", build_choice("Action: walk back", "length")]
)
def test_unparsable_reply_triggers_planner_fallback(mock_server, reply):
    mock_server.set_script(reply)
    agent = PolicyAgent(mock_server, "react")
    assert (agent.run_step().source, agent.get_stage_outcomes("fallback")) == ("planner", ["unreadable"])


@pytest.mark.parametrize("kind", ["react", "inner_monologue", "code_as_policies"])
def test_unparsable_reply_maps_to_nearest_action_without_fallback(mock_server, encoder, kind):
    mock_server.set_script("grab the mug")
    agent = PolicyAgent(mock_server, kind, encoder=encoder, fallback=False)
    assert (*agent.run_step()[:2], agent.get_stage_outcomes("reading")) == (GRAB, "model", ["mapped"])


def test_action_mapping_error_names_missing_download(mock_server):
    mock_server.set_script("grab the mug")
    with pytest.raises(Unavailable, match="groundplan fetch"):
        PolicyAgent(mock_server, "zero_shot", fallback=False).run_step()


@pytest.mark.parametrize("directory", ["policies", "corridor"])
def test_user_template_overrides_default_and_values_are_not_expanded(mock_server, tmp_path, directory):
    (tmp_path / directory).mkdir()
    (tmp_path / directory / "react.txt").write_text("$$ $goal | $scene\r\n", "utf-8-sig")
    mock_server.set_script("walk back")
    agent = PolicyAgent(mock_server, "react", config={"templates": tmp_path})
    agent.belief = CorridorBelief("pay $scene {0}")
    agent.run_step()
    assert mock_server.get_prompts() == ["$ pay $scene {0} | AT(robot, door0)"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"kind": "react"}, "react needs a model"),
        ({"kind": "palm_e", "model": "m"}, "model is not for palm_e"),
        ({"kind": "saycan", "model": "m", "temperature": 1}, "temperature is not for saycan"),
        ({"kind": "react", "model": "m", "depth": 1}, "only for code_as_policies"),
    ],
)
def test_inapplicable_policy_option_is_rejected(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        ModelPolicyConfig.model_validate(settings)


@pytest.mark.parametrize(
    ("kind", "complaint"), [("palm_e", "`vision` section"), ("code_as_policies", r"groundplan\[sandbox\]")]
)
def test_missing_policy_dependency_is_reported_at_startup(mock_server, monkeypatch, kind, complaint):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    mock_server.set_script("unused")
    with pytest.raises(InvalidRequest, match=rf"episodes\.policies\.it: .*{complaint}"):
        PolicyAgent(mock_server, kind).run_step()


@parametrize_policy_kind
def test_step_without_valid_actions_is_rejected(mock_server, kind):
    mock_server.set_script(REPLIES_BY_KIND[kind])
    with pytest.raises(InvalidRequest, match=r"^valid_actions: "):
        PolicyAgent(mock_server, kind).run_step(valid=())


def test_model_error_is_raised_if_planner_fallback_fails(mock_server):
    mock_server.set_script(HttpReply(500))
    agent = PolicyAgent(mock_server, "react")
    agent.belief = RulelessBelief()
    with pytest.raises(ModelFailed, match=r"status 500.*no rules"):
        agent.run_step()


def test_observation_replaces_scene_without_facts(mock_server):
    mock_server.set_script("walk back")
    agent = PolicyAgent(mock_server, "inner_monologue")
    agent.belief = RulelessBelief()
    agent.run_step()
    assert "Scene:\nYou are at door 0.\n" in mock_server.get_prompts()[0]


def test_large_action_list_is_truncated_in_prompt_but_still_matched(mock_server, encoder):
    mock_server.set_script("Action: please open locker 9876")
    valid = [f"open locker {number}" for number in range(10_000)]
    assert (
        PolicyAgent(mock_server, "react", encoder=encoder, fallback=False).run_step(valid=valid).action
        == valid[9876]
    )
    assert len(mock_server.get_prompts()[0]) < 25_000
