"""Benchmarks hosted throughput against the bare engine, and the latency of four samples against one."""

import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from typing import Any

import httpx

from groundplan.hosting import HostedModel
from groundplan_benchmarks.harness.measurement import measure_alternately, summarize_ratios
from groundplan_benchmarks.inference.engines import Chat, Generate, prepare_local_model, start_bare_engine
from groundplan_services.local import hosting

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CONCURRENCY = 8
_ANSWER_TOKENS = 64
_VOTE_TOKENS = 32
_SCENE = " ".join(f"The cup {number} is on the kitchen table." for number in range(160))


def measure_hosting_overhead(engine: str, rounds: int = 5) -> dict[str, Any]:
    """Run `rounds` rounds on `engine` and return the metrics by name.

    The compared measurements alternate, so that both see the same system load. Ratios are medians over the
    rounds.
    """
    model = prepare_local_model(HostedModel(name="bench", weights=MODEL), engine)
    with (
        hosting([model]) as url,
        start_bare_engine(model) as bare_generate,
        httpx.Client(base_url=url, timeout=600) as client,
    ):
        bare_speeds, hosted_speeds = measure_alternately(
            partial(_measure_bare_throughput, bare_generate),
            partial(_measure_hosted_throughput, client),
            rounds,
        )
        one_sample_seconds, four_sample_seconds = measure_alternately(
            partial(_measure_vote_seconds, client, 1), partial(_measure_vote_seconds, client, 4), rounds
        )
        long_prompt_tokens = _request_completion(client, _create_uncached_chat(_SCENE), max_tokens=1)[
            "prompt_tokens"
        ]
    return {
        "engine": engine,
        "model": MODEL,
        "device": "gpu" if model.gpu else "cpu",
        "rounds": rounds,
        "load_average": round(os.getloadavg()[0], 1),
        "bare_tokens_per_s": round(median(bare_speeds), 1),
        "hosted_tokens_per_s": round(median(hosted_speeds), 1),
        **summarize_ratios("throughput_ratio", hosted_speeds, bare_speeds),
        "long_prompt_tokens": long_prompt_tokens,
        "one_sample_s": round(median(one_sample_seconds), 2),
        "four_samples_s": round(median(four_sample_seconds), 2),
        **summarize_ratios("vote_cost_ratio", four_sample_seconds, one_sample_seconds),
    }


def _create_uncached_chat(text: str = "Describe a kitchen.") -> Chat:
    """Return a chat with `text` after a random prefix, so that it misses the prefix cache."""
    return [{"role": "user", "content": f"{secrets.randbelow(10**8):08}. {text}"}]


def _request_completion(client: httpx.Client, chat: Chat, **options: Any) -> dict[str, int]:
    body = {"model": "bench", "messages": chat, "ignore_eos": True} | options
    return dict(client.post("/chat/completions", json=body).raise_for_status().json()["usage"])


def _measure_bare_throughput(generate: Generate) -> float:
    return generate([_create_uncached_chat() for _ in range(_CONCURRENCY)], [_ANSWER_TOKENS] * _CONCURRENCY)


def _measure_hosted_throughput(client: httpx.Client) -> float:
    complete = partial(_request_completion, client, temperature=0, max_tokens=_ANSWER_TOKENS)
    start = time.perf_counter()
    with ThreadPoolExecutor(_CONCURRENCY) as pool:
        usages = list(pool.map(complete, [_create_uncached_chat() for _ in range(_CONCURRENCY)]))
    return sum(usage["completion_tokens"] for usage in usages) / (time.perf_counter() - start)


def _measure_vote_seconds(client: httpx.Client, sample_count: int) -> float:
    start = time.perf_counter()
    _request_completion(
        client, _create_uncached_chat(_SCENE), n=sample_count, temperature=1, max_tokens=_VOTE_TOKENS
    )
    return time.perf_counter() - start
