"""`/v1/trajectories` through HTTP, the clients and the command, with real worker processes."""

import asyncio
import json
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from groundplan import AsyncClient, Client
from groundplan.api.trajectories import EXAMPLE_REQUEST, TrajectoryRequest
from groundplan.config.settings import Settings
from groundplan.control import extra
from groundplan.control.demo import create_demo_scene
from groundplan.control.files import read_trajectory_file
from groundplan.control.task_names import restates_task_name
from groundplan.errors import NoTrajectory, Unavailable
from groundplan_cli.main import app
from groundplan_gateway.app import create_app

pytest.importorskip("metaworld", reason="needs the control extra")
SCENE = EXAMPLE_REQUEST["scene"]
API_KEY = "control-test-key"


@pytest.fixture(scope="module")
def http_client():
    with TestClient(create_app(Settings(offline=True, api_keys=[API_KEY])), "http://127.0.0.1") as client:
        client.headers["Authorization"] = f"Bearer {API_KEY}"
        yield client


@pytest.fixture(scope="module")
def remote_client(http_client):
    def forward_request(request):
        response = http_client.post(request.url.path, content=request.content)
        return httpx.Response(response.status_code, content=response.content)

    return Client("http://127.0.0.1", transport=httpx.MockTransport(forward_request))


def test_response_is_authenticated_counted_and_cached_by_scene(http_client):
    assert http_client.post("/v1/trajectories", headers={"Authorization": ""}).status_code == 401
    first, repeated, other = (
        http_client.post("/v1/trajectories", json={"scene": SCENE | {"seed": seed}}).json()
        for seed in (7, 7, 8)
    )
    assert (first["verdict"], first["source"], first["cached"]) == ({"status": "verified"}, "template", False)
    assert repeated == first | {"cached": True}
    assert other["trajectory"]["actions"] != first["trajectory"]["actions"]
    assert 'route="/v1/trajectories",source="template"' in http_client.get("/metrics").text


@pytest.mark.slow
def test_returned_program_reproduces_trajectory_in_process(remote_client):
    response = remote_client.trajectories(SCENE, include_steps=True)
    assert len(response.trajectory.steps) == len(response.trajectory.actions) + 1

    async def resubmit_program():
        async with AsyncClient(settings={"offline": True}) as client:
            return await client.trajectories(
                SCENE, cost_program=response.cost_program, solver=response.solver
            )

    repeated = asyncio.run(resubmit_program())
    assert (repeated.source, repeated.trajectory.actions) == ("request", response.trajectory.actions)


def test_goal_constraints_need_no_program(remote_client):
    constraints = [{"name": "raised", "expression": "hand.z >= initial(hand).z + 0.1"}]
    first, *_, last = remote_client.trajectories(
        SCENE, goal_constraints=constraints, include_steps=True
    ).trajectory.steps
    assert last.keypoints["hand"][2] >= first.keypoints["hand"][2] + 0.1


def test_unreachable_subgoal_is_reported(remote_client):
    constraints = [{"name": "high", "expression": "hand.z >= 5"}]
    stages = [{"name": "rise", "subgoal_constraints": constraints, "max_steps": 3}]
    with pytest.raises(NoTrajectory) as error:
        remote_client.trajectories(SCENE, cost_program={"stages": stages})
    details = error.value.extra
    assert (error.value.status, details["stage"], details["constraint"]) == (422, "rise", "high")
    assert 4 < details["violation"] < 5


@pytest.mark.parametrize(
    ("fields", "field", "message"),
    [
        ({"scene": None}, "scene", "required"),
        ({"scene": []}, "scene", "metaworld or mujoco"),
        ({"scene": {"simulator": "metawrld"}}, "scene.simulator", "did you mean 'metaworld'"),
        ({"scene": SCENE | {"sed": 1}}, "scene.sed", "did you mean 'seed'"),
        ({"scene": SCENE | {"seed": -1}}, "scene.seed", "greater than"),
        ({"scene": SCENE | {"task": "reach-v9"}}, "scene.task", "did you mean 'reach-v3'"),
        ({"scene_id": "abc"}, "scene_id", "unknown field"),
        ({"instruction": "wave"}, "instruction", "needs a model"),
        ({"instruction": "wave", "plan": ["GRAB(a)"]}, "instruction", "not both"),
        ({"plan": ["GRAB(a)"]}, "plan", "no symbolic objects"),
        ({"scene": create_demo_scene(), "instruction": "Go to the tray"}, "instruction", "cannot be tested"),
        ({"avoid": ["puck"]}, "avoid", "no symbolic objects"),
        ({"cost_program": "print(1)"}, "cost_program", "dictionary"),
        ({"cost_program": {"version": 2, "stages": [{"name": "a"}]}}, "cost_program.version", "1"),
        ({"cost_program": {"stages": [{"name": "a", "cost": []}]}}, "cost_program.stages[0].cost", "'costs'"),
        ({"goal_constraints": [{"name": "a", "expression": "eval(hand)"}]}, "goal_constraints[0]", "'eval'"),
    ],
)
def test_invalid_request_names_field(http_client, fields, field, message):
    response = http_client.post("/v1/trajectories", json=EXAMPLE_REQUEST | fields)
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert message in response.json()["detail"]


@pytest.mark.parametrize(
    ("instruction", "task", "expected"),
    [
        ("Please open the drawer.", "drawer-open-v3", True),
        ("Pick up the puck and place it at the goal", "pick-place-v3", True),
        ("Reach a goal position", "reach-v3", True),
        ("Push the puck", "push-v3", True),
        ("Press a button", "button-press-wall-v3", True),
        ("Close the drawer", "drawer-open-v3", False),
        ("Don't open the drawer", "drawer-open-v3", False),
        ("Open the drawer halfway", "drawer-open-v3", False),
        ("Pick up the puck", "pick-place-v3", False),
        ("Push the puck to the wall", "push-wall-v3", False),
        ("Reach the puck", "reach-v3", False),
        ("Push the puck 5", "push-v3", False),
        ("?", "push-v3", False),
    ],
)
def test_instruction_may_restate_task_name(instruction, task, expected):
    assert restates_task_name(instruction, task) == expected


def test_instruction_reaches_motion_with_its_prohibition(remote_client):
    instruction = "Pick up the red cube without touching the green can"
    response = remote_client.trajectories(create_demo_scene(), instruction, include_steps=True)
    assert [entry.partition(".")[0] for entry in response.avoid] == ["green_can"]
    assert response.trajectory.steps[-1].keypoints["red_cube"][2] > 0.05


def test_keywords_ignore_case_and_spaces():
    scene = {"simulator": " MetaWorld", "task": "Reach-V3 "}
    program = {"stages": [{"name": "a", "gripper": "Close"}]}
    request = TrajectoryRequest.from_fields({"scene": scene, "solver": "MPC", "cost_program": program})
    keywords = request.scene.task, request.solver, request.cost_program.stages[0].gripper
    assert keywords == ("reach-v3", "mpc", "close")


def test_missing_extra_is_reported_with_install_command(remote_client, monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    with pytest.raises(Unavailable, match=r"pip install 'groundplan\[control\]'") as error:
        remote_client.trajectories(SCENE | {"seed": 99})
    assert error.value.reason == "missing_extra"


def test_service_starts_without_importing_extra():
    code = "import sys, groundplan.service, groundplan.client; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"groundplan.control.service", "mujoco", "metaworld", "scipy", "av", "torch"}.isdisjoint(
        modules.split()
    )


def test_scene_file_refers_to_model_file(tmp_path):
    (tmp_path / "Cell.xml").write_text("<mujoco/>", encoding="utf-16")
    (tmp_path / "scene.json").write_text('{"simulator": "mujoco", "mjcf": "Cell.xml"}', encoding="utf-8-sig")
    expected = {"scene": {"simulator": "mujoco", "mjcf": "<mujoco/>"}}
    assert [read_trajectory_file(tmp_path / name) for name in ("scene.json", "Cell.xml")] == [expected] * 2


def test_model_file_brings_its_includes_and_meshes(tmp_path):
    arm = """<mujoco><compiler meshdir="meshes"/><include file="arm.xml"/><asset><mesh file='Link.STL'/>
        <mesh file="../private.txt"/><!-- <mesh file="unused.stl"/> --></asset></mujoco>"""
    (tmp_path / "meshes").mkdir()
    files = {"cell.xml": '<mujoco><include file="arm.xml"/></mujoco>', "arm.xml": arm}
    for name, text in (
        files | dict.fromkeys(["meshes/Link.STL", "meshes/unused.stl", "private.txt"], "abc")
    ).items():
        (tmp_path / name).write_text(text)
    scene = read_trajectory_file(tmp_path / "cell.xml")["scene"]
    assert (scene["includes"], scene["assets"]) == ({"arm.xml": arm}, {"Link.STL": "YWJj"})
    assert scene["ignore_missing_visual_assets"]


def test_scene_file_keeps_case_of_names(tmp_path):
    (tmp_path / "request.json").write_text('{"Scene": {"Joint_Positions": {"Drawer": 0.1}}}')
    assert read_trajectory_file(tmp_path / "request.json") == {"scene": {"joint_positions": {"Drawer": 0.1}}}


def test_command_rejects_video_name_before_solving(tmp_path):
    result = CliRunner().invoke(app, ["trajectory", "reach-v3", "--video", str(tmp_path / "out.gif")])
    assert (result.exit_code, ".mp4" in result.stderr) == (2, True)


@pytest.mark.slow
def test_command_writes_video(tmp_path):
    import av

    arguments = ["trajectory", "reach-v3", "--seed", "3", "--json", "--video", tmp_path / "out.mp4"]
    result = subprocess.run([sys.executable, "-m", "groundplan_cli", *arguments], capture_output=True)
    assert result.returncode == 0, result.stderr
    trajectory = json.loads(result.stdout)["trajectory"]
    with av.open(tmp_path / "out.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        expected_duration_s = (len(trajectory["actions"]) + 20) * trajectory["step_duration_s"]
        assert video.duration / 1e6 == pytest.approx(expected_duration_s, abs=0.1)
    assert abs(frames[0].astype(int) - frames[-1]).mean() > 1
