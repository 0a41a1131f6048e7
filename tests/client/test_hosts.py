"""The client embedded in other programs: imports, forks, threads and event loops."""

import asyncio
import inspect
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import groundplan
from groundplan import AsyncClient, Client
from groundplan.client.threads import ThreadWorkerPool
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.virtualhome.demo import demo_scene
from support import format_without_ids

CALLS = {"plan", "goals", "subgoals", "actions", "verify", "transitions", "answer", "upload", "health"}
CALLS |= {"policies", "ask", "rewards", "trajectories"}
EPISODE_CALLS = {"step", "end", "history", "delete"}


def get_public_names(target):
    return {name for name in dir(target) if not name.startswith("_")}


def run_script(directory, code, *arguments):
    (file := directory / "robot.py").write_text(inspect.cleandoc(code))
    process = subprocess.run([sys.executable, file, *arguments], capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_public_names_are_stable():
    assert groundplan.__all__ == [
        "AsyncClient",
        "AsyncEpisode",
        "Client",
        "Episode",
        "GroundplanError",
        "PlanReward",
        "UploadedScene",
    ]
    assert [getattr(groundplan, name).__name__ for name in groundplan.__all__] == groundplan.__all__
    both = CALLS | {"episode", "resume"}
    assert (get_public_names(Client), get_public_names(AsyncClient)) == (both | {"close"}, both | {"aclose"})
    assert (
        get_public_names(groundplan.Episode)
        == get_public_names(groundplan.AsyncEpisode)
        == EPISODE_CALLS | {"done"}
    )


@pytest.mark.parametrize("name", sorted(CALLS))
def test_client_methods_are_introspectable(name):
    blocking, async_method = getattr(Client, name), getattr(AsyncClient, name)
    assert [*map(inspect.iscoroutinefunction, (blocking, async_method))] == [False, True]
    assert inspect.signature(blocking) == inspect.signature(async_method)
    assert blocking.__doc__


def test_remote_client_imports_no_heavy_modules(tmp_path, gateway):
    code = """
        import sys, groundplan
        assert not {"httpx", "pydantic"} & sys.modules.keys()
        client = groundplan.Client(sys.argv[1])
        scene = client.upload({"objects": ["fridge_1"]}).changed(added="open(fridge_1)")
        assert client.actions(scene, "not open(fridge_1)").plan
        print(*sys.modules)
    """
    heavy_modules = {
        "numpy",
        "onnxruntime",
        "tokenizers",
        "fastapi",
        "aiohttp",
        "jinja2",
        "yaml",
        "torch",
        "ray",
    }
    internal_modules = {
        f"groundplan.{name}" for name in ("planning", "worlds.protocol", "service", "config.settings", "eai")
    }
    assert (heavy_modules | internal_modules).isdisjoint(run_script(tmp_path, code, gateway).split())


def test_planning_in_process_does_not_import_the_instruction_parser(tmp_path):
    code = """
        import sys, groundplan
        from groundplan.worlds.virtualhome.demo import demo_scene
        assert groundplan.Client().actions(demo_scene(), "ON(toaster)").plan
        print(*sys.modules)
    """
    assert {"numpy", "groundplan.language.parser"}.isdisjoint(run_script(tmp_path, code).split())


def test_script_without_main_guard_runs_once_and_can_fork(tmp_path, wheel, encoder):
    code = """
        import os, sys
        from groundplan import Client
        from groundplan.worlds.virtualhome.demo import demo_scene
        with open(sys.argv[1], "a") as log:
            log.write("the robot moves")
        client, long_plan = Client(), ["WALK(toaster)", "WALK(bed)"] * 2500
        print(client.verify(demo_scene(), [], long_plan, changes=True).verdict.status, flush=True)
        if os.fork() == 0:
            os._exit(len(client.actions(demo_scene(), "ON(toaster)").plan))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    code = "import warnings; warnings.filterwarnings('ignore', '.*fork')" + code
    assert run_script(tmp_path, code, tmp_path / "log").split() == ["verified", "2"]
    assert (tmp_path / "log").read_text() == "the robot moves"


def test_forked_process_uses_separate_connections(tmp_path, gateway):
    code = """
        import os, sys
        from groundplan import Client
        (client := Client(sys.argv[1], timeout=30, retries=0)).health()
        name = "grab" if (child := os.fork()) else "open"
        assert all(client.transitions(name).retrieved == [name] for _ in range(50))
        print(os.wait()[1] if child else 0)
    """
    assert run_script(tmp_path, code, gateway).split() == ["0", "0"]


def test_sync_call_works_inside_running_event_loop(any_client):
    async def call_client():
        return any_client.actions(demo_scene(), "ON(toaster)")

    assert format_without_ids(asyncio.run(call_client()).plan) == "WALK(toaster) SWITCHON(toaster)"


def test_client_is_thread_safe(any_client):
    object_names = ["toaster", "computer", "floor_lamp", "microwave"] * 4
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda name: any_client.plan(demo_scene(), f"Turn on the {name}"), object_names)
    assert [format_without_ids(answer.plan[-1:]) for answer in answers] == [
        f"SWITCHON({name})" for name in object_names
    ]


def test_cancellation_stops_search_thread():
    started, ended = threading.Event(), threading.Event()

    def run_search(deadline):
        part = deadline.allocate_time(0.5)
        started.set()
        try:
            while True:
                part.raise_if_expired()
                time.sleep(0.01)
        finally:
            ended.set()

    async def cancel_search():
        job = asyncio.create_task(ThreadWorkerPool().run_job(run_search, deadline=Deadline.from_timeout(600)))
        assert await asyncio.to_thread(started.wait, 30)
        job.cancel()

    asyncio.run(cancel_search())
    assert ended.wait(30)


@pytest.mark.parametrize("is_closed", [False, True])
def test_closed_or_collected_client_stops_its_thread(wheel, encoder, is_closed):
    before = set(threading.enumerate())
    (client := Client()).health()
    (thread,) = (thread for thread in set(threading.enumerate()) - before if thread.name == "groundplan")
    if is_closed:
        client.close()
    else:
        del client
    thread.join(30)
    assert not thread.is_alive()


@pytest.mark.slow
def test_mypy_infers_client_method_types(tmp_path):
    code = """
        from typing import assert_type
        from groundplan import AsyncClient, Client, api

        assert_type(Client().plan({}, "Sit", avoid=["cat"]), api.PlanResponse)
        Client().plan({}, "Sit", avoids=["cat"])  # type: ignore[call-arg]
        Client().actions({}, 7)  # type: ignore[arg-type]

        async def robot(client: AsyncClient) -> None:
            scene = await client.upload({})
            assert_type(await client.verify(scene.changed(added="ON(x)"), [], []), api.VerifyResponse)
    """
    (file := tmp_path / "robot.py").write_text(inspect.cleandoc(code))
    process = subprocess.run([sys.executable, "-m", "mypy", "--strict", file], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
