"""Per-request state that the middleware, the handler and the logs share."""

import random
import re
from contextvars import ContextVar
from dataclasses import dataclass, field

from groundplan.runtime.trace import Entry
from groundplan_gateway import metrics
from groundplan_gateway.redaction import MIN_SUBSTRING_LENGTH, SecretRedactor
from groundplan_gateway.tracing import RequestSpan

Headers = list[tuple[bytes, bytes]]

_REQUEST_ID_PATTERN = re.compile(rb"[\w.:=/+@-]{1,128}")
_CREDENTIAL_HEADERS = frozenset({b"authorization", b"proxy-authorization", b"x-api-key", b"api-key"})


@dataclass(slots=True)
class RequestContext:
    """The id, buffered body size, span and stage timings of one request."""

    request_id: str
    key_index: int | None = None
    """Index of the client's API key in the configured list."""
    body_bytes: int = 0
    span: RequestSpan | None = None
    stage_seconds: dict[str, float] = field(default_factory=dict)
    """Total duration of each stage, summed over its repetitions."""

    def format_server_timing(self, total_s: float) -> bytes:
        """Return the Server-Timing header value for the stages and the total duration `total_s`."""
        timings = (*self.stage_seconds.items(), ("total", total_s))
        return ", ".join([f"{name};dur={1000 * seconds:.1f}" for name, seconds in timings]).encode()


CURRENT_REQUEST: ContextVar[RequestContext] = ContextVar("request_context")


def get_or_create_request_id(headers: Headers, redactor: SecretRedactor) -> str:
    """Return the X-Request-Id in `headers` if it is safe for a header and a log, or else a random id.

    An id is unsafe if it has other characters than an id needs, or if `contains_credential` is true for it.
    """
    for name, value in headers:
        if (
            name == b"x-request-id"
            and _REQUEST_ID_PATTERN.fullmatch(value)
            and not contains_credential(value, headers, redactor)
        ):
            return value.decode()
    return random.randbytes(16).hex()


def contains_credential(value: bytes, headers: Headers, redactor: SecretRedactor) -> bool:
    """Return whether `value` contains a secret known to `redactor`, or a credential in the request `headers`.

    A credential that this server rejects may be valid elsewhere.
    """
    credentials = (text.rpartition(b" ")[2] for name, text in headers if name in _CREDENTIAL_HEADERS)
    return redactor.contains_secret(value.decode("latin-1")) or any(
        credential in value if len(credential) >= MIN_SUBSTRING_LENGTH else credential == value
        for credential in credentials
    )


def observe_stage(entry: Entry) -> None:
    """Record the trace `entry` in the metrics and in the current request's timings and span.

    A computation that several requests share is attributed to the one that started it.
    """
    metrics.record_stage(entry)
    if request_context := CURRENT_REQUEST.get(None):
        name = f"{entry.module}.{entry.stage}"
        request_context.stage_seconds[name] = request_context.stage_seconds.get(name, 0) + entry.seconds
        if request_context.span:
            request_context.span.add_stage(name, entry)
