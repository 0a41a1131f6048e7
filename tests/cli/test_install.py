"""The distribution works away from the checkout, with no heavy dependency."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.prompts import ACTION_PROMPT

ROOT = Path(__file__).parents[2]


def run_command(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_installed_distribution_answers_prompt(tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    run_command(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python"]
    run_command(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", requirement, cwd=tmp_path)
    installed = {
        package["name"] for package in json.loads(run_command(*pip, "list", "--format=json", cwd=tmp_path))
    }
    assert installed.isdisjoint({"torch", "ray", "eai-eval"})

    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    assets = [*ROOT.glob("core/groundplan/**/*.html"), *ROOT.glob("gateway/*/playground/static/**/*.*")]
    assert assets
    assert [a for a in assets if not packages.joinpath(*a.relative_to(ROOT).parts[1:]).exists()] == []

    (tmp_path / "in.json").write_text(json.dumps([{"identifier": "1", "llm_prompt": ACTION_PROMPT}]))
    run_command(tmp_path / "env/bin/groundplan", "answer", "in.json", "-o", "out.json", cwd=tmp_path)
    assert "SWITCHON" in (tmp_path / "out.json").read_text()
