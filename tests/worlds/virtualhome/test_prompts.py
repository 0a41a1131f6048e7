import json
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from groundplan.errors import GroundplanError, InvalidRequest
from groundplan.language.example_index import ExampleIndex
from groundplan.logic.atoms import Action
from groundplan.pipeline.proposers.planner import find_partial_solution
from groundplan.planning.planner import find_plan
from groundplan.planning.subgoals import find_subgoals
from groundplan.worlds.virtualhome.eai.action_prompts import (
    format_action_answer,
    parse_action_answer,
    parse_action_prompt,
)
from groundplan.worlds.virtualhome.eai.prompt_adapter import VirtualHomePromptAdapter
from groundplan_benchmarks.generated import evaluate_generated_task
from support import create_test_deadline, format_without_ids
from support.prompts import ACTION_PROMPT, ACTIONS, FINAL_GOALS, SUBGOAL_PROMPT, TRANSITION_PROMPT

ADAPTER = VirtualHomePromptAdapter(None, None, ExampleIndex())


def solve_prompt(prompt):
    task = ADAPTER.parse_prompt(prompt)
    plan = find_partial_solution(find_plan, task.problem, create_test_deadline())
    return plan, task.validate_answer(plan, create_test_deadline()).verdict


@pytest.mark.parametrize(
    "prompt", [ACTION_PROMPT, ACTIONS + FINAL_GOALS, ACTION_PROMPT.replace("\n", "\r\n")]
)
def test_both_layouts_yield_same_plan_and_open_unobserved_container(prompt):
    plan, verdict = solve_prompt(prompt)
    assert format_without_ids(plan) == (
        "WALK(radio) PLUGIN(radio) SWITCHON(radio) "
        "WALK(cupboard) OPEN(cupboard) GRAB(mug) DRINK(mug) RINSE(mug)"
    )
    assert verdict.status == "assumed"
    assert "OPEN(cupboard.40) is skipped if its result already holds" in verdict.assumptions


def test_repeated_action_goal_counts_twice_in_final_layout():
    plan, _ = solve_prompt(ACTIONS + FINAL_GOALS.replace("RINSE or WASH", "DRINK"))
    assert format_without_ids(plan).count("DRINK") == 2


def test_state_goal_applies_to_all_objects_of_class():
    two_radios = ACTION_PROMPT.replace(
        "mug, id", "radio, id: 42, properties: ['HAS_SWITCH', 'HAS_PLUG']\nmug, id"
    )
    assert {Action("SWITCHON", (f"radio.{n}",)) for n in (41, 42)} <= set(solve_prompt(two_radios)[0])


def test_ambiguous_grounding_is_reported_as_assumption():
    _, verdict = solve_prompt(
        ACTION_PROMPT.replace("mug, id", "mug, id: 78, properties: ['GRABBABLE']\nmug, id")
    )
    assert verdict.assumptions[0].endswith("the goal means those in HOLDS_RH(character.162, mug.77)")


def test_unobserved_switch_is_turned_on_before_required_switchoff():
    unobserved_prompt = ACTIONS.replace(
        "radio, states: ['OFF', 'PLUGGED_OUT'], properties:['HAS_SWITCH', 'HAS_PLUG']", ""
    )
    plan, _ = solve_prompt(
        unobserved_prompt + FINAL_GOALS.replace("radio is ON", "").replace("RINSE or WASH", "SWITCHOFF")
    )
    assert "SWITCHON(radio) SWITCHOFF(radio)" in format_without_ids(plan)


def test_unobserved_posture_adds_initial_standup():
    with_seat = ACTION_PROMPT.replace("mug, id", "chair, id: 5, properties: ['SITTABLE']\nmug, id")
    assert solve_prompt(with_seat)[0][0] == Action("STANDUP")


def test_external_plan_verdict_lists_assumed_unobserved_facts():
    task = ADAPTER.parse_prompt(
        ACTION_PROMPT.replace("mug, id", "chair, id: 5, properties: ['SITTABLE']\nmug, id")
    )
    steps = [f"{verb}(radio)" for verb in ("WALK", "PLUGIN", "SWITCHON")]
    steps += [f"{verb}(mug)" for verb in ("WALK", "GRAB", "DRINK", "WASH")]
    verdict = task.validate_answer(
        [task.problem.scene.parse_action(step) for step in steps], create_test_deadline()
    ).verdict
    assert {"OPEN(cupboard.40)", "not SITTING(character.162)"} <= set(verdict.assumptions)
    del steps[1]
    assert (
        task.validate_answer(
            [task.problem.scene.parse_action(step) for step in steps], create_test_deadline()
        ).verdict.step
        == 1
    )


def test_goal_on_unlisted_object_is_assumed():
    _, verdict = solve_prompt(ACTION_PROMPT.replace("radio is ON", "lamp is ON"))
    assert verdict.status == "assumed"
    assert "ON(lamp)" in format_without_ids(verdict.assumptions)


def test_unsolvable_prompt_yields_partial_plan_and_rejection():
    plan, verdict = solve_prompt(ACTION_PROMPT.replace("radio is ON", "radio is OPEN"))
    assert "DRINK(mug)" in format_without_ids(plan)
    assert (verdict.status, verdict.reason) == ("rejected", "OPEN(radio.41) does not hold at the end")


def test_action_answer_with_repeated_keys_round_trips():
    plan = [Action("STANDUP"), Action("WALK", ("mug.77",)), Action("WALK", ("radio.41",))]
    text = format_action_answer(parse_action_prompt(ACTION_PROMPT), plan)
    assert text == '{"STANDUP": [ ], "WALK": ["mug", "77"], "WALK": ["radio", "41"]}'
    assert parse_action_answer(text) == [str(step) for step in plan]


@pytest.mark.parametrize("preamble", ["", SUBGOAL_PROMPT.replace("radio", "kettle")])
def test_subgoal_answer_uses_benchmark_vocabulary(preamble):
    task = ADAPTER.parse_prompt(preamble + SUBGOAL_PROMPT)
    assert json.loads(ADAPTER.format_answer(task, find_subgoals(task.problem, create_test_deadline())))[
        "output"
    ] == [
        *("NEXT_TO(character.162, radio.41)", "PLUGGED_IN(radio.41)", "ON(radio.41)"),
        *("NEXT_TO(character.162, bed.9)", "ONTOP(character.162, bed.9)", "LYING(character.162)", "SLEEP()"),
    ]


def test_transition_prompt_parser_uses_last_problem():
    assert ADAPTER.parse_prompt(TRANSITION_PROMPT).actions == ("plug_in", "juggle")


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (ACTION_PROMPT.replace("Edges:", ""), "'Edges:' is missing"),
        (ACTION_PROMPT.replace("radio is ON", "radio is OPENED"), "did you mean 'OPEN'"),
        (ACTION_PROMPT.replace("DRINK", "DRNIK"), "did you mean 'DRINK'"),
        (ACTION_PROMPT.replace("id: 77", "id: ?"), "cannot read the object"),
        (SUBGOAL_PROMPT.replace("ON(radio.41)", "ON(radio)"), "cannot read the state"),
    ],
)
def test_malformed_prompt_error_names_cause(prompt, cause):
    with pytest.raises(InvalidRequest, match=cause):
        ADAPTER.parse_prompt(prompt)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from([ACTION_PROMPT, SUBGOAL_PROMPT]), st.randoms(use_true_random=False))
def test_fuzzed_prompt_is_answered_or_raises_groundplan_error(prompt, rng):
    words = prompt.split(" ")
    for _ in range(3):
        words[rng.randrange(len(words))] = rng.choice(words)
    with suppress(GroundplanError):
        if task := ADAPTER.parse_prompt(" ".join(words)):
            solver = find_plan if task.module == "actions" else find_subgoals
            assert ADAPTER.format_answer(
                task, find_partial_solution(solver, task.problem, create_test_deadline())
            ).startswith("{")


def test_unambiguous_generated_prompts_are_solved(wheel):
    outcomes = [evaluate_generated_task(wheel, Random(seed)) for seed in range(40)]
    unambiguous_results = [o["prompts_solved"] for o in outcomes if "prompts_without_namesakes_solved" in o]
    assert sum(unambiguous_results) >= 0.9 * len(unambiguous_results) > 0
