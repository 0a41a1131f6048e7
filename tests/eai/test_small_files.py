"""`groundplan score` on files of a few rows, whose official summaries have empty categories."""

import json

import pytest
from typer.testing import CliRunner

from groundplan_cli.main import app


@pytest.mark.usefixtures("simulator_factory")
def test_small_file_has_official_summary_and_counts_by_source(tmp_path):
    rows = [
        {"identifier": "11_1", "llm_output": '{"WALK": ["light", "411"]}', "source": "model"},
        {"identifier": "120_1", "llm_output": "I cannot help"},
        {"identifier": "27_2", "llm_output": "{}", "source": "planner"},  # The official scorer skips it.
    ]
    (file := tmp_path / "answers.json").write_text(json.dumps(rows))
    result = CliRunner().invoke(app, ["score", str(file), "--html", str(tmp_path / "report.html")])
    summary = json.loads(result.stdout)
    assert summary["sources"] == {"model": 1, "unknown": 1, "planner": 1}
    assert summary["correct_by_source"] == {"model": 0, "unknown": 0, "planner": 0}
    assert "skips 1 rows" in result.stderr
    assert "1 from model" in (tmp_path / "report.html").read_text()
    rates = summary["official"]["goal_evaluation"]
    assert (rates["task_success_rate"], rates["action_goal"]) == (0, None)
