"""How long the largest requests block the gateway's event loop, in CPU time.

The gateway runs in this process. A block is the CPU time of all its threads between two runs of a 1 ms timer,
so it includes the time for which another thread holds the GIL.
"""

import asyncio
import gc
import time
from collections.abc import Iterable
from random import Random
from typing import Annotated, Any

import httpx
import msgspec
import typer
import uvloop
from starlette.types import Receive, Scope, Send

from groundplan.config.settings import Settings
from groundplan.errors import create_field_error, format_unknown_name
from groundplan_benchmarks.blocking import model_requests, requests
from groundplan_benchmarks.harness.instant_model import run_instant_model
from groundplan_benchmarks.harness.options import Seed
from groundplan_gateway.app import create_app

_GROUPS = {
    "house": requests.iter_house_requests,
    "goals": requests.iter_goal_requests,
    "kitchen": requests.iter_kitchen_requests,
    "pddl": requests.iter_pddl_requests,
    "chat": requests.iter_chat_requests,
    "malformed": requests.iter_malformed_requests,
    "control": requests.iter_control_requests,
    "model": model_requests.iter_model_requests,
}
_HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
_TIMER_INTERVAL_S, _IDLE_S = 0.001, 0.6


class _Identifiers(msgspec.Struct):
    id: Any = None
    scene_id: str | None = None


def run_benchmark(
    groups: Annotated[str, typer.Option(help=f"Any of {', '.join(_GROUPS)}.")] = ",".join(_GROUPS),
    seed: Seed = 0,
) -> dict[str, Any]:
    """Send each request once, and print one line for each on stderr."""
    names, rng, results = groups.replace(",", " ").split(), Random(seed), dict[str, dict[str, Any]]()
    for group in names:
        if group not in _GROUPS:
            raise create_field_error("groups", format_unknown_name("group", group, _GROUPS))
    with run_instant_model({"": model_requests.LONG_REPLY}) as model:
        for group in names:
            encoded = [
                requests.Request(f"{group}/{name}", path, msgspec.json.encode(fields))
                for name, path, fields in _GROUPS[group](rng)
            ]
            options = {"model_url": f"{model.url}/v1", "model": "instant"} if group == "model" else {}
            gc.collect()
            results |= uvloop.run(
                measure_requests(encoded, Settings.from_options(log_level="error", **options))
            )
    return {"max_block_ms": max(result["block_ms"] for result in results.values()), "requests": results}


async def measure_requests(
    encoded: Iterable[requests.Request], settings: Settings
) -> dict[str, dict[str, Any]]:
    """Return the status, the size and the longest block of each of `encoded`, whose fields are JSON text,
    on a gateway with `settings`.
    """
    app, results = create_app(settings), {}
    episode_id = scene_id = ""
    async with app.router.lifespan_context(app) as state:
        assert state is not None
        await asyncio.to_thread(state["request_handler"].service.resources.example_index.build_indexes)

        async def call_app(scope: Scope, receive: Receive, send: Send) -> None:
            await app({**scope, "state": dict(state)}, receive, send)

        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(call_app), base_url="http://127.0.0.1", headers=_HEADERS
        ) as client:
            for name, path, body in encoded:
                body = body.replace(b'"scene_id":null', b'"scene_id":"%b"' % scene_id.encode(), 1)
                request = asyncio.create_task(_post_and_idle(client, path.format(id=episode_id), body))
                block_s = await _measure_longest_block(request)
                response = request.result()
                results[name] = {
                    "status": int(response.status_code),
                    "megabytes": round(len(body) / 1e6, 1),
                    "block_ms": round(1000 * block_s),
                }
                typer.echo(f"{name} {results[name]} {response.text[:200] * response.is_error}", err=True)
                identifiers = msgspec.json.decode(response.content, type=_Identifiers)
                episode_id, scene_id = identifiers.id or episode_id, identifiers.scene_id or scene_id
    return results


async def _post_and_idle(client: httpx.AsyncClient, path: str, body: bytes) -> httpx.Response:
    """Return the response after a pause, in which the garbage collection that the request caused runs."""
    response = await client.post(path, content=body)
    await asyncio.sleep(_IDLE_S)
    return response


async def _measure_longest_block(task: asyncio.Task[Any]) -> float:
    longest_s = 0.0
    while not task.done():
        started_s = time.process_time()
        await asyncio.sleep(_TIMER_INTERVAL_S)
        longest_s = max(longest_s, time.process_time() - started_s)
    return longest_s
