"""The package in `examples/world_plugin` adds a world to a real server with no edit to groundplan."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from groundplan_benchmarks.harness.servers import serve_gateway
from support.mock_model import start_mock_model

SCENE = {
    "room": "lobby",
    "doors": [["lobby", "office"], ["lobby", "lab"], ["lab", "office"]],
    "parcels": [["letter", "lobby"]],
}
TASK = {"world": "courier", "scene": SCENE, "goals": ["IN(letter, office)"]}
PLAN = ["PICK(letter)", "MOVE(lobby, office)", "DROP(letter)"]


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    """Install the package into a temporary directory, which child processes import from."""
    directory = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(__file__).parents[2] / "examples/world_plugin", directory / "source")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", directory / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PYTHONPATH", str(directory / "site"), prepend=os.pathsep)
        yield directory / "site"


@pytest.fixture(scope="module")
def client(site_directory):
    with serve_gateway("--offline") as url, httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        yield client


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True).stdout


def test_plugin_conforms(site_directory):
    code = "from groundplan.worlds import conformance, registry\n"
    code += "print(conformance.check_world(registry.WORLDS['courier'].create_world()))"
    assert run_python(code) == f"{PLAN}\n"


def test_plugin_version_changes_cache_fingerprint(site_directory):
    code = """
from groundplan.service import Resources, Service, Settings
from groundplan.language.example_index import ExampleIndex
print(Service(Settings(), Resources(None, None, ExampleIndex())).fingerprint)"""
    before = run_python(code)
    (metadata,) = site_directory.glob("*.dist-info/METADATA")
    metadata.write_text(metadata.read_text().replace("\nVersion: 1.0.0", "\nVersion: 1.0.1"))
    assert run_python(code) != before


def test_plugin_serves_plans(client):
    response = client.post("/v1/actions", json=TASK).json()
    assert (response["plan"], response["verdict"]) == (PLAN, {"status": "verified"})
    by_id = {"world": "courier", "scene_id": response["scene_id"], "goals": TASK["goals"]}
    assert (
        "MOVE(lobby, lab)"
        in client.post("/v1/actions", json=by_id | {"ordered_goals": [["AT(lab)"]]}).json()["plan"]
    )
    assert client.post("/v1/subgoals", json=TASK).json()["verdict"] == {"status": "verified"}
    assert client.post("/v1/actions", json=TASK | {"avoid": ["AT(office)"]}).json()["code"] == "no_plan"


def test_plugin_serves_rewards(client):
    task = TASK | {"goals": [*TASK["goals"], "AT(office)"]}
    plans = [PLAN, f"<think>DROP(x)</think>Plan:\n```\n{PLAN[0]}\n{PLAN[1]}\n```", ["FLY(letter)"], PLAN[2:]]
    malformed_plans = ["", "\x00", "(" * 5000, "[" * 5000, '{"plan": [1]}', ["PICK()"], ["MOVE(lobby)"], None]
    results = client.post("/v1/rewards", json=task | {"plans": plans + malformed_plans}).json()["results"]
    assert [(result["reward"], result.get("error_type")) for result in results] == [
        *[(1, None), (0.4, "unmet_goal"), (0, "hallucination"), (0, "missing_step")],
        *[(0, "parse_error")] * len(malformed_plans),
    ]


def test_plugin_serves_verdicts(client):
    assert client.post("/v1/verify", json=TASK | {"plan": PLAN}).json()["verdict"] == {"status": "verified"}
    verdict = client.post("/v1/verify", json=TASK | {"plan": PLAN[1:]}).json()["verdict"]
    assert verdict == {"status": "rejected", "step": 1, "reason": "the robot does not hold letter"}


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"scene": {"room": 1}}, "scene"),
        ({"goals": ["IN(leter, lab)"]}, "goals[0]"),
        ({"skills": ["FLY"]}, "skills[0]"),
    ],
)
def test_invalid_field_is_named(client, change, field):
    response = client.post("/v1/actions", json=TASK | change)
    assert (response.status_code, response.json()["field"]) == (422, field)


def test_plugin_episode_avoids_a_blocked_door(client):
    request = {"world": "courier", "scene": SCENE, "goal": TASK["goals"]}
    url, actions = f"/v1/episodes/{client.post('/v1/episodes', json=request).json()['id']}/steps", []
    for step in range(11):
        body = {"step": step, "observation": [], "failed": actions[-1:] == [PLAN[1]]}
        actions.append(client.post(url, json=body).json()["action"])
    assert actions == [PLAN[0], *[PLAN[1]] * 6, "MOVE(lobby, lab)", "MOVE(lab, office)", PLAN[2], None]


def test_plugin_is_described_to_a_model(site_directory):
    with start_mock_model() as mock:
        mock.set_script('{"goals": ["IN(letter, office)"]}')
        options = ["--offline", "--model-url", mock.url, "--model", "mock"]
        with serve_gateway(*options) as url:
            request = {"world": "courier", "scene": SCENE, "instruction": "Take the letter to the office"}
            response = httpx.post(f"{url}/v1/goals", json=request, timeout=60, trust_env=False).json()
    assert (response["goals"], response["source"]) == (TASK["goals"], "model")
    assert "IN(letter, lobby)" in mock.get_prompts()[-1]
