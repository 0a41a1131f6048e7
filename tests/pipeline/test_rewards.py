"""`/v1/rewards` through the in-process client: verdicts, error types and the properties of the reward."""

import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from groundplan import Client, PlanReward
from groundplan.errors import InvalidRequest, TooLarge
from groundplan.worlds.registry import WORLDS

STORE_APPLE = ["WALK(food_apple)", "GRAB(food_apple)", "WALK(freezer)", "OPEN(freezer)"]
STORE_APPLE += ["PUTIN(food_apple, freezer)"]
RUN_TOASTER = ["WALK(toaster)", "SWITCHON(toaster)"]
GOALS = ["INSIDE(food_apple, freezer)", "ON(toaster)"]
SCENE = WORLDS["virtualhome"].load_demo_requests()["actions"]["scene"]


@pytest.fixture(scope="module")
def local_client():
    with Client(settings={"offline": True}) as client:
        yield client


@pytest.fixture(scope="module")
def score_plans(local_client):
    scene = local_client.upload(SCENE)
    return lambda plans, goals=GOALS, **fields: local_client.rewards(scene, goals, plans, **fields).results


def mutate_plan(plan, rng):
    steps = list(plan)
    for _ in range(rng.randrange(4)):
        step = steps.pop(rng.randrange(len(steps))) if len(steps) > 1 else steps[0]
        for _ in range(rng.randrange(3)):
            steps.insert(rng.randint(0, len(steps)), step)
    return steps


@pytest.mark.parametrize(
    ("world", "constraints"),
    [
        ("behavior", {}),
        ("pddl", {}),
        ("virtualhome", {}),
        ("virtualhome", {"ordered_goals": [["ON(toaster)"], ["OFF(toaster)"]], "must_do": ["TOUCH"]}),
        ("virtualhome", {"avoid": ["ON(toaster)", "toaster"]}),
    ],
)
def test_verdicts_equal_those_of_verify(local_client, world, constraints):
    task, rng = WORLDS[world].load_demo_requests()["actions"] | constraints, Random(0)
    plan = local_client.actions(**task).plan
    plans = [plan, [], *(mutate_plan(plan, rng) for _ in range(40))]
    plans += [plan + RUN_TOASTER] if world == "virtualhome" else []
    results = local_client.rewards(plans=[*plans, "\n".join(plan)], **task).results
    assert [r.verdict for r in results[:-1]] == [local_client.verify(plan=p, **task).verdict for p in plans]
    assert all((r.reward == 1) == (r.verdict.status != "rejected") == (r.error_type is None) for r in results)
    assert results[0].reward == results[-1].reward == 1


@pytest.mark.parametrize(
    ("plan", "error_type", "executed_step_count"),
    [
        ("I cannot do that.", "parse_error", 0),
        ("", "parse_error", 0),
        (None, "parse_error", 0),
        ([1, 2], "parse_error", 0),
        (["WALK(toaster, freezer)"], "parse_error", 0),
        (["WALK(toaster)"] * 5001, "parse_error", 0),
        (["WALK(toaster)", "WALK(unicorn)"], "hallucination", 1),
        ("First:\n1. WALK(toaster)\n2. FLY(toaster)", "hallucination", 1),
        (["WALK(freezer)", "GRAB(freezer)"], "affordance", 1),
        (["GRAB(food_apple)"], "missing_step", 0),
        ([*STORE_APPLE[:4], "CLOSE(freezer)", STORE_APPLE[4]], "wrong_order", 5),
        ([*RUN_TOASTER, "SWITCHON(toaster)"], "additional_step", 2),
        ("[]", "unmet_goal", 0),
        (RUN_TOASTER, "unmet_goal", 2),
    ],
)
def test_error_type_names_the_first_error(score_plans, plan, error_type, executed_step_count):
    [result] = score_plans([plan])
    assert (result.error_type, result.executed_step_count) == (error_type, executed_step_count)
    assert result.verdict.status == "rejected"


@pytest.mark.parametrize(
    "template",
    [
        "{lines}",
        "{array}",
        '{{"plan": {array}}}',
        "<think>Maybe GRAB(freezer)? No.</think>\n{lines}",
        "Here is the plan (short):\n```json\n{array}\n```\nDone.",
        "Sure, I will do it.\n{lines}\nThat is all.",
    ],
)
def test_plan_is_extracted_from_model_text(score_plans, template):
    plan = STORE_APPLE + RUN_TOASTER
    assert score_plans([template.format(lines="\n".join(plan), array=json.dumps(plan))])[0].reward == 1


def test_reward_rises_with_achieved_goals(score_plans):
    full_plan = RUN_TOASTER + STORE_APPLE
    plans = [[], [*RUN_TOASTER, "GRAB(toaster, 1)"], RUN_TOASTER, [*full_plan, "FLY()"], full_plan]
    results = score_plans(plans)
    assert [result.reward for result in results] == pytest.approx([0, 0.2, 0.4, 0.6, 1])
    assert [len(result.unsatisfied_goals) for result in results] == [2, 1, 1, 0, 0]


def generate_plans(seed):
    rng = Random(seed)
    base_plans = [RUN_TOASTER + STORE_APPLE, [*RUN_TOASTER, "SWITCHOFF(toaster)", *STORE_APPLE]]
    return [mutate_plan(rng.choice(base_plans), rng) for _ in range(300)], rng


def assert_no_reward_rises(original_results, changed_results):
    assert len({result.reward for result in original_results}) > 2
    assert all(b.reward <= a.reward for a, b in zip(original_results, changed_results, strict=True))


@pytest.mark.parametrize("padding", ["TURNTO(freezer)", "GRAB(freezer)", "WALK(unicorn)", "and so on"])
def test_padding_does_not_raise_reward(score_plans, padding):
    plans, rng = generate_plans(1)
    padded = [[*plan[: (i := rng.randint(0, len(plan)))], *[padding] * 3, *plan[i:]] for plan in plans]
    assert_no_reward_rises(score_plans(plans), score_plans(padded))


def test_repeating_steps_does_not_raise_reward(score_plans):
    plans, rng = generate_plans(2)
    repeated = [[step for step in plan for _ in range(rng.randint(1, 3))] for plan in plans]
    assert_no_reward_rises(score_plans(plans), score_plans(repeated))


@pytest.mark.parametrize(
    "fields",
    [
        {"goals": [*GOALS, "CLOSED(microwave)", "CLOSED(freezer)"]},
        {"ordered_goals": [["OFF(toaster)"], ["CLOSED(microwave)"]]},
    ],
)
def test_goals_that_held_at_the_start_do_not_raise_reward(score_plans, fields):
    plans, _ = generate_plans(3)
    assert_no_reward_rises(score_plans(plans), score_plans(plans, **fields))
    assert score_plans([[]], **fields)[0].reward == 0


_FRAGMENTS = [
    "WALK(",
    ")",
    "(",
    "[",
    "]",
    "{",
    "}",
    '"plan":',
    '"',
    ",",
    "\n",
    "```",
    "<a> (1)",
    "1:",
    "\ud800",
]
_TEXTS = st.lists(st.sampled_from(_FRAGMENTS) | st.text(max_size=5)).map("".join)


@pytest.mark.parametrize("world", ["behavior", "pddl", "virtualhome"])
@settings(max_examples=15, derandomize=True, deadline=None)
@given(plans=st.lists(_TEXTS | st.lists(_TEXTS, max_size=3), min_size=10, max_size=30))
def test_arbitrary_text_gets_zero_reward(local_client, world, plans):
    plans = [*plans, "[" * 5000, '{"a":' * 5000, f"WALK(a.{'9' * 900})", "[" + "9" * 5000 + "]"]
    results = local_client.rewards(plans=plans, **WORLDS[world].load_demo_requests()["actions"]).results
    assert [result.reward for result in results] == [0] * len(plans)


def test_invalid_task_or_batch_is_refused(score_plans):
    with pytest.raises(TooLarge, match="10001 plans"):
        score_plans([[]] * 10_001)
    with pytest.raises(InvalidRequest, match="list of plans"):
        score_plans("WALK(toaster)")
    with pytest.raises(InvalidRequest, match=r"goals\[0\]"):
        score_plans([[]], ["ON(unicorn)"])
    assert score_plans([]) == []


def test_plan_reward_scores_each_row_against_its_own_task(local_client):
    text = "\n".join(RUN_TOASTER)
    rewards = PlanReward(local_client)(
        prompts=["unused"] * 3,
        completions=[text, [{"role": "assistant", "content": text}], "No."],
        scene=[json.dumps(SCENE)] * 3,
        goals=[GOALS[1:], GOALS, GOALS[1:]],
        trainer_state=None,
    )
    assert rewards == pytest.approx([1, 0.4, 0])


KITCHEN = {
    "domain": """(define (domain kitchen) (:requirements :typing :durative-actions :fluents) (:types dish)
      (:predicates (raw ?d - dish) (baked ?d - dish) (ovenproof ?d - dish) (hot)) (:functions (fuel))
      (:durative-action heat :parameters () :duration (= ?duration 10) :condition (at start (>= (fuel) 1))
        :effect (and (at start (hot)) (at start (decrease (fuel) 1)) (at end (not (hot)))))
      (:durative-action bake :parameters (?d - dish) :duration (= ?duration 4)
        :condition (and (at start (raw ?d)) (at start (ovenproof ?d)) (over all (hot)))
        :effect (and (at start (not (raw ?d))) (at end (baked ?d)))))""",
    "problem": """(define (problem dinner) (:domain kitchen) (:objects pie bun jelly - dish)
      (:init (raw pie) (raw bun) (raw jelly) (ovenproof pie) (ovenproof bun) (= (fuel) 1))
      (:goal (and (baked pie) (baked bun))))""",
}


def test_temporal_plans_are_scored_as_schedules(local_client):
    start = ["0: (heat) [10]", "1: (bake pie) [4]"]
    plans = [
        [*start, "2: (bake bun) [4]"],
        ["(heat)", "(bake pie)", "(bake bun)"],
        start,
        [*start, "8: (bake bun) [4]"],
        [*start, "6: (bake jelly) [4]"],
        [*start, "11: (heat) [10]"],
    ]
    *results, unknown = local_client.rewards(
        plans=[*plans, [*start, "6: (bake cake) [4]"]], **KITCHEN
    ).results
    assert [r.verdict for r in results] == [local_client.verify(plan=p, **KITCHEN).verdict for p in plans]
    assert [r.reward for r in results] == pytest.approx([1, 1, 0.4, 0.2, 0.2, 0.2])
    assert [r.error_type for r in (results[4], unknown)] == ["affordance", "hallucination"]
