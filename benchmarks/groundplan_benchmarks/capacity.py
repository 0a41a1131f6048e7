"""The cost of each request type for one gateway worker, without a model and without the cache."""

from random import Random
from typing import Annotated, Any

import httpx

from groundplan.config.options import create_option
from groundplan.eai.wheel import open_wheel
from groundplan.worlds.behavior import demo as kitchen
from groundplan.worlds.virtualhome.generator import generate_task
from groundplan.worlds.virtualhome.scene import parse_scene
from groundplan_benchmarks.harness.load import COUNTER_PLACEHOLDER, NO_STORE, LoadSpec, measure_load
from groundplan_benchmarks.harness.options import Seed
from groundplan_benchmarks.harness.prompts import build_chat_request, load_public_prompts
from groundplan_benchmarks.harness.servers import run_gateway_process

_SCENE_COUNT = 8
# gives each scene a new id
_UNIQUE_NODE = {"id": COUNTER_PLACEHOLDER, "class_name": "mug", "properties": [], "states": []}
_INSTRUCTIONS = ("Turn on the computer", "Go to the bathroom", "Open the fridge")

Body = dict[str, Any]


def run_benchmark(
    seconds: Annotated[float, create_option("seconds", "Duration for each request type (2).", min=0.1)] = 2,
    seed: Seed = 0,
) -> dict[str, Any]:
    """Measure throughput for each request type. Tasks have 1 to 3 subtasks, in the benchmark's scenes."""
    wheel, rng, results = open_wheel(), Random(seed), {}
    with (
        run_gateway_process("--rate-limit", "off") as server,
        httpx.Client(base_url=f"{server.url}/v1", trust_env=False) as client,
    ):
        graphs = [
            wheel.read_initial_scene(name) for name in rng.sample(wheel.list_recordings(), _SCENE_COUNT)
        ]
        for name, (path, bodies) in _build_requests(client, graphs, rng).items():
            is_cached = name.endswith("cached")
            load = LoadSpec(server, f"/v1/{path}", bodies, b"", {} if is_cached else NO_STORE)
            results[name] = {metric: round(value, 2) for metric, value in measure_load(load, seconds).items()}
    return results


def _build_requests(
    client: httpx.Client, graphs: list[Body], rng: Random
) -> dict[str, tuple[str, list[Body]]]:
    world, inline_requests, id_requests, verify_requests, instruction_requests = (
        {"world": "virtualhome"},
        [],
        [],
        [],
        [],
    )
    for graph in graphs:
        task = world | vars(generate_task(parse_scene(graph).graph, rng, rng.randint(1, 3)))
        inline_requests.append(task | {"scene": graph | {"nodes": [*graph["nodes"], _UNIQUE_NODE]}})
        answer = (
            client.post("/actions", json=inline_requests[-1] | {"scene": graph}).raise_for_status().json()
        )
        id_requests.append(task | {"scene_id": answer["scene_id"]})
        verify_requests.append(id_requests[-1] | {"plan": answer["plan"]})
        instruction_requests += [
            world | {"scene_id": answer["scene_id"], "instruction": text} for text in _INSTRUCTIONS
        ]
    accepted_requests = [body for body in instruction_requests if client.post("/plan", json=body).is_success]
    return {
        "actions, new whole scene": ("actions", inline_requests),
        "actions, id and a new change": (
            "actions",
            [b | {"scene_changes": {"appeared": [_UNIQUE_NODE]}} for b in id_requests],
        ),
        "actions, id": ("actions", id_requests),
        "actions, id, cached": ("actions", id_requests),
        "subgoals, id": ("subgoals", id_requests),
        "verify, id": ("verify", verify_requests),
        "goals, id": ("goals", accepted_requests),
        "plan, id": ("plan", accepted_requests),
        "actions, BEHAVIOR kitchen": ("actions", [kitchen.demo_requests()["actions"]]),
        "transitions": ("transitions", [world | {"actions": ["switch_on", "put_inside"]}]),
        **{
            f"prompts, {module}": (
                "chat/completions",
                list(map(build_chat_request, load_public_prompts(module)[::10])),
            )
            for module in ("gi", "sd", "as", "tm")
        },
    }
