"""Client behaviour with overloaded, failing, newer and non-groundplan servers."""

import asyncio
import ssl
import time
from email.utils import formatdate

import anyio
import httpx
import pytest

from groundplan import AsyncClient, Client, GroundplanError, errors
from groundplan.runtime.loopback import find_free_port
from groundplan_benchmarks.harness.servers import serve_gateway

URL = "http://127.0.0.1:1"
PERMANENT_ERROR_FIELDS = {"reason": "missing_download"}
SUCCESS_BODY = {
    "plan": ["STANDUP()"],
    "side_effects": [],
    "verdict": {"status": "verified"},
    "source": "planner",
}


def make_problem_response(status, code, detail="no", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.Response(status, headers=headers, json={"code": code, "detail": detail, "status": status})


def make_scripted_client(*replies, client_type=Client, **options):
    """Return a client whose mock server sends `replies` and then succeeds, and the list of received
    requests.
    """
    requests, pending = [], list(replies)

    def handle_request(request):
        requests.append(request)
        reply = pending.pop(0) if pending else httpx.Response(200, json=SUCCESS_BODY)
        if isinstance(reply, Exception):
            raise reply
        return reply

    return client_type(**{"url": URL} | options, transport=httpx.MockTransport(handle_request)), requests


def make_certificate_error():
    error = httpx.ConnectError("certificate verify failed")
    error.__cause__ = ssl.SSLCertVerificationError()
    return error


@pytest.fixture
def sleep_durations(monkeypatch):
    async def record_sleep(seconds):
        durations.append(seconds)

    monkeypatch.setattr(time, "sleep", (durations := []).append)
    monkeypatch.setattr(anyio, "sleep", record_sleep)
    return durations


@pytest.mark.parametrize(
    "fault",
    [
        make_problem_response(429, "rate_limited"),
        make_problem_response(503, "overloaded"),
        httpx.Response(502, text="<h1>Bad Gateway</h1>"),
        httpx.ConnectError("refused"),
        httpx.RemoteProtocolError("disconnected"),
    ],
)
def test_transient_error_is_retried_up_to_limit(sleep_durations, fault):
    client, requests = make_scripted_client(fault, fault)
    assert client.actions({}, []).plan == SUCCESS_BODY["plan"]
    assert len({request.content for request in requests}) == 1
    assert 0 < sleep_durations[0] <= sleep_durations[1]
    client, requests = make_scripted_client(fault, fault, retries=1)
    with pytest.raises(GroundplanError):
        client.actions({}, [])
    assert len(requests) == 2


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (make_problem_response(422, "no_plan"), "no_plan"),
        (make_problem_response(401, "unauthorized"), "unauthorized"),
        (make_problem_response(404, "not_found"), "unreachable"),
        (make_problem_response(500, "internal"), "internal"),
        (make_problem_response(502, "model_failed"), "model_failed"),
        (make_problem_response(504, "timed_out"), "timed_out"),
        (
            httpx.Response(503, json={"code": "unavailable", "detail": "", **PERMANENT_ERROR_FIELDS}),
            "missing_download",
        ),
        (
            httpx.Response(
                503,
                json={
                    "error": {"code": "unavailable", "message": "", "param": None, **PERMANENT_ERROR_FIELDS}
                },
            ),
            "missing_download",
        ),
        (make_problem_response(409, "of_a_later_version"), "of_a_later_version"),
        (httpx.ReadTimeout("silence"), "client_timeout"),
        (make_certificate_error(), "unreachable"),
        (httpx.Response(200, text="<h1>Welcome</h1>"), "unreachable"),
        (httpx.Response(307, headers={"Location": f"{URL}/elsewhere"}), "unreachable"),
        (httpx.Response(200, json={"plan": 7, "trace": [7]}), "unreadable"),
    ],
)
def test_permanent_error_is_not_retried(fault, reason):
    client, requests = make_scripted_client(fault)
    with pytest.raises(GroundplanError) as caught:
        client.actions({}, [])
    assert (caught.value.reason, len(requests)) == (reason, 1)


def test_both_clients_honour_retry_after_seconds_and_date(sleep_durations):
    make_scripted_client(make_problem_response(429, "rate_limited", retry_after="30"))[0].actions({}, [])
    dated = make_problem_response(503, "overloaded", retry_after=formatdate(time.time() + 60, usegmt=True))
    asyncio.run(make_scripted_client(dated, client_type=AsyncClient)[0].actions({}, []))
    assert 30 <= sleep_durations[0] < 31 < sleep_durations[1] < 61


def test_retry_after_beyond_timeout_raises_immediately(sleep_durations):
    with pytest.raises(errors.RateLimited) as caught:
        make_scripted_client(make_problem_response(429, "rate_limited", retry_after="3600"))[0].actions(
            {}, []
        )
    assert (caught.value.extra["retry_after"], sleep_durations) == (3600, [])


def test_unknown_response_fields_and_stages_are_ignored():
    entry = {"module": "actions", "round": 0, "outcome": "ok", "seconds": 0, "colour": "red"}
    unknown_fields = {"verdict": {"status": "verified", "by": "x"}, "cost": 3}
    trace = [entry | {"stage": "telepathy"}, entry | {"stage": "model"}]
    answer = make_scripted_client(httpx.Response(200, json=SUCCESS_BODY | unknown_fields | {"trace": trace}))[
        0
    ].actions({}, [])
    assert [entry.stage for entry in answer.trace] == ["model"]


@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/"])
def test_base_url_path_prefix_is_preserved(tail):
    client, requests = make_scripted_client(url=f"{URL}/robots{tail}")
    client.actions({}, [])
    assert requests[0].url == f"{URL}/robots/v1/actions"


@pytest.mark.parametrize(
    "options",
    [
        {"url": "127.0.0.1:8000"},
        {"url": ""},
        {"timeout": 0},
        {"api_key": "se\ncret"},
        {"settings": {"port": 1}},
    ],
)
def test_invalid_client_option_raises_error_naming_it(options):
    with pytest.raises(errors.InvalidRequest, match=f"^{next(iter(options))}: ") as caught:
        Client(**{"url": URL} | options)
    assert "cret" not in str(caught.value)


def test_unreachable_error_reports_url_without_password():
    with pytest.raises(errors.Unavailable, match=f"service at http://127.0.0.1:{(port := find_free_port())}"):
        Client(f"http://robot:secret@127.0.0.1:{port}", retries=0).health()


def test_client_handles_api_keys_and_rate_limit_of_real_server(monkeypatch):
    variables = {"GROUNDPLAN_API_KEYS": "secret", "GROUNDPLAN_RATE_LIMIT": "2/second"}
    with serve_gateway(variables=variables) as url:
        monkeypatch.setenv("GROUNDPLAN_API_KEY", "secret\n")
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{find_free_port()}")
        with pytest.raises(GroundplanError) as caught:
            Client(url, api_key="wrong").health()
        assert (caught.value.code, caught.value.status) == ("unauthorized", 401)
        client = Client(url)
        assert all(client.transitions("grab").retrieved for _ in range(5))
