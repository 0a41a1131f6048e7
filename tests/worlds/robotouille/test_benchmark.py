"""Tests against the original Robotouille benchmark's tasks and recorded trajectories."""

import json

import pytest

from groundplan.errors import InvalidRequest
from groundplan.worlds.robotouille.generating import generated_kitchens
from groundplan.worlds.robotouille.observations import parse_observation
from groundplan.worlds.robotouille.simulator import load_kitchens
from groundplan_benchmarks import robotouille
from worlds.robotouille.support import run_kitchen_episode


@pytest.fixture
def data_directory(benchmark_data):
    return benchmark_data("robotouille")


def test_rules_match_recorded_trajectories(data_directory):
    traces = [json.loads(file.read_text()) for file in sorted(data_directory.glob("trajectories/*.json"))]
    assert len(traces) == 22
    for trace in traces:
        [simulator] = load_kitchens(data_directory / trace["instance"])
        for step in trace["steps"]:
            before = simulator.state
            simulator.step(step["action"]["text"])
            old, new = before.get_atoms(), simulator.state.get_atoms()
            assert (new - old, old - new) == (
                set(map(tuple, step["added"])),
                set(map(tuple, step["removed"])),
            )
            created = list(simulator.state.types.items())[len(before.types) :]
            assert created == [(obj["name"], obj["type"]) for obj in step["new_objects"]]
            assert (simulator.valid_actions, simulator.is_won) == (step["valid_actions"], step["done"])
        assert simulator.observation == trace["final_observation"]


def test_initial_observations_round_trip_exactly(data_directory):
    files = sorted([*data_directory.glob("tasks/*/*.json"), *data_directory.glob("train/*/*.json")])
    assert len(files) == 300
    for file in files:
        task, [simulator] = json.loads(file.read_text()), load_kitchens(file)
        assert simulator.observation == task["initial_observation"]
        assert simulator.valid_actions == task["initial_valid_actions"]
        assert parse_observation(task["initial_observation"]) == simulator.state


@pytest.mark.slow
@pytest.mark.parametrize("is_text", [False, True])
def test_all_training_tasks_are_solved(data_directory, is_text):
    for simulator in load_kitchens(data_directory / "train"):
        simulator.goal = simulator.description if is_text else simulator.goal
        run_kitchen_episode(simulator)
        assert simulator.is_won, simulator.name


def write_task(simulator, file):
    objects = [{"name": name, "type": type_} for name, type_ in simulator.state.types.items()]
    task = {"objects": objects, "init": sorted(simulator.state.get_atoms()), "goal": simulator.goal}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(task | {"step_limit": simulator.step_limit}), encoding="utf-8-sig")


def test_benchmark_runs_task_directory_through_api(tmp_path, gateway):
    simulators = generated_kitchens(3, 0)
    simulators[0].step_limit = 2
    for index, simulator in enumerate(simulators):
        write_task(simulator, tmp_path / str(index) / f"task{index}.json")
    (tmp_path / "domain.json").write_text('{"name": "no task"}')
    metrics = robotouille.run_benchmark(tmp_path, url=gateway, text_goals=True)
    assert (metrics["success"], list(metrics["lost"])) == (66.7, ["task0"])
    assert robotouille.run_benchmark(tmp_path, url=gateway, sample=1)["episodes"] == 1


def test_missing_or_malformed_task_error_names_cause(tmp_path):
    with pytest.raises(InvalidRequest, match="contains no Robotouille task"):
        load_kitchens(tmp_path)
    (tmp_path / "half.json").write_text('{"objects": []}')
    with pytest.raises(InvalidRequest, match=r"half\.json.*`init`"):
        load_kitchens(tmp_path)
