"""SQLite episode store: in memory, or in a file shared by the servers of one machine."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from groundplan.config.episodes import RetentionConfig
from groundplan.errors import Unavailable
from groundplan.storage.database_files import open_shared_database
from groundplan.storage.episode_store import EpisodeKey, EpisodeUpdate, StoredEpisode, WriteOutcome

EPISODE_FILE_NAME = "episodes.sqlite"
_LOCK_TIMEOUT_S = 1.0
_WARNING_INTERVAL_S = 60
_CLEANUP_BATCH_SIZE = 100
_SCHEMA = """
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS episodes (id TEXT PRIMARY KEY, tenant, revision, size, ended, expires, head);
    CREATE TABLE IF NOT EXISTS steps (id TEXT, number INTEGER, content, PRIMARY KEY (id, number));
    CREATE TABLE IF NOT EXISTS usage (tenant TEXT PRIMARY KEY, count, size);
    CREATE INDEX IF NOT EXISTS by_expiry ON episodes (expires);
    CREATE INDEX IF NOT EXISTS by_end ON episodes (tenant, expires) WHERE ended;
    CREATE TRIGGER IF NOT EXISTS forget AFTER DELETE ON episodes BEGIN
        DELETE FROM steps WHERE id = old.id;
        UPDATE usage SET count = count - 1, size = size - old.size WHERE tenant = old.tenant;
    END;
"""
_FROM_UNEXPIRED = "FROM episodes WHERE tenant = ? AND id = ? AND expires > ?"
# The casts give damaged values the expected types.
_REVISION = "CAST(ifnull(revision, 0) AS INTEGER)"
_SELECT_STATE = f"SELECT {_REVISION}, CAST(ifnull(head, '') AS BLOB) {_FROM_UNEXPIRED}"
_SELECT_SIZE = f"SELECT {_REVISION}, CAST(ifnull(size, 0) AS INTEGER) {_FROM_UNEXPIRED}"
_SELECT_USAGE = "SELECT total(count), total(size) FROM usage WHERE tenant = ?"
_SELECT_STEPS = """
    SELECT CAST(ifnull(content, '') AS BLOB) FROM steps
    WHERE id = ?1 AND number >= ?2 AND number < ?2 + ?3 ORDER BY number
"""
_UPSERT_EPISODE = """
    INSERT INTO episodes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
    ON CONFLICT (id) DO UPDATE SET revision = ?3, size = ?4, ended = ?5, expires = ?6, head = ?7
"""
_UPSERT_USAGE = """
    INSERT INTO usage VALUES (?1, ?2, ?3)
    ON CONFLICT (tenant) DO UPDATE SET count = count + ?2, size = size + ?3
"""
_EVICT_ENDED_EPISODE = """
    DELETE FROM episodes
    WHERE id = (SELECT id FROM episodes WHERE tenant = ? AND ended ORDER BY expires LIMIT 1)
"""
_DELETE_EXPIRED = "DELETE FROM episodes WHERE id IN (SELECT id FROM episodes WHERE expires <= ? LIMIT ?)"
_log = logging.getLogger(__name__)


class SqliteEpisodeStore:
    """An `EpisodeStore` in `file`, or in memory.

    A committed write survives a kill of the process. Only checkpoints call fsync, so calls can run on the
    event loop; a power failure can lose the latest writes, but leaves the file consistent. `file` is opened
    at the first call, and again at each call until that succeeds.
    """

    def __init__(self, retention: RetentionConfig, file: Path | None = None) -> None:
        self.location = "the server's data directory" if file else "this process's memory (lost at exit)"
        self._retention, self._file = retention, file
        self._connection: sqlite3.Connection | None = None
        self._next_warning_time = 0.0

    def check_writable(self) -> None:
        """Open the database and commit a write that changes nothing. Raises `Unavailable` with the cause."""
        with self._open_transaction("IMMEDIATE") as connection:
            connection.execute("PRAGMA user_version = 0")

    def close(self) -> None:
        """Close the database. Episodes in memory are discarded."""
        if self._connection:
            self._connection.close()
        self._connection = None

    async def read_episode(self, key: EpisodeKey, start: int, count: int) -> StoredEpisode | None:
        """Return the episode `key` with up to `count` steps from index `start`, or None if absent
        or expired.
        """
        with self._open_transaction("DEFERRED") as connection:
            for revision, state in connection.execute(_SELECT_STATE, (*key, time.time())).fetchall():
                return StoredEpisode(
                    revision,
                    state,
                    [step for (step,) in connection.execute(_SELECT_STEPS, (key.id, start, count))],
                )
        return None

    async def write_episode(self, key: EpisodeKey, update: EpisodeUpdate) -> WriteOutcome:
        """Apply `update` if its revision is current, evicting the tenant's ended episodes to stay within
        quota.
        """
        with self._open_transaction("IMMEDIATE") as connection:
            now = time.time()
            revision, size = connection.execute(_SELECT_SIZE, (*key, now)).fetchone() or (0, 0)
            if revision != update.revision:
                return "stale"
            added_count, added_bytes = int(not revision), update.size - size
            while not update.is_ended and not self._is_within_quota(
                connection, key.tenant, added_count, added_bytes
            ):
                if not connection.execute(_EVICT_ENDED_EPISODE, [key.tenant]).rowcount:
                    return "full"
            expires = now + self._retention.ttl_s
            connection.execute(
                _UPSERT_EPISODE,
                (key.id, key.tenant, revision + 1, update.size, update.is_ended, expires, update.state),
            )
            connection.execute(_UPSERT_USAGE, (key.tenant, added_count, added_bytes))
            if update.step:
                connection.execute("REPLACE INTO steps VALUES (?, ?, ?)", (key.id, *update.step))
        return "written"

    async def delete_episode(self, key: EpisodeKey) -> bool:
        """Delete the episode `key`, and return whether it existed."""
        with self._open_transaction("IMMEDIATE") as connection:
            return connection.execute(f"DELETE {_FROM_UNEXPIRED}", (*key, time.time())).rowcount > 0

    async def delete_expired_episodes(self) -> int:
        """Delete one batch of expired episodes, and return their count."""
        with self._open_transaction("IMMEDIATE") as connection:
            return connection.execute(_DELETE_EXPIRED, (time.time(), _CLEANUP_BATCH_SIZE)).rowcount

    def _is_within_quota(
        self, connection: sqlite3.Connection, tenant: str, added_count: int, added_bytes: int
    ) -> bool:
        count, size = connection.execute(_SELECT_USAGE, [tenant]).fetchone()
        return bool(
            count + added_count <= self._retention.per_key and size + added_bytes <= self._retention.key_bytes
        )

    @contextmanager
    def _open_transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        try:
            self._connection = self._connection or self._connect()
            with self._connection:
                self._connection.execute(f"BEGIN {mode}")
                yield self._connection
        except (OSError, sqlite3.Error) as error:
            raise self._report_failure(error) from None

    def _connect(self) -> sqlite3.Connection:
        if self._file:
            return open_shared_database(self._file, _SCHEMA, _LOCK_TIMEOUT_S)
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        connection.executescript(_SCHEMA)
        return connection

    def _report_failure(self, error: OSError | sqlite3.Error) -> Unavailable:
        """Log `error` at most once a minute, and return the error for the caller, which omits the path."""
        cause = getattr(error, "strerror", None) or str(error)
        if type(error) is sqlite3.DatabaseError:
            cause += f"; stop the server, and restore or move {EPISODE_FILE_NAME}"
        elif not self._connection:
            cause += "; set GROUNDPLAN_DATA_DIR to a writable directory with free space"
        if (now := time.monotonic()) >= self._next_warning_time:
            self._next_warning_time = now + _WARNING_INTERVAL_S
            _log.warning("Episodes are unavailable in %s: %s", self._file, cause)
        return Unavailable(f"the episode store in {self.location} failed: {cause}", reason="store_down")
