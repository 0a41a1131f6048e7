import json
import math
from importlib.util import find_spec
from pathlib import Path

import pytest

from groundplan.config.profiles import load_effective_config
from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest
from groundplan.worlds.registry import WORLDS
from groundplan_training.common.recipe_files import load_recipe
from support.mock_model import build_choice
from training.text.support import RECIPES, build_generated_source, write_recipe_file

PAPER_RECIPES = sorted(path.name for path in RECIPES.glob("gpu-*-*.yaml"))


def run_short_distillation(name, base, output_directory, *overrides):
    """Run the recipe `name` with a small base model, few tasks and two steps per stage."""
    from groundplan_training.text.pipeline import distill_student

    small = [f"base={base}", "stages.*.steps=2", "sources.*.count=3", "held_out=0.4", "seed=0"]
    test = ["test.tasks=held_out", "test.count=1", "serve.step.max_tokens=8"]
    return distill_student(load_recipe(RECIPES / name, [*small, *test, *overrides]), output_directory)


@pytest.mark.parametrize("name", PAPER_RECIPES)
def test_paper_recipe_trains_small_qwen3(name, small_qwen_directory, mock_server, tmp_path):
    recipe = load_recipe(RECIPES / name)
    mock_server.set_script(build_choice('{"output": ["STANDUP()"]}'), model="teacher")
    teacher = [f"teacher.url={mock_server.url}"] if recipe.teacher else []
    report = run_short_distillation(
        name, small_qwen_directory, tmp_path, "zero=null", "stages.*.accumulate=1", *teacher
    )

    assert [stage["objective"] for stage in report["stages"]] == [stage.objective for stage in recipe.stages]
    for stage in report["stages"]:
        assert [entry["step"] for entry in stage["log"]] == [1, 2]
        assert all(math.isfinite(entry["loss"]) for entry in stage["log"])
    assert json.loads((tmp_path / "report.json").read_text()) == report
    assert (tmp_path / "weights" / f"{'adapter_' if recipe.lora else ''}model.safetensors").exists()
    config = load_effective_config(Settings(config=tmp_path / "serve.yaml"), WORLDS).config
    (step,) = config.routes[recipe.test.route].steps
    assert recipe.name in step.model_names


@pytest.mark.slow
@pytest.mark.parametrize("zero", [2, 3])
def test_deepspeed_trains_and_saves_loadable_adapter(zero, small_qwen_directory, tmp_path):
    if not find_spec("deepspeed"):
        pytest.skip("needs the `deepspeed` extra")
    report = run_short_distillation(
        "gpu-virtualhome-actions.yaml",
        small_qwen_directory,
        tmp_path,
        f"zero={zero}",
        "stages.*.accumulate=2",
    )
    assert [len(stage["log"]) for stage in report["stages"]] == [2, 2]
    assert report["test"]["cases"] == 1


def test_gpu_profile_names_recipe_for_each_missing_model():
    notices = " ".join(load_effective_config(Settings(profile="gpu"), WORLDS).notices)
    named = [name for name in PAPER_RECIPES if f"training/recipes/{name}" in notices]
    models = {load_recipe(RECIPES / name).name for name in named}
    assert models == {"virtualhome-goals", "virtualhome-transitions", "evaluator", "second-opinion"}


def test_action_recipe_trains_on_generated_tasks_only():
    recipe = load_recipe(RECIPES / "cpu-virtualhome-actions.yaml")
    assert ({source.tasks for source in recipe.sources}, recipe.test.tasks) == ({"generated"}, "benchmark")


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("stages.0.epoch=2", "did you mean"),
        ("stages.7.epochs=2", "cannot be set"),
        ("context", "FIELD=VALUE"),
        ("sources.0.labels=gold", "no gold labels"),
        ("sources.0.labels=teacher", "`teacher` is not configured"),
        ("sources.0.count=null", "need a count"),
        ("sources.0.teaches=[verdicts]", "needs answers to judge"),
        ("test.route=behavior/goals", "no source teaches"),
        ("held_out=0", "`held_out` is 0"),
        ("version=2", "version"),
        ("shrink={layers: 1, vocabulary: 300, hidden: 128, heads: 3}", "multiple of twice heads=3"),
        ("shrink={layers: 1, vocabulary: 300, heads: 2}", "heads requires hidden"),
        ("serve.hosted.weights=other", "must host the student"),
    ],
)
def test_invalid_recipe_is_rejected_with_cause(override, cause, tmp_path):
    with pytest.raises(InvalidRequest, match=cause):
        load_recipe(write_recipe_file(tmp_path, build_generated_source(5)), [override])


def test_bundled_recipe_resolves_by_name_from_any_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cpu-virtualhome-actions", "training/recipes/cpu-virtualhome-actions.yaml"):
        assert load_recipe(Path(name)) == load_recipe(RECIPES / "cpu-virtualhome-actions.yaml")
    with pytest.raises(InvalidRequest, match="did you mean 'cpu-virtualhome-actions'"):
        load_recipe(Path("cpu-virtualhome-action"))


def test_recipe_accepts_windows_encodings_and_crlf(tmp_path):
    clean = RECIPES / "cpu-virtualhome-actions.yaml"
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "saved.yaml").write_text(
            clean.read_text().replace("2.0e-3", "2e-3"), encoding, newline="\r\n"
        )
        assert load_recipe(tmp_path / "saved.yaml") == load_recipe(clean)
