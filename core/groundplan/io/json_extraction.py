"""Extracts JSON values from model output."""

import json
import re
from collections.abc import Iterator
from typing import Any

_OPENING = re.compile(r"[\[{]")
_TRAILING_COMMA = re.compile(r",(?=\s*+[\]}])")
_MAX_PARSE_FAILURES = 50


def _merge_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, concatenating the lists of a duplicate key.

    A standard parser would drop the first.
    """
    merged: dict[str, Any] = {}
    for key, value in pairs:
        earlier = merged.get(key)
        merged[key] = earlier + value if isinstance(earlier, list) and isinstance(value, list) else value
    return merged


_DECODER = json.JSONDecoder(object_pairs_hook=_merge_duplicate_keys, strict=False)


def iter_json_values(text: str) -> Iterator[Any]:
    """Yield the JSON objects and arrays in `text`, last first, since a model's answer follows its
    reasoning.
    """
    yield from reversed(list(_scan_json_values(text)))
    # Models also emit trailing commas, and single quotes as in the benchmark's examples.
    if (repaired_text := _TRAILING_COMMA.sub("", text.replace("'", '"'))) != text:
        yield from reversed(list(_scan_json_values(repaired_text)))


def _scan_json_values(text: str) -> Iterator[Any]:
    position = failure_count = 0
    while failure_count < _MAX_PARSE_FAILURES and (opening := _OPENING.search(text, position)):
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            position, failure_count = opening.end(), failure_count + 1
        else:
            yield value
