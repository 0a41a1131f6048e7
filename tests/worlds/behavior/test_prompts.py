"""Benchmark prompts: parsing, formatting, and planning with unknown object states."""

import json
from itertools import chain, combinations
from random import Random

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest, Unavailable
from groundplan.planning.planner import find_plan, find_solution_node
from groundplan.planning.problem import Problem, SearchNode
from groundplan.planning.validation import validate_plan
from groundplan.worlds.behavior.eai import action_prompts, subgoal_prompts
from groundplan.worlds.behavior.eai.activities import load_public_activities, perturb_activity
from groundplan.worlds.behavior.eai.flat_goals import format_flat_goal, parse_flat_goal
from groundplan.worlds.behavior.eai.official_prompts import OfficialPrompts
from groundplan.worlds.behavior.generator import generate_activity
from groundplan.worlds.behavior.initial_state import InitialConditions
from groundplan.worlds.behavior.partial_scene import PartialScene
from groundplan.worlds.behavior.syntax import parse_bddl
from groundplan_benchmarks.behavior import score_activities
from groundplan_cli.main import app
from support import create_test_deadline
from support.mock_model import call_service
from worlds.behavior.support import (
    ACTION_PROMPT,
    SUBGOAL_PROMPT,
    build_behavior_kitchen,
    build_behavior_problem,
)

MODULES = {
    "gi": "goal_interpretation",
    "sd": "subgoal_decomposition",
    "as": "action_sequencing",
    "tm": "transition_modeling",
}


def answer_prompts(resources, prompts):
    async def answer_all(service):
        return [await service.answer_prompt(prompt) for prompt in prompts]

    return call_service(Settings(), answer_all, resources)


@pytest.mark.parametrize(
    "goal",
    [
        "(forall (?t - t) (and (exists (?d - d) (inside t d)) (sliced t)))",
        "(and (forall (?t - t) (and (inside t box) (sliced t))) (open box))",
        "(and (or (inside a b) (ontop a c)) (open d))",
        "(and (or (inside a b) (ontop a c)) (open a))",
        "(forall (?t - t) (and (inside t f) (or (nextto t a) (nextto t b) (nextto t c))))",
        "(not (or (dusty a) (stained a)))",
        "(fornpairs (2) (?a - a) (?b - b) (or (ontop a b) (inside a b)))",
    ],
)
def test_flat_goal_round_trips(goal):
    assert parse_flat_goal(format_flat_goal(parse_bddl(goal))) == parse_bddl(goal)


def test_plan_succeeds_for_all_unknown_flag_values(bddl):
    problem = action_prompts.parse_action_prompt(ACTION_PROMPT, bddl.taxonomy)
    plan, unknown_flags = (
        find_plan(problem, create_test_deadline()),
        problem.scene.create_heuristic(problem.goal).get_initial_state().unknown_flags,
    )
    assert {("open", "fridge_9"), ("open", "jar_0"), ("toggled_on", "microwave_3")} <= unknown_flags
    for flags in chain.from_iterable(combinations(unknown_flags, n) for n in range(len(unknown_flags) + 1)):
        run = SearchNode(
            replace(problem.scene.initial_state, flags=problem.scene.initial_state.flags | set(flags))
        )
        for action in plan:
            run = problem.apply_action(run, action)
        assert problem.find_unsatisfied_goal(run) is None
    assert "open(jar_0) is not stated" in " ".join(
        validate_plan(problem, plan, create_test_deadline())[0].assumptions
    )


def test_reliance_on_unknown_flag_is_reported_as_assumption(bddl):
    problem = action_prompts.parse_action_prompt(ACTION_PROMPT, bddl.taxonomy)
    plan = [step for step in find_plan(problem, create_test_deadline()) if step.verb != "TOGGLE_OFF"]
    assert (
        "not toggled_on(microwave_3) at the start"
        in validate_plan(problem, plan, create_test_deadline())[0].assumptions
    )


def test_subgoal_answer_has_one_entry_per_action(bddl):
    problem = subgoal_prompts.parse_subgoal_prompt(SUBGOAL_PROMPT, bddl.taxonomy)
    subgoals = list(map(problem.scene.parse_fact, ["inside(peach.0, jar.0)", "not open(jar.0)"]))
    assert json.loads(subgoal_prompts.format_subgoal_answer(problem, subgoals))["output"] == [
        *("open(jar.0)", "open(fridge.9)", "holds_rh(peach.0)", "inside(peach.0, jar.0)", "not open(jar.0)")
    ]


def test_typed_task_round_trips_through_official_prompts(wheel, bddl):
    problem = build_behavior_problem(
        ["(forpairs (?a - apple) (?j - jar) (or (inside ?a ?j) (ontop ?a ?j)))", "not dusty(table_1)"]
    )
    official = OfficialPrompts(wheel)
    as_actions = official.render_actions_prompt(action_prompts.format_action_task(problem))
    as_subgoals = official.render_subgoals_prompt("chores", subgoal_prompts.format_subgoal_task(problem))
    for reparsed in (
        action_prompts.parse_action_prompt(as_actions, bddl.taxonomy),
        subgoal_prompts.parse_subgoal_prompt(as_subgoals, bddl.taxonomy),
    ):
        plan = [problem.scene.parse_action(str(step)) for step in find_plan(reparsed, create_test_deadline())]
        assert validate_plan(problem, plan, create_test_deadline())[0].status == "verified"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'stained', 'table_lamp_2'", "'stained'", "ends before the expression is complete"),
        ("'stained', 'table_lamp_2'", "'stained', 'lamp_7'", "unknown object 'lamp_7'"),
        ("{'name': 'jar_0',", "{'title': 'jar_0',", "cannot read the object"),
        ("initial environment state:", "", "missing or out of order"),
    ],
)
def test_malformed_action_prompt_is_rejected(old, new, message):
    with pytest.raises(InvalidRequest, match=f"prompt: .*{message}"):
        action_prompts.parse_action_prompt(ACTION_PROMPT.replace(old, new), {})


def test_action_prompt_requires_taxonomy():
    with pytest.raises(Unavailable, match="groundplan fetch"):
        answer_prompts(None, [ACTION_PROMPT])


@pytest.mark.parametrize("module", MODULES)
def test_stored_wheel_prompts_are_answered(resources, wheel, bddl, module):
    prompts = OfficialPrompts(wheel).load_stored_prompts(module)
    verdicts = dict(
        zip(prompts, (answer.verdict for answer in answer_prompts(resources, prompts.values())), strict=True)
    )
    # One stored goal puts every envelope on another, and one label has a shoe both under and next to a table.
    assert sum(verdict.status == "rejected" for verdict in verdicts.values()) <= 1


@pytest.mark.parametrize("module", MODULES)
def test_starter_kit_prompts_are_answered(benchmark_data, resources, bddl, module):
    file = benchmark_data("behavior-prompts") / f"behavior_{MODULES[module]}_prompts.json"
    rows = json.loads(file.read_bytes())
    statuses = [
        answer.verdict.status for answer in answer_prompts(resources, [row["llm_prompt"] for row in rows])
    ]
    assert statuses.count("assumed" if module in ("sd", "as") else "unchecked") >= 99


def test_generated_tasks_pass_official_scorer(wheel, bddl, simulator_factory):
    rng = Random(1)
    activities = [generate_activity(rng, 3) for _ in range(2)]
    activities += [
        perturb_activity(activity, rng)
        for activity in rng.sample(list(load_public_activities(wheel, bddl).values()), 2)
    ]
    assert [report["failures"] for report in score_activities(activities, bddl.taxonomy).values()] == [
        {},
        {},
        {},
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("module", "min_score"), [("as", 100), ("sd", 99), ("gi", 99.6), ("tm", 99.5)])
def test_public_score_meets_threshold(tmp_path, module, min_score):
    def run_cli(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    run_cli("prompts", module, "--world", "behavior", "-o", tmp_path / "prompts.json")
    run_cli("answer", tmp_path / "prompts.json", "-o", tmp_path / "answers.json")
    report = json.loads(run_cli("score", tmp_path / "answers.json"))
    print(module, report["score"], report["failures"])
    assert (report["world"], report["module"], report["tasks"]) == ("behavior", module, 100)
    assert report["score"] >= min_score


@pytest.mark.parametrize(
    ("goal", "jar"),
    [
        ("(forpairs (?a - apple) (?j - jar) (inside ?a ?j))", "jar_1"),
        ("(forall (?a - apple) (exists (?j - jar) (inside ?a ?j)))", "jar_1"),
        ("(exists (?j - jar) (forall (?a - apple) (inside ?a ?j)))", "jar_2"),
    ],
)
def test_only_partial_scene_prefers_scorer_known_alternative(goal, jar):
    typed_problem = build_behavior_problem(
        [goal], build_behavior_kitchen("inside(apple_1, jar_2)", "inside(apple_2, jar_2)")
    )
    partial_problem = Problem(
        PartialScene(InitialConditions(typed_problem.scene.initial_state, []), typed_problem.goal),
        typed_problem.goal,
    )
    assert find_solution_node(partial_problem, create_test_deadline()).state.parents["apple_1"] == (
        "inside",
        jar,
    )
    assert sum(step.verb == "RIGHT_GRASP" for step in find_plan(typed_problem, create_test_deadline())) == (
        "forpairs" in goal
    )
