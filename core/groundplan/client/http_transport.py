"""HTTP transport, with retries for transient errors."""

import logging
import math
import os
import random
import ssl
import time
from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import Any
from urllib.parse import quote, urlencode

import anyio
import httpx
import msgspec

from groundplan.client.responses import (
    create_unreachable_error,
    is_retryable,
    parse_response,
    parse_retry_after,
)
from groundplan.client.transport import create_timeout_error, encode_fields
from groundplan.errors import GroundplanError, create_field_error
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.loopback import is_loopback

HttpxTransport = httpx.BaseTransport | httpx.AsyncBaseTransport

_CONNECT_TIMEOUT_S = 10.0
_INITIAL_BACKOFF_S = 0.25
_MAX_BACKOFF_S = 8.0
_CONNECTION_ERRORS = (httpx.NetworkError, httpx.ConnectTimeout, httpx.RemoteProtocolError)
_EPISODE_ROUTES = {
    "episode/begin": ("POST", "v1/episodes"),
    "episode/step": ("POST", "v1/episodes/{}/steps"),
    "episode/end": ("POST", "v1/episodes/{}/end"),
    "episode/history": ("GET", "v1/episodes/{}"),
    "episode/delete": ("DELETE", "v1/episodes/{}"),
}
_log = logging.getLogger(__name__)


class HttpTransport:
    """A `Transport` to the server at `url`. If `blocking` is true, calls never suspend."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float | None,
        retries: int,
        transport: HttpxTransport | None,
        *,
        blocking: bool,
    ) -> None:
        base = _parse_base_url(url)
        self._timeout, self._retries = timeout, retries
        options: dict[str, Any] = {
            "base_url": base,
            "headers": {"Content-Type": "application/json", **_build_auth_header(api_key)},
            "transport": transport,
            "trust_env": not is_loopback(base.host),  # A proxy cannot reach this machine's loopback.
            # Calls can be far apart.
            "limits": httpx.Limits(max_connections=100, keepalive_expiry=100),
        }
        self._create_http_client = partial(httpx.Client if blocking else httpx.AsyncClient, **options)
        self._clients_by_pid = {os.getpid(): self._create_http_client()}

    @property
    def _http_client(self) -> httpx.Client | httpx.AsyncClient:
        """The httpx client of this process.

        A fork that shared a connection could read its parent's response.
        """
        return self._clients_by_pid.get(os.getpid()) or self._clients_by_pid.setdefault(
            os.getpid(), self._create_http_client()
        )

    async def send_request(self, endpoint: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Send `fields` to the HTTP route of `endpoint`, and return the response fields."""
        if endpoint == "health":
            await self._request_with_retries("GET", "v1/models")  # Checks the API key; /readyz does not.
            return await self._request_with_retries("GET", "readyz")
        if endpoint == "policies":
            return await self._request_with_retries("GET", "v1/policies")
        if endpoint in _EPISODE_ROUTES:
            (method, path), parameters = _EPISODE_ROUTES[endpoint], dict(fields)
            path = path.format(quote(str(parameters.pop("id", "")), safe=""))
            if method == "GET":
                return await self._request_with_retries(method, f"{path}?{urlencode(parameters)}")
            return await self._request_with_retries(method, path, parameters)
        if endpoint != "answer":
            return await self._request_with_retries("POST", f"v1/{endpoint}", fields)
        chat = {"model": "groundplan", "messages": [{"role": "user", "content": fields["prompt"]}]}
        chat["leave_one_out"] = fields["leave_out"]
        match await self._request_with_retries("POST", "v1/chat/completions", chat):
            case {"choices": [{"message": {"content": output}}], "groundplan": dict(metadata)}:
                return metadata | {"output": output}
        raise create_unreachable_error(self._http_client.base_url, "the response has no `groundplan` field")

    async def close(self) -> None:
        """Close this process's connections."""
        if isinstance(self._http_client, httpx.Client):
            self._http_client.close()
        else:
            await self._http_client.aclose()

    async def _request_with_retries(
        self, method: str, path: str, fields: Mapping[str, Any] = {}
    ) -> dict[str, Any]:
        """Send a request with exponential backoff. Every endpoint is safe to retry.

        At worst, a retry leaves an extra episode with no steps, which expires.
        """
        body = msgspec.json.encode(encode_fields(fields)) if fields else None
        deadline = Deadline.from_timeout(self._timeout or math.inf)
        for attempt in count():
            delay_s = min(_INITIAL_BACKOFF_S * 2 ** min(attempt, 10), _MAX_BACKOFF_S) * random.uniform(0.5, 1)
            try:
                response = await self._send_http_request(method, path, body, deadline)
                return parse_response(response)
            except httpx.RequestError as request_error:
                error, is_transient = self._convert_request_error(request_error)
            except GroundplanError as service_error:
                error, is_transient = service_error, is_retryable(service_error, response.status_code)
                delay_s += parse_retry_after(response) or 0  # The jitter spreads out clients' retries.
            if not is_transient or attempt >= self._retries or delay_s >= deadline.remaining_s:
                break
            _log.info("%s; retrying in %.1f s", error, delay_s)
            await self._wait_before_retry(delay_s)
        raise error

    async def _send_http_request(
        self, method: str, path: str, body: bytes | None, deadline: Deadline
    ) -> httpx.Response:
        remaining_s = max(deadline.remaining_s, 1e-3)
        timeout = httpx.Timeout(
            None if math.isinf(remaining_s) else remaining_s, connect=min(remaining_s, _CONNECT_TIMEOUT_S)
        )
        if isinstance(self._http_client, httpx.Client):
            return self._http_client.request(method, path, content=body, timeout=timeout)
        return await self._http_client.request(method, path, content=body, timeout=timeout)

    async def _wait_before_retry(self, seconds: float) -> None:
        if isinstance(self._http_client, httpx.Client):
            time.sleep(seconds)  # noqa: ASYNC251
        else:
            await anyio.sleep(seconds)

    def _convert_request_error(self, request_error: httpx.RequestError) -> tuple[GroundplanError, bool]:
        """Return the `GroundplanError` for `request_error`, and whether it is transient."""
        is_connection_error = isinstance(request_error, _CONNECTION_ERRORS)
        if isinstance(request_error, httpx.TimeoutException) and not is_connection_error:
            return create_timeout_error(self._timeout), False
        error = create_unreachable_error(
            self._http_client.base_url, str(request_error) or type(request_error).__name__
        )
        return error, is_connection_error and not _is_tls_error(request_error)


def _is_tls_error(request_error: BaseException | None) -> bool:
    """Return whether the cause is a bad certificate or a non-TLS port, as opposed to a dropped connection."""
    while request_error and not isinstance(request_error, ssl.SSLError):
        request_error = request_error.__cause__ or request_error.__context__
    return type(request_error) in (ssl.SSLError, ssl.SSLCertVerificationError)


def _parse_base_url(text: str) -> httpx.URL:
    """Parse `text` as the server's base URL. A trailing `/v1`, as in OpenAI base URLs, is removed."""
    try:
        url = httpx.URL(text.strip().rstrip("/").removesuffix("/v1"))
    except httpx.InvalidURL as error:
        raise create_field_error("url", str(error)) from None
    if url.scheme not in ("http", "https") or not url.host:
        raise create_field_error("url", "expected an http or https URL, such as http://127.0.0.1:8000")
    return url


def _build_auth_header(api_key: str | None) -> dict[str, bytes]:
    if not (key := (api_key or "").strip()):
        return {}
    if not key.isprintable():  # httpx would also reject it, but would include the key in its error.
        raise create_field_error("api_key", "must not contain a line break or another control character")
    return {"Authorization": f"Bearer {key}".encode()}
