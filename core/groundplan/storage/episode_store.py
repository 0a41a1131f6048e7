"""Storage interface for episodes. Unlike a cache, a store reports its failures."""

from typing import Literal, NamedTuple, Protocol

WriteOutcome = Literal["written", "stale", "full"]
"""`stale`: the episode is missing or has another revision. `full`: the tenant's quota is exhausted."""


class EpisodeKey(NamedTuple):
    """Identifies an episode within a tenant."""

    tenant: str
    id: str


class StoredEpisode(NamedTuple):
    """An episode's revision, encoded state and requested encoded steps."""

    revision: int
    state: bytes
    steps: list[bytes]


class EpisodeUpdate(NamedTuple):
    """A compare-and-set update: the new encoded state, and optionally one (index, encoded record) step."""

    revision: int
    """The revision that was read, or 0 for a new episode."""
    state: bytes
    size: int
    """The total size of the episode in bytes."""
    step: tuple[int, bytes] | None = None
    is_ended: bool = False
    """If true, the write is exempt from the quota, and the episode may later be evicted for running ones."""


class EpisodeStore(Protocol):
    """Each call is atomic, and raises `Unavailable` if the store is unreachable."""

    location: str
    """Where the episodes are stored, for error messages."""

    async def read_episode(self, key: EpisodeKey, start: int, count: int) -> StoredEpisode | None:
        """Return the episode `key` with up to `count` steps from index `start`, or None if absent
        or expired. Damaged content is returned as it is, or as empty bytes.
        """

    async def write_episode(self, key: EpisodeKey, update: EpisodeUpdate) -> WriteOutcome:
        """Apply `update` to the episode `key` if its revision is current, and reset the episode's TTL."""

    async def delete_episode(self, key: EpisodeKey) -> bool:
        """Delete the episode `key`, and return whether it existed."""

    async def delete_expired_episodes(self) -> int:
        """Delete one batch of expired episodes, which are already invisible to reads, and return
        their count.
        """
