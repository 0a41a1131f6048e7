"""The `known_prompts` option of a model step."""

import json

import pytest

from groundplan import api
from groundplan.eai.scoring import benchmark_prompts
from groundplan.errors import InvalidRequest
from groundplan.worlds.behavior.demo import demo_requests
from support.mock_model import call_service, write_mock_config

STEP = {"model": "mock", "prompt": "terse"}
FILTERED_STEP = STEP | {"known_prompts": "./train.jsonl"}


@pytest.fixture
def call_route(mock_server, tmp_path):
    mock_server.set_script("open A")
    return lambda step, call: call_service(
        write_mock_config(tmp_path, mock_server, {"behavior/goals": [step, "interpreter"]}), call
    )


def test_model_is_asked_only_its_training_prompts(call_route, mock_server, tmp_path, wheel, bddl):
    prompt = next(iter(benchmark_prompts("gi", "behavior").values()))
    call_route(STEP, lambda service: service.answer_prompt(prompt))
    messages = mock_server.requests["mock"][0]["messages"]
    (tmp_path / "train.jsonl").write_text(json.dumps({"prompt": messages}) + "\n")
    new_request = api.GoalsRequest.from_fields(demo_requests()["goals"])

    async def send_requests(service):
        return [
            await service.answer_prompt(prompt),
            await service.answer_prompt(prompt, leave_out=True),
            await service.interpret_instruction(new_request),
        ]

    responses = call_route(FILTERED_STEP, send_requests)
    assert [response.source for response in responses] == ["model", "interpreter", "interpreter"]
    assert len(mock_server.get_prompts()) == 2


def test_file_in_other_format_is_rejected(call_route, tmp_path):
    (tmp_path / "train.jsonl").write_text('{"llm_prompt": "text"}')
    with pytest.raises(InvalidRequest, match=r"known_prompts: .*train\.jsonl is not"):
        call_route(FILTERED_STEP, None)
