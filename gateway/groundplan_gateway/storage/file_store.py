"""Key-value store in a SQLite file, which the workers of one server share without Redis."""

import sqlite3
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from groundplan.storage.database_files import open_shared_database
from groundplan_gateway.storage.stores import add_checksum, remove_checksum

_MAX_BYTES = 64 * 2**20
_BUSY_TIMEOUT_S = 0.05
# Rows are inserted in order of expiry. `total` is the cumulative size in bytes of all rows ever inserted.
_SCHEMA = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS entries (total INTEGER PRIMARY KEY, key TEXT UNIQUE, expires REAL, value BLOB);
"""
_PUT = "REPLACE INTO entries VALUES ((SELECT ifnull(max(total), 0) FROM entries) + ?, ?, ?, ?)"
_TRIM = "DELETE FROM entries WHERE total < (SELECT max(total) FROM entries) - ?"
_GET = "SELECT value FROM entries WHERE key = ? AND expires > ?"
_ENTRY_OVERHEAD_BYTES = 200


class FileStore:
    """`Store` in the database `file`. Entries expire after `ttl_s` seconds, and the oldest are evicted above
    64 MiB.

    Writes are not synced to disk, so calls are fast enough to run on the event loop.
    """

    def __init__(self, file: Path, ttl_s: int) -> None:
        self._file, self._ttl_s = file, ttl_s

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        """Opened at first use, so that a worker can start on a full disk."""
        return open_shared_database(self._file, _SCHEMA, _BUSY_TIMEOUT_S)

    def peek(self, key: str) -> bytes | None:
        """Return the value of `key`, or None if it is absent or expired or SQLite fails."""
        with suppress(OSError, sqlite3.Error):
            for (value,) in self._connection.execute(_GET, (key, time.time())).fetchall():
                return remove_checksum(key, value)
        return None

    async def get(self, key: str) -> bytes | None:
        """Return the value of `key`, or None if it is absent or expired or SQLite fails."""
        return self.peek(key)

    async def set(self, key: str, value: bytes) -> bool:
        """Store `value` under `key`, and return whether the write succeeded."""
        with suppress(OSError, sqlite3.Error):
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                row = (
                    len(value) + _ENTRY_OVERHEAD_BYTES,
                    key,
                    time.time() + self._ttl_s,
                    add_checksum(key, value),
                )
                self._connection.execute(_PUT, row)
                self._connection.execute(_TRIM, [_MAX_BYTES])
            return True
        return False
