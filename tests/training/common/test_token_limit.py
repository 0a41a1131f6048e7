import asyncio
from dataclasses import replace

import pytest

from groundplan.models.defaults import DEFAULT_QUERY, REASONING_MAX_TOKENS
from groundplan.runtime.deadline import Deadline
from groundplan_training.common.call_cache import CachedModel, CallRecord
from groundplan_training.common.journal import Journal
from groundplan_training.common.recipe import Teacher
from groundplan_training.common.teacher import open_teacher
from support.mock_model import HttpReply, build_choice


def build_query(prompt):
    return replace(DEFAULT_QUERY, messages=[{"role": "user", "content": prompt}])


def call_teacher(mock_server, directory, prompts, **options):
    settings = Teacher(url=mock_server.url, model="mock", input_price=1, output_price=1, budget=1, **options)

    async def send_prompts():
        async with open_teacher(settings, directory / "calls.jsonl") as teacher:
            return [
                await teacher.create_completion(build_query(p), Deadline.from_timeout(30)) for p in prompts
            ]

    return [completion.choices[0].message.text for completion in asyncio.run(send_prompts())]


def test_default_limit_grows_for_reasoning_teacher_and_calls_stay_cached(mock_server, tmp_path):
    mock_server.set_script(
        lambda request: "Hi" if request["max_tokens"] > 20_000 else build_choice("", "length")
    )
    for prompts in ("ab", "ba"):
        assert call_teacher(mock_server, tmp_path, prompts) == ["Hi", "Hi"]
    requests = mock_server.requests["mock"]
    assert [request["max_tokens"] for request in requests] == [2048, *[REASONING_MAX_TOKENS] * 2]
    assert not any("temperature" in request for request in requests)


@pytest.mark.parametrize(("options", "request_count"), [({"max_tokens": 2048}, 1), ({}, 2)])
def test_limit_stays_if_configured_or_refused(mock_server, tmp_path, options, request_count):
    mock_server.set_script(build_choice("H", "length"), HttpReply(400))
    assert call_teacher(mock_server, tmp_path, "a", **options) == ["H"]
    assert len(mock_server.requests["mock"]) == request_count


def test_cache_key_equals_that_of_first_release(mock_server, tmp_path):
    Journal(path := tmp_path / "calls.jsonl", CallRecord).add("ba23a1f110066ac0eeae4f0f", CallRecord(0))
    mock_server.name = "mock"
    assert CachedModel(mock_server, {"model": "mock"}, path).is_cached(build_query("Hello"))
