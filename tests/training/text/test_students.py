"""Several students in one command, and the config that serves them."""

import json
import shutil
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from groundplan.config.profiles import load_effective_config
from groundplan.config.profiles.students import get_students_directory
from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest
from groundplan.hosting import group_by_deployment
from groundplan.worlds.registry import WORLDS
from groundplan_benchmarks.harness.servers import serve_gateway
from groundplan_cli.main import app
from groundplan_training.common.recipe_files import load_recipes
from groundplan_training.common.run_directory import lock_directory, save_recipe
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.text import students
from groundplan_training.text.serving import format_serve_yaml
from support.tensor_files import write_tensor_file
from training.text.support import write_custom_source, write_recipe_file

ROUTES = {
    f"{world}/{module}"
    for world in ("virtualhome", "behavior")
    for module in ("goals", "subgoals", "actions", "transitions")
}


@pytest.fixture
def trained_names(monkeypatch, tmp_path):
    """The names of the recipes that ran, with training replaced by writing a run's files."""
    names = []

    def write_run_files(recipe, directory, retrain):
        names.append(recipe.name)
        (run := RunPaths(directory, recipe)).weights_directory.mkdir(parents=True, exist_ok=True)
        write_tensor_file(run.weights_directory / "model.safetensors")
        run.examples_path.parent.mkdir(exist_ok=True)
        run.examples_path.touch()
        save_recipe(run)
        (directory / "serve.yaml").write_text(format_serve_yaml(run, 50))
        (directory / "report.json").write_text(json.dumps({"after": 1}))

    monkeypatch.setattr(students, "run_pipeline", write_run_files)
    monkeypatch.setenv("GROUNDPLAN_DATA_DIR", str(tmp_path / "data"))
    return names


def run_distill(*arguments):
    result = CliRunner().invoke(app, ["distill", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_cpu_profile_serves_students_on_all_routes(trained_names):
    assert run_distill("cpu-students").keys() == set(trained_names)
    config, notices = load_effective_config(Settings(profile="cpu", vision=False), WORLDS)

    assert [len(models) for models in group_by_deployment(config.hosted)] == [9]
    assert all(Path(model.weights).is_dir() for model in config.hosted)
    assert "demonstration" not in " ".join(notices)
    for name in ROUTES:
        step, fallback = config.routes[name].steps
        assert step.model == [name.replace("/", "-")]
        assert (step.benchmark_only, step.repair) == (name.endswith("/goals"), name.endswith("/actions"))
        assert step.cleanup == name.endswith(("/actions", "/subgoals"))
        assert isinstance(fallback, str)
        assert config.routes[name].rules
    assert config.routes["virtualhome/goals"].steps[0].vote
    assert config.routes["virtualhome/goals"].steps[0].known_prompts is None
    assert config.routes["behavior/goals"].steps[0].known_prompts.is_file()
    assert config.hosted_by_name["virtualhome-transitions"].capacity >= 16 * 16
    assert config.hosted_by_name["behavior-actions"].context == 640
    refine = config.routes["virtualhome/subgoals"].steps[0].refine
    assert (refine.evaluator, refine.second_opinion) == ("virtualhome-evaluator", "virtualhome-evaluator")
    assert refine.rounds == 2


def load_cpu_profile():
    return load_effective_config(Settings(profile="cpu", vision=False), WORLDS)


def test_evaluator_may_precede_its_student(trained_names):
    run_distill("cpu-virtualhome-evaluator", "cpu-virtualhome-subgoals")
    step = load_cpu_profile().config.routes["virtualhome/subgoals"].steps[0]
    assert (step.model, step.refine.evaluator) == (["virtualhome-subgoals"], "virtualhome-evaluator")


def test_cpu_profile_serves_without_students_whose_weights_are_missing(trained_names):
    run_distill("cpu-behavior-goals", "cpu-virtualhome-subgoals", "cpu-virtualhome-evaluator")
    for name in ("behavior-goals", "virtualhome-evaluator"):
        shutil.rmtree(get_students_directory() / name / "weights")
    config, notices = load_cpu_profile()
    assert [model.name for model in config.hosted] == ["virtualhome-subgoals"]
    assert config.routes["behavior/goals"].steps == ["interpreter"]
    assert "'behavior-goals' is missing, so the interpreter serves. Repeat" in notices[1]


def test_cpu_profile_reports_incomplete_training(trained_names):
    get_students_directory().mkdir(parents=True)
    config, notices = load_cpu_profile()
    assert [model.name for model in config.hosted] == ["smol"]
    assert "serve.yaml does not exist yet" in notices[0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("    - behavior-goals", "    - behavior-goal", "unknown model"),
        ("/goals:", "/goal:", "unknown route"),
    ],
)
def test_error_in_edited_students_config_names_file(old, new, cause, trained_names):
    run_distill("cpu-behavior-goals", "cpu-behavior-actions")
    path = get_students_directory() / "serve.yaml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InvalidRequest, match=rf"students/serve\.yaml: routes.*{cause}"):
        load_cpu_profile()


@pytest.mark.parametrize("file_name", ["recipe.json", "report.json", "serve.yaml"])
def test_student_with_truncated_file_is_run_again(file_name, trained_names):
    run_distill(*(names := ["cpu-behavior-goals", "cpu-behavior-actions"]))
    (get_students_directory() / "behavior-goals" / file_name).write_text("{")
    run_distill(*names)
    assert trained_names[2:] == ["behavior-goals"]


def test_truncated_weights_are_reported(trained_names):
    run_distill(*(names := ["cpu-behavior-goals", "cpu-behavior-actions"]))
    path = get_students_directory() / "behavior-actions" / "weights" / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    result = CliRunner().invoke(app, ["distill", *names])
    assert "behavior-actions/weights: model.safetensors is truncated; delete" in result.stderr


def test_run_interrupted_after_recipe_change_is_not_complete(trained_names):
    run_distill(*(names := ["cpu-behavior-goals", "cpu-behavior-actions"]))
    (recipe,) = load_recipes([Path(names[0])], ["test.before=true"])
    save_recipe(RunPaths(get_students_directory() / recipe.name, recipe))
    run_distill(*names, "--set", "test.before=true")
    assert trained_names[2:] == ["behavior-goals", "behavior-actions"]


def test_concurrent_run_is_rejected(trained_names, tmp_path):
    with lock_directory(tmp_path), pytest.raises(InvalidRequest, match="locked by another run"):
        students.distill_students(load_recipes([Path("cpu-students")]), tmp_path)
    assert trained_names == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["students", ".", "--route", "behavior/goal"], "did you mean 'behavior/goals'"),
        (["steps", "behavior-goals"], "is not trained on action plans or subgoals"),
        (["steps", "behavior-actions", "--second-opinion", "behavior-goals"], "does not answer"),
        (["steps", "behavior-actions", "--only", "votes"], "unknown strategy 'votes'"),
    ],
)
def test_benchmarks_reject_arguments_before_loading_models(arguments, cause, trained_names, monkeypatch):
    run_distill("cpu-behavior-goals", "cpu-behavior-actions")
    monkeypatch.chdir(get_students_directory())
    result = CliRunner().invoke(app, ["bench", *arguments])
    assert result.exit_code == 1
    assert cause in result.stderr


def test_only_missing_or_changed_students_are_trained(trained_names, tmp_path):
    names = ["cpu-behavior-goals", "cpu-behavior-actions"]
    run_distill(*names, "-o", tmp_path / "out")
    (tmp_path / "out" / "behavior-actions" / "report.json").unlink()
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    run_distill(*names, "-o", moved)
    assert trained_names == ["behavior-goals", "behavior-actions", "behavior-actions"]
    run_distill(*names, "-o", moved, "--set", "seed=1")
    assert len(trained_names) == 5
    config = load_effective_config(Settings(config=moved / "serve.yaml"), WORLDS).config
    assert config.hosted[0].weights == str(moved / "behavior-goals" / "weights")


@pytest.mark.parametrize(
    ("second_name", "cause"), [("cpu-behavior-goals", "must be unique"), ("cpu-vision", "by itself")]
)
def test_incompatible_recipes_are_rejected_before_training(second_name, cause, trained_names, tmp_path):
    with pytest.raises(InvalidRequest, match=cause):
        students.distill_students(load_recipes([Path("cpu-behavior-goals"), Path(second_name)]), tmp_path)
    assert trained_names == []


@pytest.mark.slow
def test_students_answer_from_one_deployment(smol_directory, client, tmp_path):
    actions_by_world = {"virtualhome": ["switch_on", "open"], "behavior": ["grasp", "release"]}
    for world, actions in actions_by_world.items():
        (directory := tmp_path / world).mkdir()
        lines = [{"actions": actions}, {"actions": ["close"]}]
        write_recipe_file(
            directory,
            write_custom_source(directory, lines, route=f"{world}/transitions", labels="gold"),
            name=world,
            prompt="compact",
            per_action=True,
            held_out=0.25,
            seed=34,  # It holds out `close`.
            shrink={"layers": 1, "hidden": 64, "width": 128, "vocabulary": 512},
            stages=[{"objective": "finetuning", "optimizer": "muon", "learning_rate": 1e-2, "steps": 80}],
            test={"route": f"{world}/transitions", "before": False},
        )
    summary = run_distill(*tmp_path.glob("*/recipe.yaml"), "-o", tmp_path / "out")
    assert [report["before"] for report in summary.values()] == [None, None]

    with serve_gateway("--config", str(tmp_path / "out" / "serve.yaml")) as url:
        for world, actions in actions_by_world.items():
            request = {"world": world, "actions": actions}
            answer = httpx.post(f"{url}/v1/transitions", json=request, timeout=60).json()
            expected = client.post("/v1/transitions", json=request).json()["operators"]
            assert (answer["source"], answer["operators"].split()) == ("model", expected.split())

    arguments = ["students", str(tmp_path / "out"), "--route", "behavior/transitions", "--sample", "2"]
    results = json.loads(CliRunner().invoke(app, ["bench", *arguments], catch_exceptions=False).stdout)
    assert results.keys() == {"start", "behavior/transitions"}
    alone = results["behavior/transitions"]["alone"]
    assert (alone["prompts"], alone["seen"]) == (2, None)
    assert alone["score"] < 100  # The student knows only two of the prompts' actions.
