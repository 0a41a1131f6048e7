"""Search on large goals and on goals whose conditions interact."""

from random import Random

import pytest

from groundplan.errors import NoPlan
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import Problem, parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.scene import parse_scene
from groundplan_benchmarks.search_requests import build_large_request
from support import create_test_deadline, format_without_ids


def test_action_applications_grow_linearly_with_goal_count(monkeypatch):
    apply_action, applied_actions, counts = Problem.apply_action, [], []

    def record_action(problem, node, action):
        applied_actions.append(action)
        return apply_action(problem, node, action)

    monkeypatch.setattr(Problem, "apply_action", record_action)
    for goal_count in (30, 150):
        request = build_large_request(demo_scene(), goal_count, Random(0))
        problem = parse_planning_problem(parse_scene(request["scene"]), request["goals"])
        applied_actions.clear()
        plan = find_plan(problem, create_test_deadline())
        counts.append(len(applied_actions) / goal_count)
        verdict, node = validate_plan(problem, plan, create_test_deadline())
        assert (verdict.status, problem.get_side_effects(node)) == ("verified", [])
        assert len(plan) <= 4 * goal_count + 30
    assert counts[1] < 1.2 * counts[0]


def test_unsolvable_goal_is_refused_with_its_conflict_core():
    core = ["CLOSE(keyboard, keys)", "INSIDE(keys, dresser)", "INSIDE(keyboard, washing_machine)"]
    goals = ["CLOSE(character, kitchen_counter)", *core, "ON(toaster)", "CLOSED(dresser)"]
    with pytest.raises(NoPlan) as error:
        find_plan(parse_planning_problem(parse_scene(demo_scene()), goals), create_test_deadline())
    assert format_without_ids(error.value.extra["goals"]) == " ".join(core)
