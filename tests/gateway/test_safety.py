import asyncio
import gc
import json
import math
import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import redis
from fastapi.testclient import TestClient
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from groundplan.api import ActionsRequest
from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest, Overloaded, create_missing_download_error
from groundplan.runtime.offloading import LARGE_INPUT_BYTES, record_input_size
from groundplan.runtime.worker_pool import WorkerPool
from groundplan_benchmarks.harness.servers import run_gateway_process, serve_gateway
from groundplan_gateway.app import create_app
from groundplan_gateway.bodies import MAX_NESTING_DEPTH, MAX_VALUE_COUNT
from groundplan_gateway.middleware.admission import AdmissionController
from groundplan_gateway.problems import build_error_response
from groundplan_gateway.protocol import MAX_HEADER_BYTES
from groundplan_gateway.routes import typed_routes
from support import build_intractable_request, build_virtualhome_request, create_test_deadline
from support.mock_model import HttpReply, call_service, write_mock_config

ACTIONS_REQUEST = build_virtualhome_request(goals=["ON(toaster)"])
KEYS = {"GROUNDPLAN_API_KEYS": "ann-secret,bob-secret"}


def post_request(url, key="ann-secret", path="/v1/actions", **headers):
    headers = {"Authorization": f"Bearer {key}", **headers}
    return httpx.post(url + path, json=ACTIONS_REQUEST, headers=headers, timeout=30, trust_env=False)


def send_raw_http(url, requests):
    """Send `requests` and return all bytes received until the server closes the connection."""
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), 30) as connection:
        connection.sendall(requests)
        return b"".join(iter(lambda: connection.recv(65536), b""))


def get_metric(url, name):
    text = httpx.get(f"{url}/metrics", headers={"Authorization": "Bearer ann-secret"}, trust_env=False).text
    return float(re.search(rf"^{name} (.*)", text, re.MULTILINE)[1])


def test_response_has_request_id_and_stage_timings(client):
    body, headers = build_virtualhome_request(instruction="Open the fridge"), {"Cache-Control": "no-store"}
    timing = client.post("/v1/plan", json=body, headers=headers).headers["server-timing"]
    stages = dict(re.fullmatch(r"([a-z.]+);dur=([\d.]+)", entry).groups() for entry in timing.split(", "))
    assert {"goals.interpreter", "subgoals.planner", "actions.planner", "actions.rules"} < stages.keys()
    assert max(map(float, stages.values())) == float(stages["total"])

    assert (
        client.get("/nowhere", headers={"X-Request-Id": "robot-7:42"}).headers["x-request-id"] == "robot-7:42"
    )
    assert client.get("/healthz", headers={"X-Request-Id": '"<b>'}).headers["x-request-id"].isalnum()


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8000", 200), ("[::1]", 200), ("pages.invalid", 403), ("localhost.pages.invalid:80", 403)],
)
def test_non_loopback_host_header_is_forbidden_without_keys(client, host, status):
    assert client.get("/metrics", headers={"Host": host}).status_code == status


def test_nesting_depth_and_value_count_are_limited(client):
    def get_error(goals):
        return client.post("/v1/actions", content=f'{{"world": "virtualhome", "goals": {goals}}}').json()

    assert "nested too deeply" in get_error("[" * MAX_NESTING_DEPTH + "]" * MAX_NESTING_DEPTH)["detail"]
    assert get_error("[" * (MAX_NESTING_DEPTH - 1) + "]" * (MAX_NESTING_DEPTH - 1))["field"] == "goals[0]"
    assert get_error("[" + "0," * MAX_VALUE_COUNT + "0]")["field"] == "body"


@pytest.mark.parametrize("rate", ["fast", "0/second", "100", "5/fortnight", "1/second;2/minute"])
def test_invalid_rate_limit_fails_at_startup(rate):
    with pytest.raises(InvalidRequest, match=r"rate_limit: .*100/second"):
        Settings.from_options(rate_limit=rate)


def test_rate_limit_is_shared_through_redis_with_local_fallback(redis_server):
    process, address = redis_server
    options = "--offline", "--redis-url", address, "--rate-limit", " 4/Hour"
    with serve_gateway(*options, variables=KEYS) as one, serve_gateway(*options, variables=KEYS) as other:
        replies = [post_request(url) for url in (one, other) * 3]
        assert [reply.status_code for reply in replies] == [200] * 4 + [429] * 2
        assert replies[-1].json()["code"] == "rate_limited"
        assert 3500 < int(replies[-1].headers["retry-after"]) <= 3600
        assert post_request(one, path="/v1/chat/completions").json()["error"]["type"] == "rate_limit_error"
        assert post_request(one, "bob-secret").status_code == 200

        with redis.from_url(address) as store:
            for key in store.scan_iter("groundplan:rate:*"):
                store.set(key, 10**9)  # a corrupt counter: it never expires
            assert [post_request(one, "bob-secret").status_code for _ in range(2)] == [200] * 2

        process.kill()
        assert [post_request(other, "bob-secret").status_code for _ in range(5)] == [200] * 4 + [429]
        assert get_metric(other, "groundplan_redis_errors_total") >= 1


def test_server_sheds_when_full_drains_on_shutdown_and_logs_no_keys(mock_server, tmp_path):
    arrived, release = threading.Semaphore(0), threading.Event()
    mock_server.set_script(
        lambda _: arrived.release() or (release.wait(30) and '["WALK(toaster)", "SWITCHON(toaster)"]')
    )
    options = "--offline", "--max-in-flight", "2", "--model-url", mock_server.url, "--model", "mock"
    with (
        (tmp_path / "log").open("ab") as log,
        run_gateway_process(*options, variables=KEYS, log=log) as (url, process),
        ThreadPoolExecutor() as pool,
    ):
        assert post_request(url, "eve-secret", "/v1/actions?key=ann-secret").status_code == 401
        blocked_requests = [
            pool.submit(post_request, url, key, **{"X-Request-Id": key[:3]})
            for key in ("ann-secret", "bob-secret")
        ]
        assert all(arrived.acquire(timeout=30) for _ in blocked_requests)
        refusal = post_request(url)
        assert (refusal.status_code, refusal.json()["code"]) == (503, "overloaded")
        assert refusal.headers["retry-after"] == "1"
        assert get_metric(url, "groundplan_requests_in_flight") == 2
        assert post_request(url, path="/v1/chat/completions").json()["error"]["code"] == "overloaded"
        large_body = b"Content-Length: 4000000\r\n\r\n" + b" " * 4_000_000
        keep_alive_request = b"POST /v1/actions HTTP/1.1\r\nX-Request-Id: robot-7\r\n" + large_body
        last = b"POST /v1/actions HTTP/1.1\r\nConnection: close\r\n" + large_body
        assert send_raw_http(url, keep_alive_request + last).count(b"HTTP/1.1 503") == 2
        assert b"x-request-id: robot-7" in send_raw_http(url, keep_alive_request + last)
        waiting = b"POST /v1/actions HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"
        assert send_raw_http(url, waiting).startswith(b"HTTP/1.1 503")
        pipelined_requests = (
            b"GET /healthz HTTP/1.1\r\n\r\nPOST /v1/actions HTTP/1.1\r\nConnection: close\r\n\r\n"
        )
        assert re.findall(rb"HTTP/1.1 (\d+)", send_raw_http(url, pipelined_requests)) == [b"200", b"503"]

        process.send_signal(signal.SIGTERM)
        while "Shutting down" not in (tmp_path / "log").read_text():
            time.sleep(0.02)
        time.sleep(0.3)
        release.set()
        assert [reply.result().json()["source"] for reply in blocked_requests] == ["model"] * 2
        process.wait(30)
    text = (tmp_path / "log").read_text()
    requests = {line["request_id"]: line for line in map(json.loads, text.splitlines()) if "status" in line}
    assert {"route": "/v1/actions", "status": 200, "key": 1}.items() <= requests["bob"].items()
    assert "secret" not in text


def test_cpu_bound_overload_is_shed_without_starving_event_loop():
    """Each request holds the core for 4 ms, and five arrive for each that is answered."""

    async def run_scenario():
        admission = AdmissionController(10**6, WorkerPool())
        served, rejected, served_per_iteration = [], [], []

        async def serve_request():
            try:
                if dispatch_future := admission.schedule_request():
                    await dispatch_future
                served.append(time.sleep(0.004))  # noqa: ASYNC251
            except Overloaded:
                rejected.append(None)
            admission.release_slot(0)

        tasks, arrivals = [], 0
        while len(served) < 300:
            for _ in range(5 * len(served) + 5 - arrivals):
                arrivals += 1
                if admission.try_reserve_slot() and admission.try_acquire_slot():
                    tasks.append(asyncio.create_task(serve_request()))
                else:
                    rejected.append(None)
            before = len(served)
            await asyncio.sleep(0)
            served_per_iteration.append(len(served) - before)
        return (
            len(rejected),
            admission.in_flight,
            sorted(served_per_iteration)[len(served_per_iteration) // 2],
        )

    rejected, waiting, median_batch_size = asyncio.run(run_scenario())
    assert rejected > 600
    assert waiting < 400
    assert median_batch_size < 30


@pytest.mark.parametrize("input_bytes", [0, LARGE_INPUT_BYTES], ids=["inline", "threads"])
def test_next_batch_waits_for_the_jobs_of_the_previous_one(monkeypatch, input_bytes):
    monkeypatch.setattr("groundplan.runtime.worker_pool._BLOCKING_JOB_S", -1)
    monkeypatch.setattr("groundplan_gateway.middleware.admission._MAX_THREAD_WAIT_S", math.inf)
    monkeypatch.setattr("groundplan_gateway.middleware.admission._MAX_BATCH_SIZE", 5)
    pool, running, running_counts = WorkerPool(), set(), []
    admission = AdmissionController(10**6, pool)

    async def serve_request(index):
        if dispatch_future := admission.schedule_request():
            await dispatch_future
        record_input_size(input_bytes)
        running.add(index)
        running_counts.append(len(running))
        await pool.run_job(lambda _: time.sleep(0.002), deadline=create_test_deadline())
        running.remove(index)

    async def serve_requests():
        await asyncio.gather(*map(serve_request, range(80)))

    asyncio.run(serve_requests())
    assert max(running_counts) < 30


def test_overload_from_new_connections_is_shed(gateway):
    body = json.dumps(
        build_virtualhome_request(
            scene=build_intractable_request(12)["scene"], goals=build_intractable_request(12)["goals"][1:]
        )
    )
    head = f"POST /v1/subgoals HTTP/1.1\r\nCache-Control: no-store\r\nContent-Length: {len(body)}\r\n\r\n"

    async def get_status(delay):
        await asyncio.sleep(delay)
        reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(gateway).port)
        with closing(writer):
            writer.write((head + body).encode())
            return (await reader.readline()).split()[1]

    async def send_burst():
        return await asyncio.gather(*(get_status(number / 1000) for number in range(800)))

    assert set(asyncio.run(send_burst())) == {b"200", b"503"}


def test_expect_header_receives_100_continue(gateway):
    body = json.dumps(ACTIONS_REQUEST).encode()
    with closing(socket.create_connection(("127.0.0.1", httpx.URL(gateway).port), 30)) as connection:
        connection.sendall(
            b"POST /v1/actions HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)
        )
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert connection.recv(100).startswith(b"HTTP/1.1 200")


def test_oversized_headers_return_431(gateway):
    head = b"GET /healthz HTTP/1.1\r\nConnection: close\r\nCookie: ".ljust(MAX_HEADER_BYTES + 1, b"a")
    assert send_raw_http(gateway, head).startswith(b"HTTP/1.1 431")
    assert send_raw_http(gateway, head[:-5] + b"\r\n\r\n").startswith(b"HTTP/1.1 200")


def test_error_requiring_operator_has_no_retry_after():
    for path in ("/v1/transitions", "/v1/chat/completions"):
        response = build_error_response(
            path, create_missing_download_error("the operator library is missing")
        )
        assert (response.status_code, response.headers.get("retry-after")) == (503, None)
        assert b'"reason":"missing_download"' in response.body


def test_unhandled_exception_returns_500_with_request_id_and_no_details(monkeypatch, caplog):
    monkeypatch.setattr(typed_routes, "parse_body", lambda *_: 1 / 0)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    monkeypatch.setattr(gc, "set_threshold", lambda *thresholds: None)
    with TestClient(create_app(Settings(offline=True))) as client:
        reply = client.post("/v1/actions", json=ACTIONS_REQUEST, headers={"X-Request-Id": "robot-7"})
    assert (reply.status_code, reply.json()["code"], reply.headers["x-request-id"]) == (
        500,
        "internal",
        "robot-7",
    )
    assert "division" in caplog.text
    assert "division" not in reply.text


def test_model_api_key_is_redacted_in_log(mock_server, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MODEL_KEY", "model-secret")
    mock_server.set_script(HttpReply(401, "wrong key: model-secret"))
    routes = {"virtualhome/actions": [{"model": "mock"}, "planner"]}
    settings = write_mock_config(tmp_path, mock_server, routes, {"api_key_env": "MODEL_KEY"})
    assert (
        call_service(
            settings, lambda service: service.find_actions(ActionsRequest.from_fields(ACTIONS_REQUEST))
        ).source
        == "planner"
    )
    assert "wrong key: [key]" in caplog.text


def test_aborted_upload_releases_slot(gateway):
    with closing(socket.create_connection(("127.0.0.1", httpx.URL(gateway).port))) as connection:
        connection.sendall(b"POST /v1/actions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
        assert any(get_metric(gateway, "groundplan_requests_in_flight") == 1 for _ in range(100))
    assert any(get_metric(gateway, "groundplan_requests_in_flight") == 0 for _ in range(100))


def test_spans_are_exported_and_continue_client_trace():
    spans, paths = [], set()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.add(self.path)
            batch = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(
                s for part in batch.resource_spans for scope in part.scope_spans for s in scope.spans
            )
            self.send_response(200)
            self.end_headers()

    with ExitStack() as stack:
        collector = stack.enter_context(HTTPServer(("127.0.0.1", 0), Collector))
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(collector.shutdown)
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        variables["FASTAPI_OTEL_AUTO_CONFIGURE"] = "true"
        url = stack.enter_context(serve_gateway("--offline", variables=variables))
        post_request(url, path="/v1/actions?key=ann-secret", traceparent=f"00-{'ab' * 16}-{'cd' * 8}-01")
    by_name = {span.name: span for span in spans}
    assert sorted(span.name for span in spans) == ["POST /v1/actions", "actions.planner", "actions.rules"]
    assert paths == {"/v1/traces"}
    assert "secret" not in str(spans)
    assert by_name["POST /v1/actions"].parent_span_id.hex() == "cd" * 8
    assert by_name["actions.planner"].parent_span_id == by_name["POST /v1/actions"].span_id
    assert {span.trace_id.hex() for span in spans} == {"ab" * 16}
