"""Confidence intervals and significance tests for success rates and F1 scores."""

from collections.abc import Sequence
from math import comb, sqrt
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

TaskCounts = Sequence[Sequence[int]]
"""For each task: true positives, false positives, false negatives, and optionally planner successes."""

_Z_95 = NormalDist().inv_cdf(0.975)
_RESAMPLE_COUNT = 10_000


def compute_wilson_interval(success_count: int, task_count: int) -> list[float]:
    """Return the 95% Wilson interval of `success_count` out of `task_count`, in percent."""
    center = success_count + _Z_95**2 / 2
    margin = _Z_95 * sqrt(success_count * (task_count - success_count) / task_count + _Z_95**2 / 4)
    return [abs(round(100 * (center + sign * margin) / (task_count + _Z_95**2), 2)) for sign in (-1, 1)]


def compute_mcnemar_p_value(improved_count: int, regressed_count: int) -> float:
    """Return the two-sided p-value of McNemar's exact test for the two counts of changed tasks."""
    changed_count = improved_count + regressed_count
    tail_count = sum(comb(changed_count, count) for count in range(min(improved_count, regressed_count) + 1))
    return min(1.0, 2 * tail_count / (1 << changed_count))


def compute_f1_score(counts: TaskCounts) -> float:
    """Return the micro F1 of `counts` in percent, averaged with the planner's success rate if it has one."""
    return round(float(_score_totals(np.sum(counts, axis=0), len(counts))), 4)


def compute_bootstrap_interval(counts: TaskCounts) -> list[float]:
    """Return the 95% percentile interval of `compute_f1_score` when the tasks of `counts` are resampled."""
    task_count = len(counts)
    weights = np.random.default_rng(0).multinomial(task_count, [1 / task_count] * task_count, _RESAMPLE_COUNT)
    scores = _score_totals(weights @ np.array(counts), task_count)
    return [round(float(bound), 2) for bound in np.percentile(scores, [2.5, 97.5])]


def compute_permutation_p_value(first_counts: TaskCounts, second_counts: TaskCounts) -> float:
    """Return the two-sided p-value of a paired permutation test of the difference in `compute_f1_score`."""
    first, second, task_count = np.array(first_counts), np.array(second_counts), len(first_counts)
    swaps = np.random.default_rng(0).integers(2, size=(_RESAMPLE_COUNT, task_count))
    swaps[0] = 0  # The observed assignment, which also keeps the p-value above 0.
    shifts = swaps @ (second - first)
    differences = np.abs(
        _score_totals(first.sum(axis=0) + shifts, task_count)
        - _score_totals(second.sum(axis=0) - shifts, task_count)
    )
    return float(np.mean(differences >= differences[0] - 1e-9))


def _score_totals(totals: NDArray[Any], task_count: int) -> Any:
    hits, extras, misses, *planner_successes = totals.T
    f1 = 200 * hits / np.maximum(1, 2 * hits + extras + misses)
    return (f1 + 100 * planner_successes[0] / task_count) / 2 if planner_successes else f1
