"""The policy interface: maps a `PolicyInput` to a `Decision`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from groundplan.episodes.belief import Belief
from groundplan.logic.observation import Observation
from groundplan.runtime.context import Context
from groundplan.vision.frames import Frame


class PolicyInput(NamedTuple):
    """Everything that a policy receives at one step."""

    world: str
    tenant: str
    """Derived from the API key. Data from one tenant's episodes must never reach another tenant."""
    step: int
    observation: Observation
    belief: Belief
    """Already updated with `observation`."""
    policy_state: Any = None
    """The previous decision's `policy_state` after a JSON round trip, or None at the first step."""
    feasibility: Mapping[str, float] = {}
    """The caller's success probability for each action, from 0 to 1."""
    frames: Sequence[Frame] = ()


class Decision(NamedTuple):
    """A policy's selected action, and the state to persist until the next step."""

    action: str
    """One of the valid actions."""
    source: str
    """`planner`, or `model`."""
    policy_state: Any = None
    reason: str | None = None
    belief: Belief | None = None
    """If set, replaces the belief of the `PolicyInput`."""


class Policy(Protocol):
    """Selects actions. Holds no episode state, because the next step may reach another replica."""

    async def select_action(self, policy_input: PolicyInput, context: Context) -> Decision:
        """Return the decision for `policy_input`, within the deadline of `context`."""


class ActionRetriever(Protocol):
    """Retrieves actions from successful episodes by state similarity. Any model policy can use one."""

    async def retrieve_actions(self, policy_input: PolicyInput, context: Context) -> Sequence[str]:
        """Return the actions that followed the stored state nearest to `policy_input`, if it is
        within range.
        """
