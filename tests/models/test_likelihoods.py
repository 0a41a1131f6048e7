import asyncio
import json
from contextlib import aclosing

import pytest

from groundplan.config.schema import RemoteModel
from groundplan.errors import ModelFailed
from groundplan.models.chain import ModelChain
from groundplan.models.endpoint import Endpoint
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Trace
from support.mock_model import HANG, HttpReply

MESSAGES = [{"role": "user", "content": "Next?"}]


def reply_as_hosted_model(request):
    return HttpReply(200, json.dumps({"likelihoods": [-len(text) for text in request["continuations"]]}))


def create_vllm_responder(opening="A:", has_logprobs=True):
    """Return a fake vLLM handler.

    Each character is a token with logprob -1, and an answer ends in `$` and a newline.
    """

    def build_reply(request):
        last = request["messages"][-1]
        text = f"Next?\n{opening}" if last["role"] == "user" else f"Next?\nA:{last['content']}$\n"
        rows = [None] + [{ord(token): {"logprob": -1, "decoded_token": token}} for token in text[1:]]
        includes_logprobs = has_logprobs and "prompt_logprobs" in request
        body = {
            "prompt_token_ids": list(map(ord, text)),
            "prompt_logprobs": rows if includes_logprobs else None,
        }
        return HttpReply(200, json.dumps(body))

    return build_reply


def request_likelihoods(mock, continuations, calls=1, **remote):
    """Return the result or the error of the last of `calls` calls."""

    async def run_scenario():
        async with aclosing(Endpoint("mock", RemoteModel(url=mock.url, model="mock", **remote))) as endpoint:
            for _ in range(calls):
                try:
                    result = await endpoint.score_continuations(
                        MESSAGES, continuations, Deadline.from_timeout(30)
                    )
                except ModelFailed as failure:
                    result = failure
        return result

    return asyncio.run(run_scenario())


@pytest.mark.parametrize(("count", "requests"), [(0, 0), (512, 1), (513, 2)])
def test_hosted_model_scores_up_to_512_continuations_per_request(mock_server, count, requests):
    mock_server.set_script(reply_as_hosted_model)
    assert request_likelihoods(mock_server, ["x" * size for size in range(count)]) == [
        -size for size in range(count)
    ]
    assert len(mock_server.requests["mock"]) == requests


def test_vllm_scoring_sums_answer_and_end_tokens_with_retries(mock_server):
    mock_server.set_script(create_vllm_responder(), HttpReply(503), create_vllm_responder())
    assert request_likelihoods(mock_server, ["go", "", "wait "]) == [-3, -1, -6]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("Hello", "neither a hosted model nor a vLLM server"),
        (HttpReply(200, '{"likelihoods": [-1]}'), "cannot give likelihoods"),
        (HttpReply(200, '{"likelihoods": [-1, "nan"]}'), "cannot give likelihoods"),
        (HttpReply(400, "Unrecognized argument"), "a request for likelihoods with status 400"),
        (create_vllm_responder(has_logprobs=False), "does not give `prompt_logprobs`"),
        (create_vllm_responder("A:<think>"), "chat template"),
    ],
)
def test_unsupported_scoring_reports_cause_without_opening_circuit(mock_server, entry, words):
    mock_server.set_script(entry)
    failure = request_likelihoods(mock_server, ["a", "b"], calls=6)
    assert (failure.reason, words in failure.detail) == ("refused", True)


def test_failures_open_circuit_and_timeout_disconnects(mock_server):
    mock_server.set_script(HttpReply(500))
    assert request_likelihoods(mock_server, ["a"], calls=5, retries=0).reason == "circuit_open"
    mock_server.set_script(HANG)
    assert request_likelihoods(mock_server, ["a"], timeout_s=0.5).reason == "timed_out"
    assert mock_server.client_disconnected.wait(30)


def test_chain_falls_back_to_model_that_supports_scoring(mock_server):
    class GenerationOnlyModel:
        name = "local"

    async def run_scenario(context):
        plain, able = (
            Endpoint(name, RemoteModel(url=mock_server.url, model=name)) for name in ("plain", "able")
        )
        async with aclosing(plain), aclosing(able):
            return await ModelChain([GenerationOnlyModel(), plain, able]).score_continuations(
                MESSAGES, ["go"], "episodes", context
            )

    mock_server.set_script("Hello", model="plain")
    mock_server.set_script(reply_as_hosted_model, model="able")
    trace = Trace()
    assert asyncio.run(run_scenario(Context(Deadline.from_timeout(30), None, trace))) == [-2]
    outcomes = [(entry.model, entry.outcome) for entry in trace.entries]
    assert outcomes == [("local", "refused"), ("plain", "refused"), ("able", "ok")]
