"""Parsing, reflection, mutation and selection of candidate rewards."""

import json
from itertools import pairwise
from random import Random

import numpy as np
import pytest

pytest.importorskip("metaworld")

from groundplan.api.cost_programs import CostTerm
from groundplan_training.eureka.mutation import mutate_reward
from groundplan_training.eureka.proposals import parse_reward
from groundplan_training.eureka.reflection import Trial
from groundplan_training.eureka.rewards import CompiledReward

VALUES = {name: np.full(3, index / 10) for index, name in enumerate(("hand", "object", "goal"))}
VALUES["gripper_opening"] = np.float64(0.1)


def format_reward(*expressions, name="cost"):
    return json.dumps({"costs": [{"name": name, "expression": expression} for expression in expressions]})


def build_trial(**curves):
    costs = [CostTerm(name=name, expression="hand.x") for name in curves]
    return Trial(origin="test", costs=costs, component_curves=curves, success_curve=[0, 0.5])


def test_last_reward_of_fenced_reply_is_parsed():
    reply = f"Before: {format_reward('hand.x')}\n```json\n{format_reward('hand.z')}\n```"
    candidate = parse_reward(reply, VALUES)
    assert (candidate.error, candidate.costs[0].expression) == (None, "hand.z")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("def compute_reward(): ...", "no JSON object"),
        (format_reward(), "at least 1"),
        (format_reward("norm(hand - puck)"), "puck"),
        (format_reward("hand - object"), "scalar is expected"),
        (format_reward("hand.x", "hand.y"), "same name"),
        (format_reward("initial(hand).x"), "not available"),
        (format_reward("log(hand.x)"), "not finite"),
        (format_reward("1e200 * goal.x"), "magnitude"),
    ],
)
def test_invalid_reward_has_error_with_cause(reply, cause):
    assert cause in parse_reward(reply, VALUES).error


def test_corrupted_replies_never_raise():
    rng, reply, errors = Random(0), format_reward("tanh(norm(hand - object) / 0.1)"), []
    for _ in range(300):
        index = rng.randrange(len(reply))
        corrupted = reply[:index] + rng.choice('{}[]",:.(0-x ') + reply[index + rng.randrange(4) :]
        errors.append(parse_reward(corrupted, VALUES).error)
    assert 0 < errors.count(None) < len(errors)


def test_constant_component_has_batch_shape():
    batch = {name: np.stack([value] * 5) for name, value in VALUES.items()}
    reward = CompiledReward([CostTerm(name="constant", expression="2", weight=3)], VALUES)
    assert reward.compute_components(batch)["constant"].tolist() == [6] * 5


def test_mutations_follow_component_statistics():
    parent = build_trial(flat=[0.2, 0.2], large=[9, 1], small=[0.3, 0.1])
    weights = [
        {term.name: term.weight for term in candidate.costs}
        for candidate in mutate_reward(parent, VALUES, 6, Random(0))
    ]
    assert {"flat": 2, "large": 1, "small": 1} in weights
    assert {"flat": 1, "large": 0.5, "small": 1} in weights
    assert {"large": 1, "small": 1} in weights
    assert sum(len(entry) == 4 for entry in weights) == 3


@pytest.mark.parametrize("values", [VALUES, VALUES | {"second_object": np.ones(3)}])
def test_every_mutation_compiles(values):
    candidates = mutate_reward(None, values, 20, Random(0))
    assert len(candidates) == 20
    for candidate in candidates:
        assert len(CompiledReward(candidate.costs, values).compute_components(values)) == len(candidate.costs)


def test_reflection_has_ten_checkpoints_from_first_to_last():
    line = build_trial(distance=list(range(91))).format_reflection().splitlines()[0]
    assert line == "component distance: [0, 10, 20, 30, 40, 50, 60, 70, 80, 90]; min 0, mean 45, max 90"


def test_selection_orders_by_success_before_distance():
    trials = [
        Trial(origin="rejected", error="invalid"),
        Trial(origin="far", success=0, goal_distance=0.3),
        Trial(origin="near", success=0, goal_distance=0.1),
        Trial(origin="successful", success=0.1, goal_distance=0.5),
    ]
    assert all(worse.fitness < better.fitness for worse, better in pairwise(trials))
