"""A crash-safe, append-only journal."""

from pathlib import Path
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")


class Journal(Generic[T]):
    """Append-only key-value store at `path`, one JSON line per entry, with values of `value_type`.

    An incomplete last line is discarded on opening.
    """

    def __init__(self, path: Path, value_type: type[T]) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            *lines, partial_line = file.read().split(b"\n")
            file.truncate(file.tell() - len(partial_line))
        pairs = map(msgspec.json.decode, lines)
        self.entries: dict[str, T] = {key: msgspec.convert(value, value_type) for key, value in pairs}

    def add(self, key: str, value: T) -> T:
        """Append `value` under `key`, and return `value`."""
        with self._path.open("ab") as file:
            file.write(msgspec.json.encode([key, value]) + b"\n")
        self.entries[key] = value
        return value
