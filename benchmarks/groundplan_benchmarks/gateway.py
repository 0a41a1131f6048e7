"""The gateway beside the LiteLLM proxy and plain forwarding: one worker each, the same prompts, and a
zero-latency model.
"""

import json
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import httpx
import typer

from groundplan.config.options import create_option
from groundplan.io.environments import ensure_virtual_environment
from groundplan.runtime.loopback import LOOPBACK
from groundplan_benchmarks.harness.instant_model import run_instant_model
from groundplan_benchmarks.harness.load import NO_STORE, LoadSpec, measure_load
from groundplan_benchmarks.harness.prompts import build_chat_request, load_public_prompts
from groundplan_benchmarks.harness.servers import (
    ServerProcess,
    run_gateway_process,
    run_server_process,
    serve_gateway,
)

_LITELLM_REQUIREMENT = "litellm[proxy]==1.108.22"
# LiteLLM downloads these unless it is configured to use its bundled copies.
_LITELLM_DOWNLOADS = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)
_PROMPT_COUNT = 20
_CHAT_PATH = "/v1/chat/completions"


def run_benchmark(
    seconds: Annotated[
        float, create_option("seconds", "Duration of each load in each round (4).", min=0.1)
    ] = 4,
    rounds: Annotated[int, create_option("rounds", "How many times each load is measured (3).", min=1)] = 3,
    litellm: Annotated[bool, typer.Option(help="Whether to install and measure LiteLLM.")] = True,
) -> dict[str, Any]:
    """Report medians over the rounds. The gateway runs with logging and every limit except the rate limit."""
    answers = _collect_solved_prompts()
    bodies = [build_chat_request(prompt) for prompt in answers]
    key = f"sk-{secrets.token_hex(32)}"
    auth_headers = {"Authorization": f"Bearer {key}"}
    with ExitStack() as stack:
        model = stack.enter_context(run_instant_model(answers))
        model_url, command = f"{model.url}/v1", [sys.executable, "-m", f"{__package__}.harness.forwarder"]
        peers = {
            f"{framework}_forwarding": stack.enter_context(
                run_server_process([*command, framework, model.url], "/v1/models")
            )
            for framework in ("fastapi", "aiohttp")
        }
        if litellm:
            peers["litellm"] = stack.enter_context(_run_litellm(model_url, key))
        options = "--model-url", model_url, "--model", "instant", "--rate-limit", "off"
        gateway = stack.enter_context(run_gateway_process(*options, variables={"GROUNDPLAN_API_KEYS": key}))
        for body in bodies:
            httpx.post(gateway.url + _CHAT_PATH, json=body, headers=auth_headers, trust_env=False)
        loads = {
            **{
                name: LoadSpec(peer, _CHAT_PATH, bodies, b'"finish_reason":"stop"', auth_headers)
                for name, peer in peers.items()
            },
            "ask_parse_verify": LoadSpec(
                gateway, _CHAT_PATH, bodies, b'"source":"model"', auth_headers | NO_STORE
            ),
            "cache_hit": LoadSpec(gateway, _CHAT_PATH, bodies, b'"cached":true', auth_headers),
        }
        for load in loads.values():
            measure_load(load, seconds / 4)
        measurements = [
            {name: measure_load(load, seconds) for name, load in loads.items()} for _ in range(rounds)
        ]
    for round_results in measurements:
        for name, peer_name in product(("ask_parse_verify", "cache_hit"), peers):
            own, other = round_results[name], round_results[peer_name]
            own[f"times_{peer_name}"] = own["requests_per_s"] / other["requests_per_s"]
            own[f"times_{peer_name}_by_cpu"] = other["cpu_ms"] / own["cpu_ms"]
    medians = {
        name: {
            metric: round(median(measurement[name][metric] for measurement in measurements), 3)
            for metric in measurements[0][name]
        }
        for name in loads
    }
    return {"peer": _LITELLM_REQUIREMENT, "prompt_bytes": round(mean(map(len, answers)))} | medians


def _collect_solved_prompts() -> dict[str, str]:
    """Return action prompts of median length, each mapped to a plan that the world model accepts."""
    prompts, answers = load_public_prompts("as"), {}
    with serve_gateway() as url, httpx.Client(base_url=url, trust_env=False) as client:
        for prompt in prompts[(len(prompts) - _PROMPT_COUNT) // 2 :][:_PROMPT_COUNT]:
            reply = client.post(_CHAT_PATH, json=build_chat_request(prompt)).json()
            if reply["groundplan"]["verdict"]["status"] != "rejected":
                answers[prompt] = reply["choices"][0]["message"]["content"]
    return answers


@contextmanager
def _run_litellm(model_url: str, key: str) -> Iterator[ServerProcess]:
    """Start a LiteLLM proxy for `model_url` with one `key` and no cache, database or callback."""
    target = {"model": "openai/instant", "api_base": model_url, "api_key": "unused"}
    config = {"model_list": [{"model_name": "groundplan", "litellm_params": target}]}
    variables = dict.fromkeys((f"LITELLM_LOCAL_{name}" for name in _LITELLM_DOWNLOADS), "True")
    variables |= {
        "LITELLM_MASTER_KEY": key,
        "LITELLM_LOG": "ERROR",
        "LITELLM_MODE": "PRODUCTION",
        "DO_NOT_TRACK": "1",
    }
    program = ensure_virtual_environment("litellm", [_LITELLM_REQUIREMENT]) / "litellm"
    with TemporaryDirectory() as directory:
        (file := Path(directory, "config.yaml")).write_text(json.dumps(config))
        command = [str(program), "--config", str(file), "--host", LOOPBACK]
        with run_server_process(command, "/health/liveliness", variables) as child:
            yield child
