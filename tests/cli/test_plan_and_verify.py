"""`groundplan plan` and `groundplan verify`."""

import json

import pytest
from typer.testing import CliRunner

from groundplan.runtime.loopback import find_free_port
from groundplan.worlds.pddl import demo as pddl
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan_cli.main import app
from support import build_intractable_request, format_without_ids

BDDL = """; Not (:domain blocks)
(define (problem airing) (:domain igibson) (:objects fridge.n.01_1 - fridge.n.01)
  (:init) (:goal (and (open ?fridge.n.01_1))))"""


def run_cli(*arguments, stdin=None):
    return CliRunner().invoke(app, [*map(str, arguments)], stdin, catch_exceptions=False)


@pytest.fixture
def scene_file(tmp_path, gateway, monkeypatch):
    """A scene file. Commands use a running server, so that each does not load the resources again."""
    monkeypatch.setenv("GROUNDPLAN_URL", gateway)
    (file := tmp_path / "house.json").write_text(run_cli("example", "scene").stdout)
    return file


def test_plan_runs_without_server(scene_file, monkeypatch):
    served = run_cli("plan", scene_file, "Put the apple in the fridge")
    monkeypatch.delenv("GROUNDPLAN_URL")
    result = run_cli("plan", scene_file, "Put the apple in the fridge")
    assert (result.exit_code, result.stdout) == (0, served.stdout)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[0].startswith("Goals (unchecked")
    assert "4 OPEN(freezer.17) + OPEN(freezer.17)" in lines
    assert lines[-1].startswith("verified")


def test_plan_json_output_can_be_verified(scene_file):
    answer = json.loads(run_cli("plan", scene_file, "-g", "ON(toaster)", "--avoid", "cat", "--json").stdout)
    assert format_without_ids(answer["plan"]) == "WALK(toaster) SWITCHON(toaster)"
    assert run_cli("verify", scene_file, "-", stdin=json.dumps(answer)).exit_code == 0
    result = run_cli(
        "verify", scene_file, "-", "--json", stdin=json.dumps(answer | {"plan": answer["plan"][:1]})
    )
    assert result.exit_code == 1
    assert "ON(toaster.12) does not hold" in json.loads(result.stdout)["verdict"]["reason"]


def test_failing_step_is_marked(scene_file):
    result = run_cli("verify", scene_file, "-", stdin="WALK(freezer)\nGRAB(milk)\nWALK(table)\n")
    assert result.exit_code == 1
    *_, failing, last, verdict = result.stdout.splitlines()
    assert failing.split()[:3] == ["2", "GRAB(milk)", "FAILS:"]
    assert last.endswith("not reached")
    assert verdict.startswith("rejected: step 2 fails")


def test_verify_without_goals_reports_no_goal(scene_file):
    assert "no goal was given" in run_cli("verify", scene_file, "-", stdin="WALK(bed)").stdout


@pytest.mark.parametrize("world", ["virtualhome", "behavior"])
def test_request_file_is_accepted_and_options_override_it(scene_file, world):
    for endpoint in ("plan", "actions"):
        assert (
            run_cli("plan", "-", stdin=run_cli("example", endpoint, "--world", world).stdout).exit_code == 0
        )
    goal = {"virtualhome": "OPEN(freezer)", "behavior": "open(fridge_1)"}[world]
    result = run_cli("plan", "-", "-g", goal, "--json", stdin=run_cli("example", "--world", world).stdout)
    assert json.loads(result.stdout)["plan"][-1].startswith("OPEN(")


def test_avoid_constraints_are_merged(scene_file):
    scene_file.write_text(json.dumps({"scene": demo_scene(), "avoid": ["cat"]}))
    plan = json.dumps({"plan": ["WALK(cat)", "GRAB(cat)"], "avoid": []})
    assert "to be avoided" in run_cli("verify", scene_file, "-", "--avoid", "knife", stdin=plan).stdout


def test_bddl_problem_supplies_goal(scene_file):
    assert json.loads(run_cli("plan", "-", "--json", stdin=BDDL).stdout)["plan"] == ["OPEN(fridge.n.01_1)"]


def test_pddl_files_are_planned_and_verified(scene_file):
    (domain := scene_file.with_name("domain.pddl")).write_text(
        pddl.DOMAIN.upper(), "utf-8-sig", newline="\r\n"
    )
    (problem := scene_file.with_name("problem.pddl")).write_text(pddl.PROBLEM)
    assert "add --domain FILE" in run_cli("plan", problem).stderr
    plan = json.loads(run_cli("plan", problem, "--domain", domain, "--json").stdout)["plan"]
    result = run_cli("verify", problem, "-", "--domain", domain, stdin="\n".join([*plan, "; cost = 16"]))
    assert (result.exit_code, "- (free rover)" in result.stdout) == (0, True)
    assert run_cli("verify", "-", stdin=run_cli("example", "verify", "--world", "pddl").stdout).exit_code == 0


def test_model_generated_pddl_problem_is_marked_unchecked(tmp_path, mock_server):
    (domain := tmp_path / "domain.pddl").write_text(pddl.DOMAIN)
    mock_server.set_script(pddl.PROBLEM)
    result = run_cli(
        "plan", "--domain", domain, "Swap the boxes", "--model-url", mock_server.url, "--model", "mock"
    )
    assert result.stdout.startswith("Problem (unchecked: the model's reading")
    assert result.stdout.splitlines()[-1].startswith("unchecked: a model wrote the problem")
    assert "(drop rover box1 dock)" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "code", "cause"),
    [
        (["Turn on the TV"], 1, "unsure", "it may mean: --goal 'ON(television.57)'"),
        (["-g", "ON(toaster)", "-g", "OFF(toaster)"], 1, "no_plan", "toaster"),
        (["-g", "ON(toastr)"], 2, "invalid_request", "did you mean 'toaster.12'?"),
        ([], 2, "invalid_request", "no task was given"),
        (["Sit", "-g", "ON(toaster)"], 2, "invalid_request", "not both"),
        (
            ["Sit", "--url", f"http://127.0.0.1:{find_free_port()}"],
            3,
            "unavailable",
            "cannot reach a groundplan service",
        ),
    ],
)
def test_exit_code_matches_error_type(scene_file, arguments, status, code, cause):
    result = run_cli("plan", scene_file, *arguments, "--json")
    assert (result.exit_code, json.loads(result.stdout)["code"]) == (status, code)
    assert cause in result.stderr


def test_timeout_exits_with_3(scene_file):
    assert (
        run_cli("plan", "-", "--deadline-s", 0.1, stdin=json.dumps(build_intractable_request(12))).exit_code
        == 3
    )


def test_control_characters_in_scene_names_are_escaped(scene_file):
    scene, name = demo_scene(), "[bold]\x1b]0;x\x07\u202e:smile:"
    scene["nodes"][11]["class_name"] = name
    scene_file.write_text(json.dumps(scene))
    for goals in ([f"ON({name})"], [f"ON({name})", f"OFF({name})"]):
        output = run_cli("plan", scene_file, *(f"--goal={goal}" for goal in goals)).output
        assert r"[bold]\x1b]0;x\x07\u202e:smile:.12" in output
        assert output.replace("\n", "").isprintable()


def test_ordered_goals_survive_plan_and_verify(scene_file):
    stages = ["--ordered-goal", "PLUGGED_OUT(toaster); OFF(toaster)", "--ordered-goal", "PLUGGED_IN(toaster)"]
    assert "1. PLUGGED_OUT(toaster) and OFF(toaster)" in run_cli("plan", scene_file, *stages).stdout
    answer = json.loads(run_cli("plan", scene_file, *stages, "--json").stdout)
    assert format_without_ids(answer["plan"]) == "WALK(toaster) PLUGOUT(toaster) PLUGIN(toaster)"
    result = run_cli("verify", scene_file, "-", stdin=json.dumps(answer | {"plan": []}))
    assert (result.exit_code, "ordered_goals[0] is not reached" in result.stdout) == (1, True)
    # The same request with other stages must not be answered from the cache.
    assert json.loads(run_cli("plan", scene_file, *stages[2:], "--json").stdout)["plan"] == []
