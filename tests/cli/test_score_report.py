"""`groundplan score --html`."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from groundplan import score_report
from groundplan.eai.scoring import ScoreResult, benchmark_prompts
from groundplan.score_report.causes import classify_failure
from groundplan_cli.main import app
from support.prompts import ACTION_PROMPT

MARKUP = "<img src=x onerror=alert(1)>"


def run_cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def test_report_groups_failures_by_cause(tmp_path, monkeypatch, wheel, bddl):
    answers = {"1": '{"STANDUP": [ ], "SLEEP": [ ]}', "2": MARKUP, "3": MARKUP}
    failures = {"1": "MISSING_STEP at 'SLEEP'", "2": "unparseable", "3": "unparseable", "4": "missing"}
    monkeypatch.setattr(score_report, "benchmark_prompts", lambda *_: dict.fromkeys(failures, ACTION_PROMPT))
    findings = {"score": 20, "tasks": 5, "failures": failures}
    scored = ScoreResult(MARKUP, "virtualhome", "as", answers, findings, {}, sample=5)
    assert scored.unanswered_count == 1
    score_report.write_report([(scored, "unseen")], report := tmp_path / "report.html")

    with sync_playwright() as playwright:
        browser_flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=browser_flags
        ).new_page()
        page.set_viewport_size({"width": 360, "height": 800})
        page.on("request", (requests := []).append)
        page.goto(report.as_uri())
        rows = [" ".join(row.split()) for row in page.locator(".scores tr").all_inner_texts()]
        assert rows[1] == f"{MARKUP} 5 public (a sample) unseen 20.0"
        assert "Challenge winner hidden set unseen 82.6" in rows
        assert page.locator(".cause > summary .tag").all_inner_texts() == ["2", "1", "1"]
        for name in ("A step is missing", "MISSING_STEP"):
            page.locator("summary", has_text=name).press("Enter")
        assert page.get_by_text("the scorer finds no step").count() == 2
        assert "fails: " in page.locator(".steps .bad").inner_text()
        assert (page.locator("img").count(), len(requests)) == (0, 1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("missing", "No answer"),
        ("Runtime: ['MISSING_STEP']", "A step is missing"),
        ("WRONG_TEMPORAL_ORDER at step 3, OPEN jar_1: closed", "Steps are in the wrong order"),
        ("0 of 2 goals missed, 1 surplus", "Surplus goals"),
        ("10 goals missed, 0 extra", "Missed goals"),
        ("no plan, grab differs", "No plan can be made of the operators"),
        ("something new", "A step fails"),
    ],
)
def test_failure_reason_maps_to_cause(reason, cause):
    assert classify_failure(reason) == cause


def test_score_command_writes_goal_report(tmp_path, simulator_factory, wheel, bddl):
    goals = json.dumps({"node goals": [["frozen", "moon_1"]], "edge goals": []})
    rows = ({"Identifier": task, "LLM_Output": goals} for task in benchmark_prompts("gi", "behavior"))
    (file := tmp_path / "answers.jsonl").write_text("\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")
    assert run_cli("score", file, "--html", file).exit_code == 1
    result = run_cli("score", file, "--unseen", file, "--sample", 2, "--html", tmp_path / "new/report.html")
    summary = json.loads(result.stdout)
    assert (summary["world"], summary["module"], summary["score"], summary["tasks"]) == (
        "behavior",
        "gi",
        0,
        2,
    )
    assert "no answer" not in result.stderr
    page = (tmp_path / "new/report.html").read_text()
    assert page.count("<code>frozen(moon_1)</code>") == page.count("<h4>Missed</h4>") == 2
