"""OpenTelemetry tracing: one span per request and a child span per stage.

Spans contain no bodies or API keys.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import propagate, trace
from starlette.datastructures import Headers

from groundplan.runtime.trace import Entry

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_EXCLUDED_FIELDS = {"module", "stage", "seconds", "detail", "votes"}


@contextmanager
def open_tracer() -> Iterator[trace.Tracer | None]:
    """Yield a tracer that exports over OTLP, or None unless the standard `OTEL_*` variables name a collector.

    The SDK is imported only if it is needed.
    """
    if not any(map(os.environ.get, _ENDPOINT_VARIABLES)) or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        yield None
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    os.environ.setdefault("OTEL_SERVICE_NAME", "groundplan")
    provider = TracerProvider(shutdown_on_exit=False)  # Not global, so that no library adds spans.
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    try:
        yield provider.get_tracer("groundplan")
    finally:
        provider.shutdown()


class RequestSpan:
    """The span of a request with `method`, tagged with `request_id`.

    It continues the `traceparent` in `headers`.
    """

    def __init__(
        self, tracer: trace.Tracer, method: str, headers: list[tuple[bytes, bytes]], request_id: str
    ) -> None:
        self._tracer, self._method = tracer, method
        attributes = {"http.request.method": self._method, "groundplan.request_id": request_id}
        parent_context = propagate.extract(Headers(raw=headers))
        self._span = tracer.start_span(self._method, parent_context, trace.SpanKind.SERVER, attributes)
        context = self._span.get_span_context()
        self.trace_id = trace.format_trace_id(context.trace_id) if self._span.is_recording() else None

    def add_stage(self, name: str, entry: Entry) -> None:
        """Add a child span `name` for the trace `entry` of a stage that has just ended."""
        fields = entry.model_dump(exclude=_EXCLUDED_FIELDS, exclude_defaults=True)
        attributes = {f"groundplan.{field}": value for field, value in fields.items()}
        parent, ended = trace.set_span_in_context(self._span), time.time_ns()
        started = ended - int(entry.seconds * 1e9)
        self._tracer.start_span(name, parent, attributes=attributes, start_time=started).end(ended)

    def end(self, route: str, status: int) -> None:
        """Record `route` and `status`, and end the span. A 5xx `status` marks it as an error."""
        self._span.update_name(f"{self._method} {route}")
        self._span.set_attributes({"http.route": route, "http.response.status_code": status})
        if status >= 500:
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()
