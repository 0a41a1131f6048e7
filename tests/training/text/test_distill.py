"""The `distill` command, on a real model."""

import json
import shutil
import subprocess
import sys

import httpx
import pytest

from groundplan.errors import InvalidRequest
from groundplan_benchmarks.harness.servers import serve_gateway
from groundplan_training.common.recipe_files import load_recipe
from support.model_fixtures import wait_until
from training.text.support import write_recipe_file

ACTIONS = ["switch_on", "switch_off", "open"]


@pytest.fixture(scope="module")
def resumed_run(smol_directory, tmp_path_factory):
    """Train a student on three action schemas, kill the run at its first checkpoint, and resume it."""
    directory = tmp_path_factory.mktemp("distill")
    source = {"route": "virtualhome/transitions", "tasks": "tasks.jsonl", "labels": "gold"}
    lines = [{"actions": ACTIONS}, {"actions": ["close"]}]
    (directory / "tasks.jsonl").write_text("\n".join(map(json.dumps, lines)))
    recipe = write_recipe_file(
        directory,
        source,
        prompt="compact",
        per_action=True,
        held_out=0.25,
        seed=2,  # It holds out `close`.
        shrink={"layers": 1, "hidden": 128, "width": 256, "vocabulary": 512},
        stages=[{"objective": "finetuning", "optimizer": "muon", "learning_rate": 6e-3, "steps": 60}],
    )
    command = [sys.executable, "-m", "groundplan_cli", "distill", recipe, "-o", "out"]
    with subprocess.Popen(command, cwd=directory) as first:
        wait_until(
            lambda: first.poll() is not None or any(directory.glob("out/training/*/checkpoint-*/complete"))
        )
        first.kill()
    assert not (directory / "out" / "weights").exists()
    second = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert second.returncode == 0, second.stderr
    return directory / "out", second


def test_killed_run_resumes_from_checkpoint_and_writes_report(resumed_run):
    output_directory, run = resumed_run
    report = json.loads((output_directory / "report.json").read_text())
    assert " 1/60" in run.stderr
    assert " 0/60" not in run.stderr
    assert json.loads(run.stdout)["after"] == report["after"]
    assert 0 <= report["before"] <= 100
    assert report["stages"][0]["log"][-1]["loss"] < report["stages"][0]["log"][0]["loss"] / 20
    assert "<polyline" in (output_directory / "report.html").read_text()
    assert "first 1 layers" in (output_directory / "weights" / "README.md").read_text()
    assert (output_directory / "weights" / "model.safetensors").stat().st_mode == (
        output_directory / "report.json"
    ).stat().st_mode


def test_moved_run_directory_serves_student_without_fallback(resumed_run, client, tmp_path):
    moved = shutil.copytree(resumed_run[0], tmp_path / "moved")
    request = {"world": "virtualhome", "actions": ["SWITCHON", "open"]}
    with serve_gateway("--config", str(moved / "serve.yaml")) as url:
        answer = httpx.post(f"{url}/v1/transitions", json=request, timeout=60).json()
        unknown = httpx.post(f"{url}/v1/transitions", json=request | {"actions": ["sit"]}, timeout=60)
    assert answer["source"] == "model"
    assert (
        answer["operators"].split()
        == client.post("/v1/transitions", json=request).json()["operators"].split()
    )
    assert unknown.is_error  # There is no fallback to the operator library.


def test_weights_are_not_replaced_without_retrain(resumed_run):
    from groundplan_training.text.pipeline import distill_student

    output_directory = resumed_run[0]
    weights = (output_directory / "weights" / "model.safetensors").read_bytes()
    with pytest.raises(InvalidRequest, match="--retrain"):
        distill_student(
            load_recipe(output_directory.parent / "recipe.yaml", ["stages.0.steps=3"]), output_directory
        )
    assert (output_directory / "weights" / "model.safetensors").read_bytes() == weights
    assert json.loads((output_directory / "recipe.json").read_text())["stages"][0]["steps"] == 60
