"""Stalled connections and the header size limit, on real sockets."""

import gc
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
import uvicorn

from groundplan.config.settings import Settings
from groundplan.runtime.loopback import find_free_port
from groundplan_gateway import bodies, protocol
from groundplan_gateway.app import create_app
from groundplan_gateway.protocol import MAX_HEADER_BYTES
from support.episodes import wait_until

HEALTH_REQUEST = b"GET /healthz HTTP/1.1\r\n\r\n"
# For each kind of stall: the bytes sent at once, and the bytes then sent repeatedly.
STALLS = {
    "no bytes": (b"", b""),
    "request line": (b"GET /heal", b""),
    "headers": (b"GET /healthz HTTP/1.1\r\nHost: loc", b""),
    "slow headers": (b"GET /healthz HTTP/1.1\r\nCookie: ", b"a"),
    "empty lines": (b"", b"\r\n"),
    "empty lines after a request": (HEALTH_REQUEST, b"\r\n"),
    "pipelined headers": (HEALTH_REQUEST + b"GET /healthz HTTP/1.1\r\nCookie: ", b"a"),
    "body of an answered request": (b"POST /nowhere HTTP/1.1\r\nContent-Length: 99999\r\n\r\n", b"a"),
}
SLOWER_STALLS = {
    "body": (b"POST /v1/actions HTTP/1.1\r\nContent-Length: 99999\r\n\r\n", b" "),
    "idle": (HEALTH_REQUEST, b""),
}


@pytest.fixture(scope="module")
def server():
    """A server in this process, whose timeouts the tests can shorten."""
    options = {"http": protocol.LoadSheddingProtocol, "port": find_free_port(), "log_config": None}
    server = uvicorn.Server(uvicorn.Config(create_app(Settings(offline=True)), **options))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gc, "freeze", lambda: None)
        patch.setattr(gc, "set_threshold", lambda *thresholds: None)
        (thread := threading.Thread(target=server.run)).start()
        wait_until(lambda: server.started)
    yield server
    server.should_exit = True
    thread.join()


@pytest.fixture
def short_timeouts(server, monkeypatch):
    monkeypatch.setattr(protocol, "_STALL_TIMEOUT_S", 0.5)
    monkeypatch.setattr(protocol, "_CHECK_INTERVAL_S", 0.05)
    monkeypatch.setattr(bodies, "_UPLOAD_TIMEOUT_S", 1)
    monkeypatch.setattr(server.config, "timeout_keep_alive", 1)


def measure_stall(port, first_bytes, repeated_bytes, timeout_s):
    """Return the seconds until the server closes a stalled connection, or None after `timeout_s`."""
    started = time.monotonic()
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(first_bytes)
        connection.settimeout(0.1)
        with suppress(ConnectionError):
            while time.monotonic() - started < timeout_s:
                try:
                    if not connection.recv(65536):
                        break
                except TimeoutError:
                    connection.sendall(repeated_bytes)
            else:
                return None
    return time.monotonic() - started


def list_open_stalls(port, stalls, timeout_s):
    with ThreadPoolExecutor(len(stalls)) as pool:
        durations = pool.map(lambda stall: measure_stall(port, *stall, timeout_s), stalls.values())
        return [name for name, seconds in zip(stalls, durations, strict=True) if seconds is None]


def test_stalled_connections_are_closed(server, short_timeouts):
    assert list_open_stalls(server.config.port, STALLS | SLOWER_STALLS, 20) == []


@pytest.mark.slow
def test_default_timeouts_close_stalled_connections_within_60_s(gateway):
    assert list_open_stalls(httpx.URL(gateway).port, STALLS, 60) == []


def test_connection_is_closed_if_responses_are_not_read(server, short_timeouts):
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", server.config.port))
        connection.sendall(b"GET /openapi.json HTTP/1.1\r\n\r\n" * 300)
        wait_until(lambda: server.server_state.connections)
        wait_until(lambda: not server.server_state.connections)


def test_idle_connection_outlasts_header_timeout(server, short_timeouts, monkeypatch):
    monkeypatch.setattr(server.config, "timeout_keep_alive", 60)
    assert measure_stall(server.config.port, HEALTH_REQUEST, b"", 1.5) is None


@pytest.mark.parametrize("prefix", [b"", HEALTH_REQUEST], ids=["first", "pipelined"])
@pytest.mark.parametrize("write_size", [1000, 40_000, 10**7])
@pytest.mark.parametrize("excess_bytes", [0, 1, 30_000, 10**6])
def test_header_limit_is_exact(server, prefix, write_size, excess_bytes):
    head = b"GET /healthz HTTP/1.1\r\nConnection: close\r\nCookie: "
    data = prefix + head.ljust(MAX_HEADER_BYTES - 4 + excess_bytes, b"a") + b"\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.config.port), 30) as connection:
        for offset in range(0, len(data), write_size):
            connection.sendall(data[offset : offset + write_size])
        received = b"".join(iter(lambda: connection.recv(65536), b""))
    expected = [b"200"] * bool(prefix) + [b"431" if excess_bytes else b"200"]
    assert re.findall(rb"HTTP/1.1 (\d+)", received) == expected
