"""What a second run in the same directory preserves and rejects."""

import shutil

import pytest

from groundplan.errors import InvalidRequest
from groundplan_training.common.recipe_files import load_recipe
from groundplan_training.common.run_directory import (
    lock_run_directory,
    prepare_run_directory,
    save_recipe,
    write_with_backup,
)
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.text.run_paths import open_text_run
from groundplan_training.text.serving import build_model_only_route, build_serve_config
from training.text.support import ROUTE, build_generated_source, write_recipe_file


def create_run_paths(directory, **fields):
    return RunPaths(
        directory / "out", load_recipe(write_recipe_file(directory, build_generated_source(5), **fields))
    )


def test_directory_with_unrelated_files_is_rejected_and_unchanged(tmp_path):
    with (
        pytest.raises(InvalidRequest, match="is not a run directory"),
        lock_run_directory(RunPaths(tmp_path, create_run_paths(tmp_path).recipe)),
    ):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["recipe.yaml"]


def test_base_model_inside_run_directory_is_rejected(tmp_path):
    with lock_run_directory(first := create_run_paths(tmp_path)):
        first.weights_directory.mkdir()
    with (
        pytest.raises(InvalidRequest, match="would replace it"),
        lock_run_directory(create_run_paths(tmp_path, base="out/weights")),
    ):
        pass


def test_retrain_discards_weights_only_if_inputs_changed(tmp_path):
    prepare_run_directory(run_paths := create_run_paths(tmp_path), [], retrain=True)
    run_paths.weights_directory.mkdir()
    prepare_run_directory(run_paths, [], retrain=True)
    assert run_paths.weights_directory.exists()
    prepare_run_directory(create_run_paths(tmp_path, seed=1), [], retrain=True)
    assert not run_paths.weights_directory.exists()


def test_inputs_digest_equals_that_of_version_1(tmp_path):
    run_paths = create_run_paths(tmp_path, shrink={"layers": 1, "vocabulary": 300})
    prepare_run_directory(run_paths, [], retrain=False)
    assert (run_paths.training_directory / "inputs").read_text() == "52ba60f8aaa4524ee6e4bbc1"


def test_local_base_is_identified_by_weights_not_path(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "model.safetensors").write_text("first")
    prepare_run_directory(run_paths := create_run_paths(tmp_path, base="base"), [], retrain=False)
    run_paths.weights_directory.mkdir()
    (tmp_path / "base").rename(tmp_path / "moved")
    prepare_run_directory(run_paths := create_run_paths(tmp_path, base="moved"), [], retrain=False)
    (tmp_path / "moved" / "model.safetensors").write_text("other")
    with pytest.raises(InvalidRequest, match="--retrain"):
        prepare_run_directory(run_paths, [], retrain=False)


def test_run_directory_contains_templates_of_last_run(tmp_path):
    (templates_directory := tmp_path / "mine").mkdir()
    for name in ("feedback.txt", "judge.txt"):
        (templates_directory / name).write_text("Again.")
    save_recipe(run_paths := create_run_paths(tmp_path, templates="mine"))
    (templates_directory / "judge.txt").unlink()
    save_recipe(run_paths)
    shutil.rmtree(templates_directory)
    assert [path.name for path in open_text_run(run_paths.root).recipe.templates.iterdir()] == [
        "feedback.txt"
    ]


def test_edited_config_is_backed_up(tmp_path):
    (path := tmp_path / "serve.yaml").write_text("edited")
    for _ in range(2):
        write_with_backup(path, "new")
    assert path.read_text() == "new"
    assert sorted(file.read_text() for file in tmp_path.iterdir()) == ["edited", "new"]


def test_invalid_serve_config_is_rejected_before_training(tmp_path):
    with pytest.raises(InvalidRequest, match=r"serve: .*per_action is for transitions only"):
        build_serve_config(create_run_paths(tmp_path, serve={"step": {"per_action": True}}), 1)


def test_evaluation_route_disables_repair_and_rules(tmp_path):
    run_paths = create_run_paths(tmp_path, serve={"step": {"repair": True, "vote": {"samples": 3}}})
    route = build_model_only_route(build_serve_config(run_paths, 1).routes[ROUTE])
    assert (route.rules, route.steps[0].repair, route.steps[0].vote.samples) == (False, False, 3)
