"""PDDL files, plan files and trace logs are accepted as planners and people write them."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from groundplan import Client
from groundplan.worlds.pddl.symbol_table import MAX_VARIABLES
from groundplan_cli.main import app
from worlds.pddl.support import call_pddl_endpoint, get_pddl_error

DOMAIN = """(define (domain cart) (:types spot) (:predicates (at ?s - spot) (path ?a ?b - spot))
  (:action roll :parameters (?x ?y - spot) :precondition (and (at ?x) (path ?x ?y))
    :effect (and (not (at ?x)) (at ?y))))"""
PROBLEM = """(define (problem p) (:domain cart) (:objects a b - spot)
  (:init (at a) (path a b)) (:goal (at b)))"""
LOG_PATH = Path(__file__).parents[3] / "examples/warehouse/logs.jsonl"


@pytest.mark.parametrize(
    "plan",
    [
        ["(roll a b)", "; cost = 1 (unit cost)"],
        ["0.000: (roll a b) [1.000]"],
        "; by hand\r1. (roll a b)\r",
        '["(roll a b)"]',
    ],
)
def test_plan_file_is_verified(plan):
    answer = call_pddl_endpoint("verify", domain=DOMAIN, problem=PROBLEM, plan=plan)
    assert (answer.verdict.status, answer.cost) == ("verified", 1)


def test_rejected_step_is_counted_without_comments():
    plan = "; first\n(roll a b)\n\n; second\n(roll a b)"
    assert call_pddl_endpoint("verify", domain=DOMAIN, problem=PROBLEM, plan=plan).verdict.step == 1


def test_empty_plan_text_is_refused():
    assert "it is empty" in get_pddl_error("verify", domain=DOMAIN, problem=PROBLEM, plan=" ").detail


@pytest.mark.parametrize(
    "fields",
    [
        {"domain": f'(in-package "PDDL")\n{DOMAIN}', "problem": f"(in-package :pddl) {PROBLEM}"},
        {"domain": f"{DOMAIN}\n{PROBLEM}"},
        {"problem": f"{PROBLEM} ; comment\r{DOMAIN}"},
    ],
)
def test_headers_and_combined_files_are_accepted(fields):
    assert call_pddl_endpoint("actions", **fields).plan == ["(roll a b)"]


def test_several_problems_in_one_text_are_refused():
    assert "defines 2 problems" in get_pddl_error("actions", domain=DOMAIN, problem=PROBLEM * 2).detail


@pytest.mark.parametrize("count", [31, MAX_VARIABLES])
def test_action_with_many_parameters_is_planned(count):
    parameters = " ".join(f"?v{index}" for index in range(count))
    domain = f"(define (domain wide) (:predicates (ok)) (:action go :parameters ({parameters}) :effect (ok)))"
    problem = "(define (problem p) (:domain wide) (:objects k) (:init) (:goal (ok)))"
    assert call_pddl_endpoint("actions", domain=domain, problem=problem).plan == [f"(go{' k' * count})"]


def test_client_reads_combined_file_plan_file_and_flat_log(tmp_path):
    (tmp_path / "task.pddl").write_text(DOMAIN + PROBLEM, "utf-16")
    (tmp_path / "sas_plan").write_text("(roll a b)\n; cost = 1 (unit cost)\n")
    traces = {}
    for entry in map(json.loads, LOG_PATH.read_text().splitlines()):
        traces.setdefault(entry.pop("shift"), []).append(entry)
    with Client() as client:
        assert client.verify(tmp_path / "task.pddl", plan=tmp_path / "sas_plan").verdict.status == "verified"
        assert client.transitions(traces=LOG_PATH).domain == client.transitions(traces=traces.values()).domain


def test_cli_learns_from_flat_log_and_plans_combined_file(tmp_path):
    result = CliRunner().invoke(app, ["learn", str(LOG_PATH), "--offline"])
    (tmp_path / "task.pddl").write_text(result.stdout + LOG_PATH.with_name("order.pddl").read_text())
    result = CliRunner().invoke(app, ["plan", str(tmp_path / "task.pddl"), "--json", "--offline"])
    assert json.loads(result.stdout)["verdict"]["status"] == "verified"


def test_interleaved_runs_are_separated_and_extra_fields_ignored():
    log = [
        {"episode": 1, "time": 0.1, "state": ["(at a)"], "action": "(roll a b)"},
        {"episode": 2, "time": 0.2, "state": ["(at c)"], "action": "(roll c d)", "success": True},
        {"episode": 1, "time": 0.3, "state": ["(at b)"]},
        {"episode": 2, "time": 0.4, "state": ["(at d)"], "status": "done"},
    ]
    expected = [[["(at a)"], "(roll a b)", ["(at b)"]], [["(at c)"], "(roll c d)", ["(at d)"]]]
    learned = [call_pddl_endpoint("transitions", traces=traces).operators for traces in (log, expected)]
    assert learned[0] == learned[1]


@pytest.mark.parametrize("field", ["remove", "deleted", "faild"])
def test_field_that_probably_changes_the_step_is_refused(field):
    step = {"state": ["(at a)"], "action": "(roll a b)", "added": ["(at b)"], field: ["(at a)"]}
    assert f"unknown field '{field}'" in get_pddl_error("transitions", traces=[step]).detail
