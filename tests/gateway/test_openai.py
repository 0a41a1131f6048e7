import json

import openai
import pytest

from support.prompts import ACTION_PROMPT, SUBGOAL_PROMPT, TRANSITION_PROMPT


@pytest.fixture
def openai_client(gateway):
    with openai.OpenAI(base_url=f"{gateway}/v1", api_key="unused", max_retries=0) as api:
        yield api


def create_completion(api, content, model="groundplan", **options):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": content}]
    return api.chat.completions.create(model=model, messages=messages, **options)


def test_model_is_listed(openai_client):
    assert [model.id for model in openai_client.models.list()] == [
        openai_client.models.retrieve("groundplan").id
    ]


def test_completion_includes_verdict(openai_client):
    completion = create_completion(openai_client, ACTION_PROMPT, temperature=0, max_tokens=2048)
    assert completion.choices[0].message.content.startswith('{"WALK": ["radio", "41"]')
    assert completion.choices[0].finish_reason == "stop"
    assert (completion.groundplan["verdict"]["status"], completion.groundplan["source"]) == (
        "assumed",
        "planner",
    )


def test_stream_matches_non_streamed_completion(openai_client):
    chunks = list(
        create_completion(openai_client, SUBGOAL_PROMPT, stream=True, stream_options={"include_usage": True})
    )
    streamed = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
    assert streamed == create_completion(openai_client, SUBGOAL_PROMPT).choices[0].message.content
    assert chunks[-2].choices[0].finish_reason == "stop"
    assert chunks[-1].usage is not None


def test_content_parts_and_multiple_choices_are_supported(openai_client):
    completion = create_completion(openai_client, [{"type": "text", "text": TRANSITION_PROMPT}], n=2)
    outputs = [json.loads(choice.message.content)["output"] for choice in completion.choices]
    assert [output.split("\n")[0] for output in outputs] == ["(:action plug_in"] * 2
    assert completion.groundplan["verdict"] == {"status": "unchecked", "confidence": 0.5}


def test_errors_use_openai_format(openai_client):
    with pytest.raises(openai.BadRequestError, match="none of the benchmark") as error_info:
        create_completion(openai_client, "Hello")
    assert error_info.value.code == "invalid_request"
    with pytest.raises(openai.NotFoundError, match="use 'groundplan'"):
        create_completion(openai_client, ACTION_PROMPT, model="gpt")
