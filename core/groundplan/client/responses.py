"""Parses an HTTP response into its fields, or into the error that the service raised."""

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import msgspec

from groundplan import errors
from groundplan.errors import NON_RETRYABLE_REASONS, GroundplanError, Unavailable

_PROBLEM_FIELDS = ("type", "title", "status")
_ERROR_TYPES = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, GroundplanError)
}


def create_unreachable_error(url: httpx.URL, cause: str) -> Unavailable:
    """Return the error for a `url` with no groundplan service.

    The message omits credentials and the query.
    """
    address = url.copy_with(username=None, password=None, query=None)
    return Unavailable(f"cannot reach a groundplan service at {address}: {cause}", reason="unreachable")


def parse_response(response: httpx.Response) -> dict[str, Any]:
    """Return the JSON fields of a successful `response`, or raise the `GroundplanError` that it describes."""
    body = _parse_body(response)
    if response.is_success and (body or response.status_code == httpx.codes.NO_CONTENT):
        return body
    error = _parse_error(body, response.status_code)
    if error is None or error.code == "not_found":  # The base URL has a wrong path.
        cause = f"the response status is {response.status_code} {response.reason_phrase}"
        location = response.headers.get("location")
        error = create_unreachable_error(
            response.url, f"{cause}, pointing to {location}" if location else cause
        )
    if (delay_s := parse_retry_after(response)) is not None:
        error.extra["retry_after"] = delay_s
    raise error


def is_retryable(error: GroundplanError, status: int) -> bool:
    """Return whether a request that failed with `error` and the HTTP `status` may succeed on retry."""
    if status in (502, 504):  # Retry only a proxy's error; the service has used its own retries.
        return error.reason == "unreachable"
    return status in (429, 503) and error.reason not in NON_RETRYABLE_REASONS


def parse_retry_after(response: httpx.Response) -> float | None:
    """Return the `Retry-After` header of `response`, a number or a date, in seconds; None if it is absent."""
    header = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    return None


def _parse_body(response: httpx.Response) -> dict[str, Any]:
    try:
        return msgspec.json.decode(response.content, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError):
        return {}


def _parse_error(body: dict[str, Any], status: int) -> GroundplanError | None:
    match body:
        case {"code": str(code), "detail": str(detail), **rest}:
            extra = {name: value for name, value in rest.items() if name not in _PROBLEM_FIELDS}
        # OpenAI format
        case {"error": {"code": str(code), "message": str(detail), "param": field, **rest}}:
            optional_fields = {"field": field, "reason": rest.get("reason")}
            extra = {name: value for name, value in optional_fields.items() if value}
        case _:
            return None
    if error_type := _ERROR_TYPES.get(code):
        error = error_type(detail)
    else:  # The code is specific to the gateway, or newer than this client.
        error = GroundplanError(detail)
        vars(error).update(code=code, status=status)
    error.extra.update(extra)
    return error
