"""Secrets stay out of logs and response headers, wherever a client puts them."""

import httpx
import pytest

from groundplan.config.settings import Settings
from groundplan.errors import InvalidRequest
from groundplan_benchmarks.harness.servers import run_gateway_process
from groundplan_gateway.redaction import SecretRedactor
from groundplan_gateway.storage.shared_redis import SharedRedis

CALLER_KEY, OTHER_KEY, MODEL_KEY, FOREIGN_KEY = "ab" * 16, "cd" * 16, "ef" * 16, "12" * 16


def test_secrets_are_not_logged_or_echoed(tmp_path, mock_server):
    variables = {
        "GROUNDPLAN_API_KEYS": f"{CALLER_KEY},{OTHER_KEY}",
        "GROUNDPLAN_MODEL_API_KEY": MODEL_KEY,
        "OTEL_EXPORTER_OTLP_ENDPOINT": mock_server.url,  # Tracing adds `trace_id` to the log.
        "OTEL_EXPORTER_OTLP_TIMEOUT": "1",
    }
    secrets, responses = [CALLER_KEY, OTHER_KEY, MODEL_KEY, FOREIGN_KEY], []
    with (
        (tmp_path / "log").open("ab") as log,
        run_gateway_process("--offline", variables=variables, log=log) as server,
        httpx.Client(base_url=server.url, timeout=30, trust_env=False) as client,
    ):
        for secret in secrets:
            client.headers["Authorization"] = f"Bearer {FOREIGN_KEY if secret == FOREIGN_KEY else CALLER_KEY}"
            for request_id in (secret, f"robot-7:{secret}:1"):
                headers = {"X-Request-Id": request_id, "traceparent": f"00-{secret}-{'34' * 8}-01"}
                for path in (f"/v1/episodes/{secret}", f"/v1/policies/?key={secret}", f"/{secret}"):
                    responses.append(client.get(path, headers=headers))
        response = client.get("/v1/policies/", headers={"X-Request-Id": "robot-7"})
    assert (response.headers["x-request-id"], response.headers["location"][-9:]) == ("robot-7", "/policies")
    output = (tmp_path / "log").read_text() + str([(each.headers.raw, each.text) for each in responses])
    assert '"request_id":"robot-7"' in output
    assert [secret for secret in secrets if secret in output] == []


def test_redactor_matches_url_passwords_and_short_keys_as_words():
    redactor = SecretRedactor(Settings(api_keys=["one"], redis_url="redis://:p%40ss-word@127.0.0.1/0"))
    assert redactor.redact_secrets("phone ONE p@ss-word p%40ss-word") == "phone [key] [key] [key]"


def test_malformed_redis_url_error_omits_password():
    with pytest.raises(InvalidRequest, match="percent-encoded") as raised:
        SharedRedis(Settings(redis_url="redis://:hunter2/x@127.0.0.1:6379"))
    assert "hunter2" not in str(raised.value)
