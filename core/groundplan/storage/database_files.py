"""SQLite files that are private to the user."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

_FILE_MODE, _DIRECTORY_MODE = 0o600, 0o700
_SETUP_TIMEOUT_S = 5


def create_private_file(file: Path) -> None:
    """Create `file` and its directory, accessible only to the user, unless they exist.

    SQLite gives its journal files the same permissions.
    """
    file.parent.mkdir(_DIRECTORY_MODE, parents=True, exist_ok=True)
    # An existing file is never opened: closing it would release this process's SQLite locks.
    with suppress(FileExistsError):
        file.touch(_FILE_MODE, exist_ok=False)


def open_shared_database(file: Path, schema: str, busy_timeout_s: float) -> sqlite3.Connection:
    """Return an autocommit connection to `file` in WAL mode, after running the idempotent script `schema`.

    Several processes may open `file` at once. A statement waits `busy_timeout_s` for their locks.

    Raises:
        OSError: `file` cannot be created.
        sqlite3.Error: `file` is damaged, cannot be written, or has a `user_version` other than 0.
    """
    create_private_file(file)
    # SQLite does not wait for its lock while it changes the journal mode.
    with FileLock(f"{file}.lock", _SETUP_TIMEOUT_S, _FILE_MODE):
        connection = sqlite3.connect(file, busy_timeout_s, isolation_level=None, check_same_thread=False)
        try:
            if version := connection.execute("PRAGMA user_version").fetchone()[0]:
                raise sqlite3.DatabaseError(f"user_version={version} is the format of a later release")
            connection.executescript(f"PRAGMA journal_mode = WAL; {schema}")
        except sqlite3.Error:
            connection.close()
            raise
    return connection
