"""Each example, run as a user would."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments):
    command = [sys.executable] * name.endswith(".py") + [EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_curl_example_plans_and_verifies(gateway):
    planned, verified, refused = map(json.loads, run_example("curl.sh", gateway).splitlines())
    assert planned["plan"] == ["WALK(toaster.3)", "SWITCHON(toaster.3)"]
    assert (verified["verdict"]["step"], refused["code"]) == (0, "no_plan")


def test_first_plan_example_prints_plan_and_ambiguity(wheel, encoder):
    output = run_example("first_plan.py")
    assert "PUTIN(food_apple.9, freezer.17)" in output
    assert output.splitlines()[-1].startswith("unsure: ")


def test_openai_client_example_returns_goals(gateway):
    output = run_example("openai_client.py", gateway, "--sample", "2")
    assert output.count("node goals") == output.count("'source': 'library'") == 2


def test_episode_example_recovers_from_failures(gateway):
    output = run_example("episode.py", gateway)
    assert "FAILED" in output
    assert output.splitlines()[-1].startswith("succeeded after ")


def test_replanning_example_reaches_goals(gateway):
    before, after = run_example("replanning.py", gateway).split("FAILED PUTIN")
    assert "PUTIN" not in before
    assert re.search(r"is closed.*\nok +OPEN.*\nok +PUTIN", after)
    assert "every goal met" in after


@pytest.mark.slow
@pytest.mark.parametrize("world", ["virtualhome", "behavior"])
def test_benchmark_example_writes_report(tmp_path, simulator_factory, world):
    *lines, _ = run_example("benchmark.py", tmp_path, "--world", world, "--sample", "4").splitlines()
    print(*lines, sep="\n")
    assert [re.search(r"\((\w*seen)", line)[1] for line in lines] == ["unseen", *["seen"] * 4]
    assert all(float(line.split()[1]) >= 50 for line in lines[1:])
    assert (tmp_path / "report.html").read_text().count('class="ours"') == 5


def test_hospital_example_replans_and_delivers():
    for module in ("behaviortreepy", "up_fast_downward"):
        pytest.importorskip(module)
    before, after = run_example("hospital/run.py").split(
        "FALSE   (not (blocked lobby east_hall))\nReplanning."
    )
    assert "means (in tray_1 room_3)" in before
    assert "<Parallel" in before
    assert "ok      (charge carter dock)" in before
    assert "isolation_ward" not in before + after
    assert after.endswith("ok      (put_down carter tray_1 room_3)\nDelivered.\n")


def test_panda_arm_example_verifies_a_trajectory(wheel, encoder):
    pytest.importorskip("metaworld")
    output = run_example("panda_arm.py")
    assert re.search(r"plan: .*PUTIN\(red_cube.*PUTBACK\(green_can.*\nverified: ", output)
    cube, can = (json.loads(line.partition(": ")[2]) for line in output.splitlines()[-2:])
    assert max(map(abs, cube + can)) < 0.08
