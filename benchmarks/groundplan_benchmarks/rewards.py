"""Plans per second of `/v1/rewards` over HTTP, beside `/v1/verify` and two independent validators."""

import json
import time
from collections.abc import Callable, Sequence
from random import Random
from typing import Annotated, Any

import httpx

from groundplan.config.options import create_option
from groundplan.eai.virtualhome.simulator import Simulator
from groundplan.eai.wheel import open_wheel
from groundplan.planning.problem import parse_planning_problem
from groundplan.worlds.pddl.demo import demo_requests
from groundplan.worlds.virtualhome.generator import generate_task
from groundplan.worlds.virtualhome.scene import parse_scene
from groundplan_benchmarks.harness.measurement import measure_alternately, summarize_ratios
from groundplan_benchmarks.harness.mutations import mutate_steps
from groundplan_benchmarks.harness.options import Seed
from groundplan_benchmarks.harness.servers import serve_gateway
from groundplan_benchmarks.pddl.reference_validator import is_valid_plan

PlanCheck = Callable[[list[str]], bool]
_PEER_PLAN_COUNT = 100
_MAX_DRAWS_PER_PLAN = 50


def run_benchmark(
    plans: Annotated[
        int, create_option("plans", "Distinct plans in a batch (10000).", min=1, max=10_000)
    ] = 10_000,
    rounds: Annotated[int, create_option("rounds", "Measurements of each pair (3).", min=1)] = 3,
    text: Annotated[bool, create_option("text", "Send each plan as a numbered list within prose.")] = False,
    seed: Seed = 0,
) -> dict[str, Any]:
    """Report how many times more plans per second `/v1/rewards` checks than each peer, and disagreements.

    The plans are mutations of one correct plan. A peer checks the first 100, one after another.
    """
    wheel, rng = open_wheel(), Random(seed)
    graph = wheel.read_initial_scene(rng.choice(wheel.list_recordings()))
    scene = parse_scene(graph)
    generated = generate_task(scene.graph, rng, 3)
    goal = parse_planning_problem(scene, generated.goals, generated.must_do).goal
    simulator = Simulator(wheel, graph)
    initial_state, pddl_task = simulator.state, demo_requests()["actions"]

    def check_with_simulator(plan: list[str]) -> bool:
        simulator.state = initial_state
        return simulator.validate_plan(map(scene.parse_action, plan), goal)

    with serve_gateway() as url, httpx.Client(base_url=url, trust_env=False, timeout=300) as client:

        def post_request(endpoint: str, fields: dict[str, Any]) -> Any:
            headers = {"Cache-Control": "no-store"}
            response = client.post(f"/v1/{endpoint}", content=json.dumps(fields), headers=headers)
            return response.raise_for_status().json()

        def compare_with_peer(task: dict[str, Any], check_plan: PlanCheck) -> dict[str, Any]:
            batch = _sample_plans(post_request("actions", task)["plan"], plans, Random(seed))
            request = task | {"plans": list(map(_format_as_prose, batch)) if text else batch}
            return _measure_pair(lambda: post_request("rewards", request), check_plan, batch, rounds)

        # The scene is stored, which is the fastest way to call `/v1/verify`.
        house_task = {"world": "virtualhome"} | post_request(
            "scenes", {"world": "virtualhome", "scene": graph}
        )
        house_task |= {"goals": generated.goals, "must_do": generated.must_do}
        peers: dict[str, tuple[dict[str, Any], PlanCheck]] = {
            "verify": (
                house_task,
                lambda plan: _is_accepted(post_request("verify", house_task | {"plan": plan})),
            ),
            "virtualhome_simulator": (house_task, check_with_simulator),
            "unified_planning": (
                pddl_task,
                lambda plan: is_valid_plan(pddl_task["domain"], pddl_task["problem"], plan),
            ),
        }
        return {name: compare_with_peer(*peer) for name, peer in peers.items()}


def _sample_plans(plan: list[str], plan_count: int, rng: Random) -> list[list[str]]:
    """Return up to `plan_count` distinct mutations of `plan`, in random order."""
    distinct_plans: dict[tuple[str, ...], None] = {}
    for _ in range(_MAX_DRAWS_PER_PLAN * plan_count):
        if len(distinct_plans) < plan_count:
            distinct_plans[tuple(mutate_steps(plan, rng, rng.randint(1, 5)))] = None
    return rng.sample(list(map(list, distinct_plans)), len(distinct_plans))


def _format_as_prose(plan: list[str]) -> str:
    numbered_steps = "\n".join(f"{number}. {step}" for number, step in enumerate(plan, start=1))
    return f"Here is the plan:\n\n{numbered_steps}\n\nThat achieves the goals."


def _is_accepted(response: dict[str, Any]) -> bool:
    return bool(response["verdict"]["status"] != "rejected")


def _measure_pair(
    score_batch: Callable[[], Any], check_plan: PlanCheck, batch: Sequence[list[str]], rounds: int
) -> dict[str, Any]:
    sample, decisions = batch[:_PEER_PLAN_COUNT], dict[str, list[bool]]()

    def measure_rewards() -> float:
        start = time.perf_counter()
        decisions["rewards"] = list(map(_is_accepted, score_batch()["results"]))
        return len(batch) / (time.perf_counter() - start)

    def measure_peer() -> float:
        start = time.perf_counter()
        decisions["peer"] = list(map(check_plan, sample))
        return len(sample) / (time.perf_counter() - start)

    own_rates, peer_rates = measure_alternately(measure_rewards, measure_peer, rounds)
    return summarize_ratios("speedup", own_rates, peer_rates) | {
        "plans": len(batch),
        "mean_steps": round(sum(map(len, batch)) / len(batch), 1),
        "plans_per_s": round(max(own_rates)),
        "peer_plans_per_s": round(max(peer_rates)),
        "disagreements": sum(
            own != peer for own, peer in zip(*(decisions[k] for k in ("rewards", "peer")), strict=False)
        ),
    }
