"""The locust users. They run in locust's own environment, replay a workload and record every response."""

import json
import os
import random
import socket
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlsplit

import gevent
from gevent.pool import Group
from locust import FastHttpUser, constant, events, task
from locust.exception import StopUser

DIRECTORY = Path(os.environ["LOADTEST_DIRECTORY"])
WORKLOAD = json.loads((DIRECTORY / "workload.json").read_text())
HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    **WORKLOAD["headers"],
}
_CACHEABLE_FRACTION = 0.3
_MAX_BURST_SIZE = 64
_TICK_S = 0.001
_POLL_INTERVAL_S = 0.1
_VOLATILE_FIELDS = ("cached", "trace", "id", "created", "usage")

_records: list[tuple[int, float, float, int, int, bool]] = []
_replies: dict[str, int] = {}


@events.test_start.add_listener
def _signal_start(environment: Any, **_: Any) -> None:
    (DIRECTORY / "started").touch()
    gevent.spawn(_report_progress_until_stopped, environment.runner)


def _report_progress_until_stopped(runner: Any) -> None:
    """Set the mtime of the file `progress` to the start of the latest successful request, and quit `runner`
    once the file `running` is gone.
    """
    while (DIRECTORY / "running").exists():
        if starts := [started for _, started, _, status, *_ in _records[-100:] if status == 200]:
            os.utime(DIRECTORY / "progress", (max(starts), max(starts)))
        gevent.sleep(_POLL_INTERVAL_S)
    runner.quit()


@events.quitting.add_listener
def _write_records(**_: Any) -> None:
    (DIRECTORY / "records.json").write_text(json.dumps({"records": _records, "replies": list(_replies)}))


class WorkloadUser(FastHttpUser):
    """Base class of the users that send the workload's calls."""

    abstract = True
    network_timeout = connection_timeout = 70
    wait_time = constant(0)
    episode_id = ""

    def send_call(self, call_index: int) -> None:
        """Send the call at `call_index` and record the response.

        After `unknown_scene`, resend it with the whole scene.
        """
        call, started = WORKLOAD["calls"][call_index], time.time()
        status, reply = self._send_request(call, call["fields"], call["is_whole"])
        if was_resent := status == 404 and reply.get("code") == "unknown_scene":
            fields = {name: value for name, value in call["fields"].items() if not name.startswith("scene_")}
            status, reply = self._send_request(call, fields, is_whole=True)
        text = json.dumps(_remove_volatile_fields(reply))
        _records.append(
            (call_index, started, time.time(), status, _replies.setdefault(text, len(_replies)), was_resent)
        )
        if status == 200 and call["path"] == "/v1/episodes":
            self.episode_id = reply["id"]

    def _send_request(
        self, call: dict[str, Any], fields: dict[str, Any] | None, is_whole: bool
    ) -> tuple[int, Any]:
        if (
            fields
            and ("world" in fields or "scene" in fields)
            and "Cache-Control" not in HEADERS
            and random.random() > _CACHEABLE_FRACTION
        ):
            fields = fields | {"deadline_s": 60 + random.random()}  # forces a cache miss
        body = None if fields is None else _build_body(call, fields, is_whole)
        response = self.client.request(
            "POST" if body else "GET",
            call["path"].format(id=self.episode_id),
            data=body,
            headers=dict(HEADERS),
        )
        reply = {} if response.status_code else {"detail": repr(response.error)}
        with suppress(ValueError, TypeError):
            reply = json.loads(response.content)
        if response.status_code in (429, 503):
            reply["has_retry_after"] = "retry-after" in response.headers
        return response.status_code, reply


class ClosedLoopUser(WorkloadUser):
    """Sends one call sequence after another, each request as soon as the previous one is answered."""

    @task
    def run_call_sequence(self) -> None:
        """Choose a category by weight, and send one of its call sequences."""
        (category,) = random.choices(
            WORKLOAD["categories"], [category["weight"] for category in WORKLOAD["categories"]]
        )
        for number in random.choice(category["sequences"]):
            self.send_call(number)
        if self.episode_id:  # A long run would exhaust the key's quota.
            self.client.request("DELETE", f"/v1/episodes/{self.episode_id}", headers=dict(HEADERS))
            self.episode_id = ""


class OpenLoopUser(WorkloadUser):
    """Sends requests at a fixed rate, regardless of the responses. One such user is enough.

    It must send three times a server's peak rate from a core of the same speed. locust's client is too slow
    for that, so each request is serialized once and written directly to a socket.
    """

    def on_start(self) -> None:
        """Create the pool of idle connections and the cache of serialized requests."""
        self._idle: list[tuple[socket.socket, BinaryIO]] = []
        self._rendered: dict[tuple[int, bool], bytes] = {}

    @task
    def send_at_fixed_rate(self) -> None:
        """Send `LOADTEST_RATE` requests per second for `LOADTEST_SECONDS`, wait for the responses,
        and stop.
        """
        started, rate, pending = time.time(), float(os.environ["LOADTEST_RATE"]), Group()
        for index in range(int(rate * float(os.environ["LOADTEST_SECONDS"]))):
            if (delay_s := started + index / rate - time.time()) > 0 or index % _MAX_BURST_SIZE == 0:
                gevent.sleep(max(delay_s, _TICK_S))
            pending.spawn(self.send_call, index % len(WORKLOAD["calls"]))
        pending.join()
        raise StopUser

    def _send_request(
        self, call: dict[str, Any], fields: dict[str, Any] | None, is_whole: bool
    ) -> tuple[int, Any]:
        try:
            connection, replies = self._idle.pop() if self._idle else self._open_connection()
            connection.sendall(self._serialize_request(call, fields, is_whole))
            status = int(replies.readline().partition(b" ")[2][:3])
            head = b"".join(takewhile(bytes.strip, replies)).lower()
            reply = json.loads(replies.read(int(head.partition(b"content-length:")[2].partition(b"\r")[0])))
        except (OSError, ValueError) as error:
            return 0, {"detail": repr(error)}
        self._idle.append((connection, replies))
        return status, reply | {"has_retry_after": b"retry-after:" in head}

    def _open_connection(self) -> tuple[socket.socket, BinaryIO]:
        address, connection = urlsplit(self.host), socket.socket()
        connection.connect((address.hostname, address.port))
        return connection, connection.makefile("rb")

    def _serialize_request(
        self, call: dict[str, Any], fields: dict[str, Any] | None, is_whole: bool
    ) -> bytes:
        if (key := (id(call), is_whole)) not in self._rendered:
            body = _build_body(call, fields, is_whole).encode()
            headers = HEADERS | {"Host": "localhost", "Content-Length": len(body)}
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            self._rendered[key] = f"POST {call['path']} HTTP/1.1\r\n{lines}\r\n".encode() + body
        return self._rendered[key]


def _build_body(call: dict[str, Any], fields: dict[str, Any] | None, is_whole: bool) -> str:
    text = json.dumps(fields)
    return f'{text[:-1]}, "scene": {WORKLOAD["scenes"][call["scene"]]}}}' if is_whole else text


def _remove_volatile_fields(reply: dict[str, Any]) -> dict[str, Any]:
    """Return `reply` without the fields that differ between calls, so that equal answers are recorded and
    checked once.
    """
    stable_fields = {name: value for name, value in reply.items() if name not in _VOLATILE_FIELDS}
    return (
        stable_fields | {"groundplan": _remove_volatile_fields(stable_fields["groundplan"])}
        if "groundplan" in stable_fields
        else stable_fields
    )
