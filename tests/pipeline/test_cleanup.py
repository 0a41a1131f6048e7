"""The `cleanup` option of a model step."""

import pytest

from groundplan import api
from groundplan.errors import InvalidRequest
from support import build_virtualhome_request, format_without_ids
from support.mock_model import call_service, write_mock_config
from support.prompts import SUBGOAL_PROMPT

STEP = {"model": "mock", "prompt": "terse", "cleanup": True}
APPLE_GOAL = "INSIDE(food_apple, freezer)"
APPLE_PLAN = "walk a grab a walk b open b putin a b"
APPLE_SUBGOALS = "holds_rh me a open b inside a b"


@pytest.fixture
def request_answer(mock_server, tmp_path):
    def send_request(module, goal, reply):
        mock_server.set_script(reply)
        settings = write_mock_config(tmp_path, mock_server, {f"virtualhome/{module}": [STEP, "planner"]})
        request = api.ActionsRequest.from_fields(build_virtualhome_request(goals=[goal]))
        return call_service(settings, lambda service: getattr(service, api.SERVICE_METHODS[module])(request))

    return send_request


def test_plan_closes_what_model_left_open(request_answer):
    response = request_answer("actions", APPLE_GOAL, APPLE_PLAN)
    assert (response.source, response.side_effects) == ("repair", [])
    assert format_without_ids(response.plan[-2:]) == "PUTIN(food_apple, freezer) CLOSE(freezer)"


def test_subgoals_close_what_model_left_open(request_answer):
    response = request_answer("subgoals", APPLE_GOAL, APPLE_SUBGOALS)
    assert (response.source, format_without_ids(response.subgoals[-1:])) == ("repair", "CLOSED(freezer)")


def test_satisfied_goal_gets_no_subgoals(request_answer):
    assert request_answer("subgoals", "CLOSED(freezer)", "close me a").subgoals == []


@pytest.mark.parametrize(
    ("module", "reply", "expected_source"),
    [
        ("actions", f"{APPLE_PLAN} close b", "model"),
        ("subgoals", f"{APPLE_SUBGOALS} closed b", "model"),
        ("actions", "grab a", "planner"),
    ],
)
def test_clean_or_rejected_answer_is_not_changed(module, reply, expected_source, request_answer):
    assert request_answer(module, APPLE_GOAL, reply).source == expected_source


def test_answer_to_benchmark_prompt_is_not_cleaned(mock_server, tmp_path):
    mock_server.set_script("close me a")
    settings = write_mock_config(tmp_path, mock_server, {"virtualhome/subgoals": [STEP]})
    response = call_service(settings, lambda service: service.answer_prompt(SUBGOAL_PROMPT))
    assert response.source == "model"
    assert "cleanup" not in [entry.stage for entry in response.trace]


@pytest.mark.parametrize(
    ("routes", "cause"),
    [
        ({"virtualhome/goals": [STEP]}, "for actions and subgoals only"),
        ({"virtualhome/actions": {"rules": False, "steps": [STEP]}}, "requires `rules: true`"),
        ({"pddl/actions": [{"model": "mock", "cleanup": True}]}, "has no cleanup"),
    ],
)
def test_unsupported_route_rejects_cleanup(routes, cause, mock_server, tmp_path):
    mock_server.set_script("")
    with pytest.raises(InvalidRequest, match=cause):
        call_service(write_mock_config(tmp_path, mock_server, routes), None)
