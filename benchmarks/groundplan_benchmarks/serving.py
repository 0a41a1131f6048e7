"""Compares the Ray Serve deployment with the engine alone. It uses vLLM if that is installed."""

from typing import Any

from groundplan_benchmarks.inference.engines import get_preferred_engine
from groundplan_benchmarks.inference.hosting_overhead import measure_hosting_overhead


def run_benchmark() -> dict[str, Any]:
    """Report the overhead of hosting, and the cost of sampling four votes."""
    return measure_hosting_overhead(get_preferred_engine())
