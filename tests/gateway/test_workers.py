"""A server with two workers on a small real tmpfs, and after its parent process is killed."""

import asyncio
import re
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from groundplan_benchmarks.harness.servers import run_gateway_process, run_server_process
from groundplan_gateway.storage.file_store import FileStore
from support import build_virtualhome_request
from support.episodes import (
    EPISODE_REQUEST,
    EPISODE_STEPS,
    begin_episode,
    get_status_and_reason,
    post_episode_step,
    wait_until,
)

SERVE_OPTIONS = "--offline", "--workers", "2"


def list_workers(process):
    return [
        child
        for child in psutil.Process(process.pid).children()
        if "--multiprocessing-fork" in child.cmdline()
    ]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def fill_disk(file):
    with pytest.raises(OSError, match="No space left"):
        file.write_bytes(bytes(2**24))


def get_request_count(client, route, status):
    pattern = rf'groundplan_requests_total{{route="{route}",status="{status}"}} (\d+)'
    return sum(map(int, re.findall(pattern, client.get("/metrics").raise_for_status().text)))


@pytest.mark.parametrize("damage", ["substr(value, 1, 35)", "NULL", "'text'"])
def test_damaged_value_in_shared_file_is_a_miss(tmp_path, damage):
    store = FileStore(file := tmp_path / "scenes.sqlite", 60)
    assert (asyncio.run(store.set("key", b"scene")), store.peek("key")) == (True, b"scene")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(f"UPDATE entries SET value = {damage}")
    assert store.peek("key") is None


def test_workers_exit_after_parent_is_killed(tmp_path):
    with run_gateway_process(*SERVE_OPTIONS, variables={"TMPDIR": str(tmp_path)}) as server:
        children = psutil.Process(server.process.pid).children(recursive=True)
        assert len(list_workers(server.process)) == 2
        server.process.kill()
        wait_until(lambda: not any(map(is_alive, children)))
    assert list(tmp_path.glob("groundplan-*")) == []


def test_full_disk_fails_only_episode_writes_and_recovers(tmp_path):
    mount = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && exec "$@"', tmp_path]
    if sys.platform != "linux" or subprocess.run([*mount, "true"]).returncode:
        pytest.skip("needs a user namespace to mount a tmpfs")
    command = [*mount, sys.executable, "-m", "groundplan_cli", "serve", *SERVE_OPTIONS]
    variables = {"TMPDIR": str(tmp_path), "GROUNDPLAN_DATA_DIR": str(tmp_path / "data")}
    request = build_virtualhome_request(goals=["ON(toaster)"])
    with (
        run_server_process(command, "/readyz", variables) as server,
        httpx.Client(
            base_url=server.url, headers={"Connection": "close"}, timeout=60, trust_env=False
        ) as client,
    ):
        path = begin_episode(client)
        fill_disk(filler := Path(f"/proc/{server.process.pid}/root{tmp_path}/filler"))
        assert {client.post("/v1/actions", json=request).status_code for _ in range(10)} == {200}
        assert get_status_and_reason(post_episode_step(client, path, 0)) == (503, "store_down")
        assert "disk" in client.post("/v1/episodes", json=EPISODE_REQUEST).json()["detail"]

        for worker in (workers := list_workers(server.process)):  # Their replacements start on a full disk.
            worker.kill()
        wait_until(lambda: not any(map(is_alive, workers)))
        assert {client.post("/v1/subgoals", json=request).status_code for _ in range(10)} == {200}

        filler.unlink()
        assert post_episode_step(client, path, 0).json()["action"] == EPISODE_STEPS[0][2]
        wait_until(lambda: get_request_count(client, "/v1/subgoals", 200) == 10)
