"""Runs simulators through the episode API, as a robot would."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import Any, NamedTuple

from groundplan import Client, GroundplanError
from groundplan.config.options import CLIENT_TIMEOUT_S
from groundplan.episodes.api import StepResponse
from groundplan.episodes.simulator import Simulator
from groundplan.errors import Unavailable, create_field_error
from groundplan_benchmarks.harness.measurement import track_progress
from groundplan_benchmarks.harness.servers import serve_gateway

_MAX_REPORTED_FAILURES = 20


class EpisodeResult(NamedTuple):
    """The outcome of one episode: each step's response and latency, and the error that ended it, if any."""

    name: str
    is_won: bool
    responses: list[StepResponse]
    step_seconds: list[float]
    error: GroundplanError | None


def run_episodes(
    simulators: Iterable[Simulator],
    *,
    url: str | None = None,
    config: Path | None = None,
    policy: str | None = None,
    failures: float = 0.0,
    limit_factor: int = 1,
    seed: int = 0,
) -> dict[str, Any]:
    """Run one episode for each of `simulators`, and return the statistics; `success` is a percentage.

    An episode whose request the service rejects counts as failed. An unavailable service aborts the run.

    Args:
        url: A running service. By default one is started, with `config` if that is given.
        policy: The policy's name, or None for the server's default.
        failures: Probability that a step fails.
        limit_factor: Multiplies each simulator's step limit.
        seed: Seeds the injected failures.
    """
    if url and config:
        raise create_field_error("config", "--config and --url are mutually exclusive")
    # Without a config, no episode needs a download.
    options = ["--config", str(config)] if config else ["--offline"]
    config_variables = {
        name: text for name, text in os.environ.items() if config and name.endswith(("_API_KEY", "_DATA_DIR"))
    }
    server_context = nullcontext(url) if url else serve_gateway(*options, variables=config_variables)
    with server_context as address, Client(address, timeout=CLIENT_TIMEOUT_S) as client:
        results = [
            run_episode(client, simulator, policy, failures, limit_factor, Random(f"{seed}/{simulator.name}"))
            for simulator in track_progress(simulators, "Playing")
        ]
    if not results:
        raise create_field_error("tasks", "no tasks were found")
    return _summarize_results(results)


def run_episode(
    client: Client, simulator: Simulator, policy: str | None, failures: float, limit_factor: int, rng: Random
) -> EpisodeResult:
    """Run `simulator` through `client` with `policy` for at most `limit_factor` times its step limit, and
    return the result.

    Each step fails with probability `failures`, sampled from `rng`.
    """
    responses: list[StepResponse] = []
    seconds: list[float] = []
    episode, failed, request_error = (
        client.episode(simulator.world, simulator.goal, policy=policy),
        False,
        None,
    )
    try:
        while not simulator.is_won and episode.steps < simulator.step_limit * limit_factor:
            step_input, started = (simulator.observation, simulator.valid_actions), time.perf_counter()
            action = episode.step(*step_input, failed=failed)
            seconds.append(time.perf_counter() - started)
            responses += filter(None, [episode.last])
            if action is None:
                break
            if failed := rng.random() < failures:
                simulator.fail()
            else:
                simulator.step(action)
    except GroundplanError as error:
        if (
            isinstance(error, Unavailable)
            or error.status in (401, 403)
            or error.extra.get("field") == "policy"
        ):
            raise
        request_error = error
    if episode.id:
        episode.end(simulator.is_won)
    return EpisodeResult(simulator.name, simulator.is_won, responses, seconds, request_error)


def _summarize_results(results: list[EpisodeResult]) -> dict[str, Any]:
    responses = [response for result in results for response in result.responses]
    seconds = [duration for result in results for duration in result.step_seconds] or [0]
    won, lost = (
        [result for result in results if result.is_won],
        [result for result in results if not result.is_won],
    )
    summary = {
        "success": round(100 * len(won) / len(results), 1),
        "episodes": len(results),
        "steps": len(responses),
        "steps_to_win": round(fmean(len(result.responses) for result in won), 1) if won else None,
        "step_ms": {"median": round(1000 * median(seconds), 1), "longest": round(1000 * max(seconds), 1)},
        "sources": dict(Counter(response.source for response in responses)),
        "lost": {
            result.name: str(result.error or "out of steps") for result in lost[:_MAX_REPORTED_FAILURES]
        },
    }
    if tokens := sum(entry.prompt_tokens for response in responses for entry in response.trace):
        summary["prompt_tokens_per_step"] = round(tokens / len(responses))
    return summary
