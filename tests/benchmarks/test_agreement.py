"""The agreement benchmark, against the official scorer."""

import pytest

from groundplan_benchmarks.agreement import run_benchmark


@pytest.mark.parametrize(
    ("world", "module"),
    [
        ("behavior", "sd"),
        pytest.param("behavior", "as", marks=pytest.mark.slow),
        pytest.param("virtualhome", "as", marks=pytest.mark.slow),
        pytest.param("virtualhome", "sd", marks=pytest.mark.slow),
    ],
)
def test_verdicts_on_mutated_answers_agree_with_the_scorer(simulator_factory, world, module):
    results = run_benchmark(12, world, module, seed=0)
    assert 0 < results["officially_accepted"] < results["answers"] == 12
    assert results["differences"] == []
