"""Reads and parses request bodies, and enforces the limits on size, nesting depth and value count."""

import asyncio
import json
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from fastapi import HTTPException, Request

from groundplan.errors import TooLarge, create_field_error
from groundplan.io.incremental import decode_json
from groundplan.runtime.offloading import record_input_size, run_offloaded

T = TypeVar("T")

MAX_BODY_BYTES = 16 * 2**20
MAX_NESTING_DEPTH = 64
MAX_VALUE_COUNT = 500_000
_MAX_FIELD_COUNT = 100
_RELATIVE_DECODE_SPEED = 10  # Decoding JSON is at least this much faster than parsing its content.
_UPLOAD_TIMEOUT_S = 60
_TOO_DEEP_MESSAGE = f"it is nested too deeply; the limit is {MAX_NESTING_DEPTH} levels"
_SCENE_PREFIX_BYTES = 200
_CONTAINER_TYPES = frozenset({dict, list})
_NULL = msgspec.Raw(b"null")
_PAIR_DECODER = json.JSONDecoder(object_pairs_hook=list)
_FIELD_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])


async def read_body(request: Request, reserve_bytes: Callable[[int], None], max_bytes: int) -> bytes:
    """Return the body of `request` without a UTF-8 byte-order mark.

    `reserve_bytes` is called with the size of each chunk before it is buffered, and may raise to reject it.

    Raises:
        TooLarge: The body exceeds `max_bytes`.
        HTTPException: 408 if the upload times out.
    """
    _check_body_size(int(request.headers.get("content-length", 0)), max_bytes)
    chunks, size = [], 0
    try:
        async with asyncio.timeout(_UPLOAD_TIMEOUT_S):
            async for chunk in request.stream():
                _check_body_size(size := size + len(chunk), max_bytes)
                reserve_bytes(len(chunk))
                chunks.append(chunk)
    except TimeoutError:
        raise HTTPException(
            408, f"the body did not arrive within {_UPLOAD_TIMEOUT_S} s", {"Connection": "close"}
        ) from None
    return b"".join(chunks).removeprefix(BOM_UTF8)


async def parse_body(body: bytes, parse_fields: Callable[[dict[str, Any]], T]) -> T:
    """Return `parse_fields` of `parse_body_fields(body)`. Both run in a thread if `body` is large."""
    fields = await run_offloaded(parse_body_fields, body, byte_count=len(body) // _RELATIVE_DECODE_SPEED)
    record_input_size(len(body) - len(fields.get("scene", b"")))  # The scene's parser records its size.
    return await run_offloaded(parse_fields, fields)


def parse_body_fields(body: bytes) -> dict[str, Any]:
    """Parse `body` as a JSON object and return its fields.

    `scene` is returned as raw JSON, because its world decodes it directly, which is much faster. So is
    `plans`, whose entries are decoded separately.

    Raises:
        InvalidRequest: `body` is not a JSON object, repeats a field or is nested too deeply.
        TooLarge: `body` has too many fields or values.
    """
    try:
        raw_values = _FIELD_DECODER.decode(body)
        if len(raw_values) > _MAX_FIELD_COUNT:
            raise TooLarge(f"body: the limit is {_MAX_FIELD_COUNT} fields", field="body")
        may_have_duplicates = _can_contain_duplicate_field(body, raw_values)
        scene = raw_values.pop("scene", _NULL)
        plans = raw_values.pop("plans", _NULL)
        _check_value_count(*raw_values.values())
        if may_have_duplicates:
            _reject_duplicate_fields(body.replace(plans, b"0", plans != _NULL), memoryview(scene))
        fields = {name: decode_json(text) for name, text in raw_values.items()}
    except (msgspec.DecodeError, ValueError) as error:
        raise create_field_error("body", f"must be a JSON object in UTF-8: {error}") from None
    except RecursionError:
        raise create_field_error("body", _TOO_DEEP_MESSAGE) from None
    _check_nesting_depth(fields)
    return fields | {name: raw for name, raw in (("scene", scene), ("plans", plans)) if raw != _NULL}


def _check_body_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise TooLarge(f"body: the limit is {max_bytes // 2**20} MiB", field="body")


def _check_value_count(*raw_values: bytes | msgspec.Raw) -> None:
    """Raise TooLarge if `raw_values` hold too many values.

    Counts before decoding, since 16 MiB of `[]` takes seconds to decode.
    """
    if (
        sum(map(len, raw_values)) > MAX_VALUE_COUNT
        and sum(map(b"".join(raw_values).count, b",[{")) > MAX_VALUE_COUNT
    ):
        raise TooLarge(f"body: the limit is {MAX_VALUE_COUNT} values outside `scene`", field="body")


def _can_contain_duplicate_field(body: bytes, raw_values: dict[str, msgspec.Raw]) -> bool:
    """Return whether `body` has enough bytes beyond `raw_values` to hold one more `"name":0,`."""
    name_lengths = list(map(len, raw_values))
    accounted_bytes = (
        sum(name_lengths) + len('"":,') * len(name_lengths) + sum(map(len, raw_values.values())) + 1
    )
    return len(body) - accounted_bytes >= min(name_lengths, default=0) + len('"":0,')


def _reject_duplicate_fields(body: bytes, scene: memoryview) -> None:
    """Raise InvalidRequest if `body` repeats a top-level field; a decoder would keep only the last.

    A large `scene` is removed first, so that it is not parsed twice.
    """
    start = body.find(scene[:_SCENE_PREFIX_BYTES])
    can_remove_scene = (
        len(scene) > _SCENE_PREFIX_BYTES and scene[0] == ord("{") and body.startswith(scene, start)
    )
    remaining_body = body[:start] + b"{}" + body[start + len(scene) :] if can_remove_scene else body
    _check_value_count(remaining_body)
    names = [name for name, _ in _PAIR_DECODER.decode(remaining_body.decode())]
    if len(set(names)) < len(names):
        raise create_field_error(
            Counter(names).most_common(1)[0][0][:200], "duplicate field; merge its values"
        )


def _check_nesting_depth(fields: dict[str, Any]) -> None:
    level: list[Any] = [fields]
    for _ in range(MAX_NESTING_DEPTH):
        members = [container.values() if type(container) is dict else container for container in level]
        if not (
            level := [value for values in members for value in values if type(value) in _CONTAINER_TYPES]
        ):
            return
    raise create_field_error("body", _TOO_DEEP_MESSAGE)
