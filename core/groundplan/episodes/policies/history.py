"""State that a policy persists between steps, and helpers for prompt history."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Self

import msgspec

from groundplan.episodes.policies.model_client import PolicyModelClient
from groundplan.episodes.policy import PolicyInput


class PolicyState(msgspec.Struct, frozen=True, tag=True):
    """Base class of persisted policy state. Subclass tags and field names are part of the stored format."""

    @classmethod
    def from_input(cls, policy_input: PolicyInput) -> Self:
        """Decode the state in `policy_input`.

        Returns the default state at the first step, or if a config change replaced the policy's `kind`.
        """
        try:
            return msgspec.convert(policy_input.policy_state, cls)
        except msgspec.ValidationError:
            return cls()

    def to_json(self) -> Any:
        """Return this state as JSON-compatible built-in values."""
        return msgspec.to_builtins(self)


def truncate_history(entries: Sequence[str], max_chars: int) -> tuple[str, ...]:
    """Return the longest suffix of `entries` that fits in `max_chars`, counting one newline per entry."""
    entry_count = sum(
        total <= max_chars for total in accumulate(len(entry) + 1 for entry in reversed(entries))
    )
    return tuple(entries[len(entries) - entry_count :])


def join_lines(entries: Sequence[str]) -> str:
    """Return `entries` as one string, with a newline after each."""
    return "".join(f"{entry}\n" for entry in entries)


class CompletedSteps(PolicyState, frozen=True, tag="StepsDone"):
    """The numbered list of executed actions, excluding those that failed."""

    steps: tuple[str, ...] = ()
    count: int = 0

    def append_last_action(
        self, policy_input: PolicyInput, model_client: PolicyModelClient
    ) -> "CompletedSteps":
        """Return a copy with the last action of `policy_input` appended, unless it failed, in the
        notation of `model_client` and limited to its `history_chars`.
        """
        if policy_input.observation.last_action is None or policy_input.observation.failed:
            return self
        step = model_client.create_notation(policy_input).format_last_step(self.count + 1)
        return CompletedSteps(
            truncate_history([*self.steps, step], model_client.settings.history_chars), self.count + 1
        )

    @property
    def prompt_fields(self) -> dict[str, str]:
        """The template fields `history` and `number`."""
        return {"history": join_lines(self.steps), "number": str(self.count + 1)}
