"""503 responses under overload. To keep them cheap, they bypass routing and are logged only in aggregate."""

import logging
import time
from functools import cache

from groundplan_gateway import metrics, problems
from groundplan_gateway.middleware.admission import create_overloaded_error

_STATUS_LINE = b"HTTP/1.1 503 Service Unavailable\r\n"
_LOG_INTERVAL_S = 1.0
_log = logging.getLogger(__name__)


class LoadShedder:
    """Builds 503 responses, and logs their count at most once a second."""

    def __init__(self) -> None:
        self._unlogged_count, self._next_log_time = 0, 0.0

    def reject_request(self, target: bytes, request_id: str, *, should_close: bool) -> bytes:
        """Count a shed request for the URL `target` with `request_id`, and return the bytes of its HTTP
        response.

        `should_close` adds `Connection: close`.
        """
        metrics.record_request("shed", 503, 0)
        self._unlogged_count += 1
        if (now := time.monotonic()) >= self._next_log_time:
            _log.warning("Overloaded; requests rejected since the previous warning: %d", self._unlogged_count)
            self._unlogged_count, self._next_log_time = 0, now + _LOG_INTERVAL_S
        response_tail = _render_response_tail(target.startswith(b"/v1/chat/"), should_close)
        return b"%bx-request-id: %b\r\n%b" % (_STATUS_LINE, request_id.encode(), response_tail)


@cache
def _render_response_tail(is_chat: bool, should_close: bool) -> bytes:
    """Return the constant headers and the body of a 503 response."""
    response = problems.build_error_response("/v1/chat/" if is_chat else "/", create_overloaded_error())
    headers = [*response.raw_headers, (b"server-timing", b"total;dur=0.0")]
    headers += [(b"connection", b"close")] * should_close
    return b"".join(b"%b: %b\r\n" % header for header in headers) + b"\r\n" + response.body
