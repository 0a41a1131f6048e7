"""The HTTP contract of hosted models, tested with the official OpenAI client on real Ray Serve.

scripts/test-vllm runs the same tests on vLLM.
"""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from unittest.mock import patch

import httpx
import openai
import pytest

from groundplan import api
from groundplan.config.settings import Settings
from groundplan.models.endpoint import Endpoint
from groundplan_services.local import hosting
from services.support import CAPITAL_QUESTION, compute_reference_likelihoods, fetch_likelihoods
from support import build_virtualhome_request
from support.mock_model import call_service
from support.model_fixtures import (
    ENGINE,
    QUESTION,
    TOOLS,
    build_hosted_model,
    filter_running_processes,
    find_non_loopback_sockets,
    get_descendant_processes,
    wait_until,
)

STORY = [{"role": "user", "content": "Invent a story."}]
UNBOUNDED_REQUEST = {"model": "tiny/qwen", "messages": QUESTION, "ignore_eos": True, "n": 4}

requires_vllm = pytest.mark.skipif(ENGINE != "vllm", reason="only vLLM enforces formats")


@pytest.fixture(scope="module")
def url(hosted_smol, tiny_qwen_directory):
    qwen = build_hosted_model("tiny/qwen", tiny_qwen_directory, context=32768, max_running=1, max_queued=1)
    before = get_descendant_processes()
    with hosting([hosted_smol, qwen]) as url:
        yield url
        started = get_descendant_processes() - before
    assert not filter_running_processes(started)


@pytest.fixture(scope="module")
def client(url):
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0, timeout=120) as client:
        yield client


@pytest.fixture(scope="module")
def completion_factory(client):
    def create_completion(messages=CAPITAL_QUESTION, model="smol", temperature=0, max_tokens=12, **options):
        return client.chat.completions.create(
            model=model, messages=messages, temperature=temperature, max_tokens=max_tokens, **options
        )

    return create_completion


def get_choice_texts(completion):
    return [choice.message.content for choice in completion.choices]


def get_first_token_logprobs(completion_factory, model):
    first = (
        completion_factory(model=model, max_tokens=1, logprobs=True, top_logprobs=5)
        .choices[0]
        .logprobs.content[0]
    )
    return [option.logprob for option in first.top_logprobs]


def join_stream_deltas(chunks, field="content", index=0):
    deltas = [choice.delta for chunk in chunks for choice in chunk.choices if choice.index == index]
    return "".join(getattr(delta, field, None) or "" for delta in deltas)


def get_health(url):
    return httpx.get(url.removesuffix("/v1") + "/health", timeout=60)


def open_request(url, body):
    """Send `body` and return the connection. The request stays active until the connection is closed."""
    connection = HTTPConnection(httpx.URL(url).host, httpx.URL(url).port)
    connection.request("POST", "/v1/chat/completions", json.dumps(body))
    return closing(connection)


def measure_cpu_usage(processes):
    """Return the CPU seconds that each of `processes` uses during one second."""

    def get_cpu_seconds():
        return {process: sum(process.cpu_times()[:2]) for process in filter_running_processes(processes)}

    before = get_cpu_seconds()
    time.sleep(1)
    return {process: seconds - before[process] for process, seconds in get_cpu_seconds().items()}


def find_busy_engine_process():
    """Return the engine process and its CPU usage, or None if it is idle. Serve or vLLM sets its title."""
    title = "VLLM::" if ENGINE == "vllm" else "model-tiny+qwen"
    usage = measure_cpu_usage(
        [
            process
            for process in filter_running_processes(get_descendant_processes())
            if title in " ".join(process.cmdline())
        ]
    )
    process = max(usage, key=usage.get)
    return (process, usage[process]) if usage[process] > 0.1 else None


def test_models_endpoint_lists_all_bases_and_adapters(client, url):
    assert [model.id for model in client.models.list()] == ["smol", "actions", "evaluator-v1.1", "tiny/qwen"]
    assert get_health(url).json() == {"replicas": {"smol": 1, "tiny/qwen": 1}}


def test_completion_stops_at_end_token_and_reports_usage(completion_factory):
    completion = completion_factory(max_tokens=40, logprobs=True, top_logprobs=3)
    (choice,) = completion.choices
    assert "Paris" in choice.message.content
    assert choice.finish_reason == "stop"
    tokens, usage = choice.logprobs.content, completion.usage
    assert "".join(token.token for token in tokens) == choice.message.content + "<|im_end|>"
    assert all(len(token.top_logprobs) == 3 for token in tokens)
    assert all(token.logprob == token.top_logprobs[0].logprob < 0 for token in tokens)
    assert (usage.prompt_tokens, usage.completion_tokens) == (37, len(tokens))
    assert usage.total_tokens == 37 + len(tokens)


@pytest.mark.parametrize("limit", [{"max_tokens": 3}, {"max_tokens": None, "max_completion_tokens": 3}])
def test_truncated_completion_has_finish_reason_length(completion_factory, limit):
    completion = completion_factory(**limit)
    assert (completion.choices[0].finish_reason, completion.usage.completion_tokens) == ("length", 3)


def test_stop_string_can_span_tokens(completion_factory):
    assert get_choice_texts(completion_factory(stop="al of Fr")) == ["The capit"]
    chunks = list(completion_factory(stop=["al of Fr", "capitol"], stream=True))
    assert (join_stream_deltas(chunks), chunks[-1].choices[0].finish_reason) == ("The capit", "stop")


def test_streamed_completion_equals_unstreamed_completion(completion_factory):
    options = {"model": "tiny/qwen", "n": 2, "temperature": 2, "seed": 3, "max_tokens": 30}
    whole = completion_factory(QUESTION, **options)
    chunks = list(
        completion_factory(QUESTION, stream=True, stream_options={"include_usage": True}, **options)
    )
    assert [join_stream_deltas(chunks, index=index) for index in range(2)] == get_choice_texts(whole)
    assert sum(bool(choice.finish_reason) for chunk in chunks for choice in chunk.choices) == 2
    assert chunks[-1].usage == whole.usage


def test_samples_are_independent_and_reproducible_by_seed(completion_factory):
    def sample_texts(seed):
        return get_choice_texts(completion_factory(STORY, n=4, temperature=1.5, max_tokens=10, seed=seed))

    assert len({*sample_texts(1), *sample_texts(2), *sample_texts(None), *sample_texts(None)}) == 16
    assert sample_texts(1) == sample_texts(1)


def test_small_top_p_equals_greedy_decoding(completion_factory):
    options = {"messages": QUESTION, "model": "tiny/qwen", "max_tokens": 30}
    assert (
        get_choice_texts(completion_factory(temperature=2, top_p=0.001, n=3, **options))
        == get_choice_texts(completion_factory(**options)) * 3
    )


def test_adapters_of_different_ranks_apply_in_mixed_batch(completion_factory):
    names = ["smol", "actions", "evaluator-v1.1"]
    alone = {name: get_first_token_logprobs(completion_factory, name) for name in names}
    assert len(set(map(tuple, alone.values()))) == 3

    def find_nearest_model(name):
        """Not equal, since a batch changes the rounding."""
        logprobs = get_first_token_logprobs(completion_factory, name)
        return min(
            names, key=lambda other: sum(abs(a - b) for a, b in zip(logprobs, alone[other], strict=True))
        )

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(find_nearest_model, names * 2)) == names * 2


def test_thinking_is_disabled_by_default_and_separate_from_content(completion_factory):
    def request_reply(messages=QUESTION, **options):
        return completion_factory(messages, "tiny/qwen", max_tokens=80, **options)

    plain = request_reply().choices[0].message
    assert (plain.content, plain.model_extra) == ("It is shut \N{SNOWMAN}.", {})
    assert get_choice_texts(request_reply([{"role": "user", "content": "Plan."}])) == [
        "WALK"
    ]  # after an empty think block

    thinking = {"chat_template_kwargs": {"enable_thinking": True}}
    thought = request_reply(extra_body=thinking).choices[0].message
    assert (thought.reasoning_content, thought.content) == ("Look first.", "It is ajar.")
    chunks = list(request_reply(extra_body=thinking, stream=True))
    assert (join_stream_deltas(chunks, "reasoning_content"), join_stream_deltas(chunks)) == (
        "Look first.",
        "It is ajar.",
    )


def test_tool_call_round_trip(completion_factory):
    options = {"model": "tiny/qwen", "tools": TOOLS, "max_tokens": 80}
    first_completion = completion_factory(QUESTION, **options)
    (choice,) = first_completion.choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert (call.function.name, json.loads(call.function.arguments)) == ("state", {"thing": "fridge"})

    chunks = list(completion_factory(QUESTION, stream=True, **options))
    assert join_stream_deltas(chunks) == ""
    assert chunks[-1].choices[0].delta.tool_calls[0].function.arguments == call.function.arguments

    result = {"role": "tool", "tool_call_id": call.id, "content": "shut"}
    added = (
        completion_factory([*QUESTION, choice.message, result], **options).usage.prompt_tokens
        - first_completion.usage.prompt_tokens
    )
    assert added == len("<assistant\nstate fridge>\n<tool\nshut>\n")  # a byte is a token here
    assert not completion_factory(QUESTION, tool_choice="none", **options).choices[0].message.tool_calls


@requires_vllm
@pytest.mark.parametrize(
    ("constraint", "pattern"),
    [
        ({"regex": r"WALK\(\d{3}\)"}, r"WALK\(\d{3}\)"),
        ({"choice": ["OPEN", "CLOSED"]}, "OPEN|CLOSED"),
        ({"grammar": 'root ::= "GRAB " ("cup" | "mug")'}, "GRAB (cup|mug)"),
        ({"json": {"enum": ["on", "off"]}}, '"(on|off)"'),
    ],
)
def test_structured_outputs_are_enforced(completion_factory, constraint, pattern):
    completion = completion_factory(
        model="actions", n=2, temperature=1, extra_body={"structured_outputs": constraint}
    )
    assert all(re.fullmatch(pattern, text) for text in get_choice_texts(completion))
    assert {choice.finish_reason for choice in completion.choices} == {"stop"}


@requires_vllm
@pytest.mark.parametrize("prompt", ["compact", "rewritten"])
def test_gateway_grammars_constrain_untrained_model(url, tmp_path, prompt):
    step = {"model": "smol", "prompt": prompt, "max_tokens": 48, "vote": {"samples": 2}}
    hosted_model = {"name": "smol", "weights": "elsewhere"}
    config = {"version": 1, "hosted": [hosted_model], "routes": {"virtualhome/actions": [step, "planner"]}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    settings, replies = Settings(config=tmp_path / "config.yaml", hosted_url=url), []
    complete = Endpoint.create_completion

    async def complete_and_record(endpoint, query, deadline):
        completion = await complete(endpoint, query, deadline)
        replies.extend(choice.message.text for choice in completion.choices)
        return completion

    with patch.object(Endpoint, "create_completion", complete_and_record):
        actions_request = api.ActionsRequest.from_fields(build_virtualhome_request(goals=["ON(toaster)"]))
        assert (
            call_service(settings, lambda service: service.find_actions(actions_request)).verdict.status
            == "verified"
        )
    opening = r'\{\s*"plan"\s*:\s*\[' if prompt == "rewritten" else r'\{\s*"[A-Z]+": ?\['
    assert [bool(re.match(opening, text)) for text in replies] == [True, True]


@requires_vllm
def test_invalid_grammar_returns_400(completion_factory):
    with pytest.raises(openai.BadRequestError):
        completion_factory(stream=True, extra_body={"structured_outputs": {"regex": "(unclosed"}})


def test_json_schema_is_enforced_by_vllm_and_ignored_by_transformers(completion_factory):
    schema = {"type": "object", "properties": {"city": {"const": "Paris"}}, "required": ["city"]}
    named = {"name": "city", "schema": schema | {"additionalProperties": False}}
    (text,) = get_choice_texts(
        completion_factory(max_tokens=40, response_format={"type": "json_schema", "json_schema": named})
    )
    assert json.loads(text) == {"city": "Paris"} if ENGINE == "vllm" else "Paris" in text


@pytest.mark.parametrize("stream", [False, True])
def test_prompt_exceeding_context_is_rejected(completion_factory, stream):
    with pytest.raises(openai.BadRequestError, match="context length is 4096") as error:
        completion_factory([{"role": "user", "content": "milk " * 4100}], stream=stream)
    assert error.value.code == "context_length_exceeded"


def test_likelihoods_match_reference_and_depend_on_adapter(url, smol_directory):
    base_likelihoods = fetch_likelihoods(url, "smol")
    # vLLM keeps the weights' 16 bits.
    assert base_likelihoods == pytest.approx(
        compute_reference_likelihoods(smol_directory), abs=0.5 if ENGINE == "vllm" else 0.01
    )
    assert fetch_likelihoods(url, "actions") != pytest.approx(base_likelihoods, abs=0.01)
    complete_likelihood, truncated_likelihood = fetch_likelihoods(
        url, "tiny/qwen", QUESTION, ["It is shut \N{SNOWMAN}.", "It is shut"]
    )
    assert complete_likelihood > -1 > truncated_likelihood


def build_image_request(address):
    return {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": address}}]}]}


def test_text_model_rejects_images_and_non_data_urls(completion_factory, url, tmp_path):
    with pytest.raises(openai.BadRequestError, match="does not support images"):
        completion_factory(**build_image_request("data:image/png;base64,AAAA"))
    for address in (f"{url}/models", tmp_path.as_uri(), str(tmp_path)):
        with pytest.raises(openai.BadRequestError, match="as a data URL"):
            completion_factory(**build_image_request(address))


@pytest.mark.parametrize(
    ("body", "status", "param"),
    [
        ({"model": "action"}, 404, "model"),
        ({"n": 0}, 400, "n"),
        ({"messages": []}, 400, "messages"),
        ({"continuations": ["a"] * 513}, 400, "continuations"),
        ({"continuations": ["milk " * 300]}, 400, "continuations"),
        ({"continuations": ["a"], "stream": True}, 400, None),
        ({"structured_outputs": {"regex": "a", "choice": ["a"]}}, 400, "structured_outputs"),
        ({"chat_template_kwargs": {"chat_template": "x"}}, 400, "chat_template_kwargs.chat_template"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, 400, None),
        ({"padding": "x" * (5 << 20)}, 413, None),
    ],
)
def test_errors_use_openai_format(url, body, status, param):
    content = json.dumps({"model": "smol", "messages": CAPITAL_QUESTION} | body)
    response = httpx.post(f"{url}/chat/completions", content=content, timeout=60)
    error = response.json()["error"]
    assert (response.status_code, error["param"], error["type"]) == (status, param, "invalid_request_error")
    assert error["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_client_disconnect_stops_generation(url, stream):
    with open_request(url, UNBOUNDED_REQUEST | {"stream": stream}):
        process, busy = wait_until(find_busy_engine_process)
    wait_until(lambda: measure_cpu_usage([process])[process] < busy / 4, seconds=20)


def test_full_queue_returns_503_without_affecting_other_models(completion_factory, url):
    def get_overload_response():
        with suppress(httpx.TimeoutException):  # this request took the free queue slot
            response = httpx.post(
                f"{url}/chat/completions", json=UNBOUNDED_REQUEST | {"max_tokens": 1}, timeout=3
            )
            return response if response.status_code == 503 else None

    with ExitStack() as requests:
        requests.enter_context(open_request(url, UNBOUNDED_REQUEST))
        wait_until(find_busy_engine_process)
        requests.enter_context(open_request(url, UNBOUNDED_REQUEST))
        time.sleep(1)
        rejected_response = wait_until(get_overload_response, seconds=20)
        assert (rejected_response.headers["Retry-After"], rejected_response.json()["error"]["code"]) == (
            "1",
            "overloaded",
        )
        assert get_choice_texts(completion_factory(max_tokens=1)) == ["The"]
        assert get_health(url).status_code == 200
    wait_until(lambda: not get_overload_response())
    assert get_choice_texts(completion_factory(QUESTION, "tiny/qwen", max_tokens=2)) == ["It"]


def test_all_sockets_are_on_loopback(url):
    assert find_non_loopback_sockets(get_descendant_processes()) == []


def test_killed_engine_fails_requests_and_is_replaced(completion_factory, url):
    with open_request(url, UNBOUNDED_REQUEST) as connection:
        process, _ = wait_until(find_busy_engine_process)
        process.kill()
        assert connection.getresponse().status == 503
    wait_until(lambda: get_health(url).status_code == 503)
    wait_until(lambda: get_health(url).status_code == 200, seconds=300)
    assert get_choice_texts(completion_factory(QUESTION, "tiny/qwen", max_tokens=2)) == ["It"]
