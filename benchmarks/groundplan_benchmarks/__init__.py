"""Benchmarks. Each module in `BENCHMARK_NAMES` has a `run_benchmark`, which declares its arguments and
returns its results.
"""

BENCHMARK_NAMES = (
    "agreement",
    "alfworld",
    "behavior",
    "blocking",
    "capacity",
    "control",
    "episodes",
    "gateway",
    "generated",
    "graphs",
    "instructions",
    "interfaces",
    "pddl",
    "policies",
    "rewards",
    "robotouille",
    "route",
    "serving",
    "speed",
    "steps",
    "students",
    "virtualhome",
)
