"""The result of one instruction, and the summary of many."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np

_CONFIDENCE_EDGES = (0.0, 0.8, 0.9, 0.95, 1.01)


class Outcome(NamedTuple):
    """`right` includes refusing what must be refused. `confidence` is None for a refusal."""

    result: Literal["right", "wrong", "refused"]
    confidence: float | None
    cpu_seconds: float
    instruction: str


def summarize_outcomes(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Return the counts of `outcomes`, the parser's CPU time, and a reliability table of `confidence`."""
    served = [(each.confidence, each.result == "right") for each in outcomes if each.confidence is not None]
    bins = ([pair for pair in served if low <= pair[0] < high] for low, high in pairwise(_CONFIDENCE_EDGES))
    counts = {name: sum(each.result == name for each in outcomes) for name in ("right", "wrong", "refused")}
    milliseconds = np.percentile([1000 * each.cpu_seconds for each in outcomes], [50, 95]).round(1).tolist()
    return {
        "instructions": len(outcomes),
        **counts,
        "score": round(100 * counts["right"] / len(outcomes), 1),
        "cpu_ms": dict(zip(("median", "p95"), milliseconds, strict=True)),
        "reliability": [
            {
                "answers": len(pairs),
                "confidence": round(fmean(confidence for confidence, _ in pairs), 3),
                "accuracy": round(fmean(is_right for _, is_right in pairs), 3),
            }
            for pairs in bins
            if pairs
        ],
    }
