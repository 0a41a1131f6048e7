"""A world with no rules: its goal is text, and its state is the facts of the latest observation."""

from collections.abc import Sequence
from typing import Any

import msgspec

from groundplan.errors import attribute_errors_to_field
from groundplan.logic.atoms import Action, Fact, parse_fact
from groundplan.logic.observation import Observation
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.base import BaseWorld
from groundplan.worlds.protocol import EpisodeExample, EpisodeMigrator, MigratedEpisode, Outcome

Facts = tuple[Fact, ...]


class _EpisodeV1(msgspec.Struct):
    goal: str
    seen: Facts = ()


class CustomWorld(BaseWorld[Facts, str], EpisodeMigrator[Facts, str]):
    """Serves episodes with a model policy in any simulator."""

    name = "custom"
    state_type = Facts
    goal_type = str

    def parse_goal(self, goal: Any, deadline: Deadline) -> tuple[str, None]:
        """Return `goal` as text, and no state. A non-string goal becomes JSON text."""
        return goal.strip() if isinstance(goal, str) else msgspec.json.encode(goal).decode(), None

    def format_goal(self, goal: str) -> str:
        """Return `goal`."""
        return goal

    def update_state(
        self, previous: Facts | None, action: Action | None, observation: Observation, deadline: Deadline
    ) -> tuple[Facts, Outcome]:
        """Return the observed facts, sorted. Text and scene observations yield no facts."""
        texts = () if isinstance(observation.content, str | dict) else observation.content
        with attribute_errors_to_field("observation"):
            return tuple(sorted(set(map(parse_fact, texts)))), "unexplained"

    def is_goal_satisfied(self, state: Facts, goal: str, deadline: Deadline) -> bool:
        """Return False: only the caller knows when a goal in free text holds."""
        return False

    def get_facts(self, state: Facts, goal: str | None = None) -> Sequence[Fact]:
        """Return the facts of the latest observation."""
        return state

    def create_example(self) -> EpisodeExample:
        """Return an episode with one observed fact."""
        return EpisodeExample("open the door", lambda _: (["AT(robot, door)"], ["open door"]))

    def migrate_episode(self, data: bytes) -> MigratedEpisode[Facts, str]:
        """Return the goal and the facts in the version 1 JSON `data`."""
        stored = msgspec.json.decode(data, type=_EpisodeV1)
        return MigratedEpisode(stored.goal, stored.seen)
