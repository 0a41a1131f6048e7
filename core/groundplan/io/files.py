"""Decodes the files that users supply, and parses JSON and JSON Lines."""

import json
import re
import sys
from collections.abc import Iterable
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from groundplan.errors import InvalidRequest, quote_text

STDIN = Path("-")
_WHITESPACE_VARIANTS = {"\r\n": "\n", "\r": "\n", "\xa0": " ", "\u2007": " ", "\u202f": " "}
_WHITESPACE = re.compile(r"\s*")


def describe_path(path: Path) -> str:
    """Return `path` as error messages show it: `-` is "standard input"."""
    return "standard input" if path == STDIN else str(path)


def decode_text(data: bytes, source: str) -> str:
    """Return the UTF-8 or UTF-16 text in `data`, with LF line ends and no byte-order mark.

    Every user-supplied file is decoded here. Raise InvalidRequest, naming `source`, if a byte is invalid.
    """
    try:
        return TextIOWrapper(BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise InvalidRequest(f"{source}, line {line}: this is not UTF-8; save it as UTF-8") from None


def read_text(path: Path) -> str:
    """Return the decoded text of `path`, or of standard input for `-`.

    Raise InvalidRequest if it cannot be read or decoded.
    """
    try:
        data = sys.stdin.buffer.read() if path == STDIN else path.read_bytes()
    except OSError as error:
        raise InvalidRequest(f"cannot read {describe_path(path)}: {error.strerror}") from None
    return decode_text(data, describe_path(path))


def normalize_whitespace(text: str) -> str:
    """Return `text` with LF line ends, and with plain spaces for the no-break spaces that copying from a web
    page introduces.
    """
    for variant, replacement in _WHITESPACE_VARIANTS.items():
        if variant[0] in text:  # A search for one character is many times faster.
            text = text.replace(variant, replacement)
    return text


def prepare_output_path(target: Path, sources: Iterable[Path]) -> None:
    """Create the parent directory of `target`. Call this before long-running work.

    Raises:
        InvalidRequest: `target` is a directory, or the same file as one of `sources`.
    """
    if target.is_dir():
        raise InvalidRequest(f"{target} is a directory; expected a file path")
    if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
        raise InvalidRequest(f"{target} is also the input; write to another file")
    target.parent.mkdir(parents=True, exist_ok=True)


def is_json(text: str) -> bool:
    """Return whether `text` starts like a JSON object or array. It may still be invalid."""
    return text.lstrip().startswith(("{", "["))


def parse_json_documents(text: str) -> list[Any]:
    """Return the values in the JSON or JSON Lines `text`, with keys in lower case.

    Raise ValueError if it is invalid or empty.
    """
    documents, position = [], 0
    try:
        while (whitespace := _WHITESPACE.match(text, position)) and whitespace.end() < len(text):
            document, position = _DECODER.raw_decode(text, whitespace.end())
            documents.append(document)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not documents:
        raise ValueError("it is empty")
    return documents


def parse_json_document(text: str) -> Any:
    """Return the single JSON value in `text`, with keys in lower case.

    Raise ValueError unless there is exactly one.
    """
    document, *others = parse_json_documents(text)
    if others:
        raise ValueError(f"it holds {len(others) + 1} JSON values, where one is expected")
    return document


def _normalize_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        earlier = fields.setdefault(key.strip().lower(), value)
        if earlier is not value and earlier != value:  # NaN differs from itself.
            raise ValueError(f"the key {quote_text(key)} is given twice, with different values")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_normalize_keys)
