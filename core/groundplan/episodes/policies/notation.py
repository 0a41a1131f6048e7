"""Formats a step for a policy's prompt, in the simulator's wording, or in the world's terse notation."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import msgspec

from groundplan.episodes.policy import PolicyInput

_MAX_FIELD_CHARS = 20_000


class Notation:
    """Formats the parts of `policy_input` in the simulator's own wording."""

    def __init__(self, policy_input: PolicyInput) -> None:
        self._input = policy_input

    @cached_property
    def actions(self) -> dict[str, str]:
        """The valid actions, keyed by their names in this notation. The first of equivalent ones is kept."""
        actions: dict[str, str] = {}
        for action in self._input.observation.valid_actions:
            actions.setdefault(self.format_action(action), action)
        return actions

    @property
    def last_action(self) -> str | None:
        """The name of the previous step's action, or None at the first step."""
        action = self._input.observation.last_action
        return action and self.format_action(action)

    def format_action(self, action: str) -> str:
        """Return the name by which the model reads and selects `action`."""
        return action

    def format_goal(self) -> str:
        """Return the goal."""
        return self._input.belief.goal_text

    def format_observation(self) -> str:
        """Return the observation, with a limited length."""
        content = self._input.observation.content
        if not isinstance(content, dict):
            return _join_and_truncate([content] if isinstance(content, str) else content)
        if self._input.belief.facts:  # A scene object is much longer than its facts.
            return self.format_scene()
        return _join_and_truncate([msgspec.json.encode(content).decode()])

    def format_scene(self) -> str:
        """Return the believed facts, or the observation if there are none."""
        facts = self._input.belief.facts
        return _join_and_truncate(map(str, facts)) if facts else self.format_observation()

    def format_valid_actions(self) -> str:
        """Return the list of valid actions."""
        return _join_and_truncate(self._input.observation.valid_actions)

    def format_retrieved_actions(self, actions: Sequence[str]) -> str:
        """Return the list of `actions` from the memory bank."""
        return "\n".join(actions)

    def format_last_step(self, number: int) -> str:
        """Return the last action as entry `number` of a plan."""
        return f"Step {number}: {self.last_action}"

    def format_last_outcome(self, has_succeeded: bool) -> str:
        """Return the last action, and whether it `has_succeeded`."""
        return f"Action: {self.last_action}\nSuccess: {'yes' if has_succeeded else 'no'}"

    def format_failure(self) -> str:
        """Return a line that reports a failure of the last action, or an empty string if it succeeded."""
        return "The last action failed.\n" if self._input.observation.failed else ""

    def format_turn(self, thought: str | None, action: str) -> str:
        """Return the transcript entry for this step's observation, the model's `thought` and `action`."""
        thought_line = f"Thought: {thought}\n" if thought else ""
        observation = self.format_failure() + self.format_observation()
        return f"Observation: {observation}\n{thought_line}Action: {action}\n"


class TerseNotation(Notation):
    """Formats `policy_input` in its world's terse notation.

    Words outside the current scene have a prefix, such as `did:`, so that they are different tokens. A small
    model then need not learn where each section ends.
    """

    def format_action(self, action: str) -> str:
        """Return the terse name of `action` in the current state."""
        return self._input.belief.terse_scene.format_action(action)

    def format_goal(self) -> str:
        """Return the terse goal."""
        return self._input.belief.terse_scene.goal

    def format_observation(self) -> str:
        """Return the terms of the current scene."""
        return self.format_scene()

    def format_scene(self) -> str:
        """Return the terms of the current scene."""
        return _join_and_truncate(self._input.belief.terse_scene.terms)

    @property
    def unlisted_actions(self) -> list[str]:
        """The names of the valid actions, except those that are terms of the scene."""
        terms = set(self._input.belief.terse_scene.terms)
        return [name for name in self.actions if name not in terms]

    def format_valid_actions(self) -> str:
        """Return `unlisted_actions`."""
        return _join_and_truncate(self.unlisted_actions)

    def format_retrieved_actions(self, actions: Sequence[str]) -> str:
        """Return the names of `actions` in the current state, prefixed with `like:`."""
        return prefix_words("like:", " ".join(map(self.format_action, actions)))

    def format_last_step(self, number: int) -> str:
        """Return the last action, prefixed with `did:`. `number` is not shown."""
        return format_past_action(self.last_action or "")

    def format_last_outcome(self, has_succeeded: bool) -> str:
        """Return the last action, followed by `failed` unless it `has_succeeded`."""
        return format_past_action(self.last_action or "", has_failed=not has_succeeded)

    def format_failure(self) -> str:
        """Return `failed` if the last action failed, and otherwise an empty string."""
        return "failed " if self._input.observation.failed else ""

    def format_turn(self, thought: str | None, action: str) -> str:
        """Return the scene and `thought`, prefixed with `was:`, and then `action`."""
        past = prefix_words("was:", f"{self.format_scene()} {thought or ''}")
        return f"{self.format_failure()}{past} {format_past_action(self.format_action(action))}"


def prefix_words(prefix: str, text: str) -> str:
    """Return `text` on one line, with `prefix` before each word."""
    return " ".join(prefix + word for word in text.split())


def format_past_action(name: str, *, has_failed: bool = False) -> str:
    """Return the terse history entry of the action `name`, marked if it `has_failed`."""
    return prefix_words("did:", name) + " failed" * has_failed


def _join_and_truncate(lines: Iterable[str]) -> str:
    if len(text := "\n".join(lines).strip()) <= _MAX_FIELD_CHARS:
        return text
    complete_lines = text[:_MAX_FIELD_CHARS].rsplit("\n", 1)[0]
    return f"{complete_lines}\n(The rest is left out.)"
