"""Learns a domain from traces in some of its problems, and plans with it in the others."""

from collections.abc import Mapping
from random import Random
from typing import Any

from groundplan import api
from groundplan.errors import GroundplanError
from groundplan.service import Service
from groundplan_benchmarks.harness.measurement import record_duration
from groundplan_benchmarks.pddl.suite import Suite, print_progress, solve_problem
from groundplan_benchmarks.pddl.walks import TraceGenerator

TRACE_COUNT = 20


def select_training_problems(suite: Suite) -> list[str]:
    """Return the name of every fourth problem of `suite`, which covers the range of sizes."""
    return list(suite.problems)[min(2, len(suite.problems) - 1) :: 4]


async def measure_learning(
    service: Service, suite: Suite, plans: Mapping[str, list[str]], seed: int, *, is_bare: bool
) -> dict[str, Any]:
    """Learn the domain of `suite` from traces, and return how many held-out problems get a valid plan with
    it.

    `plans` are valid plans in the true domain, by problem name, and `seed` seeds the traces. With `is_bare`,
    traces have no types and no failed attempts.
    """
    rng, names = Random(f"{seed}/{suite.directory.name}"), select_training_problems(suite)
    generators = [
        TraceGenerator(suite.domain, suite.problems[name], rng, 0 if is_bare else 0.25) for name in names
    ]
    traces: list[Any] = []
    for number in range(TRACE_COUNT):
        generator, plan = generators[number % len(names)], plans.get(names[number % len(names)], [])
        steps = generator.generate_trace(plan, is_walk=number >= len(names) or not plan)
        traces.append(steps if is_bare else {"objects": generator.scene.objects, "steps": steps})
    types = {
        type_name: sorted(parents)
        for type_name, parents in generators[0].scene.types.parents.items()
        if parents
    }
    request = api.TransitionsRequest(world="pddl", traces=traces, types={} if is_bare else {**types})

    training_problems = {suite.problems[name] for name in names}
    held_out = [
        name
        for name in suite.selected_problems
        if name in plans and suite.problems[name] not in training_problems
    ]
    try:
        with record_duration() as record:
            learned = await service.model_transitions(request)
    except GroundplanError as error:
        return {"valid": 0, "of": len(held_out), "error": error.detail}
    print_progress(suite, "learned", record)
    problems = {
        name: (await solve_problem(service, suite, name, str(learned.domain)))[0] for name in held_out
    }
    outcomes = [entry["outcome"] for entry in problems.values()]
    return {
        "valid": outcomes.count("valid"),
        "invalid": outcomes.count("invalid"),
        "of": len(held_out),
        "uncertain": sum(map(len, learned.uncertain.values())),
        "learning_s": record["wall_s"],
        "problems": problems,
    }
