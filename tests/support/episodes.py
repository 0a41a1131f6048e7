"""A short ALFWorld episode, and servers to run it on."""

import subprocess
import time
from contextlib import contextmanager

import httpx

from groundplan.runtime.loopback import find_free_port
from groundplan_benchmarks.harness.servers import serve_gateway

EPISODE_REQUEST = {"world": "alfworld", "goal": "put a mug in desk"}
_NAVIGATION_ACTIONS = ["look", "go to desk 1", "go to shelf 1"]
# For each step: the observation, the valid actions and the planner's action.
EPISODE_STEPS = [
    (
        "You are in the middle of a room. Looking quickly around you, you see a desk 1, and a shelf 1.",
        ["look", "go to shelf 1"],
        "go to shelf 1",
    ),
    (
        "You arrive at shelf 1. On the shelf 1, you see a mug 1.",
        [*_NAVIGATION_ACTIONS, "take mug 1 from shelf 1"],
        "take mug 1 from shelf 1",
    ),
    (
        "You pick up the mug 1 from the shelf 1.",
        [*_NAVIGATION_ACTIONS, "move mug 1 to shelf 1"],
        "go to desk 1",
    ),
    (
        "You arrive at desk 1. On the desk 1, you see nothing.",
        [*_NAVIGATION_ACTIONS, "move mug 1 to desk 1"],
        "move mug 1 to desk 1",
    ),
    ("You move the mug 1 to the desk 1.", ["take mug 1 from desk 1", "look"], "look"),
]


def build_step_body(step_index, **extra_fields):
    observation, valid_actions, _ = EPISODE_STEPS[step_index]
    return {"step": step_index, "observation": observation, "valid_actions": valid_actions} | extra_fields


def begin_episode(client, **extra_fields):
    """Create an episode and return its URL path."""
    return (
        "/v1/episodes/"
        + client.post("/v1/episodes", json=EPISODE_REQUEST | extra_fields).raise_for_status().json()["id"]
    )


def post_episode_step(client, path, step_index, **extra_fields):
    return client.post(f"{path}/steps", json=build_step_body(step_index, **extra_fields))


def get_status_and_reason(response):
    assert response.headers["content-type"] == "application/problem+json"
    return response.status_code, response.json().get("reason", response.json()["code"])


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@contextmanager
def start_authenticated_server(*options):
    """Yield a client that uses the API key `one`. The server also accepts `two`."""
    with (
        serve_gateway("--offline", *options, variables={"GROUNDPLAN_API_KEYS": "one,two"}) as url,
        httpx.Client(
            base_url=url, headers={"Authorization": "Bearer one"}, timeout=30, trust_env=False
        ) as client,
    ):
        yield client


class RedisServer:
    """A Redis process configured as in the deployment files. It restarts on the same port."""

    def __init__(self, directory):
        port = str(find_free_port())
        self.url = f"redis://127.0.0.1:{port}"
        self._command = [
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            port,
            "--dir",
            directory,
            "--save",
            "",
        ]
        self._command += ["--appendonly", "yes", "--maxmemory", "512mb", "--maxmemory-policy", "volatile-lru"]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        assert any("Ready to accept" in line for line in self.process.stdout)

    def kill(self):
        with self.process:
            self.process.kill()
