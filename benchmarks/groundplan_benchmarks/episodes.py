"""The server CPU time of an episode step, compared with a minimal FastAPI route that receives the same
requests.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from http.client import HTTPConnection
from typing import Annotated, Any, NamedTuple

import msgspec

from groundplan import Client
from groundplan.config.options import RedisUrl, create_option
from groundplan.errors import Unavailable
from groundplan.worlds.robotouille.generating import generated_kitchens
from groundplan.worlds.robotouille.simulator import KitchenSimulator
from groundplan_benchmarks.harness.measurement import get_cpu_seconds
from groundplan_benchmarks.harness.options import Seed
from groundplan_benchmarks.harness.servers import ServerProcess, run_gateway_process, run_server_process

_WINDOW_STEPS = 500
_Post = tuple[str, dict[str, Any]]


class _Recording(NamedTuple):
    begin_request: dict[str, Any]
    steps: list[dict[str, Any]]


def run_benchmark(
    tasks: Annotated[int, create_option("tasks", "How many kitchens to generate (40).", min=1)] = 40,
    seed: Seed = 0,
    redis_url: RedisUrl = None,
) -> dict[str, Any]:
    """Report the server's CPU milliseconds per request. Redis's CPU time is not included."""
    options = ["--offline", *(["--redis-url", redis_url] if redis_url else [])]
    with (
        run_gateway_process(*options) as gateway,
        run_server_process(
            [sys.executable, "-m", f"{__package__}.harness.bare_gateway"], "/openapi.json"
        ) as baseline,
    ):
        with Client(gateway.url) as client:
            recordings = [_record_episode(client, kitchen) for kitchen in generated_kitchens(tasks, seed)]
        results: dict[str, Any] = {"steps": sum(len(recording.steps) for recording in recordings)}
        for name, server in {"bare": baseline, "ours": gateway}.items():
            paths = [_begin_episode(server, recording) for recording in recordings]
            episodes = [
                [(path, step) for step in each.steps] for path, each in zip(paths, recordings, strict=True)
            ]
            first_steps, later_steps = (
                [episode_posts[0] for episode_posts in episodes],
                [post for episode_posts in episodes for post in episode_posts[1:]],
            )
            results[name] = {
                "first_step": _measure_cpu_ms(server, first_steps),
                "later_step": _measure_cpu_ms(server, later_steps),
            }
        results["ours"]["repeated_step"] = _measure_cpu_ms(gateway, later_steps)
        # If the first action always fails, every step does the same work.
        path, failed_step = _begin_episode(gateway, recordings[0]), recordings[0].steps[0] | {"failed": True}
        results["from_step"] = {
            start: _measure_cpu_ms(
                gateway, [(path, failed_step | {"step": start + n}) for n in range(_WINDOW_STEPS)]
            )
            for start in range(0, 4 * _WINDOW_STEPS, _WINDOW_STEPS)
        }
    return results


def _record_episode(client: Client, kitchen: KitchenSimulator) -> _Recording:
    recording = _Recording({"world": kitchen.world, "goal": kitchen.goal}, [])
    with client.episode(**recording.begin_request) as episode:
        while not kitchen.is_won and episode.steps < kitchen.step_limit:
            observation, valid_actions = kitchen.observation, kitchen.valid_actions
            recording.steps.append(
                {"step": episode.steps, "observation": observation, "valid_actions": valid_actions}
            )
            kitchen.step(episode.step(observation, valid_actions) or "")
    return recording


def _begin_episode(server: ServerProcess, recording: _Recording) -> str:
    (content,) = _send_requests(server, [("/v1/episodes", recording.begin_request)])
    return f"/v1/episodes/{msgspec.json.decode(content)['id']}/steps"


def _measure_cpu_ms(server: ServerProcess, posts: Iterable[_Post]) -> float:
    before = get_cpu_seconds(server.process.pid)
    count = len(list(_send_requests(server, posts)))
    return round(1000 * (get_cpu_seconds(server.process.pid) - before) / count, 2)


def _send_requests(server: ServerProcess, posts: Iterable[_Post]) -> Iterator[bytes]:
    with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
        for path, body in posts:
            connection.request("POST", path, msgspec.json.encode(body), {"Content-Type": "application/json"})
            content = (response := connection.getresponse()).read()
            if response.status != 200:
                raise Unavailable(f"POST {path} returned status {response.status}: {content[:600]!r}")
            yield content
