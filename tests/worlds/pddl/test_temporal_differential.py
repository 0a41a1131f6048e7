"""Verdicts on random temporal and numeric tasks, compared with those of unified-planning's validators."""

from collections import Counter
from random import Random

import pytest

from groundplan.worlds.pddl.problem import get_scene, parse_pddl_problem
from groundplan.worlds.pddl.temporal.validation import validate_schedule
from groundplan_benchmarks.pddl.reference_validator import is_valid_plan
from support import create_test_deadline


def generate_task(rng, is_durative):
    def generate_literal(term="?x"):
        return rng.choice(["{}", "{}", "(not {})"]).format(f"({rng.choice('pq')} {term})")

    def generate_expression():
        return rng.choice(["1", "2.5", "(g)", "(* 2 (g))", "(- (g) 0.5)", "(/ (g) 4)"])

    def generate_condition():
        comparison = f"({rng.choice(['<', '<=', '>', '>='])} (f ?x) {generate_expression()})"
        return rng.choice([generate_literal(), comparison, f"(or {generate_literal()} {comparison})"])

    def generate_effect():
        update = f"({rng.choice(['increase', 'decrease', 'assign'])} (f ?x) {generate_expression()})"
        return rng.choice([generate_literal(), update, "(increase (g) 0.5)"])

    def generate_action(index):
        header = f"a{index} :parameters (?x - t)"
        if not is_durative:
            effect = f"(and {generate_literal()} (decrease (f ?x) {generate_expression()}) (increase (g) 1))"
            return f"(:action {header} :precondition {generate_condition()} :effect {effect})"
        times = rng.sample(["at start", "over all", "at end"], rng.randint(1, 2))
        condition = " ".join(f"({time} {generate_condition()})" for time in times)
        effect = f"(at start {generate_effect()}) (at end {generate_effect()})"
        return f"""(:durative-action {header} :duration (= ?duration {index + 1})
          :condition (and {condition}) :effect (and {effect}))"""

    domain = f"""(define (domain d) (:requirements :adl :fluents :durative-actions :timed-initial-literals)
      (:types t) (:predicates (p ?x - t) (q ?x - t)) (:functions (f ?x - t) (g))
      {" ".join(map(generate_action, range(3)))})"""
    timed_literal = f"(at 1.75 {generate_literal('a')})" * is_durative
    return (
        domain,
        f"""(define (problem p) (:domain d) (:objects a b - t)
      (:init (p a) (p b) (q b) (= (f a) 2.5) (= (f b) 1) (= (g) 1) {timed_literal})
      (:goal (or (p a) (> (f b) 1))))""",
    )


@pytest.mark.parametrize("is_durative", [False, True])
@pytest.mark.parametrize("task_count", [5, pytest.param(40, marks=pytest.mark.slow)])
def test_verdicts_equal_those_of_unified_planning(is_durative, task_count):
    rng, counts = Random(0), Counter()
    for _ in range(task_count):
        domain, text = generate_task(rng, is_durative)
        problem = parse_pddl_problem(domain, text, create_test_deadline())
        for _ in range(15):
            steps = [(rng.randrange(3), rng.choice("ab")) for _ in range(rng.randint(1, 3))]
            plan = [f"(a{index} {name})" for index, name in steps]
            if is_durative:
                # No two events coincide: unified-planning permits some interference that PDDL 2.1 forbids.
                starts = sorted(rng.randrange(3) + position / 10 for position in range(len(steps)))
                plan = [f"{starts[n]}: {plan[n]} [{index + 1}]" for n, (index, _) in enumerate(steps)]
            execution = validate_schedule(problem, list(map(get_scene(problem).parse_action, plan)))
            assert execution.is_valid == is_valid_plan(domain, text, plan), (
                domain,
                text,
                plan,
                execution.verdict,
            )
            counts[execution.is_valid] += 1
    assert min(counts[True], counts[False]) >= task_count
