"""Minimum scores on the public prompts, measured through the CLI."""

import json

import pytest
from typer.testing import CliRunner

from groundplan_cli.main import app

pytestmark = pytest.mark.slow


def run_cli(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("module", "options", "min_score"),
    [("as", [], 96), ("sd", [], 94), ("gi", [], 95), ("gi", ["--leave-one-out"], 56), ("tm", [], 99.9)],
)
def test_public_score_meets_minimum(tmp_path, module, options, min_score):
    run_cli("prompts", module, "-o", tmp_path / "prompts.json")
    run_cli("answer", tmp_path / "prompts.json", "-o", tmp_path / "answers.json", *options)
    report = json.loads(run_cli("score", tmp_path / "answers.json"))
    print(module, options, report["score"], report["failures"] if module != "gi" else "")
    assert report["module"] == module
    assert report["score"] >= min_score
