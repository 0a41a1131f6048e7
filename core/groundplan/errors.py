"""The errors that a request can fail with, each with a stable `code` and an HTTP `status`."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from heapq import nlargest
from typing import Any, ClassVar

NON_RETRYABLE_REASONS = (
    "missing_download",
    "missing_extra",
    "missing_model",
    "evicting_redis",
    "redis_cluster",
    "quota_exceeded",
)
"""The `reason` values of a 429 or 503 response that a retry cannot resolve."""
_MAX_COMPARED_OPTIONS = 200
_UNKNOWN_NAME_PREFIX = "unknown "
_are_suggestions_enabled = ContextVar("are_suggestions_enabled", default=True)


class GroundplanError(Exception):
    """Base class of errors reported to the caller.

    `detail` is the message, and `extra` holds machine-readable fields.
    """

    code: ClassVar[str] = "internal"
    status: ClassVar[int] = 500

    def __init__(self, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.extra = extra

    @property
    def reason(self) -> str:
        """The specific `reason` in `extra` if there is one, and otherwise `code`."""
        return str(self.extra.get("reason", self.code))


class InvalidRequest(GroundplanError):
    """A field, file or option has an invalid value."""

    code = "invalid_request"
    status = 422


class TooLarge(GroundplanError):
    """The input exceeds a size limit."""

    code = "too_large"
    status = 413


class NoPlan(GroundplanError):
    """The goals are contradictory, or the search found no plan that achieves them."""

    code = "no_plan"
    status = 422


class NoTrajectory(GroundplanError):
    """No trajectory passed the replay. `extra` has the failing `stage`, `constraint` and `violation`."""

    code = "no_trajectory"
    status = 422


class Unsure(GroundplanError):
    """The instruction has no sufficiently confident interpretation."""

    code = "unsure"
    status = 422


class UnknownAction(GroundplanError):
    """No operator is known for the requested actions."""

    code = "unknown_action"
    status = 422


class Rejected(GroundplanError):
    """The world's rules reject the route's only answer. A valid answer may still exist."""

    code = "rejected"
    status = 422


class UnknownScene(GroundplanError):
    """No stored scene has the given `scene_id`."""

    code = "unknown_scene"
    status = 404


class UnknownEpisode(GroundplanError):
    """No stored episode has the given id."""

    code = "unknown_episode"
    status = 404


class Conflict(GroundplanError):
    """The request conflicts with the current state of its episode."""

    code = "conflict"
    status = 409


class QuotaExceeded(GroundplanError):
    """The request would exceed a storage quota."""

    code = "quota_exceeded"
    status = 429


class RateLimited(GroundplanError):
    """The caller exceeded its rate limit."""

    code = "rate_limited"
    status = 429


class ModelFailed(GroundplanError):
    """A model call failed or returned no usable answer."""

    code = "model_failed"
    status = 502


class TimedOut(GroundplanError):
    """The deadline expired before an answer was found."""

    code = "timed_out"
    status = 504


class Unavailable(GroundplanError):
    """A required service, download, extra or model is unavailable."""

    code = "unavailable"
    status = 503


class Overloaded(Unavailable):
    """The server has no capacity for the request. A later retry may succeed."""

    code = "overloaded"


def create_missing_download_error(cause: str) -> Unavailable:
    """Return an Unavailable error that states `cause` and tells the user to run `groundplan fetch`."""
    return Unavailable(f"{cause}: run `groundplan fetch`, then restart", reason="missing_download")


def create_field_error(field: str, cause: str) -> InvalidRequest:
    """Return an InvalidRequest error that attributes `cause` to `field`."""
    return InvalidRequest(f"{field}: {cause}", field=field)


@contextmanager
def attribute_errors_to_field(field: str) -> Iterator[None]:
    """Convert a ValueError raised in the block to an InvalidRequest error for `field`."""
    try:
        yield
    except ValueError as error:
        raise create_field_error(field, str(error)) from None


def quote_text(text: str, limit: int = 80) -> str:
    """Return the repr of `text`, truncated to `limit` characters, for an error message."""
    return repr(text if len(text) <= limit else text[:limit] + "...")


def format_unknown_name(category: str, name: str, known: Iterable[str]) -> str:
    """Return a message that `name` is an unknown `category`, with the closest match in `known` or else a list
    of the options.
    """
    message = f"{_UNKNOWN_NAME_PREFIX}{category} {quote_text(name)}"
    if not _are_suggestions_enabled.get():
        return message
    by_lower_case = {option.lower(): option for option in known}
    lower_name = name.lower()
    containing = (
        option
        for option in by_lower_case
        if lower_name in option and lower_name in re.split(r"[\W_]", option)
    )
    if closest := get_close_matches(
        lower_name[:80], _prefilter_options(lower_name[:80], by_lower_case), n=1
    ) or list(containing):
        return f"{message}; did you mean {by_lower_case[closest[0]]!r}?"
    if 0 < len(by_lower_case) <= 50:
        return f"{message}; choose from {', '.join(sorted(by_lower_case.values()))}"
    return message


def is_unknown_name_message(message: str) -> bool:
    """Return whether `message` reports an unknown name, as the result of `format_unknown_name` does."""
    return message.startswith(_UNKNOWN_NAME_PREFIX)


@contextmanager
def suppress_name_suggestions() -> Iterator[None]:
    """Make `format_unknown_name` skip its search for a suggestion, which takes milliseconds, in the block."""
    token = _are_suggestions_enabled.set(False)
    try:
        yield
    finally:
        _are_suggestions_enabled.reset(token)


def _prefilter_options(name: str, options: Collection[str]) -> Iterable[str]:
    """Return the `options` that share the most bigrams with `name`, since difflib is too slow for a long
    list.
    """
    if len(options) <= _MAX_COMPARED_OPTIONS:
        return options
    bigrams = {name[index : index + 2] for index in range(len(name) - 1)}

    def compute_similarity(option: str) -> float:
        return sum(map(option.__contains__, bigrams)) / (len(name) + len(option) + 1)

    return nlargest(_MAX_COMPARED_OPTIONS, options, key=compute_similarity)
