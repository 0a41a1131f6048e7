"""A real Redis Cluster on loopback is refused with the cause."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
import redis

from groundplan.config.settings import Settings
from groundplan.runtime.loopback import find_free_port
from groundplan_cli.doctor import run_checks
from support.episodes import (
    EPISODE_REQUEST,
    begin_episode,
    get_status_and_reason,
    post_episode_step,
    start_authenticated_server,
    wait_until,
)

SLOT_COUNT = 16384


@contextmanager
def start_cluster(directory, ports):
    """Run one shard on each of `ports`, with equal shares of the hash slots."""
    with ExitStack() as stack:
        clients, share = [], SLOT_COUNT // len(ports)
        for index, port in enumerate(ports):
            bus_port = find_free_port()
            options = f"--bind 127.0.0.1 --port {port} --cluster-enabled yes --cluster-port {bus_port}"
            command = [
                "redis-server",
                *options.split(),
                "--cluster-config-file",
                f"{port}.conf",
                "--save",
                "",
            ]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            assert any("Ready to accept" in line for line in process.stdout)
            clients.append(client := stack.enter_context(redis.Redis("127.0.0.1", port)))
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", index * share, (index + 1) * share - 1)
            if index:
                clients[0].execute_command("CLUSTER", "MEET", "127.0.0.1", port, bus_port)
        wait_until(lambda: all(client.cluster("INFO")["cluster_state"] == "ok" for client in clients))
        yield


def test_cluster_of_two_shards_is_refused(tmp_path):
    ports = find_free_port(), find_free_port()
    url = f"redis://127.0.0.1:{ports[0]}"
    # This server starts while Redis is down.
    with start_authenticated_server("--redis-url", url) as client, start_cluster(tmp_path, ports):
        for _ in range(10):
            response = wait_until(
                lambda: (
                    (reply := client.post("/v1/episodes", json=EPISODE_REQUEST)).json().get("reason")
                    != "store_down"
                    and [reply]
                )
            )[0]
            assert get_status_and_reason(response) == (503, "redis_cluster")
            assert "retry-after" not in response.headers
        for suffix in ("", "/1"):
            check = run_checks(Settings(redis_url=url + suffix))[-1]
            assert (check.name, check.ok, "Redis Cluster" in check.detail) == ("redis", False, True)
        command = [sys.executable, "-m", "groundplan_cli", "serve", "--port", "0", "--redis-url", url]
        run = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (run.returncode, "use a standalone Redis" in run.stderr) == (1, True)


@pytest.mark.slow
def test_cluster_of_one_shard_stores_episodes(tmp_path):
    port = find_free_port()
    with (
        start_cluster(tmp_path, [port]),
        start_authenticated_server("--redis-url", f"redis://127.0.0.1:{port}") as client,
    ):
        assert post_episode_step(client, begin_episode(client), 0).status_code == 200
