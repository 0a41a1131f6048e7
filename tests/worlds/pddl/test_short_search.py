"""The short search against Fast Downward's optimal search, and the caches of parsed PDDL."""

import pytest

from groundplan.errors import NoPlan
from groundplan.worlds.pddl import planner, short_search
from worlds.pddl.support import (
    LIFT,
    WAREHOUSE,
    WAREHOUSE_SCENE,
    build_pigeonhole_problem,
    call_pddl_endpoint,
    get_pddl_error,
)

# A repeated variable, a constant, a parameter in no atom, a subtype, and an atom that is deleted and added.
LOOPS = {
    "domain": """(define (domain loops) (:types hub - node) (:constants home - node)
      (:predicates (edge ?a ?b - node) (at ?a - node) (marked ?a - node))
      (:action move :parameters (?a ?b - node) :precondition (and (at ?a) (edge ?a ?b) (edge ?b home))
        :effect (and (not (at ?a)) (at ?b)))
      (:action mark :parameters (?a - hub ?b - node) :precondition (and (edge ?a ?a) (at ?a))
        :effect (and (not (at ?a)) (at ?a) (marked ?b))))""",
    "problem": """(define (problem p) (:domain loops) (:objects a - node b c - hub)
      (:init (at a) (edge a a) (edge a b) (edge b c) (edge c c) (edge b home) (edge c home))
      (:goal (and (marked a) (marked home) (at c))))""",
}


def find_optimal_cost(fields):
    try:
        answer = call_pddl_endpoint("actions", **fields)
    except NoPlan as error:
        return error.detail
    assert answer.verdict.status == "verified"
    return answer.cost


@pytest.mark.parametrize(
    "fields",
    [
        WAREHOUSE,
        WAREHOUSE | {"avoid": ["hall"]},
        WAREHOUSE | {"avoid": ["(stored box2 shelf)"]},
        WAREHOUSE | {"skills": ["drive", "pick"]},
        LIFT,
        LOOPS,
        build_pigeonhole_problem(3),
    ],
)
def test_short_search_matches_optimal_search_without_a_process(monkeypatch, fields):
    with monkeypatch.context() as patch:
        patch.setattr(short_search, "MAX_WORK", 0)
        expected = find_optimal_cost(fields | {"search": "best"})
    monkeypatch.delattr(planner, "open_planner_process")
    assert find_optimal_cost(fields) == expected


def test_cached_domain_does_not_keep_the_objects_of_a_problem():
    call_pddl_endpoint("actions", **WAREHOUSE)
    problem = WAREHOUSE["problem"].replace("box1 box2 - box", "box1 - box")
    error = get_pddl_error("actions", domain=WAREHOUSE["domain"], problem=problem)
    assert "unknown object 'box2'" in error.detail


@pytest.mark.parametrize(
    ("fact", "cause"),
    [
        ("(at dock rover)", "dock has the type place"),
        ("(at rover)", "takes 2 arguments"),
        ("(at rover attic)", "unknown object"),
        ("(near rover dock)", "unknown predicate"),
        ("(= (fuel) 3)", "unknown function"),
    ],
)
def test_facts_are_checked_when_the_objects_are_cached(fact, cause):
    fields = {"domain": WAREHOUSE["domain"], "goals": ["(at rover hall)"]}
    call_pddl_endpoint("actions", scene=WAREHOUSE_SCENE, **fields)
    scene = WAREHOUSE_SCENE | {"facts": [*WAREHOUSE_SCENE["facts"], fact]}
    error = get_pddl_error("actions", scene=scene, **fields)
    assert (error.extra["field"], cause in error.detail) == ("scene.facts", True)


@pytest.mark.parametrize(
    ("condition", "is_true"),
    [
        ("(forall (VARIABLES - node ?z - tool) (held ?z))", True),
        ("(forall (VARIABLES - node) (or (forall (?z - tool) (held ?z)) (marked ?a)))", True),
        ("(exists (VARIABLES - node) (and (exists (?z - tool) (held ?z)) (marked ?a)))", False),
        ("(forall (?a - node) (and (forall (?z - tool) (held ?z)) (marked ?a)))", False),
        ("(exists (?a - node) (or (exists (?z - tool) (held ?z)) (not (marked ?a))))", True),
    ],
)
def test_quantifiers_around_a_type_without_objects_are_not_enumerated(condition, is_true):
    domain = """(define (domain d) (:types node tool) (:predicates (held ?z - tool) (marked ?a - node))
      (:action wait :parameters () :effect (and)))"""
    problem = f"""(define (problem p) (:domain d) (:objects {" ".join(f"n{n}" for n in range(30))} - node)
      (:init (marked n0)) (:goal {condition.replace("VARIABLES", "?a ?b ?c ?d ?e ?f ?g")}))"""
    assert (find_optimal_cost({"domain": domain, "problem": problem}) == 0) == is_true
