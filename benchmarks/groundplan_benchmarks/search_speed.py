"""Measures the CPU time of the household planner on large goals and on random goal sets."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from random import Random
from statistics import median
from typing import Any

from groundplan.eai.wheel import Wheel
from groundplan.errors import NoPlan, TimedOut
from groundplan.pipeline.tasks import ActionsTask
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.behavior.parser import parse_scene as parse_behavior_scene
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.scene import parse_scene as parse_virtualhome_scene
from groundplan_benchmarks.search_requests import (
    JsonObject,
    build_large_request,
    build_uniform_request,
    sample_behavior_request,
    sample_virtualhome_request,
)

_GOAL_COUNTS = (50, 200, 500)
_HOUSE_COUNT = 5
_CPU_LIMIT_S = 3.0
_TIMEOUT_S = 30.0


def measure_goal_scaling(wheel: Wheel, rng: Random) -> dict[str, dict[str, float]]:
    """Return the median CPU time for each workload and goal count, over houses that `rng` samples from
    `wheel`.
    """
    houses = [wheel.read_initial_scene(name) for name in rng.sample(wheel.list_recordings(), _HOUSE_COUNT)]
    builders: dict[str, Callable[[JsonObject, int, Random], JsonObject]] = {"random": build_large_request}
    builders |= {
        name: partial(build_uniform_request, class_name=name) for name in ("cupboard", "desk", "lamp")
    }
    results = {}
    for name, build_request in builders.items():
        times_ms = {
            f"{count}_goals_cpu_ms": round(
                1000 * median(solve_request(build_request(house, count, rng))[1] for house in houses), 1
            )
            for count in _GOAL_COUNTS
        }
        smallest, *_, largest = times_ms.values()
        results[name] = times_ms | {"largest_over_smallest": round(largest / smallest, 1)}
    return results


def measure_random_goals(wheel: Wheel, rng: Random, count: int) -> dict[str, Any]:
    """Return the outcomes of `count` random goal sets for each kind of scene, sampled with `rng`.

    A set is `undecided` if it is neither solved nor refused within `_CPU_LIMIT_S` of CPU time.
    """
    houses = [wheel.read_initial_scene(name) for name in rng.sample(wheel.list_recordings(), _HOUSE_COUNT)]
    samplers: dict[str, Callable[[], JsonObject]] = {
        "virtualhome_demo": lambda: sample_virtualhome_request(demo_scene(), rng),
        "virtualhome_recorded": lambda: sample_virtualhome_request(rng.choice(houses), rng),
        "behavior_demo": lambda: sample_behavior_request(rng),
    }
    results = {}
    for name, sample_request in samplers.items():
        runs = [solve_request(sample_request()) for _ in range(count)]
        outcomes = Counter("undecided" if time_s > _CPU_LIMIT_S else outcome for outcome, time_s in runs)
        results[name] = {
            "undecided": 0,
            **outcomes,
            "max_cpu_ms": round(1000 * max(time_s for _, time_s in runs)),
        }
    return results


def solve_request(request: JsonObject) -> tuple[str, float]:
    """Parse, plan and validate `request`. Return the outcome and the CPU time in seconds."""
    started, deadline = time.process_time(), Deadline.from_timeout(_TIMEOUT_S)
    parse_scene = parse_behavior_scene if request["world"] == "behavior" else parse_virtualhome_scene
    task = ActionsTask(
        request["world"], parse_planning_problem(parse_scene(request["scene"]), request["goals"])
    )
    outcome: str
    try:
        outcome = task.validate_answer(find_plan(task.problem, deadline), deadline).verdict.status
    except NoPlan:
        outcome = "no_plan"
    except TimedOut:
        outcome = "undecided"
    return outcome, time.process_time() - started
