"""`--model-url` through a real gateway: the model is tried first, and the planner answers when it fails."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from groundplan_benchmarks.harness.servers import serve_gateway
from support import build_virtualhome_request, format_without_ids, get_object_name
from support.mock_model import HANG, TOKENS_PER_CHOICE, HttpReply, build_choice, start_mock_model
from support.prompts import ACTION_PROMPT

TOASTER = get_object_name("toaster")
PLANNER_PLAN = [f"WALK({TOASTER})", f"SWITCHON({TOASTER})"]
MODEL_PLAN = [f"RUN({get_object_name('bed')})", *PLANNER_PLAN]
VALID_ANSWER = json.dumps({"plan": MODEL_PLAN})
_request_counter = count()


@pytest.fixture(scope="module")
def model_and_client(wheel, encoder):
    variables = {"GROUNDPLAN_MODEL_API_KEY": "secret"}
    with (
        start_mock_model() as model,
        serve_gateway("--model-url", model.url, "--model", "mock", variables=variables) as url,
        httpx.Client(base_url=url, timeout=30, trust_env=False) as client,
    ):
        yield model, client


def build_uncached_request(**fields):
    """Return a request that no other test has cached."""
    return build_virtualhome_request(goals=["ON(toaster)"], deadline_s=20 + next(_request_counter)) | fields


def read_metric(client, name, **labels):
    samples = (
        s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples
    )
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_valid_model_plan_is_served_unchanged_and_tokens_are_counted(model_and_client):
    model, client = model_and_client
    model.set_script(VALID_ANSWER)
    before, body = read_metric(client, "groundplan_model_tokens_total"), build_uncached_request()
    reply = client.post("/v1/actions", json=body).json()
    assert (reply["plan"], reply["source"], reply["verdict"]) == (MODEL_PLAN, "model", {"status": "verified"})
    assert [(entry["stage"], entry["outcome"]) for entry in reply["trace"]] == [
        ("model", "ok"),
        ("reading", "ok"),
        ("rules", "verified"),
    ]
    assert client.post("/v1/actions", json=body).json()["cached"]
    assert read_metric(client, "groundplan_model_tokens_total") - before == TOKENS_PER_CHOICE
    assert model.requests["mock"][0]["key"] == "Bearer secret"


def test_benchmark_prompt_is_forwarded_unchanged(model_and_client):
    model, client = model_and_client
    radio, mug = '["radio", "41"]', '["mug", "77"]'
    steps = [f'"{verb}": {radio}' for verb in ("RUN", "PLUGIN", "SWITCHON")]
    answer = "{" + ", ".join(steps + [f'"{verb}": {mug}' for verb in ("RUN", "GRAB", "DRINK", "WASH")]) + "}"
    model.set_script(answer)
    body = {"model": "groundplan", "messages": [{"role": "user", "content": ACTION_PROMPT}]}
    reply = client.post("/v1/chat/completions", json=body).json()
    assert model.get_prompts() == [ACTION_PROMPT]
    assert reply["choices"][0]["message"]["content"] == answer
    assert (reply["groundplan"]["source"], reply["usage"]["total_tokens"]) == (
        "model",
        100 + TOKENS_PER_CHOICE,
    )


@pytest.mark.parametrize(
    ("behaviour", "source", "reason", "is_cached"),
    [
        (json.dumps({"plan": [f"GRAB({TOASTER})", f"SWITCHON({TOASTER})"]}), "repair", "repaired", True),
        ("I would love to help! First, tell me more.", "planner", "unreadable", True),
        (json.dumps({"plan": ["WALK(unicorn.1)"]}), "planner", "unreadable", True),
        (build_choice(VALID_ANSWER, "length"), "planner", "cut_off", False),
        ("", "planner", "empty", False),
        (build_choice(None), "planner", "empty", False),
        (HttpReply(429), "planner", "rate_limited", False),
        (HttpReply(500), "planner", "down", False),
        (HttpReply(200, "<html>"), "planner", "down", False),
        (HttpReply(401), "planner", "refused", False),
        (HANG, "planner", "timed_out", False),
    ],
)
def test_model_failure_falls_back_to_search_and_transient_failure_is_not_cached(
    model_and_client, behaviour, source, reason, is_cached
):
    model, client = model_and_client
    model.set_script(behaviour)
    before, body = read_metric(client, "groundplan_fallbacks_total", reason=reason), build_uncached_request()
    body["deadline_s"] = 2 if behaviour is HANG else body["deadline_s"]
    reply = client.post("/v1/actions", json=body).json()
    assert (reply["plan"], reply["source"]) == (PLANNER_PLAN, source)
    assert read_metric(client, "groundplan_fallbacks_total", reason=reason) == before + 1
    assert model.url not in json.dumps(reply)

    model.set_script(VALID_ANSWER)
    again = client.post("/v1/actions", json=body).json()
    assert (again["cached"], again["source"]) == (is_cached, source if is_cached else "model")


def test_every_module_calls_model_first(model_and_client):
    model, client = model_and_client

    def reply_by_module(model_request):
        prompt = model_request["messages"][0]["content"]
        if "PDDL" in prompt:
            return "(:action toast :parameters (?obj - object) :precondition (off ?obj) :effect (on ?obj))"
        key = "goals" if "instruction" in prompt else "subgoals" if "subgoals" in prompt else "plan"
        return json.dumps({key: MODEL_PLAN if key == "plan" else [f"ON({TOASTER})"]})

    model.set_script(reply_by_module)
    reply = client.post(
        "/v1/plan", json=build_virtualhome_request(instruction="I fancy something crisp and golden")
    ).json()
    assert [stage["source"] for stage in reply["stages"].values()] == ["model"] * 3
    operators = client.post("/v1/transitions", json={"world": "virtualhome", "actions": ["toast"]}).json()
    assert operators["verdict"]["confidence"] == 0.5
    assert (operators["source"], operators["retrieved"], operators["unknown"]) == ("model", [], [])


def test_hung_model_leaves_time_for_all_stages(model_and_client):
    model, client = model_and_client
    model.set_script(HANG)
    reply = client.post(
        "/v1/plan", json=build_virtualhome_request(instruction="Turn on the toaster", deadline_s=4)
    ).json()
    assert format_without_ids(reply["plan"]) == "WALK(toaster) SWITCHON(toaster)"


def test_contradictory_goals_skip_model_call(model_and_client):
    model, client = model_and_client
    model.set_script(VALID_ANSWER)
    assert (
        client.post("/v1/actions", json=build_uncached_request(goals=["ON(toaster)", "OFF(toaster)"])).json()[
            "code"
        ]
        == "no_plan"
    )
    assert not model.requests["mock"]


def test_client_disconnect_cancels_model_call(model_and_client):
    model, client = model_and_client
    model.set_script(HANG)
    model.client_disconnected.clear()
    with pytest.raises(httpx.ReadTimeout):
        client.post("/v1/actions", json=build_uncached_request(), timeout=1)
    assert model.client_disconnected.wait(10)


def test_identical_concurrent_requests_share_one_model_call(model_and_client):
    model, client = model_and_client
    model.set_script(lambda _: time.sleep(1) or VALID_ANSWER)
    body = build_uncached_request()
    with ThreadPoolExecutor(8) as pool:
        plans = list(pool.map(lambda _: client.post("/v1/actions", json=body).json()["plan"], range(8)))
    assert (plans, len(model.requests["mock"])) == ([MODEL_PLAN] * 8, 1)
