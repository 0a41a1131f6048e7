"""The defaults for remote models suit reasoning models, and every failure is visible."""

import asyncio
import json
import logging
from contextlib import aclosing

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from groundplan import api
from groundplan.config.policies import ModelPolicyConfig
from groundplan.config.schema import HostedEndpoint, ModelStep, RemoteModel
from groundplan.config.settings import Settings
from groundplan.config.vision import VisionConfig
from groundplan.models.defaults import REASONING_MAX_TOKENS, build_query_template
from groundplan.models.endpoint import Endpoint
from groundplan.models.prompt_truncation import is_count_too_low
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.loopback import find_free_port
from groundplan_cli.main import app
from groundplan_gateway.app import create_app
from support import build_virtualhome_request, get_object_name
from support.mock_model import HttpReply, build_choice, call_service, write_mock_config
from support.prompts import ACTION_PROMPT

TOASTER = get_object_name("toaster")
VALID_ANSWER = json.dumps({"plan": [f"WALK({TOASTER})", f"SWITCHON({TOASTER})"]})
REQUEST = api.ActionsRequest(**build_virtualhome_request(goals=["ON(toaster)"]))


def build_reply(choice, **usage):
    return HttpReply(200, json.dumps({"choices": [choice], "usage": usage}))


def simulate_reasoning(answer, default_limit=65_536):
    """Return a script entry that thinks for 20,000 tokens, and loops at temperature 0."""

    def reply(request):
        limit = request.get("max_tokens", request.get("max_completion_tokens", default_limit))
        if limit <= 20_000 or request.get("temperature") == 0:
            return build_reply(build_choice("", "length"), completion_tokens=limit)
        return answer

    return reply


def find_actions(settings, count=1):
    async def send_requests(service):
        return [await service.find_actions(REQUEST) for _ in range(count)]

    return call_service(settings, send_requests)


def get_sent_options(mock_server, remote, template):
    async def send_query():
        async with aclosing(Endpoint("mock", remote)) as endpoint:
            await endpoint.create_completion(template, Deadline.from_timeout(30))

    mock_server.set_script("Hi")
    asyncio.run(send_query())
    (request,) = mock_server.requests["mock"]
    return {name: request[name] for name in ("temperature", "max_tokens") if name in request}


@pytest.mark.parametrize(
    ("section", "fields", "hosted_limit"),
    [(ModelStep, {}, 2048), (ModelPolicyConfig, {"kind": "react"}, 2048), (VisionConfig, {}, 1024)],
)
def test_remote_model_receives_only_configured_options(mock_server, section, fields, hosted_limit):
    remote = RemoteModel(url=mock_server.url, model="mock")
    hosted = HostedEndpoint(url=mock_server.url, model="mock", deployment="mock")
    options = {"temperature": 0, "max_tokens": hosted_limit}
    unset, configured = (build_query_template(section(model="mock", **fields | x)) for x in ({}, options))
    assert get_sent_options(mock_server, remote, unset) == {}
    assert get_sent_options(mock_server, remote, configured) == options
    assert get_sent_options(mock_server, hosted, unset) == options


def test_reasoning_model_proposes_and_evaluates(mock_server, tmp_path):
    mock_server.set_script(simulate_reasoning(VALID_ANSWER))
    mock_server.set_script(simulate_reasoning("CORRECT"), model="critic")
    routes = {"virtualhome/actions": [{"model": "mock", "refine": {"evaluator": "critic"}}, "planner"]}
    (response,) = find_actions(write_mock_config(tmp_path, mock_server, routes))
    assert response.source == "model"
    assert [entry.outcome for entry in response.trace if entry.stage == "model"] == ["ok", "ok"]


@pytest.mark.parametrize(
    "script_entry",
    [
        simulate_reasoning(VALID_ANSWER, default_limit=4096),
        lambda request: VALID_ANSWER if "max_tokens" in request else HttpReply(400, "max_tokens: required"),
    ],
)
def test_explicit_limit_is_sent_if_server_needs_one(mock_server, script_entry):
    mock_server.set_script(script_entry)
    responses = find_actions(Settings(model_url=mock_server.url, model="mock"), count=2)
    assert [response.source for response in responses] == ["model", "model"]
    limits = [request.get("max_tokens") for request in mock_server.requests["mock"]]
    assert limits == [None, REASONING_MAX_TOKENS, REASONING_MAX_TOKENS]


@pytest.mark.parametrize(
    ("has_model", "options", "expected_s"), [(False, {}, 60), (True, {}, 300), (True, {"deadline_s": 60}, 60)]
)
def test_default_deadline_allows_for_remote_model(mock_server, monkeypatch, has_model, options, expected_s):
    model_options = {"model_url": mock_server.url, "model": "mock"} if has_model else {}
    for name, value in (
        Settings(**model_options, **options).to_environment().items()
    ):  # As a worker gets them.
        monkeypatch.setenv(name, value)

    async def get_remaining_s(service):
        return service.create_context(None).deadline.remaining_s

    assert call_service(Settings(), get_remaining_s) == pytest.approx(expected_s, abs=5)


@pytest.mark.parametrize(
    ("prompt_tokens", "expected"),
    [(0, False), (100, False), (1500, True), (2050, True), (4300, False)],
)
def test_prompt_truncation_is_detected_from_usage(prompt_tokens, expected):
    messages = [{"role": "user", "content": "The cup is on the table. " * 600}]  # 4,200 tokens
    assert is_count_too_low(messages, prompt_tokens) == expected


def test_context_overflow_of_llama_cpp_is_named(mock_server):
    mock_server.set_script(HttpReply(400, '{"error": {"code": 400, "type": "exceed_context_size_error"}}'))
    settings = Settings(model_url=mock_server.url, model="mock")
    response = call_service(settings, lambda service: service.answer_prompt(ACTION_PROMPT))
    assert response.trace[0].outcome == "refused"
    assert "exceeds its context length" in response.trace[0].detail


@pytest.mark.parametrize(("padded_tokens", "outcome"), [(4096, "prompt_truncated"), (4105, "ok")])
def test_count_at_context_boundary_is_checked_with_longer_prompt(mock_server, padded_tokens, outcome):
    choice = build_choice('{"WALK": ["radio", "41"]}')
    mock_server.set_script(*(build_reply(choice, prompt_tokens=count) for count in (4096, padded_tokens)))
    settings = Settings(model_url=mock_server.url, model="mock")
    response = call_service(settings, lambda service: service.answer_prompt(ACTION_PROMPT))
    assert response.trace[0].outcome == outcome


@pytest.mark.parametrize(
    ("script_entry", "reason"),
    [(build_choice("", "length"), "cut_off"), ("Private text", "unreadable"), (HttpReply(401), "refused")],
)
def test_repeated_fallback_is_logged_once_with_cause(mock_server, caplog, script_entry, reason):
    mock_server.set_script(script_entry)
    with caplog.at_level(logging.WARNING):
        find_actions(Settings(model_url=mock_server.url, model="mock"), count=5)
    (message,) = [message for message in caplog.messages if "fallback" in message]
    assert f"reason={reason}" in message
    assert len(caplog.messages) <= 3
    assert "Private" not in caplog.text


@pytest.mark.parametrize(
    ("script_entry", "step", "exit_code", "expected"),
    [
        (simulate_reasoning("OK"), {}, 0, "mock answers"),
        (simulate_reasoning("OK"), {"max_tokens": 2048}, 1, "max_tokens=2048"),
        ("", {}, 1, "empty answer"),
        (build_reply(build_choice("OK"), prompt_tokens=4096), {}, 1, "truncated prompt"),
    ],
)
def test_doctor_fails_unusable_model(mock_server, tmp_path, script_entry, step, exit_code, expected):
    mock_server.set_script(script_entry)
    settings = write_mock_config(tmp_path, mock_server, {"virtualhome/actions": [{"model": "mock", **step}]})
    result = CliRunner().invoke(app, ["doctor", "--config", str(settings.config)])
    assert (result.exit_code, expected in result.stdout) == (exit_code, True)


@pytest.mark.parametrize(
    ("health", "is_up"),
    [
        (HttpReply(200, '{"replicas": {"smol": 1}}'), True),
        (HttpReply(503, '{"replicas": {"smol": 1, "other": 0}}'), True),
        (HttpReply(503, '{"replicas": {"smol": 0}}'), False),
        (HttpReply(404, "Path '/health' not found"), False),
        (None, False),
    ],
)
def test_readiness_and_metrics_report_hosted_model(mock_server, health, is_up):
    mock_server.get_replies["/health"] = health
    url = mock_server.url if health else f"http://127.0.0.1:{find_free_port()}/v1"
    with TestClient(create_app(Settings(profile="cpu", hosted_url=url, offline=True))) as client:
        response, metrics = client.get("/readyz"), client.get("/metrics").text
    assert response.status_code == 200
    assert [response.json()[name] for name in ("status", "models", "degraded_routes")] == (
        ["ready", {"smol": "up"}, []] if is_up else ["degraded", {"smol": "down"}, ["virtualhome/actions"]]
    )
    assert f'groundplan_model_up{{model="smol"}} {is_up:.1f}' in metrics


def test_answers_file_records_fallback_source(mock_server, tmp_path):
    mock_server.set_script("I cannot help")
    (prompts := tmp_path / "in.json").write_text(
        json.dumps([{"identifier": "1", "llm_prompt": ACTION_PROMPT}])
    )
    options = ["-o", str(tmp_path / "out.json"), "--model-url", mock_server.url, "--model", "mock"]
    assert CliRunner().invoke(app, ["answer", str(prompts), *options]).exit_code == 0
    assert [row["source"] for row in json.loads((tmp_path / "out.json").read_text())] == ["planner"]
