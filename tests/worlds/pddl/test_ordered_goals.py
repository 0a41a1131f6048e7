"""`ordered_goals` in the PDDL world."""

import pytest

from worlds.pddl.support import call_pddl_endpoint, get_pddl_error

SWITCHES = {
    "domain": """(define (domain d) (:predicates (on ?x) (broken ?x))
      (:action enable :parameters (?x) :precondition (and (not (on ?x)) (not (broken ?x))) :effect (on ?x))
      (:action disable :parameters (?x) :precondition (on ?x) :effect (not (on ?x)))
      (:action break :parameters (?x) :precondition (not (on ?x)) :effect (broken ?x)))""",
    "problem": "(define (problem p) (:domain d) (:objects a b c d) (:init (on d)) (:goal (on d)))",
}


@pytest.mark.parametrize("search", ["first", "best"])
@pytest.mark.parametrize("order", ["abc", "cba", "bca"])
def test_plan_achieves_no_stage_early(order, search):
    stages = [[f"(on {name})"] for name in order]
    answer = call_pddl_endpoint("actions", **SWITCHES, ordered_goals=stages, search=search)
    assert answer.plan == [f"(enable {name})" for name in order]
    assert (answer.verdict.status, answer.cost, answer.side_effects) == ("verified", 3, [])
    assert answer.optimal is (True if search == "best" else None)


def test_stage_may_contradict_final_goal():
    fields = SWITCHES | {"ordered_goals": [["(not (on d))"]]}
    assert call_pddl_endpoint("actions", **fields).plan == ["(disable d)", "(enable d)"]
    assert call_pddl_endpoint("subgoals", **fields).subgoals == ["(not (on d))", "(on d)"]
    verdict = call_pddl_endpoint("verify", **fields, plan=[]).verdict
    assert verdict.reason == "ordered_goals[0] is not reached: (not (on d)) never holds"


def test_stages_that_hold_initially_need_no_step():
    assert call_pddl_endpoint("actions", **SWITCHES, ordered_goals=[["(on d)"], ["(not (on a))"]]).plan == []


def test_stages_combine_with_required_actions():
    fields = SWITCHES | {"ordered_goals": [["(on a)"], ["(not (on a))"]], "must_do": ["(break a)"]}
    assert call_pddl_endpoint("actions", **fields).plan == ["(enable a)", "(disable a)", "(break a)"]


def test_impossible_order_is_no_plan():
    error = get_pddl_error("actions", **SWITCHES, ordered_goals=[["(broken a)"], ["(on a)"]])
    assert error.code == "no_plan"
    assert error.detail.endswith("after the ordered_goals (broken a), then (on a)")


def test_verifier_rejects_reversed_plan():
    fields = SWITCHES | {"ordered_goals": [["(on a)"], ["(on b)"]], "plan": ["(enable b)", "(enable a)"]}
    assert call_pddl_endpoint("verify", **fields).verdict.reason == (
        "ordered_goals[1] is achieved early: (enable b) makes (on b) true before (on a)"
    )


def test_stage_that_cannot_be_deferred_is_repeated_or_refused():
    fields = {
        "domain": """(define (domain d) (:predicates (open) (taken))
          (:action open :effect (open)) (:action close :effect (not (open)))
          (:action take :precondition (open) :effect (taken)))""",
        "problem": "(define (problem p) (:domain d) (:init) (:goal (taken)))",
        "ordered_goals": [["(taken)"], ["(open)"]],
    }
    assert call_pddl_endpoint("actions", **fields).plan == ["(open)", "(take)", "(close)", "(open)"]
    error = get_pddl_error("actions", **fields, skills=["open", "take"])
    assert error.detail.startswith("ordered_goals[1]: no plan was found that reaches (open) in order")
