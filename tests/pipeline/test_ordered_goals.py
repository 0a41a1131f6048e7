"""`ordered_goals` in model prompts, model answers and votes."""

import json

import pytest

from groundplan import api
from groundplan.errors import ModelFailed, Unsure
from support import build_virtualhome_request, format_without_ids, get_object_name
from support.mock_model import call_service, write_mock_config

TOASTER, FREEZER = get_object_name("toaster"), get_object_name("freezer")
STAGES = [[f"ON({TOASTER})"], [f"OPEN({FREEZER})"]]
ORDERED_PLAN = [f"WALK({TOASTER})", f"SWITCHON({TOASTER})", f"WALK({FREEZER})", f"OPEN({FREEZER})"]
INSTRUCTION = "Turn on the toaster before you open the fridge"


@pytest.fixture
def call_endpoint(mock_server, tmp_path):
    def send_request(endpoint, step, **fields):
        route = "actions" if endpoint == "actions" else "goals"
        settings = write_mock_config(
            tmp_path, mock_server, {f"virtualhome/{route}": [{"model": "mock", **step}]}
        )
        request = api.REQUEST_MODELS[endpoint].from_fields(build_virtualhome_request(**fields))
        return call_service(
            settings, lambda service: getattr(service, api.SERVICE_METHODS[endpoint])(request)
        )

    return send_request


def get_last_prompt(mock_server):
    return mock_server.requests["mock"][-1]["messages"][0]["content"]


@pytest.mark.parametrize("style", ["auto", "official", "compact", "terse"])
def test_every_prompt_style_shows_stages_and_their_objects(mock_server, call_endpoint, style):
    mock_server.set_script(json.dumps({"plan": ORDERED_PLAN}))
    response = call_endpoint("actions", {"prompt": style}, ordered_goals=STAGES)
    assert (response.source, response.verdict.status) == ("model", "verified")
    assert f"Stage 1: ON({TOASTER})\nStage 2: OPEN({FREEZER})" in get_last_prompt(mock_server)
    assert f"CLOSED({FREEZER})" in get_last_prompt(mock_server)


def test_route_skips_terse_step_for_ordered_goals(mock_server, tmp_path):
    routes = {"virtualhome/actions": [{"model": "mock", "prompt": "terse"}, "planner"]}
    request = api.ActionsRequest.from_fields(build_virtualhome_request(ordered_goals=STAGES))
    mock_server.set_script("walk a")
    settings = write_mock_config(tmp_path, mock_server, routes)
    response = call_service(settings, lambda service: service.find_actions(request))
    assert (response.source, response.plan, mock_server.get_prompts()) == ("planner", ORDERED_PLAN, [])


def test_model_plan_that_achieves_stage_early_is_repaired(mock_server, call_endpoint):
    mock_server.set_script(json.dumps({"plan": ORDERED_PLAN[2:] + ORDERED_PLAN[:2]}))
    response = call_endpoint("actions", {"repair": True}, ordered_goals=STAGES)
    assert (response.source, response.plan) == ("repair", ORDERED_PLAN)


def test_model_states_order_and_plan_follows_it(mock_server, call_endpoint):
    mock_server.set_script(json.dumps({"ordered_goals": [["ON(toaster)"], ["OPEN(freezer)"]]}))
    response = call_endpoint("plan", {}, instruction=INSTRUCTION)
    assert "ordered_goals" in get_last_prompt(mock_server)
    assert (response.goals, response.ordered_goals, response.plan) == ([], STAGES, ORDERED_PLAN)


def test_prompt_for_unordered_instruction_omits_order(mock_server, call_endpoint):
    mock_server.set_script(json.dumps({"goals": ["ON(toaster)"]}))
    response = call_endpoint("goals", {}, instruction="Turn on the toaster")
    assert "ordered_goals" not in json.dumps(mock_server.requests["mock"][-1])
    assert (format_without_ids(response.goals), response.ordered_goals) == ("ON(toaster)", [])


def test_malformed_order_is_not_dropped(mock_server, call_endpoint):
    mock_server.set_script(json.dumps({"goals": ["ON(toaster)"], "ordered_goals": {"1": "OPEN(freezer)"}}))
    with pytest.raises(ModelFailed, match="ordered_goals must be a list"):
        call_endpoint("goals", {}, instruction=INSTRUCTION)


def test_vote_selects_majority_order_or_refuses(mock_server, call_endpoint):
    forward, backward = (json.dumps({"ordered_goals": stages}) for stages in (STAGES, STAGES[::-1]))
    mock_server.set_script(backward, forward, forward)
    assert call_endpoint("goals", {"vote": {"samples": 3}}, instruction=INSTRUCTION).ordered_goals == STAGES
    mock_server.set_script(backward, forward, json.dumps({"goals": ["ON(toaster)"]}))
    with pytest.raises(Unsure, match="disagree on the order"):
        call_endpoint("goals", {"vote": {"samples": 3}}, instruction=INSTRUCTION)
