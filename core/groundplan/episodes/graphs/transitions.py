"""The state-transition graph of an episode, used for loop detection."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec

from groundplan.io.disk_cache import compute_digest
from groundplan.logic.atoms import Fact

_MAX_TRANSITIONS = 128
# Cutting and waiting take several steps with no observable state change.
_MAX_SELF_LOOPS = 3


class Transition(NamedTuple):
    """One edge: an action and the state hashes before and after it."""

    before: str
    action: str
    after: str
    failed: bool


class Loop(NamedTuple):
    """A cycle through the current state, and how often the episode has returned to that state."""

    actions: Sequence[str]
    """The actions of the most recent cycle."""
    return_count: int


class TransitionGraph(msgspec.Struct, frozen=True):
    """The current state's hash and the most recent transitions, in execution order."""

    state: str = ""
    path: tuple[Transition, ...] = ()

    def add_transition(self, state_content: Sequence[Fact] | str, action: str | None, failed: bool) -> Self:
        """Return a copy in which `action` led to the state given by `state_content` (facts or observation
        text).
        """
        state = compute_digest(state_content)[:12]
        new_transitions = (Transition(self.state, action, state, failed),) if action and self.state else ()
        return type(self)(state, (*self.path, *new_transitions)[-_MAX_TRANSITIONS:])

    @property
    def loop(self) -> Loop | None:
        """The cycle that the last step closed, or None. A few self-loops do not count."""
        departures = [index for index, step in enumerate(self.path) if step.before == self.state]
        if not departures:
            return None
        cycle = self.path[departures[-1] :]
        if len(cycle) == 1 and len(departures) <= _MAX_SELF_LOOPS:
            return None
        return Loop([step.action for step in cycle], len(departures))

    @property
    def tried_actions(self) -> set[str]:
        """The actions previously executed in the current state."""
        return {step.action for step in self.path if step.before == self.state}
