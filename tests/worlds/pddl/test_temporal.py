"""Durative actions, numeric fluents, timed literals and derived predicates, through the service."""

import re
from importlib.util import find_spec
from random import Random

import pytest

from groundplan.errors import InvalidRequest
from groundplan.worlds.pddl.problem import parse_pddl_problem
from support import create_test_deadline
from worlds.pddl.support import call_pddl_endpoint, get_pddl_error

pytestmark = pytest.mark.skipif(not find_spec("kairos"), reason="needs kairos-planner, which is Linux only")

DOMAIN = """(define (domain carts) (:types cart spot)
  (:predicates (at ?c - cart ?s - spot) (path ?a ?b - spot) (open ?s - spot)
               (seen ?s - spot) (busy ?s - spot))
  (:functions (battery ?c - cart) (length ?a ?b - spot) (used))
  (:derived (busy ?s - spot) (exists (?c - cart) (at ?c ?s)))
  (:durative-action roll :parameters (?c - cart ?a ?b - spot)
    :duration (= ?duration (length ?a ?b))
    :condition (and (at start (and (at ?c ?a) (path ?a ?b) (>= (battery ?c) 10))) (over all (open ?b)))
    :effect (and (at start (not (at ?c ?a))) (at start (decrease (battery ?c) 10))
                 (at end (at ?c ?b)) (at end (increase (used) (* 0.1 ?duration)))))
  (:durative-action look :parameters (?c - cart ?s - spot) :duration (= ?duration 2)
    :condition (at start (at ?c ?s)) :effect (at end (seen ?s))))"""
PROBLEM = """(define (problem p) (:domain carts) (:objects x y - cart a b c d - spot)
  (:init (at x a) (at y a) (open a) (open b) (open c) (open d) (= (battery x) 24) (= (battery y) 14)
         (= (used) 0) (path a b) (path b d) (path a c) (path c d)
         (= (length a b) 4) (= (length b d) 1) (= (length a c) 3) (= (length c d) 7))
  (:goal (and (at x d) (at y b))) (:metric minimize (+ (total-time) (* 2 (used)))))"""
CARTS = {"domain": DOMAIN, "problem": PROBLEM}
PLAN = ["(roll x a b)", "(roll y a b)", "(roll x b d)"]
TIMED_PLAN = ["0: (roll x a b) [4]", "0: (roll y a b) [4]", "4.001: (roll x b d) [1]"]
CELLAR = {
    "domain": """(define (domain cellar) (:predicates (lit) (unused) (fixed))
      (:durative-action burn :duration (= ?duration 5) :condition (at start (unused))
        :effect (and (at start (not (unused))) (at start (lit)) (at end (not (lit)))))
      (:durative-action fix :duration (= ?duration 2)
        :condition (over all (lit)) :effect (at end (fixed))))""",
    "problem": "(define (problem p) (:domain cellar) (:init (unused)) (:goal (fixed)))",
}


def edit_problem(old, new):
    assert old in PROBLEM
    return {"domain": DOMAIN, "problem": PROBLEM.replace(old, new)}


def format_schedule(schedule):
    return [f"{entry.start}: {entry.action} [{entry.duration}]" for entry in schedule]


def test_independent_steps_run_in_parallel_and_schedule_verifies():
    answer = call_pddl_endpoint("actions", **CARTS, avoid=["c"])
    assert (sorted(answer.plan), answer.makespan, answer.cost) == (sorted(PLAN), 5.001, 6.801)
    assert [entry.action for entry in answer.schedule] == answer.plan
    for plan in answer.plan, format_schedule(answer.schedule):
        checked = call_pddl_endpoint("verify", **CARTS, plan=plan, changes=True)
        assert (checked.verdict.status, checked.makespan, checked.cost) == ("verified", 5.001, 6.801)
        assert [change.action for change in checked.changes] == answer.plan


def test_step_keeps_its_start_condition_until_it_ends():
    schedule = call_pddl_endpoint("verify", **CARTS, plan=["(look x a)", *PLAN]).schedule
    assert {entry.action: entry.start for entry in schedule}["(roll x a b)"] == 2.001


@pytest.mark.parametrize(
    ("task", "plan", "step", "reason"),
    [
        (
            CARTS,
            ["(roll y a b)", "(roll y b d)"],
            1,
            "at time 4.001, the `at start` condition (>= (battery y) 10) is false: (battery y) is 4",
        ),
        (CARTS, ["0: (roll x a b) [3]"], 0, "?duration is 3, (length a b) is 4"),
        (CARTS, ["(roll x a d)"], 0, "(length a d) is undefined"),
        (
            CARTS,
            [TIMED_PLAN[0], "4: (roll x b d) [1]"],
            1,
            "the end of step 1 uses (at x b) at the same time",
        ),
        (CARTS, [TIMED_PLAN[0], "0: (roll x a c) [3]"], 1, "the start of step 1 uses"),
        (CARTS, [TIMED_PLAN[0], "(roll x b d)"], 1, "no start time"),
        (CARTS | {"avoid": ["(busy b)"]}, TIMED_PLAN, 0, "at time 4, it would bring about (busy b)"),
        (CARTS | {"must_do": ["look"]}, TIMED_PLAN, None, "never performs look"),
        (
            edit_problem("(open a)", "(at 2 (not (open b)))"),
            TIMED_PLAN,
            0,
            "at time 2, the `over all` condition (open b)",
        ),
        (edit_problem("(at y b)", "(> (used) 1)"), PLAN, None, "(> (used) 1) is false: used is 0.9"),
        (edit_problem("(= (used) 0)", ""), PLAN, 0, "leaves (used) undefined"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_rejection_names_step_time_condition_and_values(task, plan, step, reason):
    verdict = call_pddl_endpoint("verify", **task, plan=plan).verdict
    assert (verdict.status, verdict.step) == ("rejected", step)
    assert reason in verdict.reason


def test_plan_waits_for_timed_literal():
    task = edit_problem("(open b)", "(at 20 (open b))")
    answer = call_pddl_endpoint("actions", **task)
    assert min(entry.start for entry in answer.schedule if entry.action.endswith(" b)")) >= 20
    checked = call_pddl_endpoint("verify", **task, plan=PLAN)
    assert (checked.verdict.status, checked.schedule[0].start) == ("assumed", 20.001)


def test_required_concurrency_is_planned_and_stated_as_assumption():
    answer = call_pddl_endpoint("actions", **CELLAR)
    assert (answer.verdict.status, answer.plan, answer.makespan) == ("verified", ["(burn)", "(fix)"], 5)
    assert call_pddl_endpoint("verify", **CELLAR, plan=answer.plan).verdict.status == "assumed"
    assert call_pddl_endpoint("verify", **CELLAR, plan=["(fix)", "(burn)"]).verdict.step == 0


def test_planner_chooses_duration_of_action_without_condition():
    domain = """(define (domain d) (:functions (level))
      (:durative-action fill :duration (and (>= ?duration 0) (<= ?duration 10))
        :effect (at end (increase (level) (* 2 ?duration)))))"""
    problem = "(define (problem p) (:domain d) (:init (= (level) 1)) (:goal (>= (level) 15)))"
    schedule = call_pddl_endpoint("actions", domain=domain, problem=problem).schedule
    assert sum(entry.duration for entry in schedule) >= 7


def test_constraints_hold_in_plan():
    answer = call_pddl_endpoint(
        "actions",
        **CARTS,
        avoid=["(at x b)"],
        must_do=["(look y b)", "(look x a)"],
        ordered_goals=[["(at x d)"], ["(seen d)"]],
    )
    starts = {entry.action: entry.start for entry in answer.schedule}
    assert starts["(look y b)"] < starts["(look x a)"] < starts["(roll x a c)"] < starts["(look x d)"]


def test_ordered_goals_delay_independent_step():
    schedule = call_pddl_endpoint("actions", **CARTS, ordered_goals=[["(at x d)"], ["(at y b)"]]).schedule
    ends = {entry.action[6] + entry.action[-2]: entry.start + entry.duration for entry in schedule}
    assert ends["xd"] < ends["yb"]


@pytest.mark.parametrize(
    "task",
    [
        edit_problem("(battery x) 24", "(battery x) 19.5"),
        CARTS | {"skills": ["look"]},
        CARTS | {"avoid": ["(< (battery y) 5)"]},
    ],
)
def test_unsolvable_problem_is_proved(task):
    assert get_pddl_error("actions", **task).reason == "no_plan"


def test_best_search_optimizes_fractional_costs():
    domain = """(define (domain d) (:predicates (at ?s)) (:functions (toll ?a ?b))
      (:action go :parameters (?a ?b) :precondition (at ?a)
        :effect (and (not (at ?a)) (at ?b) (increase (total-cost) (toll ?a ?b)))))"""
    problem = """(define (problem p) (:domain d) (:objects a b c) (:goal (at c))
      (:metric minimize (total-cost))
      (:init (at a) (= (toll a c) 0.4) (= (toll a b) 0.1) (= (toll b c) 0.2)))"""
    answer = call_pddl_endpoint("actions", domain=domain, problem=problem, search="best")
    assert (answer.plan, answer.cost, answer.optimal) == (["(go a b)", "(go b c)"], 0.3, True)


def test_recursive_derived_predicate_under_negation():
    domain = """(define (domain d) (:predicates (wire ?a ?b) (source ?a) (live ?a) (safe ?a))
      (:derived (live ?a) (or (source ?a) (exists (?b) (and (wire ?b ?a) (live ?b)))))
      (:derived (safe ?a) (not (live ?a)))
      (:action cut :parameters (?a ?b) :precondition (and (wire ?a ?b) (source ?a))
        :effect (not (wire ?a ?b))))"""
    problem = """(define (problem p) (:domain d) (:objects a b c)
      (:init (source a) (wire a b) (wire b c) (wire c b)) (:goal (safe c)))"""
    assert call_pddl_endpoint("actions", domain=domain, problem=problem).plan == ["(cut a b)"]
    assert call_pddl_endpoint("verify", domain=domain, problem=problem, plan=[]).verdict.status == "rejected"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("(:durative-action look", "(:event look", "`:event` is not supported: it belongs to PDDL+"),
        (":effect (at end (seen ?s))", ":observe (seen ?s)", "contingent planning"),
        ("(at end (seen ?s))", "(increase (used) (* #t 2))", "`#t` is not supported"),
        ("(at end (seen ?s))", "(seen ?s)", "needs `at start`, `over all` or `at end`"),
        ("(at end (seen ?s))", "(at end (busy ?s))", "derived predicate"),
        ("(at end (seen ?s))", "(when (at start (open ?s)) (at end (seen ?s)))", "conditional effect"),
        (":duration (= ?duration 2)", "", "expected `:duration"),
        ("(used))\n", "(used) - spot)\n", "object fluent"),
        ("(exists (?c - cart) (at ?c ?s))", "(not (busy ?s))", "cycle through `not`"),
    ],
)
def test_unsupported_or_malformed_domain_is_refused_with_cause(old, new, cause):
    with pytest.raises(InvalidRequest, match=re.escape(cause)):
        parse_pddl_problem(DOMAIN.replace(old, new), PROBLEM, create_test_deadline())


def test_mutated_text_is_parsed_or_rejected_without_crash():
    rng, rejected_count = Random(0), 0
    for _ in range(600):
        texts = [
            re.findall(r"[()]|[^\s()]+", text)
            for text in edit_problem("(open a)", "(at 1 (open a))").values()
        ]
        tokens = rng.choice(texts)
        for index in rng.sample(range(len(tokens)), rng.randint(1, 2)):
            if tokens[index] not in "()":
                tokens[index] = rng.choice(["", "()", f"({tokens[index]})", rng.choice(tokens).strip("()")])
        try:
            parse_pddl_problem(*map(" ".join, texts), create_test_deadline())
        except InvalidRequest:
            rejected_count += 1
    assert 300 < rejected_count < 600
