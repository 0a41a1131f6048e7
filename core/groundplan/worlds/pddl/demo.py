"""A small demo warehouse domain, with a problem, a plan and a trace."""

from typing import Any

DOMAIN = """\
(define (domain warehouse)
  (:requirements :strips :typing :negative-preconditions :action-costs)
  (:types robot box place)
  (:predicates (at ?r - robot ?p - place) (stored ?b - box ?p - place) (aisle ?from ?to - place)
               (holding ?r - robot ?b - box) (free ?r - robot) (blocked ?p - place))
  (:functions (total-cost))
  (:action drive
    :parameters (?r - robot ?from ?to - place)
    :precondition (and (at ?r ?from) (aisle ?from ?to) (not (blocked ?to)))
    :effect (and (not (at ?r ?from)) (at ?r ?to) (increase (total-cost) 3)))
  (:action pick
    :parameters (?r - robot ?b - box ?p - place)
    :precondition (and (at ?r ?p) (stored ?b ?p) (free ?r))
    :effect (and (holding ?r ?b) (not (stored ?b ?p)) (not (free ?r)) (increase (total-cost) 1)))
  (:action drop
    :parameters (?r - robot ?b - box ?p - place)
    :precondition (and (at ?r ?p) (holding ?r ?b))
    :effect (and (stored ?b ?p) (free ?r) (not (holding ?r ?b)) (increase (total-cost) 1))))
"""

PROBLEM = """\
(define (problem order) (:domain warehouse)
  (:objects rover - robot box1 box2 - box dock hall shelf - place)
  (:init (at rover dock) (free rover) (stored box1 shelf) (stored box2 hall)
         (aisle dock hall) (aisle hall dock) (aisle hall shelf) (aisle shelf hall)
         (= (total-cost) 0))
  (:goal (and (stored box1 dock) (stored box2 shelf)))
  (:metric minimize (total-cost)))
"""

_EXAMPLE = {
    "instruction": "The rover is at the dock and holds nothing. Aisles join the dock to the hall, and the "
    "hall to the shelf. box1 is on the shelf and box2 is in the hall. "
    "Bring box1 to the dock and box2 to the shelf.",
    "problem": PROBLEM,
}
_INSTRUCTION = (
    "The rover is in the hall and holds nothing. An aisle joins the hall to the dock. box1 is at the dock. "
    "Bring box1 to the hall."
)
_PLAN = [
    "(drive rover dock hall)",
    "(pick rover box2 hall)",
    "(drive rover hall shelf)",
    "(drop rover box2 shelf)",
    "(pick rover box1 shelf)",
    "(drive rover shelf hall)",
    "(drive rover hall dock)",
    "(drop rover box1 dock)",
]


def _build_trace() -> list[dict[str, Any]]:
    static_facts = ["(aisle dock hall)", "(aisle hall dock)", "(aisle hall shelf)", "(aisle shelf hall)"]
    static_facts.append("(blocked shelf)")
    steps = [
        ("(pick rover box1 hall)", None),
        ("(drive rover dock hall)", ["(at rover hall)", "(free rover)", "(stored box1 hall)"]),
        ("(drive rover hall shelf)", None),
        ("(pick rover box1 hall)", ["(at rover hall)", "(holding rover box1)"]),
        ("(drop rover box1 dock)", None),
        ("(drive rover hall dock)", ["(at rover dock)", "(holding rover box1)"]),
        ("(drop rover box1 dock)", ["(at rover dock)", "(free rover)", "(stored box1 dock)"]),
    ]
    state = ["(at rover dock)", "(free rover)", "(stored box1 hall)"]
    trace: list[dict[str, Any]] = []
    for action, outcome in steps:
        step = {
            "state": state + static_facts,
            "action": action,
            "next_state": (state := outcome or state) + static_facts,
        }
        trace.append(step if outcome else {**step, "failed": True})
    return trace


def demo_requests() -> dict[str, dict[str, Any]]:
    """Return one request body for each endpoint, keyed by endpoint name.

    Those with an instruction need a model.
    """
    instruction_request = {
        "world": "pddl",
        "domain": DOMAIN,
        "instruction": _INSTRUCTION,
        "example": _EXAMPLE,
    }
    problem_request = {"world": "pddl", "domain": DOMAIN, "problem": PROBLEM}
    objects = {"rover": "robot", "box1": "box", "dock": "place", "hall": "place", "shelf": "place"}
    return {
        "plan": instruction_request,
        "goals": instruction_request,
        "subgoals": problem_request,
        "actions": problem_request,
        "verify": {**problem_request, "plan": _PLAN},
        "transitions": {"world": "pddl", "objects": objects, "traces": [_build_trace()]},
    }
