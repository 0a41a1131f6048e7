"""BEHAVIOR through the gateway, and through the strategies with a scripted model."""

import json
import re

import pytest

from groundplan import api
from groundplan.config.profiles import load_effective_config
from groundplan.config.settings import Settings
from groundplan.worlds.behavior.demo import demo_requests
from groundplan.worlds.behavior.eai.official_prompts import OfficialPrompts
from groundplan.worlds.registry import WORLDS
from support.mock_model import call_service, write_mock_config
from worlds.behavior.support import ACTION_PROMPT, SUBGOAL_PROMPT, build_behavior_request

GOAL = ["exists(jar, inside(knife_1, jar))"]
PLAN = ["OPEN(jar_2)", "LEFT_GRASP(knife_1)", "LEFT_PLACE_INSIDE(jar_2)"]


def format_benchmark_answer(plan):
    steps = (re.fullmatch(r"(\w+)\((.*)\)", step).groups() for step in plan)
    return json.dumps([{"action": verb, "object": names} for verb, names in steps])


def send_request(tmp_path, mock, module, step, resources=None, **fields):
    """Return the response to a typed request on a route whose only step is the mock model with the options
    `step`.
    """
    settings = write_mock_config(tmp_path, mock, {f"behavior/{module}": [{"model": "mock", **step}]})
    request_type = {"goals": api.GoalsRequest, "transitions": api.TransitionsRequest}.get(
        module, api.ActionsRequest
    )
    body = {"world": "behavior", **fields} if module == "transitions" else build_behavior_request(**fields)
    return call_service(
        settings,
        lambda service: getattr(service, api.SERVICE_METHODS[module])(request_type.from_fields(body)),
        resources,
    )


@pytest.mark.parametrize(("endpoint", "body"), demo_requests().items())
def test_demo_request_succeeds(client, endpoint, body):
    response = client.post(f"/v1/{endpoint}", json=body)
    assert response.status_code == 200, response.text
    assert response.json()["verdict"]["status"] in ("verified", "unchecked")


def test_bddl_problem_is_planned_and_verified_with_embedded_goal(client, bddl):
    body = {"world": "behavior", "scene": bddl.problems["bottling_fruit"]}
    plan = client.post("/v1/actions", json=body).json()["plan"]
    assert client.post("/v1/verify", json=body | {"plan": plan}).json()["verdict"]["status"] == "verified"
    assert client.post("/v1/verify", json=body | {"plan": []}).json()["verdict"]["status"] == "rejected"
    assert len(client.post("/v1/actions", json=body | {"goals": ["open(jar.n.01_1)"]}).json()["plan"]) == 1


@pytest.mark.parametrize("prompt", [ACTION_PROMPT, SUBGOAL_PROMPT], ids=["actions", "subgoals"])
def test_prompt_with_no_break_spaces_and_cr_gives_same_answer(client, prompt):
    def get_answer(content):
        body = {"model": "groundplan", "messages": [{"role": "user", "content": content}]}
        return client.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]

    assert get_answer(prompt.replace(" ", "\xa0").replace("\n", "\r")) == get_answer(prompt)


def test_goals_are_required_without_embedded_goal(client):
    problem = client.post("/v1/actions", json=build_behavior_request()).json()
    assert (problem["code"], problem["field"]) == ("invalid_request", "goals")


def test_large_task_is_planned_in_worker(client):
    names = [f"{kind}_{n}" for kind in ("pen", "basket") for n in range(150)]
    body = build_behavior_request(
        scene={"objects": names}, goals=["forpairs(pen, basket, inside(pen, basket))"]
    )
    assert len(client.post("/v1/actions", json=body).json()["plan"]) == 300


def test_prompt_is_answered_via_chat_completions(client, bddl):
    body = {"model": "groundplan", "messages": [{"role": "user", "content": ACTION_PROMPT}]}
    reply = client.post("/v1/chat/completions", json=body).json()
    assert {"action": "CLOSE", "object": "jar_0"} in json.loads(reply["choices"][0]["message"]["content"])
    assert reply["groundplan"]["verdict"]["status"] == "assumed"


@pytest.mark.parametrize("style", ["rewritten", "compact", "official"])
def test_valid_model_plan_is_served_unchanged_in_every_style(tmp_path, mock_server, resources, style):
    mock_server.set_script(
        json.dumps({"plan": PLAN}) if style == "rewritten" else format_benchmark_answer(PLAN)
    )
    response = send_request(tmp_path, mock_server, "actions", {"prompt": style}, resources, goals=GOAL)
    assert (response.plan, response.source) == (PLAN, "model")
    assert "exists" in mock_server.get_prompts()[0]
    assert "WALK" not in mock_server.get_prompts()[0]


def test_precondition_error_is_sent_as_model_feedback(tmp_path, mock_server):
    mock_server.set_script(json.dumps({"plan": PLAN[1:]}), json.dumps({"plan": PLAN}))
    assert send_request(tmp_path, mock_server, "actions", {"refine": {"rounds": 1}}, goals=GOAL).plan == PLAN
    assert "jar_2 is closed; open it first" in mock_server.get_prompts()[1]


def test_rejected_plan_is_repaired(tmp_path, mock_server):
    mock_server.set_script(format_benchmark_answer(PLAN[1:]))
    response = send_request(tmp_path, mock_server, "actions", {"repair": True}, goals=GOAL)
    assert (response.source, response.verdict.status) == ("repair", "verified")


def test_subgoals_are_parsed_from_list_with_few_shot_prompt(tmp_path, mock_server, resources):
    mock_server.set_script("1. holds_rh(knife.1)\n2. inside(knife.1, jar.2)")
    response = send_request(tmp_path, mock_server, "subgoals", {"examples": 2}, resources, goals=GOAL)
    assert response.subgoals == ["holds_rh(knife_1)", "inside(knife_1, jar_2)"]
    assert mock_server.get_prompts()[0].count("Answer: ") == 2


def test_quantified_goals_are_selected_by_vote(tmp_path, mock_server):
    chosen = "(exists (?j - jar) (open ?j))"
    mock_server.set_script(
        [json.dumps({"goals": goals}) for goals in ([chosen], [chosen, "open(fridge_1)"], [chosen])]
    )
    assert send_request(
        tmp_path, mock_server, "goals", {"vote": {"samples": 3}}, instruction="Open a jar"
    ).goals == [chosen]


def test_transitions_request_uses_official_prompt(tmp_path, mock_server, resources):
    schema = "(:action open :parameters (?obj - object) :precondition (not (open ?obj)) :effect (open ?obj))"
    mock_server.set_script(json.dumps({"output": schema}))
    assert (
        send_request(
            tmp_path, mock_server, "transitions", {"prompt": "official"}, resources, actions=["open"]
        ).source
        == "model"
    )
    assert "(domain igibson)" in mock_server.get_prompts()[0]


def test_gpu_profile_sends_module_specific_prompts(tmp_path, mock_server, resources, wheel, bddl):
    hosted = load_effective_config(Settings(profile="gpu"), WORLDS).config.hosted
    assert [model.gpu for model in hosted if model.name.startswith("behavior-")] == [0.08] * 4
    official_prompts = OfficialPrompts(wheel)
    goals, transitions = (
        next(iter(official_prompts.load_stored_prompts(module).values())) for module in ("gi", "tm")
    )
    prompts = {
        "actions": ACTION_PROMPT,
        "subgoals": SUBGOAL_PROMPT,
        "goals": goals,
        "transitions": transitions,
    }
    for module in prompts:
        mock_server.set_script("I cannot say.", model=f"behavior-{module}")

    async def answer_all(service):
        return [(await service.answer_prompt(prompt)).source for prompt in prompts.values()]

    sources = call_service(Settings(profile="gpu", hosted_url=mock_server.url), answer_all, resources)
    assert sources == ["planner", "planner", "library", "library"]
    sent = {module: mock_server.get_prompts(f"behavior-{module}")[0] for module in prompts}
    assert sent["transitions"] == transitions
    for module, starts in {
        "actions": ["['inside', 'peach_0'", "['exists'", "{'name': 'peach_0'"],
        "subgoals": ["storing_fruit", "{'name': 'peach.0'", "inside(peach.0", "exists(jar_n_01"],
        "goals": ["basket.n.01_1: [", "['onfloor'", '{\n    "Task Name"'],
    }.items():
        parts = sent[module].split("\n---\n")
        assert [part[: len(start)] for part, start in zip(parts, starts, strict=True)] == starts
        assert all(part in prompts[module] for part in parts)
