"""PDDL test domains, and helpers that call an in-process service."""

import pytest

from groundplan import api
from groundplan.config.settings import Settings
from groundplan.errors import GroundplanError
from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM
from support.mock_model import call_service

WAREHOUSE = {"domain": DOMAIN, "problem": PROBLEM}
WAREHOUSE_SCENE = {
    "objects": [
        {"name": "rover", "type": "robot"},
        {"name": "box1", "type": "box", "attributes": {"color": "blue"}},
        {"name": "box2", "type": "box"},
        *({"name": name, "type": "place"} for name in ("dock", "hall", "shelf")),
    ],
    "facts": [
        *("(at rover dock)", "(free rover)", "(stored box1 shelf)", "(stored box2 hall)"),
        *("(aisle dock hall)", "(aisle hall dock)", "(aisle hall shelf)", "(aisle shelf hall)"),
    ],
}

# Quantifiers, disjunction, conditional effects, equality, and costs from a function.
LIFT = {
    "domain": """(define (domain lift) (:requirements :adl :action-costs)
  (:types guest porter - person person floor)
  (:predicates (lift-at ?f - floor) (waits ?p - person ?f - floor) (wants ?p - person ?f - floor)
               (aboard ?p - person) (served ?p - person) (private ?f - floor))
  (:functions (total-cost) - number (distance ?a ?b - floor) - number)
  (:action ride :parameters (?a ?b - floor)
    :precondition (and (lift-at ?a) (not (= ?a ?b))
                       (imply (private ?b) (exists (?p - porter) (aboard ?p))))
    :effect (and (not (lift-at ?a)) (lift-at ?b) (increase (total-cost) (distance ?a ?b))))
  (:action halt :parameters (?f - floor)
    :precondition (lift-at ?f)
    :effect (forall (?p - person)
              (and (when (and (aboard ?p) (wants ?p ?f)) (and (not (aboard ?p)) (served ?p)))
                   (when (waits ?p ?f) (and (aboard ?p) (not (waits ?p ?f))))))))""",
    "problem": """(define (problem evening) (:domain lift)
  (:objects ann bo - guest cy - porter f0 f1 f2 - floor)
  (:init (lift-at f0) (private f2) (waits ann f0) (wants ann f2) (waits bo f0) (wants bo f1) (waits cy f1)
         (= (distance f0 f1) 9) (= (distance f1 f0) 1) (= (distance f1 f2) 2) (= (distance f0 f2) 1))
  (:goal (forall (?g - guest) (served ?g)))
  (:metric minimize (total-cost)))""",
}


def build_pigeonhole_problem(count):
    """Return an unsolvable problem with `count` holes.

    No pairwise mutex reveals this, so a proof outlasts any test.
    """
    birds, holes = [f"p{n}" for n in range(count + 1)], [f"h{n}" for n in range(count)]
    return {
        "domain": """(define (domain loft) (:predicates (out ?p) (empty ?h) (home ?p))
          (:action enter :parameters (?p ?h) :precondition (and (out ?p) (empty ?h))
            :effect (and (home ?p) (not (out ?p)) (not (empty ?h)))))""",
        "problem": f"""(define (problem dusk) (:domain loft) (:objects {" ".join(birds + holes)})
          (:init {" ".join([*(f"(out {p})" for p in birds), *(f"(empty {h})" for h in holes)])})
          (:goal (and {" ".join(f"(home {p})" for p in birds)})))""",
    }


def build_pddl_request(endpoint, **fields):
    return api.REQUEST_MODELS[endpoint].from_fields({"world": "pddl", **fields})


def call_pddl_endpoint(endpoint, settings=None, **fields):
    method_name = api.SERVICE_METHODS[endpoint]
    return call_service(
        settings or Settings(),
        lambda service: getattr(service, method_name)(build_pddl_request(endpoint, **fields)),
    )


def get_pddl_error(endpoint, settings=None, **fields):
    with pytest.raises(GroundplanError) as caught:
        call_pddl_endpoint(endpoint, settings, **fields)
    return caught.value
