"""Persists trajectories in one SQLite file, which several processes may share. All methods block.

The file stores facts instead of embeddings, so it stays valid when the encoder changes.
"""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from groundplan.errors import Unavailable
from groundplan.logic.atoms import Fact
from groundplan.storage.database_files import create_private_file

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"gpMB")
_LOCK_TIMEOUT_S = 10
_SCHEMA = (
    "CREATE TABLE trajectories (id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, world TEXT NOT NULL,"
    " digest TEXT NOT NULL, content BLOB NOT NULL, UNIQUE (tenant, world, digest))",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_FROM_PARTITION = "FROM trajectories WHERE tenant = :tenant AND world = :world"


class PartitionKey(NamedTuple):
    """The tenant and world that a trajectory belongs to. Retrieval never crosses partitions."""

    tenant: str
    world: str


class Trajectory(msgspec.Struct):
    """A goal and its (facts, action) steps. The field names are part of the stored format."""

    goal_text: str
    steps: Sequence[tuple[Sequence[Fact], str]]


class TrajectoryStore:
    """The database at `path`, with at most `capacity` trajectories per partition.

    Methods raise `Unavailable` if the file is unusable.
    """

    def __init__(self, path: Path, capacity: int) -> None:
        self._path = path
        self._capacity = capacity
        self._is_integrity_checked = False

    def check_writable(self) -> None:
        """Attempt a write and roll it back. A read would also succeed on read-only storage."""
        with self._open_connection() as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.rollback()

    def add_trajectory(self, partition: PartitionKey, trajectory: Trajectory) -> None:
        """Insert `trajectory` into `partition`, replacing a duplicate and evicting the oldest over
        capacity.
        """
        content = zlib.compress(msgspec.json.encode(trajectory))
        row = partition._asdict() | {
            "digest": _compute_digest(content),
            "content": content,
            "kept": self._capacity,
        }
        with self._open_connection() as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(
                "REPLACE INTO trajectories VALUES (NULL, :tenant, :world, :digest, :content)", row
            )
            database.execute(
                f"DELETE {_FROM_PARTITION} AND id NOT IN "
                f"(SELECT id {_FROM_PARTITION} ORDER BY id DESC LIMIT :kept)",
                row,
            )
            database.commit()

    def list_digests(self, partition: PartitionKey) -> list[str]:
        """Return the digests of the trajectories in `partition`, newest first."""
        with self._open_connection() as database:
            rows = database.execute(
                f"SELECT digest {_FROM_PARTITION} ORDER BY id DESC", partition._asdict()
            ).fetchall()
        return [digest for (digest,) in rows[: self._capacity]]

    def read_trajectory(self, partition: PartitionKey, digest: str) -> Trajectory | None:
        """Return the trajectory `digest` of `partition`, or None if it was evicted.

        Raises `ValueError` if its content does not match `digest`.
        """
        with self._open_connection() as database:
            parameters = partition._asdict() | {"digest": digest}
            row = database.execute(
                f"SELECT content {_FROM_PARTITION} AND digest = :digest", parameters
            ).fetchone()
        if row and (not isinstance(row[0], bytes) or _compute_digest(row[0]) != digest):
            raise ValueError(f"skipping damaged trajectory {digest[:12]} in {self._path}: checksum mismatch")
        return msgspec.json.decode(zlib.decompress(row[0]), type=Trajectory) if row else None

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        """Connect for each operation, so that the file can be restored or moved while the service runs."""
        try:
            create_private_file(self._path)
            with closing(sqlite3.connect(self._path, _LOCK_TIMEOUT_S, isolation_level=None)) as database:
                self._initialize_and_validate(database)
                yield database
        except (OSError, sqlite3.OperationalError) as error:
            raise Unavailable(f"cannot use {self._path}: {error}") from None
        except sqlite3.DatabaseError as error:
            self._is_integrity_checked = False
            raise self._create_unavailable_error(f"is damaged ({error})", "restore it") from None

    def _initialize_and_validate(self, database: sqlite3.Connection) -> None:
        if _read_schema_metadata(database) == (0, 0, 0):
            database.execute("BEGIN IMMEDIATE")
            if _read_schema_metadata(database) == (0, 0, 0):  # Another process may have created the schema.
                for statement in _SCHEMA:
                    database.execute(statement)
            database.commit()
        application_id, version, _ = _read_schema_metadata(database)
        if application_id != _APPLICATION_ID:
            raise self._create_unavailable_error(
                "is not a trajectory database", "change episodes.memory.folder"
            )
        if version != FORMAT_VERSION:
            raise self._create_unavailable_error(
                f"has format {version}, and this release reads {FORMAT_VERSION}", "upgrade groundplan"
            )
        if not self._is_integrity_checked and database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("PRAGMA quick_check failed")
        self._is_integrity_checked = True

    def _create_unavailable_error(self, problem: str, remedy: str) -> Unavailable:
        return Unavailable(f"{self._path} {problem}. The file was not modified: {remedy}, or move the file")


def _read_schema_metadata(database: sqlite3.Connection) -> tuple[int, ...]:
    sources = "pragma_application_id, pragma_user_version, (SELECT count(*) FROM sqlite_master)"
    return tuple(database.execute(f"SELECT * FROM {sources}").fetchone())


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
