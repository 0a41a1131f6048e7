from collections import deque
from contextlib import redirect_stdout, suppress
from io import StringIO
from itertools import pairwise, product
from random import Random

import pytest

from groundplan.logic.world import PreconditionError
from groundplan.planning.problem import SearchNode
from groundplan.worlds.pddl import short_search
from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM
from groundplan.worlds.pddl.notation import Step
from groundplan.worlds.pddl.problem import parse_domain, parse_pddl_problem
from groundplan.worlds.pddl.pruning import prune_operators
from groundplan_benchmarks.pddl.reference_validator import is_valid_plan
from support import create_test_deadline
from worlds.pddl.support import LIFT, WAREHOUSE, build_pigeonhole_problem, call_pddl_endpoint, get_pddl_error


def test_best_plan_is_optimal_and_passes_independent_validator():
    answer = call_pddl_endpoint("actions", **LIFT, search="best")
    assert answer.plan == ["(halt f0)", "(ride f0 f1)", "(halt f1)", "(ride f1 f2)", "(halt f2)"]
    assert (answer.verdict.status, answer.source, answer.cost, answer.optimal) == (
        "verified",
        "planner",
        11,
        True,
    )
    assert is_valid_plan(DOMAIN, PROBLEM, plan := call_pddl_endpoint("actions", **WAREHOUSE).plan)
    assert not is_valid_plan(DOMAIN, PROBLEM, plan[1:])


def test_best_search_finds_cheaper_longer_plan(monkeypatch):
    monkeypatch.setattr(short_search, "MAX_WORK", 0)
    domain = """(define (domain d) (:predicates (half) (done)) (:functions (total-cost))
      (:action fly :effect (and (done) (increase (total-cost) 9)))
      (:action walk :effect (and (half) (increase (total-cost) 1)))
      (:action finish :precondition (half) :effect (and (done) (increase (total-cost) 1))))"""
    problem = "(define (problem p) (:domain d) (:init) (:goal (done)) (:metric minimize (total-cost)))"
    assert call_pddl_endpoint("actions", domain=domain, problem=problem).plan == ["(fly)"]
    assert call_pddl_endpoint("actions", domain=domain, problem=problem, search="best").plan == [
        "(walk)",
        "(finish)",
    ]


@pytest.mark.parametrize(
    ("plan", "step", "reason"),
    [
        (["(halt f0)", "(halt f1)"], 1, "the precondition (lift-at f1) does not hold"),
        (["(ride f0 f0)"], 0, "the precondition (not (= f0 f0)) does not hold"),
        (["(ride f0 f2)"], 0, "the precondition (or (not (private f2)) (exists (?p - porter) (aboard ?p))) "),
        (["(halt ann)"], 0, "ann has the type guest, not floor"),
        (
            ["ride(F0, f1)", "halt f1", "(ride f1 f2) ; up", "(ride f2 f0)"],
            3,
            "its cost (distance f2 f0) has no",
        ),
        (["(halt f0)"], None, "(forall (?g - guest) (served ?g)) does not hold at the end"),
    ],
)
def test_verify_reports_failing_step_and_precondition(plan, step, reason):
    verdict = call_pddl_endpoint("verify", **LIFT, plan=plan).verdict
    assert (verdict.status, verdict.step) == ("rejected", step)
    assert verdict.reason.startswith(reason)


def test_verify_reports_state_changes_per_step():
    (change,) = call_pddl_endpoint("verify", **LIFT, plan=["(halt f0)", "(halt f2)"], changes=True).changes
    assert change.added == ["(aboard ann)", "(aboard bo)"]
    assert change.removed == ["(waits ann f0)", "(waits bo f0)"]
    assert get_pddl_error("verify", **LIFT, plan=["(halt f0)", "(hault f0)"]).extra == {"field": "plan[1]"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("(not (stored ?b ?to))", "(stored box2 hall)"),
        ("(imply (stored ?b ?to) (blocked ?to))", "(stored box2 hall) and (not (blocked hall))"),
        ("(exists (?p - place) (and (stored ?b ?p) (= ?p ?to)))", "(= ?p hall))) does not"),
    ],
)
def test_failing_forall_reports_counterexample(body, cause):
    domain = DOMAIN.replace("(not (blocked ?to))", f"(forall (?b - box) {body})")
    verdict = call_pddl_endpoint(
        "verify", domain=domain, problem=PROBLEM, plan=["(drive rover dock hall)"]
    ).verdict
    assert verdict.reason.partition("does not hold, since ")[2].endswith(cause)


def test_subgoals_are_achieved_in_plan_order():
    answer, plan = (
        call_pddl_endpoint("subgoals", **WAREHOUSE),
        call_pddl_endpoint("actions", **WAREHOUSE).plan,
    )
    added = (
        fact
        for step in call_pddl_endpoint("verify", **WAREHOUSE, plan=plan, changes=True).changes
        for fact in step.added
    )
    assert answer.verdict.status == "verified"
    assert {"(stored box1 dock)", "(stored box2 shelf)"} < set(answer.subgoals)
    assert all(subgoal in added for subgoal in answer.subgoals)


def test_constraints_apply_to_planner_and_validator():
    problem = PROBLEM.replace("(aisle dock hall)", "(aisle dock hall) (aisle dock shelf) (aisle shelf dock)")
    task = {"domain": DOMAIN, "problem": problem.replace("(stored box2 shelf)", "")}
    direct = call_pddl_endpoint("actions", **task, search="best").plan
    assert "(drive rover dock shelf)" in direct
    plan = call_pddl_endpoint("actions", **task, must_do=["(pick rover box2 hall)", "drop|pick"]).plan
    assert "(pick rover box2 hall)" in plan
    assert call_pddl_endpoint("verify", **task, plan=direct, avoid=["(at rover shelf)"]).verdict.step == 0
    for constraint in ({"avoid": ["(at rover shelf)"]}, {"avoid": ["box1"]}, {"skills": ["drive", "pick"]}):
        assert get_pddl_error("actions", **task, **constraint).code == "no_plan"


def test_no_plan_requires_proof_and_differs_from_timeout():
    proved = get_pddl_error("actions", **build_pigeonhole_problem(3))
    assert (proved.code, proved.extra["goals"][0]) == ("no_plan", "(home p0)")
    assert get_pddl_error("actions", **build_pigeonhole_problem(25), deadline_s=1).code == "timed_out"


def test_mutex_goals_are_detected_without_exhaustive_search():
    task = build_pigeonhole_problem(25)
    problem = task["problem"].partition("(:goal")[0] + "(:goal (and (home p0) (out p0) (home p1))))"
    assert get_pddl_error("actions", domain=task["domain"], problem=problem).code == "no_plan"


def test_deleted_and_readded_fact_preserves_plan():
    """Unpatched, Fast Downward infers that `at` and `surveyed` are mutex."""
    domain = """(define (domain yard) (:predicates (at ?p) (surveyed))
      (:action turn :parameters (?from ?to) :precondition (and (at ?from) (= ?from ?to))
        :effect (and (not (at ?from)) (at ?to) (surveyed))))"""
    problem = """(define (problem p) (:domain yard) (:objects gate) (:init (at gate))
      (:goal (and (surveyed) (at gate))))"""
    assert call_pddl_endpoint("actions", domain=domain, problem=problem).plan == ["(turn gate gate)"]


def test_false_landmark_dead_end_is_not_treated_as_proof():
    """The landmark heuristic assumes that `sweep` always deletes `intact`, which no action adds."""
    domain = """(define (domain den) (:predicates (at ?p) (narrow ?p) (dusty) (intact))
      (:action go :parameters (?from ?to) :precondition (at ?from) :effect (and (not (at ?from)) (at ?to)))
      (:action sweep :precondition (intact)
        :effect (and (not (dusty)) (forall (?p) (when (and (at ?p) (narrow ?p)) (not (intact)))))))"""
    problem = """(define (problem p) (:domain den) (:objects den hall stairs)
      (:init (at den) (intact) (dusty) (narrow hall) (narrow stairs)) (:goal (and (not (dusty)) (intact))))"""
    answer = call_pddl_endpoint("actions", domain=domain, problem=problem, search="best")
    assert (answer.plan, answer.optimal) == (["(sweep)"], True)


def test_satisfied_goal_yields_empty_plan():
    problem = PROBLEM.replace("(stored box1 dock) (stored box2 shelf)", "(free rover)")
    answer = call_pddl_endpoint("actions", domain=DOMAIN, problem=problem, search="best")
    assert (answer.plan, answer.optimal) == ([], True)


def _generate_task(rng):
    def sample_literals(count, positive_probability):
        facts = rng.sample([f"(f{n})" for n in range(5)], count)
        return " ".join(fact if rng.random() < positive_probability else f"(not {fact})" for fact in facts)

    locations = [f"(at{n})" for n in range(3)]
    actions = ""
    for number in range(9):
        source, destination = rng.choice(locations), rng.choice(locations)
        move = f"(not {source}) {destination}" * (source != destination)
        preconditions = sample_literals(rng.randint(0, 2), 0.8)
        actions += f"""(:action a{number} :precondition (and {source} {preconditions})
                        :effect (and {move} {sample_literals(2, 0.5)}))"""
    domain = f"(define (domain d) (:predicates {sample_literals(5, 1)} {' '.join(locations)}) {actions})"
    start, goal = sample_literals(2, 1), sample_literals(3, 0.8)
    return domain, f"(define (problem p) (:domain d) (:init (at0) {start}) (:goal (and {goal})))"


def _find_shortest_plan_length(problem, verbs):
    frontier, seen = deque([SearchNode(problem.scene.initial_state)]), set()
    while frontier:
        if problem.find_unsatisfied_goal(node := frontier.popleft()) is None:
            return len(node.extract_plan())
        for verb in verbs if node.state not in seen else ():
            with suppress(PreconditionError):
                frontier.append(problem.apply_action(node, Step(verb)))
        seen.add(node.state)
    return None


def test_pruning_preserves_shortest_plan_length():
    from fast_downward.translate import main, normalize

    rng, pruned_and_solvable = Random(0), 0
    for _ in range(250):
        domain, text = _generate_task(rng)
        problem, task = (
            parse_pddl_problem(domain, text, create_test_deadline()),
            parse_domain(domain, create_test_deadline()).parse_problem(text).task,
        )
        with redirect_stdout(StringIO()):
            normalize.normalize(task)
            grounded = main.pddl_to_sas(task)
        count = len(grounded.operators)
        prune_operators(grounded, create_test_deadline())
        shortest = _find_shortest_plan_length(problem, problem.scene.schemas)
        assert (
            _find_shortest_plan_length(
                problem, {operator.name.strip("() ") for operator in grounded.operators}
            )
            == shortest
        )
        pruned_and_solvable += bool(shortest) and len(grounded.operators) < count
    assert pruned_and_solvable > 5


def test_problem_with_many_dead_ends_is_solved():
    """Robots varnish a floor, and cannot cross what they have varnished."""
    domain = """(define (domain varnish)
      (:predicates (at ?r ?t) (bare ?t) (shiny ?t) (beside ?a ?b) (above ?a ?b))
      (:action go :parameters (?r ?a ?b) :precondition (and (at ?r ?a) (beside ?a ?b) (bare ?b))
        :effect (and (not (at ?r ?a)) (at ?r ?b) (bare ?a) (not (bare ?b))))
      (:action brush :parameters (?r ?a ?b) :precondition (and (at ?r ?a) (above ?a ?b) (bare ?b))
        :effect (and (shiny ?b) (not (bare ?b)))))"""
    grid = [[f"t{x}-{y}" for y in range(7)] for x in range(6)]
    tiles, vertical_pairs = (
        [t for column in grid for t in column],
        [p for column in grid for p in pairwise(column)],
    )
    pairs = vertical_pairs + [pair for row in zip(*grid, strict=True) for pair in pairwise(row)]
    facts = [
        f"({p} {a} {b}) ({p} {b} {a})"
        for p, ab in (("beside", pairs), ("above", vertical_pairs))
        for a, b in ab
    ]
    facts += [f"(bare {tile})" for tile in tiles[1:-1]]
    goals = (f"(shiny t{x}-{y})" for x, y in product(range(6), range(1, 7)))
    problem = f"""(define (problem hall) (:domain varnish) (:objects r1 r2 {" ".join(tiles)})
      (:init (at r1 {tiles[0]}) (at r2 {tiles[-1]}) {" ".join(facts)}) (:goal (and {" ".join(goals)})))"""
    assert call_pddl_endpoint("actions", domain=domain, problem=problem).verdict.status == "verified"
