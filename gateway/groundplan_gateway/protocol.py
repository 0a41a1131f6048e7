"""uvicorn's HTTP protocol, extended with a header size limit, stall timeouts and two optimizations.

Middleware cannot do this: it runs only after the headers are complete, and cannot close a connection.

A request that admission control rejects gets its 503 as soon as its headers are parsed, and no task is
created for it. A response's headers and body are sent in one write, which halves the system calls.
"""

import asyncio
from typing import Any, Literal, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from groundplan_gateway.middleware.admission import AdmissionController
from groundplan_gateway.middleware.load_shedding import LoadShedder
from groundplan_gateway.middleware.request_context import get_or_create_request_id

MAX_HEADER_BYTES = 64 * 2**10
_STALL_TIMEOUT_S = 45.0
_CHECK_INTERVAL_S = 5.0  # One periodic timer per connection is cheaper than several timers per request.
_HEADERS_TOO_LARGE_RESPONSE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
)


class LoadSheddingProtocol(HttpToolsProtocol):
    """HTTP/1.1 protocol that sheds POST requests under overload, rejects oversized headers and closes stalled
    connections.

    A client has `_STALL_TIMEOUT_S` to complete its headers, to complete a body that was already answered,
    and to read more of a response. `read_body` limits the time for other bodies.
    """

    _load_shedder = LoadShedder()
    _is_shed = _should_close = _is_oversized = False
    _read_phase: Literal["idle", "headers", "body"] = "headers"
    _pending_header_bytes = 0  # size of the incomplete headers or trailers
    _are_headers_split = False
    _unsent_bytes = 0  # at the previous check
    _write_stall_s = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Count the connection, start its timer, and wrap `transport` to write headers and body together."""
        self._admission: AdmissionController = self.app_state["request_handler"].admission
        self._admission.connection_count += 1
        self._remaining_read_s = _STALL_TIMEOUT_S
        self._check_timer = self.loop.call_later(_CHECK_INTERVAL_S, self._check_timeouts)
        super().connection_made(cast(asyncio.Transport, _CoalescingTransport(transport, self.loop)))

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop the connection's timer. `exc` is the cause, or None after a regular close."""
        self._check_timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Parse `data`, in parts that end where incomplete headers would reach `MAX_HEADER_BYTES`."""
        if self._read_phase == "idle":  # The parser skips empty lines without a callback.
            self._read_phase = "headers"
            self._remaining_read_s = _STALL_TIMEOUT_S
        offset = 0
        while offset < len(data) and not (self._is_oversized or self.transport.is_closing()):
            part = data[offset : offset + MAX_HEADER_BYTES - self._pending_header_bytes]
            offset += len(part)
            self._pending_header_bytes += len(part)
            super().data_received(part)
            self._are_headers_split = self._read_phase == "headers"
            if self._pending_header_bytes == MAX_HEADER_BYTES:
                self._reject_oversized_headers()

    def on_message_begin(self) -> None:
        """Start the header timeout of a pipelined request."""
        if self._read_phase == "idle":
            self._read_phase, self._remaining_read_s = "headers", _STALL_TIMEOUT_S
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        """Start the request, or respond with 503 if it is a POST and no slot can be reserved."""
        # `_pending_header_bytes` omits the start of a pipelined request.
        if self._is_oversized or (self._are_headers_split and self._count_header_bytes() > MAX_HEADER_BYTES):
            self._reject_oversized_headers()
            return
        self._pending_header_bytes, self._are_headers_split = 0, False
        self._read_phase, self._remaining_read_s = "body", _STALL_TIMEOUT_S
        # Responses must follow request order.
        is_next = not self.cycle or self.cycle.response_complete
        may_shed = is_next and not self.flow.write_paused and self.parser.get_method() == b"POST"
        self._is_shed = may_shed and not self._admission.try_reserve_slot()
        if not self._is_shed:
            super().on_headers_complete()
            return
        is_keep_alive = self.parser.should_keep_alive() and self.parser.get_http_version() == "1.1"
        self._should_close = self.expect_100_continue or not is_keep_alive
        request_id = get_or_create_request_id(self.headers, self.app_state["redactor"])
        self.transport.write(
            self._load_shedder.reject_request(self.url, request_id, should_close=self._should_close)
        )
        if self.expect_100_continue:  # No body will follow.
            self.transport.close()

    def on_body(self, body: bytes) -> None:
        """Pass `body` to the application, or discard it if the request was rejected."""
        self._pending_header_bytes = 0
        if not (self._is_shed or self._is_oversized):
            super().on_body(body)

    def on_message_complete(self) -> None:
        """Finish reading the request.

        If it was shed, close the connection or prepare for the next request.
        """
        if self._is_oversized:
            return
        self._pending_header_bytes = 0
        self._read_phase, self._remaining_read_s = "idle", self.timeout_keep_alive
        if not self._is_shed:
            super().on_message_complete()
        elif self._should_close:  # Closing earlier would make a client that is still sending miss the 503.
            self.transport.close()
        else:
            self.on_response_complete()

    def on_response_complete(self) -> None:
        """Start the next pipelined request, or send the 431 that had to follow this response."""
        super().on_response_complete()
        if self._is_oversized:
            self._send_oversized_response()

    def _count_header_bytes(self) -> int:
        """Return the size of the parsed request line and headers, with one space after each colon."""
        request_line_bytes = len(self.parser.get_method()) + len(self.url) + len("  HTTP/1.1\r\n")
        field_bytes = sum(len(name) + len(value) + len(": \r\n") for name, value in self.headers)
        return request_line_bytes + field_bytes + len("\r\n")

    def _is_response_pending(self) -> bool:
        return bool(self.cycle) and not self.cycle.response_complete

    def _reject_oversized_headers(self) -> None:
        if self._is_oversized:
            return
        self._is_oversized = True
        if self._read_phase == "body":  # Trailers: the application is waiting for the end of the body.
            self.transport.write(_HEADERS_TOO_LARGE_RESPONSE)
            self.transport.close()
        else:
            self._send_oversized_response()

    def _send_oversized_response(self) -> None:
        """Send the 431 unless an earlier response is pending.

        Input is then discarded until the client closes or times out, since a close with unread input would
        reset the connection before the client has read the response.
        """
        if not (self._is_response_pending() or self.transport.is_closing()):
            self.transport.write(_HEADERS_TOO_LARGE_RESPONSE)
            self.transport.write_eof()

    def _check_timeouts(self) -> None:
        """Close the connection if the client has stalled. The time to compute a response does not count."""
        self._check_timer = self.loop.call_later(_CHECK_INTERVAL_S, self._check_timeouts)
        previous_bytes, self._unsent_bytes = self._unsent_bytes, self.transport.get_write_buffer_size()
        if self._unsent_bytes:
            is_stalled = self._unsent_bytes == previous_bytes
            self._write_stall_s = self._write_stall_s + _CHECK_INTERVAL_S if is_stalled else 0
            if self._write_stall_s >= _STALL_TIMEOUT_S:
                self.transport.abort()  # `close` would wait until the buffer is sent.
        elif not self._is_response_pending():
            self._remaining_read_s -= _CHECK_INTERVAL_S
            if self._remaining_read_s < 0:
                self.transport.close()


class _CoalescingTransport:
    """Buffers response headers until the next write, or until the next event loop iteration."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._buffered_headers = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._buffered_headers and data.endswith(b"\r\n\r\n"):
            self._buffered_headers = data
            self._loop.call_soon(self._flush)
        else:
            headers, self._buffered_headers = self._buffered_headers, b""
            self._transport.write(headers + data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def write_eof(self) -> None:
        self._flush()
        self._transport.write_eof()

    def _flush(self) -> None:
        if self._buffered_headers and not self.is_closing():
            self.write(b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
