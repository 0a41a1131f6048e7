"""HTTP connections to one endpoint. aiohttp is used directly, because httpx adds latency to every call."""

import os
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from yarl import URL

from groundplan.config.schema import RemoteModel
from groundplan.models.wire import MAX_RESPONSE_BYTES, RawResponse
from groundplan.runtime.loopback import is_loopback

_KEEPALIVE_TIMEOUT_S = 4  # uvicorn, and so vLLM, closes an idle connection after 5 s.


class EndpointConnectionPool:
    """Posts JSON to `path` under the URL of `remote`, with its API key and any configured proxy."""

    def __init__(self, remote: RemoteModel, path: str = "chat/completions") -> None:
        base, host = URL(str(remote.url)), remote.url.host or ""
        self._base_url = base
        self._url = self._resolve_url(path)
        self._proxy = None if is_loopback(host) or proxy_bypass(host) else getproxies().get(base.scheme)
        self._api_key = os.environ.get(remote.api_key_env or "", "").strip()
        self._headers = {"Content-Type": "application/json"}
        if self._api_key and not (base.user or base.password):
            self._headers["Authorization"] = f"Bearer {self._api_key}"
        self._tls = httpx.create_ssl_context() if base.scheme == "https" else None
        self._session: aiohttp.ClientSession | None = None  # Must be created inside the event loop.

    async def post(self, body: bytes) -> RawResponse:
        """Post the JSON `body` and return the response. Raise ConnectionError on a transport failure."""
        return await self._send_request(
            "POST", self._url, aiohttp.BytesPayload(body, content_type="application/json")
        )

    async def get(self, path: str) -> RawResponse:
        """Return the response to a GET of `path`, relative to the base URL.

        Raise ConnectionError on a transport failure.
        """
        return await self._send_request("GET", self._resolve_url(path), None)

    def _resolve_url(self, path: str) -> URL:
        return self._base_url.with_path(f"{self._base_url.path.rstrip('/')}/{path}", keep_query=True)

    async def _send_request(self, method: str, url: URL, payload: aiohttp.Payload | None) -> RawResponse:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEPALIVE_TIMEOUT_S, ssl=self._tls or True
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=5),
        )
        try:
            async with self._session.request(
                method, url, data=payload, headers=self._headers, proxy=self._proxy, allow_redirects=False
            ) as response:
                content = bytearray()
                while len(content) <= MAX_RESPONSE_BYTES and not response.content.at_eof():
                    content += await response.content.readany()
        except aiohttp.ClientError as error:  # Its repr can contain the request headers.
            raise ConnectionError(f"{type(error).__name__}: {error}") from None
        return RawResponse(response.status, response.headers, bytes(content))

    def redact_api_key(self, text: str) -> str:
        """Return `text` with the API key masked, since an endpoint may echo a key that it rejects."""
        return text.replace(self._api_key, "[key]") if self._api_key else text

    async def aclose(self) -> None:
        """Close the HTTP session, if one was opened."""
        if self._session:
            await self._session.close()
