"""Authentication by bearer API key."""

import hashlib
import hmac
from collections.abc import Iterable
from functools import lru_cache

from fastapi import HTTPException, Request
from pydantic import SecretStr

from groundplan.runtime.loopback import is_loopback


class ApiKeyAuthenticator:
    """Authenticates requests against `keys`.

    With no keys, it rejects only cross-origin and DNS-rebinding requests.
    """

    def __init__(self, keys: Iterable[SecretStr]) -> None:
        self._digests = [_hash_key(key.get_secret_value().encode()) for key in keys]

    def get_key_index(self, tenant: bytes) -> int | None:
        """Return the index of `tenant`'s key in the configured list, or None if no keys are configured.

        Logs record the index because a weak key could be recovered from its digest.
        """
        return self._digests.index(tenant) if tenant else None

    def authenticate_request(self, request: Request) -> bytes:
        """Return the tenant of `request`: the SHA-256 digest of its key, or `b""` if no keys are configured.

        Raises:
            HTTPException: 401 for a missing or unknown key; 403 for a foreign Origin or Host without keys.
        """
        if not self._digests:
            _reject_cross_origin_request(request)
            return b""
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        request_digest = _hash_key(key.strip().encode("latin-1"))  # the bytes as they were sent
        if scheme.lower() == "bearer" and sum(
            hmac.compare_digest(request_digest, known_digest) for known_digest in self._digests
        ):
            return request_digest
        raise HTTPException(
            401, "send a valid key as `Authorization: Bearer KEY`", {"WWW-Authenticate": "Bearer"}
        )


def _reject_cross_origin_request(request: Request) -> None:
    """Raise 403 for a foreign Origin or Host.

    Without keys, any web page could otherwise spend model tokens.
    """
    origin, host = request.headers.get("origin"), request.headers.get("host", "")
    if origin and not (origin == f"http://{host}" and _is_loopback_host(host)):
        raise HTTPException(403, "a cross-origin request requires an API key; set GROUNDPLAN_API_KEYS")
    # A DNS-rebinding request has no Origin header, but carries the page's own Host.
    address, _ = request.scope.get("server") or ("", None)
    if host and _is_loopback_host(address) and not _is_loopback_host(host):
        raise HTTPException(403, "a non-loopback Host header requires an API key; set GROUNDPLAN_API_KEYS")


@lru_cache(maxsize=64)
def _is_loopback_host(host: str) -> bool:
    return is_loopback(host.lower()) or is_loopback(host.lower().rpartition(":")[0])


def _hash_key(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
