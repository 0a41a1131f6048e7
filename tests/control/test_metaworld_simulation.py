"""The Meta-World adapter reproduces the environment that `gymnasium.make` creates."""

import numpy as np
import pytest

pytest.importorskip("metaworld")

import gymnasium

from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.cartesian import CartesianSimulation, HandTarget
from groundplan.control.simulators import create_simulation
from groundplan.control.simulators.metaworld.environment import TASK_NAMES
from groundplan.control.simulators.metaworld.simulation import MetaWorldSimulation
from groundplan.errors import InvalidRequest

ACTIONS = np.random.default_rng(0).uniform(-1, 1, (10, 4))
QUICK_TASKS = ("basketball-v3",)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "task", [pytest.param(task, marks=() if task in QUICK_TASKS else pytest.mark.slow) for task in TASK_NAMES]
)
def test_scene_is_bit_identical_to_gymnasium(task):
    environment = gymnasium.make("Meta-World/MT1", env_name=task, seed=7)
    environment.reset(seed=7)
    MetaWorldSimulation(task, 8).apply_action(ACTIONS[0])  # The caches must keep nothing of another seed.
    simulation = MetaWorldSimulation(task, 7)
    for action in ACTIONS:
        observation = environment.step(action)[0]
        simulation.apply_planning_action(action)
    assert np.array_equal(simulation.environment.data.qpos, environment.unwrapped.data.qpos)
    assert simulation.get_values()["object"] == pytest.approx(observation[4:7], abs=1e-5)
    assert np.array_equal(simulation.get_values()["goal"], environment.unwrapped._target_pos)


def test_restored_state_repeats_the_same_steps():
    simulation = MetaWorldSimulation("push-v3", 0)
    state, results = simulation.save_state(), []
    for apply_action in (simulation.apply_action, simulation.apply_planning_action):
        simulation.restore_state(state)
        for action in ACTIONS:
            apply_action(action)
        results.append(simulation.environment.data.qpos.copy())
    assert np.array_equal(*results)


def test_hand_converges_to_its_target():
    simulation = MetaWorldSimulation("push-v3", 0)
    target = HandTarget(np.array([0.1, 0.7, 0.25]), None, True)
    for _ in range(40):
        simulation.apply_planning_action(simulation.compute_action(target))
    assert simulation.get_values()["hand"] == pytest.approx(target.position, abs=0.003)


def test_batched_prediction_approximates_the_exact_one():
    simulation = MetaWorldSimulation("push-v3", 0)
    initial_hand = simulation.get_values()["hand"]
    targets = initial_hand + np.array([[[0.1, 0, 0]], [[0, 0.1, 0.1]]]).repeat(30, axis=1)
    grippers = np.array([[True], [False]]).repeat(30, axis=1)
    batched = simulation.predict_motions(targets, grippers).values
    exact = CartesianSimulation.predict_motions(simulation, targets, grippers).values
    for name in ("hand", "object", "gripper_opening"):
        assert batched[name][:, -1] == pytest.approx(exact[name][:, -1], abs=0.015)
    assert np.array_equal(simulation.get_values()["hand"], initial_hand)


@pytest.mark.parametrize(("velocity", "is_violation"), [((2, 0, 0), True), ((0.2, 0, 0), False)])
def test_thrown_object_is_a_safety_violation(velocity, is_violation):
    simulation = MetaWorldSimulation("push-v3", 0)
    for _ in range(20):
        simulation.apply_planning_action(np.zeros(4))
    simulation.environment.data.qvel[9:12] = velocity
    simulation.apply_action(np.zeros(4))
    assert (simulation.find_safety_violation() is not None) == is_violation


def test_unknown_task_is_rejected_with_a_suggestion():
    request = TrajectoryRequest.from_fields({"scene": {"simulator": "metaworld", "task": "push-v2"}})
    with pytest.raises(InvalidRequest, match=r"scene\.task.*push-v3"):
        create_simulation(request)
