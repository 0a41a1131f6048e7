"""Logging: one line per request on stdout, and all other messages on stderr.

Request bodies, paths and queries are never logged, and secrets in other messages are redacted.
"""

import logging
import sys
from typing import Any

import msgspec
import structlog
from structlog.typing import FilteringBoundLogger, Processor

from groundplan.config.settings import Settings
from groundplan_gateway.middleware.request_context import CURRENT_REQUEST
from groundplan_gateway.redaction import SecretRedactor

_COMMON_PROCESSORS: list[Processor] = [
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
]


def configure_logging(settings: Settings) -> None:
    """Configure `logging` with the level and format in `settings`, so that library messages match the request
    log.
    """
    handler, redactor = logging.StreamHandler(), SecretRedactor(settings)

    def redact_fields(logger: Any, level: str, fields: Any) -> Any:
        return fields | {
            name: redactor.redact_secrets(str(fields[name]))
            for name in ("event", "exception")
            if name in fields
        }

    processors: list[Processor] = [
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        structlog.processors.format_exc_info,
        redact_fields,
        _create_renderer(settings),
    ]
    pre_processors: list[Processor] = [*_COMMON_PROCESSORS, structlog.stdlib.add_logger_name, _add_request_id]
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processors=processors, foreign_pre_chain=pre_processors)
    )
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("uvicorn.error").setLevel(level)  # It logs the listening address.
    logging.captureWarnings(True)


def create_request_logger(settings: Settings) -> FilteringBoundLogger:
    """Return the request logger for `settings`.

    It bypasses `logging`, which would cost as much as a cached response.
    """
    log: FilteringBoundLogger = structlog.wrap_logger(
        structlog.WriteLogger(sys.stdout),
        [*_COMMON_PROCESSORS, _create_renderer(settings)],
        structlog.make_filtering_bound_logger(settings.log_level),
    ).bind()
    return log


def _create_renderer(settings: Settings) -> Processor:
    if settings.log_format == "text":
        return structlog.dev.ConsoleRenderer(colors=False, pad_event_to=0, sort_keys=False)
    return lambda logger, level, fields: msgspec.json.encode(fields).decode()


def _add_request_id(logger: Any, level: str, fields: Any) -> Any:
    return (
        fields | {"request_id": request_context.request_id}
        if (request_context := CURRENT_REQUEST.get(None))
        else fields
    )
