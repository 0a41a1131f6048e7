"""The transport interface between a client and a service."""

from collections.abc import Mapping
from typing import Any, Protocol

import msgspec

from groundplan.errors import TimedOut, create_field_error


class Transport(Protocol):
    """Sends requests to a remote or in-process service."""

    async def send_request(self, endpoint: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Send `fields` to `endpoint` and return the response fields.

        `endpoint` is an endpoint name such as `plan`, `episode/NAME` or `health`.
        """

    async def close(self) -> None:
        """Release the transport's resources."""


def encode_fields(fields: Mapping[str, Any]) -> dict[str, msgspec.Raw]:
    """Return each of `fields` as JSON text, so that an in-process service parses the same input as
    a server.
    """
    raw_fields = {}
    for name, value in fields.items():
        try:
            raw_fields[name] = msgspec.Raw(msgspec.json.encode(value, enc_hook=_convert_to_builtin))
        except (TypeError, ValueError, RecursionError) as error:
            raise create_field_error(name, f"is not JSON-serializable: {error}") from None
    return raw_fields


def _convert_to_builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):  # Simulators return NumPy scalars and arrays.
        return value.tolist()
    raise TypeError(f"unsupported type {type(value).__name__}")


def create_timeout_error(timeout: float | None) -> TimedOut:
    """Return the error for a call that exceeded the client's `timeout`."""
    return TimedOut(f"no response within the client's timeout={timeout} s", reason="client_timeout")
