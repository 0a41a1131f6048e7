"""What the caller reports during an episode, and the difference between two states."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from groundplan.logic.atoms import Fact

ObservationContent = str | Sequence[str] | dict[str, Any]
"""The simulator's text, a list of facts, or a scene in the simulator's native format."""


class Observation(NamedTuple):
    """What the caller reports at one step of an episode."""

    content: ObservationContent
    valid_actions: Sequence[str]
    """The applicable actions, as the caller spells them."""
    last_action: str | None = None
    failed: bool = False
    """Whether the caller reports that `last_action` failed.

    An action can also fail without being reported.
    """
    was_failing: bool = False
    """Whether the action before `last_action` failed. The episode loop sets it."""


class StateDiff(NamedTuple):
    """The facts added and removed between two states."""

    added: Sequence[Fact]
    removed: Sequence[Fact]

    @classmethod
    def from_facts(cls, before: Iterable[Fact], after: Iterable[Fact]) -> Self:
        """Return the sorted difference between the facts `before` and the facts `after`."""
        old, new = set(before), set(after)
        return cls(sorted(new - old), sorted(old - new))
