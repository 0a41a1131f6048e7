import json
from random import Random

import pytest
from typer.testing import CliRunner

from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM, demo_requests
from groundplan_benchmarks.pddl.reference_validator import is_valid_plan
from groundplan_benchmarks.pddl.walks import TraceGenerator
from groundplan_cli.main import app
from worlds.pddl.support import call_pddl_endpoint, get_pddl_error

DEMO = demo_requests()["transitions"]
(TRACE,) = DEMO["traces"]
YARD_PROBLEM = PROBLEM.replace("shelf - place", "shelf yard - place").replace(
    "(aisle dock hall)",
    "(aisle dock hall) (aisle shelf dock) (aisle dock yard) (aisle yard shelf) (blocked yard)",
)


def build_step(before, action, after, **extra_fields):
    return {"state": before.split(","), "action": action, "next_state": after.split(","), **extra_fields}


def generate_traces(domain, problem, failure_rate):
    walker = TraceGenerator(domain, problem, Random(0), failure_rate)
    return [walker.generate_trace([], is_walk=True) for _ in range(6)], dict(walker.scene.objects)


def test_failed_attempts_confirm_preconditions():
    learned = call_pddl_endpoint("transitions", **DEMO)
    assert (learned.source, learned.verdict.status, learned.unknown) == ("learner", "assumed", [])
    assert "(not (blocked ?place2))" in learned.operators
    assert "(not (blocked ?place2))" not in learned.uncertain["drive"]
    assert "(aisle ?place2 ?place1)" in learned.uncertain["drive"]
    assert learned.uncertain["pick"] == ["(free ?robot)", "(stored ?box ?place)"]

    learned_without_failures = call_pddl_endpoint(
        "transitions", **DEMO | {"traces": [[entry for entry in TRACE if "failed" not in entry]]}
    )
    assert "(at ?robot ?place)" in learned_without_failures.uncertain["pick"]


@pytest.mark.parametrize(("is_typed", "failure_rate"), [(True, 0.5), (False, 0)])
def test_learned_domain_yields_valid_plan_for_new_problem(is_typed, failure_rate):
    traces, objects = generate_traces(DOMAIN, YARD_PROBLEM, failure_rate)
    learned = call_pddl_endpoint("transitions", traces=traces, objects=objects if is_typed else None)
    # The short route is blocked, so a domain without the negative precondition would give an invalid plan.
    problem = YARD_PROBLEM.replace("(aisle dock hall) ", "").replace("(blocked yard)", "(blocked hall)")
    problem = problem.replace("(stored box2 shelf)", "").replace("(aisle shelf dock)", "(aisle dock hall)")
    problem = problem.replace("(aisle yard shelf)", "(aisle yard shelf) (aisle shelf yard) (aisle yard dock)")
    assert is_valid_plan(
        DOMAIN, problem, call_pddl_endpoint("actions", domain=learned.domain, problem=problem).plan
    )


def test_required_non_argument_object_becomes_constant():
    domain = """(define (domain shed) (:predicates (have ?t) (racked ?t) (loose ?n) (tight ?n))
      (:action take :parameters (?t) :precondition (racked ?t) :effect (and (have ?t) (not (racked ?t))))
      (:action rack :parameters (?t) :precondition (have ?t) :effect (and (racked ?t) (not (have ?t))))
      (:action turn :parameters (?n) :precondition (and (have spanner1) (loose ?n))
        :effect (and (tight ?n) (not (loose ?n)))))"""
    problem = """(define (problem p) (:domain shed) (:objects spanner1 saw n1 n2 n3 n4)
      (:init (racked spanner1) (racked saw) (loose n1) (loose n2) (loose n3) (loose n4))
      (:goal (tight n1)))"""
    learned = call_pddl_endpoint("transitions", traces=generate_traces(domain, problem, 0)[0])
    assert "(:constants spanner1)" in learned.domain
    assert call_pddl_endpoint("actions", domain=learned.domain, problem=problem).plan == [
        "(take spanner1)",
        "(turn n1)",
    ]


def test_short_trace_does_not_create_spurious_constants():
    trace = [build_step("(clear a),(clear b),(free)", "(lift a)", "(held a),(clear b)")]
    learned = call_pddl_endpoint("transitions", traces=trace)
    assert ":precondition (and (clear ?x) (free))" in learned.operators
    assert ":effect (and (held ?x) (not (clear ?x)) (not (free)))" in learned.operators


def test_unmarked_failure_is_detected():
    unmarked = [{key: value for key, value in entry.items() if key != "failed"} for entry in TRACE]
    assert call_pddl_endpoint("transitions", **DEMO | {"traces": [unmarked]}) == call_pddl_endpoint(
        "transitions", **DEMO
    )


def test_unexplained_failure_and_unlearned_action_are_reported():
    spurious_failure = TRACE[3] | {"failed": True, "next_state": TRACE[3]["state"]}
    learned = call_pddl_endpoint(
        "transitions", traces=[TRACE, [spurious_failure, spurious_failure | {"action": "(jump rover)"}]]
    )
    assert (learned.unexplained, learned.unknown) == (["traces[1][0]"], ["jump"])


def test_verdict_reports_trace_coverage():
    drives = [entry for entry in TRACE if "drive" in entry["action"]]
    *_, coverage = call_pddl_endpoint("transitions", traces=[drives]).verdict.assumptions
    assert coverage.startswith("the only actions are drive, so nothing changes aisle, blocked, ")
    assert "`no_plan`" in coverage


LAMP_OFF, LAMP_ON = ["(off lamp)"], ["(on lamp)"]


@pytest.mark.parametrize(
    "traces",
    [
        [[LAMP_OFF, "(light lamp)", LAMP_ON], [LAMP_ON, "(dim lamp)", LAMP_OFF]],
        [[[LAMP_OFF, "(light lamp)", LAMP_ON], [LAMP_ON, "(dim lamp)", LAMP_OFF]]],
        [[LAMP_OFF, "(light lamp)", LAMP_ON, "(dim lamp)", LAMP_OFF]],
        [
            {"state": LAMP_OFF, "action": "light(lamp)"},
            {"state": LAMP_ON, "action": "dim(lamp)"},
            {"state": LAMP_OFF},
        ],
    ],
)
def test_trace_formats_are_equivalent(traces):
    canonical_traces = [
        [
            build_step("(off lamp)", "(light lamp)", "(on lamp)"),
            build_step("(on lamp)", "(dim lamp)", "(off lamp)"),
        ]
    ]
    assert (
        call_pddl_endpoint("transitions", traces=traces).domain
        == call_pddl_endpoint("transitions", traces=canonical_traces).domain
    )


def test_request_domain_supplies_names_types_and_parameters():
    learned = call_pddl_endpoint("transitions", domain=DOMAIN, traces=[TRACE], actions=["PICK"])
    assert learned.operators.startswith("(:action pick\n  :parameters (?r - robot ?b - box ?p - place)")
    assert learned.domain.startswith("(define (domain warehouse)")
    assert list(learned.uncertain) == ["pick"]


def test_inconsistent_traces_error_names_both_steps():
    error = get_pddl_error(
        "transitions",
        traces=[[build_step("(at a)", "(go b)", "(at b)"), build_step("(at b)", "(go c)", "(at c)")]],
    )
    assert error.code == "rejected"
    assert all(part in error.detail for part in ("traces[0][0]", "traces[0][1]", "make a an argument"))


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"faild": True}, "traces[0][1]"),
        ({"state": "(free rover)"}, "traces[0][1].state"),
        ({"state": ["(free rover) (:action"]}, "traces[0][1].state[0]"),
        ({"state": [["free"]]}, "traces[0][1].state[0]"),
        ({"next_state": ["(free rover dock)"]}, "traces[0][1].next_state[0]"),
        ({"action": "(pick rover)"}, "traces[0][1].action"),
        ({"action": "(drive rover dock attic)"}, "traces[0]"),
        ({"failed": "no"}, "traces[0][1].failed"),
    ],
)
def test_invalid_step_error_names_field(change, field):
    error = get_pddl_error("transitions", **DEMO | {"traces": [[TRACE[0], TRACE[1] | change]]})
    assert (error.code, error.extra["field"]) == ("invalid_request", field)


def test_pddl_benchmark_reports_planning_and_learning(tmp_path):
    (tmp_path / "domain.pddl").write_text(DOMAIN)
    (tmp_path / "p1.pddl").write_text(PROBLEM)
    (tmp_path / "p2.pddl").write_text(YARD_PROBLEM)
    result = CliRunner().invoke(app, ["bench", "pddl", str(tmp_path)])
    report = json.loads(result.stdout.splitlines()[-1])
    assert (report["planning"]["solved"], report["planning"]["of"]) == (2, 2)
    (learning,) = report["learning"]["domains"].values()
    assert (learning["valid"], learning["of"]) == (1, 1)
