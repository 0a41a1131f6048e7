"""LLM+P through a gateway. A success is a plan that is valid in the true problem."""

from typing import Any

import httpx

from groundplan_benchmarks.harness.measurement import record_duration
from groundplan_benchmarks.pddl.reference_validator import is_valid_plan
from groundplan_benchmarks.pddl.suite import Suite, print_progress


def measure_translation(client: httpx.Client, suite: Suite, name: str) -> dict[str, Any]:
    """Send the natural-language text of problem `name` in `suite` through `client`, and return the outcome,
    the wall time and the model's problem.
    """
    example = {"instruction": suite.read_file("p_example.nl"), "problem": suite.read_file("p_example.pddl")}
    request = {
        "world": "pddl",
        "domain": suite.domain,
        "instruction": suite.read_file(f"{name}.nl"),
        "example": example,
    }
    with record_duration() as record:
        answer = client.post("/v1/plan", json=request, headers={"Cache-Control": "no-store"}).json()
    del record["cpu_s"]  # The CPU time is spent in the gateway's process.
    if "plan" in answer:
        record["outcome"] = (
            "valid" if is_valid_plan(suite.domain, suite.problems[name], answer["plan"]) else "invalid"
        )
    else:
        record |= {"outcome": answer.get("reason", answer["code"]), "detail": answer["detail"][:200]}
    record["is_well_formed"] = "problem" in answer
    print_progress(suite, name, record)
    return record | {"problem": answer.get("problem")}
