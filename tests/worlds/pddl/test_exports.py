"""PDDL plans as behavior trees and as PlanSys2's plan text."""

import math
import re
from random import Random

import pytest
from typer.testing import CliRunner

from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.demo import DOMAIN, PROBLEM
from groundplan.worlds.pddl.problem import parse_pddl_problem
from groundplan_cli.main import app
from support.behavior_trees import tick_tree
from worlds.pddl.support import LIFT, WAREHOUSE, call_pddl_endpoint, get_pddl_error

TWO_ROVERS = {
    "domain": DOMAIN,
    "problem": """(define (problem two) (:domain warehouse)
      (:objects r1 r2 - robot box1 box2 - box a b c d - place)
      (:init (at r1 a) (at r2 c) (free r1) (free r2) (stored box1 a) (stored box2 c)
             (aisle a b) (aisle c b) (aisle b d) (= (total-cost) 0))
      (:goal (and (holding r2 box1) (stored box2 b) (at r1 d))))""",
}


def list_ended_steps(events):
    return [step for event, step in events if event == "end"]


def read_like_plansys2(text):
    """Return `(start, action, duration)` of each step, split at the characters that PlanSys2 splits at."""
    lines = text.partition("Solution Found\n")[2].splitlines()
    return [
        (
            float(line[: line.find(":")]),
            line[line.find(":") + 2 : line.find(")") + 1],
            float(line[line.find("[") + 1 : -1]),
        )
        for line in lines
        if line[0] != ";"
    ]


def test_tree_runs_independent_steps_in_parallel_and_reaches_the_goal():
    response = call_pddl_endpoint("actions", **TWO_ROVERS, export="behaviortree")
    scene = parse_pddl_problem(DOMAIN, TWO_ROVERS["problem"], Deadline(math.inf)).scene
    for seed in range(10):
        states, rng = [scene.initial_state], Random(seed)
        status, events = tick_tree(
            response.export,
            lambda text, states=states: scene.evaluate_fact(states[-1], scene.parse_fact(text)),
            lambda _, rng=rng: rng.randint(1, 6),
            lambda text, states=states: states.append(
                scene.apply_action(states[-1], scene.parse_action(text))
            ),
        )
        assert status == "SUCCESS"
        assert [event for event, _ in events[:2]] == ["start", "start"]
        assert sorted(list_ended_steps(events)) == sorted(response.plan)
        assert scene.evaluate_fact(states[-1], scene.parse_fact("(holding r2 box1)"))


def test_false_precondition_stops_the_tree_before_its_step():
    xml = call_pddl_endpoint("actions", **WAREHOUSE, export="behaviortree").export
    status, events = tick_tree(xml, lambda text: text != "(not (blocked shelf))")
    assert status == "FAILURE"
    assert events
    assert ("start", "(drive rover hall shelf)") not in events


def test_quantified_and_conditional_effects_order_steps():
    response = call_pddl_endpoint("actions", **LIFT, export="behaviortree")
    assert "<Parallel" not in response.export
    assert 'name="(imply (private f2) (exists (?p - porter) (aboard ?p)))"' in response.export
    assert list_ended_steps(tick_tree(response.export)[1]) == response.plan


def test_ordered_goals_keep_the_tree_sequential():
    stages = [["(holding r1 box1)"], ["(holding r2 box2)"]]
    response = call_pddl_endpoint("actions", **TWO_ROVERS, ordered_goals=stages, export="behaviortree")
    assert "<Parallel" not in response.export


@pytest.mark.parametrize(
    ("endpoint", "export"), [("actions", "virtualhome_script"), ("subgoals", "plansys2")]
)
def test_unsupported_export_is_refused(endpoint, export):
    error = get_pddl_error(endpoint, **WAREHOUSE, export=export)
    assert (error.status, error.extra) == (422, {"field": "export"})


def test_plan_command_prints_a_planners_output(tmp_path):
    (domain := tmp_path / "domain.pddl").write_text(DOMAIN)
    (problem := tmp_path / "problem.pddl").write_text(PROBLEM)
    result = CliRunner().invoke(app, ["plan", str(domain), str(problem), "--offline"], catch_exceptions=False)
    assert result.stdout.startswith(";;;; Solution Found\n0.000: (drive rover dock hall)  [0.001]\n1.000: (")
    plan = [action for _, action, _ in read_like_plansys2(result.stdout)]
    for given in (plan, result.stdout):
        assert call_pddl_endpoint("verify", **WAREHOUSE, plan=given).verdict.status == "verified"
    problem.write_text("(define (problem void) (:domain plansys2))")
    result = CliRunner().invoke(app, ["plan", str(domain), str(problem), "--offline"], catch_exceptions=False)
    assert result.stdout == ";;;; Solution Found\n"


CELLAR = """(define (domain cellar) (:predicates (light) (unused) (mended))
  (:durative-action burn :parameters () :duration (= ?duration 0.05) :condition (at start (unused))
    :effect (and (at start (not (unused))) (at start (light)) (at end (not (light)))))
  (:durative-action mend :parameters () :duration (= ?duration 0.02)
    :condition (and (at start (light)) (over all (light)))
    :effect (at end (mended))))"""


def test_plan_with_required_overlap_keeps_its_schedule():
    request = {"domain": CELLAR, "scene": {"facts": ["(unused)"]}, "goals": ["(mended)"]}
    xml = call_pddl_endpoint("actions", **request, export="behaviortree").export
    status, events = tick_tree(xml)
    assert (status, sorted(list_ended_steps(events))) == ("SUCCESS", ["(burn)", "(mend)"])
    assert re.search(r'<Parallel.*"\(burn\)".*<Sleep msec="\d+" />\s*<Action ID="mend"', xml, re.S)
    response = call_pddl_endpoint("actions", **request, export="plansys2")
    expected = [(entry.start, entry.action, entry.duration) for entry in response.schedule]
    assert read_like_plansys2(f"Solution Found\n{response.export}") == expected
