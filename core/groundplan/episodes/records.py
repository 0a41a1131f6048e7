"""Stored form of an episode: one `EpisodeState`, replaced at each step, and one `StepRecord` per step."""

import zlib
from collections.abc import AsyncIterable, Sequence
from typing import Any, TypeVar

import msgspec

from groundplan.episodes.api import EpisodeStatus
from groundplan.errors import Conflict
from groundplan.logic.atoms import Fact

T = TypeVar("T")

_FORMAT_VERSION = b"\x01"


class EpisodeState(
    msgspec.Struct,
    frozen=True,
    rename={"policy_state": "notes", "step_count": "steps", "is_memory_write_pending": "is_owed_to_memory"},
):
    """The part of a stored episode that each step replaces: goal, policy, belief and step count."""

    world: str
    policy: str
    goal_text: str
    belief: msgspec.Raw
    policy_state: Any = None
    last_action: str | None = None
    step_count: int = 0
    step_bytes: int = 0
    is_done: bool = False
    status: EpisodeStatus = "running"
    is_memory_write_pending: bool = False
    belief_version: int = 1
    """The format of `belief`. Episodes stored without this field have version 1."""


class StepRecord(msgspec.Struct, frozen=True, rename={"response": "answer"}):
    """One executed step: its response, its observation and the resulting state diff."""

    digest: str
    """Hash of the request; distinguishes a retry from a different request with the same step number."""
    response: dict[str, Any]
    observation: str
    failed: bool
    added: Sequence[Fact]
    removed: Sequence[Fact]


def encode_record(record: EpisodeState | StepRecord) -> bytes:
    """Return `record` as a format-version byte followed by zlib-compressed JSON."""
    return _FORMAT_VERSION + zlib.compress(msgspec.json.encode(record), 1)


def decode_record(content: bytes, record_type: type[T]) -> T:
    """Decode the output of `encode_record` as `record_type`.

    Raises `Conflict` if `content` is damaged or has an unknown format.
    """
    if content and not content.startswith(_FORMAT_VERSION):
        raise create_format_error()
    try:
        return decode_json(zlib.decompress(content[1:]), record_type)
    except (zlib.error, msgspec.DecodeError, UnicodeDecodeError):
        raise create_damaged_error("a record is truncated or fails its checksum") from None


def decode_json(json: bytes | msgspec.Raw, record_type: type[T]) -> T:
    """Decode `json` as `record_type`. Raises `Conflict` if it does not match the schema."""
    try:
        return msgspec.json.decode(json, type=record_type)
    except msgspec.ValidationError:
        raise create_format_error() from None


async def collect_successful_steps(
    records: AsyncIterable[StepRecord], start: int
) -> list[tuple[list[Fact], str]]:
    """Return (facts before the action, action) for each step of `records`, from index `start`, that did not
    fail.
    """
    facts: set[Fact] = set()
    steps: dict[int, tuple[list[Fact], str]] = {}
    async for record in records:
        facts.difference_update(record.removed)
        facts.update(record.added)
        step_index = record.response["step"]
        if record.failed:
            steps.pop(step_index - 1, None)
        if step_index >= start and not record.response["done"]:
            steps[step_index] = sorted(facts), record.response["action"]
    return list(steps.values())


def create_damaged_error(cause: str) -> Conflict:
    """Return the error for a stored episode that is damaged as described by `cause`."""
    return Conflict(f"the stored episode is damaged: {cause}; create a new episode", reason="damaged")


def create_format_error() -> Conflict:
    """Return the error for a stored episode that this version cannot read."""
    return Conflict("the stored episode has an unsupported format; create a new episode", reason="format")
