"""The options that several benchmarks take."""

from typing import Annotated

from groundplan.config.options import create_option

Tasks = Annotated[int, create_option("tasks", "How many tasks to generate (200).", min=1)]
Seed = Annotated[int, create_option("seed", "The random seed (0).")]
Policy = Annotated[
    str | None, create_option("policy", "The policy that chooses the steps (the server's default).")
]
Failures = Annotated[float, create_option("failures", "The probability that a step fails (0).", min=0, max=1)]
LimitFactor = Annotated[
    int, create_option("limit_factor", "Allow this many times the step limit (1).", min=1)
]
