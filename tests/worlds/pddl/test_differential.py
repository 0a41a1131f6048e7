"""Differential tests on random ADL tasks: verdicts against unified-planning, and the planner against
exhaustive search.
"""

import heapq
from collections import Counter
from contextlib import suppress
from itertools import count, product
from random import Random

import pytest

from groundplan.errors import NoPlan
from groundplan.logic.world import PreconditionError
from groundplan.planning.problem import SearchNode
from groundplan.planning.validation import validate_plan
from groundplan.worlds.pddl import short_search
from groundplan.worlds.pddl.notation import Step
from groundplan.worlds.pddl.problem import add_constraints, parse_pddl_problem
from groundplan_benchmarks.pddl.reference_validator import is_valid_plan
from support import create_test_deadline
from worlds.pddl.support import call_pddl_endpoint

pytestmark = pytest.mark.slow
STEPS = [Step(f"a{number}", (name,)) for number, name in product(range(3), "abc")]


def generate_task(rng):
    def generate_atom(terms, predicates="pqs"):
        return f"({rng.choice(predicates)} {rng.choice(terms)})"

    def generate_quantifier(keyword, body, terms, depth):
        variable = f"?v{depth}{len(terms)}"
        return f"({keyword} ({variable} - {rng.choice('tu')}) {body([*terms, variable], depth - 1)})"

    def generate_condition(terms, depth):
        keyword = rng.choice(["", "", "=", "not", "and", "or", "imply", "forall", "exists"]) if depth else ""
        if keyword in ("forall", "exists"):
            return generate_quantifier(keyword, generate_condition, terms, depth)
        if keyword in ("", "="):
            return f"(= {rng.choice(terms)} {rng.choice(terms)})" if keyword else generate_atom(terms)
        arity = 1 if keyword == "not" else 2
        return f"({keyword} {' '.join(generate_condition(terms, depth - 1) for _ in range(arity))})"

    def generate_action(number):
        # The two effects use different predicates, because unified-planning rejects some conflicting effects.
        def generate_effect(predicate):
            def generate_effect_body(terms, _):
                literal = (
                    generate_atom(terms, predicate)
                    if rng.random() < 0.6
                    else f"(not {generate_atom(terms, predicate)})"
                )
                return f"(when {generate_condition(terms, 1)} {literal})" if rng.random() < 0.4 else literal

            return (
                generate_quantifier("forall", generate_effect_body, action_terms, 5)
                if rng.random() < 0.3
                else generate_effect_body(action_terms, 0)
            )

        action_terms = ["?x", "c"]
        return f"""(:action a{number} :parameters (?x - {rng.choice("tu")})
          :precondition {generate_condition(action_terms, 2)}
          :effect (and {generate_effect("p")} {generate_effect("q")}
                       (increase (total-cost) {rng.randint(0, 3)})))"""

    facts = " ".join(f"({p} {name})" for p, name in product("pqs", "abc") if rng.random() < 0.4)
    return (
        f"""(define (domain d) (:requirements :adl :action-costs) (:types u - t) (:constants c - u)
          (:predicates (p ?a - t) (q ?a - t) (s ?a - t)) (:functions (total-cost))
          {" ".join(map(generate_action, range(3)))})""",
        f"""(define (problem p) (:domain d) (:objects a - t b - u) (:init {facts} (= (total-cost) 0))
          (:goal {generate_condition(["a", "b"], 3)}) (:metric minimize (total-cost)))""",
    )


def find_optimal_cost(problem):
    order, seen = count(), set()
    frontier = (
        []
        if problem.find_forbidden_fact(problem.scene.initial_state)
        else [(0, 0, SearchNode(problem.scene.initial_state))]
    )
    while frontier:
        cost, _, node = heapq.heappop(frontier)
        if problem.find_unsatisfied_goal(node) is None:
            return cost
        for step in STEPS if (node.state, node.completed_required_count) not in seen else ():
            with suppress(PreconditionError):
                successor = problem.apply_action(node, step)
                heapq.heappush(
                    frontier, (cost + problem.scene.compute_plan_cost([step]), next(order), successor)
                )
        seen.add((node.state, node.completed_required_count))
    return None


def test_verdicts_agree_with_unified_planning():
    rng, verdicts = Random(0), Counter()
    for _ in range(120):
        problem = parse_pddl_problem(*(texts := generate_task(rng)), create_test_deadline())
        node = SearchNode(problem.scene.initial_state)
        for step in rng.choices(STEPS, k=6):
            with suppress(PreconditionError):
                node = problem.apply_action(node, step)
        for plan in (node.extract_plan(), [*node.extract_plan(), rng.choice(STEPS)]):
            is_verified = validate_plan(problem, plan, create_test_deadline())[0].status == "verified"
            assert is_verified == is_valid_plan(*texts, list(map(str, plan))), (texts, plan)
            verdicts[is_verified] += 1
    assert min(verdicts[True], verdicts[False]) > 40


@pytest.mark.parametrize("has_short_search", [True, False])
def test_optimal_costs_and_unsolvability_match_exhaustive_search(monkeypatch, has_short_search):
    if not has_short_search:
        monkeypatch.setattr(short_search, "MAX_WORK", 0)
    rng, costs = Random(1), []
    for number in range(80):
        domain, text = generate_task(rng)
        constraints = {
            "must_do": ["a0|(a1 b)"] * (number % 3 == 0),
            "avoid": ["(q b)", "a"] * (number % 5 == 0),
        }
        costs.append(
            find_optimal_cost(
                add_constraints(
                    parse_pddl_problem(domain, text, create_test_deadline()), **constraints, skills=None
                )
            )
        )
        try:
            answer = call_pddl_endpoint("actions", domain=domain, problem=text, search="best", **constraints)
        except NoPlan:
            assert costs[-1] is None
        else:
            assert (answer.cost, answer.optimal) == (costs[-1], True)
    assert None in costs
    assert any(costs)
