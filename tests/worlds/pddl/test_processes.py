"""Lifecycle and resource limits of the planner processes, observed from outside."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from groundplan.config.settings import Settings
from groundplan.errors import TimedOut, Unavailable
from groundplan_benchmarks.harness.servers import serve_gateway
from support.mock_model import call_service
from support.model_fixtures import filter_running_processes, get_descendant_processes, wait_until
from worlds.pddl.support import (
    WAREHOUSE,
    build_pddl_request,
    build_pigeonhole_problem,
    call_pddl_endpoint,
    get_pddl_error,
)

psutil = pytest.importorskip("psutil")
STAGED_WAREHOUSE = WAREHOUSE | {"ordered_goals": [["(at rover hall)"]]}  # The short search skips stages.


def find_search_processes(pid=None):
    """Return `(process, parent)` for each running Fast Downward search under `pid`."""
    processes = []
    for process in get_descendant_processes(pid):
        with suppress(psutil.NoSuchProcess):
            processes += [(process, process.parent())] if process.name() == "downward" else []
    return processes


def find_fork_server():
    for process in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if "groundplan.worlds.pddl.search" in process.cmdline():
                return process
    return None


def find_planner_processes():
    return filter_running_processes(server.children()) if (server := find_fork_server()) else []


def build_limited_settings(directory, planner_limits):
    (directory / "config.yaml").write_text(json.dumps({"version": 1, "planner": planner_limits}))
    return Settings(config=directory / "config.yaml")


@pytest.fixture(scope="module")
def server_url():
    with serve_gateway("--offline") as url:
        yield url


def test_planner_exits_on_client_disconnect(server_url):
    body = json.dumps({"world": "pddl", **build_pigeonhole_problem(25)})
    host = urlsplit(server_url).netloc
    head = f"POST /v1/actions HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(server_url).port)) as connection:
        connection.sendall((head + body).encode())
        ((_, planner),) = wait_until(find_search_processes, 30)
        assert planner.rlimit(psutil.RLIMIT_AS)[0] == 2048 << 20
        assert 0 < planner.rlimit(psutil.RLIMIT_CPU)[0] < 70
    wait_until(lambda: not filter_running_processes([planner]) and not find_search_processes(), 10)


def test_warehouse_example_runs(server_url):
    script = Path(__file__).parents[3] / "examples/warehouse/run.py"
    output = subprocess.check_output([sys.executable, script, server_url], text=True)
    assert "the precondition (not (spill bend)) does not hold" in output
    assert output.endswith("the order is filled.\n")


def test_planner_exits_when_service_is_killed():
    program = (
        "from worlds.pddl.support import *; call_pddl_endpoint('actions', **build_pigeonhole_problem(25))"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[2]) as service:
        try:
            (pair,) = wait_until(lambda: find_search_processes(service.pid), 30)
        finally:
            service.kill()
    wait_until(lambda: not filter_running_processes(pair), 10)


def test_search_concurrency_is_bounded_and_short_search_is_not_blocked(tmp_path):
    async def run_scenario(service):
        long_searches = [
            asyncio.create_task(
                service.find_actions(build_pddl_request("actions", **build_pigeonhole_problem(25)))
            )
            for _ in range(3)
        ]
        await asyncio.to_thread(wait_until, find_search_processes, 30)
        planners = find_planner_processes()
        for task in long_searches[1:]:
            task.cancel()
        await service.find_actions(build_pddl_request("actions", **STAGED_WAREHOUSE))
        assert not long_searches[0].done()
        long_searches[0].cancel()
        await asyncio.gather(*long_searches, return_exceptions=True)
        return planners

    planners = call_service(build_limited_settings(tmp_path, {"processes": 1}), run_scenario)
    assert 1 <= len(planners) <= 2
    assert not filter_running_processes(planners)


def test_fork_server_is_reused_and_restarts_after_it_is_killed():
    plan, server = call_pddl_endpoint("actions", **STAGED_WAREHOUSE).plan, find_fork_server()
    assert (call_pddl_endpoint("actions", **STAGED_WAREHOUSE).plan, find_fork_server()) == (plan, server)
    server.kill()
    wait_until(lambda: not filter_running_processes([server]))
    assert call_pddl_endpoint("actions", **STAGED_WAREHOUSE).plan == plan


def test_killed_planner_is_reported_and_its_search_is_killed():
    async def run_scenario(service):
        request = build_pddl_request("actions", **build_pigeonhole_problem(25))
        search = asyncio.create_task(service.find_actions(request))
        ((engine, planner),) = await asyncio.to_thread(wait_until, find_search_processes, 30)
        planner.kill()
        with pytest.raises(Unavailable, match="process died"):
            await search
        return engine

    engine = call_service(Settings(), run_scenario)
    wait_until(lambda: not filter_running_processes([engine]), 10)


def test_out_of_memory_is_reported_as_timeout(tmp_path):
    domain = """(define (domain d) (:predicates (p ?a ?b ?c ?d))
      (:action a :parameters (?a ?b ?c ?d) :effect (p ?a ?b ?c ?d)))"""
    objects = " ".join(f"o{number}" for number in range(200))
    problem = f"(define (problem p) (:domain d) (:objects {objects}) (:init) (:goal (p o1 o2 o3 o4)))"
    error = get_pddl_error(
        "actions", build_limited_settings(tmp_path, {"memory_mb": 256}), domain=domain, problem=problem
    )
    assert (error.code, error.reason) == ("timed_out", "out_of_memory")


def test_expensive_precondition_times_out_without_blocking_event_loop():
    domain = """(define (domain d) (:predicates (p ?a ?b ?c ?d) (done))
      (:action a :precondition (forall (?a ?b ?c ?d) (not (p ?a ?b ?c ?d))) :effect (done)))"""
    objects = " ".join(f"o{number}" for number in range(300))
    problem = f"(define (problem p) (:domain d) (:objects {objects}) (:init) (:goal (done)))"

    async def run_scenario(service):
        verify_request = build_pddl_request(
            "verify", domain=domain, problem=problem, plan=["(a)"], deadline_s=2
        )
        slow = asyncio.create_task(service.verify_plan(verify_request))
        await asyncio.sleep(0.1)
        assert not slow.done()
        with pytest.raises(TimedOut):
            await slow

    call_service(Settings(), run_scenario)


def build_numeric_pigeonhole_problem(count):
    task = build_pigeonhole_problem(count)
    domain = task["domain"].replace(":effect (and", ":effect (and (increase (total-cost) 0.5)")
    return task | {"domain": domain}


def test_numeric_engines_time_out_without_claiming_a_proof():
    error = get_pddl_error("actions", **build_numeric_pigeonhole_problem(25), deadline_s=3)
    assert error.reason == "timed_out"
    assert not find_planner_processes()


@pytest.mark.parametrize("engine", ["kairos", "lpg"])
def test_numeric_engine_is_limited_and_exits_on_cancellation(engine):
    if not find_spec("up_lpg" if engine == "lpg" else engine):
        pytest.skip(f"{engine} has no wheel for this platform")

    def find_engine_processes():
        with suppress(psutil.NoSuchProcess):
            if engine == "lpg":
                return [process for process in get_descendant_processes(None) if process.name() == "lpg"]
            return [p for p in find_planner_processes() if any("kairos" in m.path for m in p.memory_maps())]

    async def run_scenario(service):
        request = build_pddl_request("actions", **build_numeric_pigeonhole_problem(25))
        search = asyncio.create_task(service.find_actions(request))
        processes = await asyncio.to_thread(wait_until, find_engine_processes, 30)
        assert processes[0].rlimit(psutil.RLIMIT_AS)[0] == 2048 << 20
        search.cancel()
        await asyncio.gather(search, return_exceptions=True)
        return processes

    processes = call_service(Settings(), run_scenario)
    wait_until(lambda: not filter_running_processes(processes), 10)


def test_out_of_memory_in_numeric_engines_is_reported_as_timeout(tmp_path):
    domain = """(define (domain d) (:predicates (p ?a ?b ?c ?d))
      (:action a :parameters (?a ?b ?c ?d) :effect (and (p ?a ?b ?c ?d) (increase (total-cost) 0.5))))"""
    objects = " ".join(f"o{number}" for number in range(200))
    problem = f"(define (problem p) (:domain d) (:objects {objects}) (:init) (:goal (p o1 o2 o3 o4)))"
    settings = build_limited_settings(tmp_path, {"memory_mb": 256})
    error = get_pddl_error("actions", settings, domain=domain, problem=problem)
    assert (error.code, error.reason) == ("timed_out", "out_of_memory")
