import asyncio
import time
from contextlib import aclosing
from email.utils import formatdate

import pytest

from groundplan.config.schema import RemoteModel
from groundplan.errors import ModelFailed
from groundplan.models.endpoint import Endpoint
from groundplan.models.wire import Query
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.loopback import find_free_port
from support.mock_model import HttpReply, build_choice

QUERY = Query([{"role": "user", "content": "Hello"}], schema={"type": "object"}, count=2)


def collect_call_outcomes(url, calls=1, pause_before_last=0, query=QUERY, **remote):
    """Return the reply text or the failure reason of each of `calls` sequential calls."""

    async def run_scenario():
        results = []
        async with aclosing(Endpoint("mock", RemoteModel(url=url, model="mock", **remote))) as endpoint:
            for remaining_calls in reversed(range(calls)):
                await asyncio.sleep(0 if remaining_calls else pause_before_last)
                try:
                    results.append(
                        (await endpoint.create_completion(query, Deadline.from_timeout(30)))
                        .choices[0]
                        .message.text
                    )
                except ModelFailed as failure:
                    results.append(failure.reason)
        return results

    return asyncio.run(run_scenario())


def test_transient_error_is_retried(mock_server):
    mock_server.set_script(HttpReply(503), HttpReply(502), "Hi")
    assert collect_call_outcomes(mock_server.url) == ["Hi"]


def test_short_retry_after_delays_retry(mock_server):
    arrivals = []
    mock_server.set_script(
        lambda _: arrivals.append(time.monotonic()) or HttpReply(429, headers={"Retry-After": "1"}),
        lambda _: arrivals.append(time.monotonic()) or "Hi",
    )
    assert collect_call_outcomes(mock_server.url) == ["Hi"]
    assert arrivals[1] - arrivals[0] >= 0.99


@pytest.mark.parametrize("when", [lambda: "120", lambda: formatdate(time.time() + 120, usegmt=True)])
def test_long_retry_after_fails_immediately_and_opens_circuit(mock_server, when):
    mock_server.set_script(HttpReply(429, headers={"Retry-After": when()}), "Hi")
    assert collect_call_outcomes(mock_server.url, calls=2) == ["rate_limited", "circuit_open"]
    assert len(mock_server.requests["mock"]) == 1


def test_circuit_breaker_opens_and_recovers(mock_server):
    mock_server.set_script(*[HttpReply(500)] * 4, "Hi")
    assert collect_call_outcomes(mock_server.url, 6, pause_before_last=1.1, retries=0) == ["down"] * 4 + [
        "circuit_open",
        "Hi",
    ]


def test_connection_refused_reports_down():
    assert collect_call_outcomes(f"http://127.0.0.1:{find_free_port()}/v1") == ["down"]


def test_rejected_fields_are_omitted_from_later_requests(mock_server):
    def reject_unsupported_fields(request):
        refused = [name for name in ("max_tokens", "temperature", "n") if name in request]
        return HttpReply(400, f"Unsupported parameter: '{refused[0]}'") if refused else "Hi"

    mock_server.set_script(reject_unsupported_fields)
    assert collect_call_outcomes(mock_server.url, calls=2) == ["Hi", "Hi"]
    assert len(mock_server.requests["mock"]) == 5
    assert {"max_completion_tokens", "response_format"} <= mock_server.requests["mock"][-1].keys()


def test_unrelated_400_does_not_disable_fields(mock_server):
    mock_server.set_script(*[HttpReply(400, "The prompt is too long")] * 3, "Hi")
    assert collect_call_outcomes(mock_server.url, calls=3) == ["refused", "Hi", "Hi"]
    assert "response_format" in mock_server.requests["mock"][-1]


@pytest.mark.parametrize(
    "reply",
    [
        build_choice("<think>\n\n</think>\n\nHi"),
        build_choice("Hmm.</think>Hi"),
        build_choice(None, reasoning_content="Hi"),
        build_choice(" ", reasoning="Hi"),
        build_choice([{"type": "text", "text": "Hi"}]),
        build_choice("Hi", reasoning_content="Hmm."),
    ],
)
def test_reply_text_is_extracted_from_content_or_reasoning(mock_server, reply):
    mock_server.set_script(reply)
    assert collect_call_outcomes(mock_server.url) == ["Hi"]


def test_thinking_flag_and_regex_are_sent_to_vllm(mock_server):
    mock_server.set_script("Hi")
    collect_call_outcomes(mock_server.url, query=Query([], thinking=False, pattern="Hi"), grammar="vllm")
    (sent,) = mock_server.requests["mock"]
    assert (sent["chat_template_kwargs"], sent["structured_outputs"]) == (
        {"enable_thinking": False},
        {"regex": "Hi"},
    )
