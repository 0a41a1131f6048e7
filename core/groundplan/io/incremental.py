"""Decodes JSON and pickles objects in many short C calls, between which other threads can take the GIL."""

import pickle
from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

MAX_SINGLE_CALL_BYTES = 2**20
_MAX_SPLIT_DEPTH = 3  # Each level scans its text again.
_MEMBER_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw] | str | float | bool | None)


class _PythonBuffer(BytesIO):
    """Pickle calls these methods for each frame of 64 KiB. Only Python code lets other threads run."""

    def write(self, frame: Any, /) -> int:
        return super().write(frame)

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size)


def decode_json(content: bytes | memoryview | msgspec.Raw, depth: int = 0) -> Any:
    """Return `msgspec.json.decode(content)`. `depth` is the nesting level of `content` in a larger text."""
    if len(content) > MAX_SINGLE_CALL_BYTES and depth < _MAX_SPLIT_DEPTH:
        match _MEMBER_DECODER.decode(content):
            case dict(members):
                return {name: decode_json(member, depth + 1) for name, member in members.items()}
            case list(members):
                return [decode_json(member, depth + 1) for member in members]
            case str(text):
                return text
    return msgspec.json.decode(content)


def decode_entries(field: str, entries: Iterable[msgspec.Raw], decode: Callable[[msgspec.Raw], T]) -> list[T]:
    """Return `decode` of each of `entries`, the list in the top-level `field` of a document.

    A `msgspec.ValidationError` has the same path as if the document had been decoded whole.
    """
    values: list[T] = []
    try:
        values.extend(decode(entry) for entry in entries)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        path = f"{field}[{len(values)}]{path.removesuffix('`')}"
        raise msgspec.ValidationError(f"{cause} - at `$.{path}`") from None
    return values


def dump_pickle(value: object) -> bytes:
    """Return `pickle.dumps(value)`."""
    try:
        pickle.dump(value, buffer := _PythonBuffer(), pickle.HIGHEST_PROTOCOL)
    except RuntimeError:  # Another thread has added to a cache in `value`.
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return buffer.getvalue()


def load_pickle(content: bytes) -> Any:
    """Return `pickle.loads(content)`."""
    return pickle.load(_PythonBuffer(content))
