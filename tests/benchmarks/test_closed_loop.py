"""The PDDL episodes benchmark."""

import pytest

from groundplan_benchmarks.pddl import run_benchmark


def test_episodes_reach_the_goal_with_a_visible_and_a_hidden_block(tmp_path):
    pytest.importorskip("up_fast_downward")
    (tmp_path / "domain.pddl").touch()
    report = run_benchmark(tmp_path, parts="", episodes=2)["episodes"]
    assert (report["reached"], report["of"], report["failures"]) == (2, 2, {})
