"""Eureka recipes from end to end, on the real simulator and PPO."""

import json
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("metaworld")
pytest.importorskip("stable_baselines3")

from groundplan.api.trajectories import TrajectoryRequest
from groundplan.config.settings import Settings
from groundplan.control.cartesian import HandTarget
from groundplan.control.simulators.metaworld.environment import TASK_NAMES
from groundplan.control.simulators.metaworld.simulation import MetaWorldSimulation
from groundplan.errors import InvalidRequest, Unavailable
from groundplan_training.common.recipe_files import load_recipe, run_pipeline
from groundplan_training.eureka.learner import PolicyLearner
from groundplan_training.eureka.scenes import SceneBatch, create_scene
from support.mock_model import call_service

SHORT_RUN = (
    "search={generations: 2, candidates: 2, validation_scenes: 1}",
    "learner={iterations: 2, episodes: 2, episode_steps: 3, scenes: 1}",
    "test.scenes=1",
)


def run_recipe(directory, *overrides):
    return run_pipeline(load_recipe(Path("cpu-eureka-push"), overrides), directory)


def build_teacher_override(server, budget=1):
    teacher = {"url": server.url, "model": "mock", "input_price": 1, "output_price": 1, "budget": budget}
    return f"teacher={json.dumps(teacher | {'rounds': 2, 'concurrency': 1})}"


def format_reward(name, expression):
    return json.dumps({"costs": [{"name": name, "expression": expression}]})


def test_interrupted_run_resumes_to_same_policy(tmp_path, monkeypatch):
    expected = run_recipe(tmp_path / "whole", *SHORT_RUN)
    train_candidate, trained_names = PolicyLearner.train_candidate, []

    def interrupt_third_call(learner, candidate, parent_path, path, *arguments):
        trained_names.append(path.stem)
        if len(trained_names) == 3:
            raise KeyboardInterrupt
        return train_candidate(learner, candidate, parent_path, path, *arguments)

    monkeypatch.setattr(PolicyLearner, "train_candidate", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        run_recipe(tmp_path / "resumed", *SHORT_RUN)
    assert run_recipe(tmp_path / "resumed", *SHORT_RUN) == expected
    assert trained_names == ["1-1", "1-2", "2-1", "2-1", "2-2"]
    with pytest.raises(InvalidRequest, match="--retrain"):
        run_recipe(tmp_path / "resumed", *SHORT_RUN, "task=reach-v3")


def test_teacher_gets_errors_and_reflection(mock_server, tmp_path):
    mock_server.set_script(
        format_reward("typo", "norm(hand - puck)"),
        format_reward("<b>reach</b>", "norm(hand - object)"),
        "no reward",
        "still no reward",
        format_reward("vector", "hand - object"),
    )
    report = run_recipe(
        tmp_path, *SHORT_RUN, build_teacher_override(mock_server), "test.sparse_baseline=true"
    )
    trials, prompts = report["trials"], mock_server.get_prompts()
    assert "puck" in prompts[1]
    assert "success rate: [" in prompts[4]
    assert [trial["origin"] for trial in trials.values()][:3] == ["teacher", "teacher", "initial reward"]
    assert [key for key, trial in trials.items() if trial["error"]] == ["1-2", "2-2"]
    assert report["policy_steps"] == 6 * len(report["sparse_trial"]["success_curve"]) == 4 * 2 * 6
    assert "&lt;b&gt;reach" in (tmp_path / "report.html").read_text()


def test_reward_that_fails_in_training_is_rejected(mock_server, tmp_path):
    initial_x = float(MetaWorldSimulation("push-v3", 0).get_values()["hand"][0])
    mock_server.set_script(
        format_reward("unstable", f"sqrt(1e-9 - abs(hand.x - {initial_x}))"),
        format_reward("height", "hand.z"),
    )
    report = run_recipe(tmp_path, *SHORT_RUN, "search.generations=1", build_teacher_override(mock_server))
    assert "not finite" in report["trials"]["1-1"]["error"]
    assert (report["selected"], len(mock_server.get_prompts())) == ("1-2", 2)


def test_exhausted_budget_stops_before_any_call(mock_server, tmp_path):
    with pytest.raises(Unavailable, match=r"increase teacher\.budget"):
        run_recipe(tmp_path, *SHORT_RUN, build_teacher_override(mock_server, budget=0))
    assert not mock_server.get_prompts()


def test_unknown_task_is_rejected_with_suggestion(tmp_path):
    with pytest.raises(InvalidRequest, match="did you mean 'push-v3'"):
        run_recipe(tmp_path, "task=push-v2")


@pytest.mark.parametrize(
    "task", [pytest.param(task, marks=() if task == "reach-v3" else pytest.mark.slow) for task in TASK_NAMES]
)
def test_batch_reproduces_variables_and_success_flag_of_each_scene(task):
    simulations = [MetaWorldSimulation(task, seed) for seed in (1, 2)]
    scenes = [create_scene(task, seed) for seed in (1, 2)]
    batch = SceneBatch(task, action_repeat=1)
    for _ in range(80 if task == "reach-v3" else 2):
        simulations[0].apply_action(
            simulations[0].compute_action(HandTarget(simulations[0].get_values()["goal"], None, False))
        )
    scenes[0] = scenes[0]._replace(physics_state=simulations[0].save_state().physics_state)
    values = batch.reset(scenes)
    for index, simulation in enumerate(simulations):
        for name, expected in simulation.get_values().items():
            np.testing.assert_allclose(values[name][index], expected, atol=1e-4, err_msg=name)
    expected_flags = [simulation.find_goal_violation() is None for simulation in simulations]
    assert batch.get_success_flags().tolist() == expected_flags
    assert task != "reach-v3" or expected_flags == [True, False]


@pytest.mark.slow
def test_trained_policy_is_served_from_moved_run_directory(tmp_path):
    overrides = ("task=drawer-close-v3", "search.generations=1", "search.candidates=2", "test.scenes=5")
    assert run_recipe(tmp_path / "run", *overrides, "learner.scenes=16")["after"] >= 80
    directory = (tmp_path / "run").rename(tmp_path / "moved")
    scene = {"simulator": "metaworld", "task": "drawer-close-v3", "seed": 5}
    request = TrajectoryRequest.from_fields({"scene": scene, "solver": "policy"})
    response = call_service(
        Settings(config=directory / "serve.yaml", deadline_s=300),
        lambda service: service.control.find_trajectory(request),
    )
    assert (response.verdict.status, response.source) == ("verified", "policy")
