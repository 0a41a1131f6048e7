"""Times planning against `json.loads`, and verification against the official simulator, for each task."""

import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from random import Random
from typing import Any
from uuid import uuid4

from anyio.from_thread import start_blocking_portal

from groundplan import api
from groundplan.config.settings import Settings
from groundplan.eai.virtualhome.simulator import Simulator
from groundplan.eai.wheel import Wheel, open_wheel
from groundplan.language.example_index import ExampleIndex
from groundplan.planning.problem import parse_planning_problem
from groundplan.runtime.resources import Resources
from groundplan.service import Service
from groundplan.worlds.virtualhome.generator import generate_task
from groundplan.worlds.virtualhome.scene import parse_scene
from groundplan_benchmarks.harness.measurement import measure_min_ms, summarize_distribution
from groundplan_benchmarks.harness.options import Seed, Tasks
from groundplan_benchmarks.harness.servers import serve_gateway
from groundplan_benchmarks.search_speed import measure_goal_scaling, measure_random_goals
from groundplan_gateway.bodies import parse_body_fields

EndpointCaller = Callable[[str, bytes], Any]
_REPETITIONS = 3
_GOAL_SETS_PER_TASK = 5
# Minimum and maximum number of subtasks, and the number of scenes merged into one.
_SIZES = {"1 chore": (1, 1, 1), "3-7 chores": (3, 7, 1), "30-70 chores in 10 houses": (30, 70, 10)}


def run_benchmark(tasks: Tasks = 200, seed: Seed = 0) -> dict[str, Any]:
    """Report times from request bytes to response, without the cache. Each is the best of three runs.

    Also report the planner's CPU time on large goals, and its outcomes on five random goal sets per task.
    """
    wheel, rng = open_wheel(), Random(seed)
    service = Service(Settings(), Resources(None, None, ExampleIndex()))
    results: dict[str, Any] = {}
    with (
        serve_gateway() as url,
        closing(HTTPConnection(url.removeprefix("http://"))) as http,
        start_blocking_portal() as loop,
    ):

        def call_in_process(endpoint: str, body: bytes) -> Any:
            fields = parse_body_fields(body)
            if endpoint == "verify":
                return loop.call(service.verify_plan, api.VerifyRequest.from_fields(fields)).model_dump()
            return loop.call(service.find_actions, api.ActionsRequest.from_fields(fields)).model_dump()

        def call_over_http(endpoint: str, body: bytes) -> Any:
            http.request("POST", f"/v1/{endpoint}", body, {"Cache-Control": "no-store"})
            return json.loads(http.getresponse().read())

        for size, (min_subtasks, max_subtasks, scene_count) in _SIZES.items():
            metrics = defaultdict(list)
            for _ in range(max(2, tasks // scene_count**2)):
                graph = _merge_scenes(
                    [
                        wheel.read_initial_scene(name)
                        for name in rng.sample(wheel.list_recordings(), scene_count)
                    ]
                )
                task = generate_task(parse_scene(graph).graph, rng, rng.randint(min_subtasks, max_subtasks))
                request = {"world": "virtualhome", "scene": graph, **vars(task)}
                for name, value in _measure_task(
                    wheel, request, {"in_process": call_in_process, "http": call_over_http}
                ).items():
                    metrics[name].append(value)
            results[size] = {name: summarize_distribution(values) for name, values in metrics.items()}
    results["goal_scaling"] = measure_goal_scaling(wheel, Random(seed))
    results["random_goals"] = measure_random_goals(wheel, Random(seed), _GOAL_SETS_PER_TASK * tasks)
    return results


def _measure_task(
    wheel: Wheel, request: dict[str, Any], interfaces: dict[str, EndpointCaller]
) -> dict[str, float]:
    body = json.dumps(request).encode()
    plan = interfaces["http"]("actions", body)["plan"]
    verify_body = json.dumps(request | {"plan": plan}).encode()
    problem = parse_planning_problem(parse_scene(request["scene"]), request["goals"], request["must_do"])
    steps = [problem.scene.parse_action(step) for step in plan]

    def load_simulator(body: bytes) -> Simulator:
        return Simulator(wheel, json.loads(body)["scene"])

    json_loads_ms = measure_min_ms(json.loads, [body] * _REPETITIONS)
    # `execute_plan` also serializes the graph after each step; `validate_plan` does not.
    execute_ms = measure_min_ms(
        lambda body: load_simulator(body).execute_plan(steps), [verify_body] * _REPETITIONS
    )
    stepping_ms = measure_min_ms(
        lambda body: load_simulator(body).validate_plan(steps, problem.goal), [verify_body] * _REPETITIONS
    )
    metrics = {
        "steps": len(plan),
        "json_loads_ms": json_loads_ms,
        "execute_ms": execute_ms,
        "stepping_ms": stepping_ms,
    }
    for name, call in interfaces.items():
        plan_ms = measure_min_ms(partial(call, "actions"), _build_unique_bodies(body))
        metrics |= {f"{name}.plan_ms": plan_ms, f"{name}.plan_over_json_loads": plan_ms / json_loads_ms}
        for scene, bodies in {
            "new_scene": _build_unique_bodies(verify_body),
            "same_scene": [verify_body] * _REPETITIONS,
        }.items():
            verify_ms = measure_min_ms(partial(call, "verify"), bodies)
            metrics |= {
                f"{name}.{scene}.verify_ms": verify_ms,
                f"{name}.{scene}.execute_over_verify": execute_ms / verify_ms,
                f"{name}.{scene}.stepping_over_verify": stepping_ms / verify_ms,
            }
    return metrics


def _build_unique_bodies(body: bytes) -> list[bytes]:
    """Return copies of `body` with a unique field in the scene, so that no cached parse applies."""
    return [
        body.replace(b'"nodes"', b'"stamp": "%b", "nodes"' % uuid4().hex.encode())
        for _ in range(_REPETITIONS)
    ]


def _merge_scenes(graphs: list[dict[str, Any]]) -> dict[str, Any]:
    """Return one scene with the nodes and edges of all `graphs`. The first graph's character is the agent."""
    nodes, edges = [], []
    for index, graph in enumerate(graphs):
        id_offset = 10_000 * index
        nodes += [node | {"id": node["id"] + id_offset} for node in graph["nodes"]]
        edges += [
            e | {"from_id": e["from_id"] + id_offset, "to_id": e["to_id"] + id_offset} for e in graph["edges"]
        ]
    return {"nodes": nodes, "edges": edges}
