"""`BaseWorld`: default implementations of the `World` protocol."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, Generic, cast

import msgspec

from groundplan.config.schema import Config
from groundplan.language.example_index import ExampleIndex
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.observation import Observation
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.resources import Resources
from groundplan.worlds.protocol import C, EpisodeExample, G, Outcome, PlanningTask, S, Transition
from groundplan.worlds.registry import API_VERSION


class BaseWorld(ABC, Generic[S, G]):
    """A `World` whose `state_type` and `goal_type` are types that msgspec can encode.

    The class itself is a valid entry point. A copy in a worker process has `config`, but no `resources`.
    """

    name: str
    state_type: type[S]
    goal_type: type[G]
    api_version = API_VERSION
    goal_fields: Collection[str] = ()

    def __init__(self, config: Config | None = None, resources: Resources | None = None) -> None:
        self.config = config or Config(version=1)
        self.resources = resources or Resources(None, None, ExampleIndex())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.config,)

    @abstractmethod
    def parse_goal(self, goal: Any, deadline: Deadline) -> tuple[G, S | None]:
        """Parse the JSON value `goal`, and return it with the initial state if `goal` includes one."""

    @abstractmethod
    def format_goal(self, goal: G) -> str:
        """Return `goal` as text, for prompts and summaries."""

    @abstractmethod
    def update_state(
        self, previous: S | None, action: Action | None, observation: Observation, deadline: Deadline
    ) -> tuple[S, Outcome]:
        """Return `previous` updated with the last `action` and `observation`, and the action's outcome."""

    @abstractmethod
    def is_goal_satisfied(self, state: S, goal: G, deadline: Deadline) -> bool:
        """Return whether `goal` is known to hold in `state`."""

    @abstractmethod
    def get_facts(self, state: S, goal: G | None = None) -> Sequence[Fact]:
        """Return the known facts of `state` in a deterministic order, or those relevant to `goal`."""

    @abstractmethod
    def create_example(self) -> EpisodeExample:
        """Return a small episode for `check_world`."""

    def update_goal(self, task: PlanningTask[S, G], transition: Transition[S], deadline: Deadline) -> G:
        """Return `task.goal`: by default, a goal records no progress."""
        return task.goal

    def encode_state(self, state: S) -> bytes:
        """Return `state` as JSON."""
        return msgspec.json.encode(state)

    def decode_state(self, data: bytes, deadline: Deadline) -> S:
        """Return the JSON `data` as a `state_type`."""
        return msgspec.json.decode(data, type=self.state_type)

    def encode_goal(self, goal: G) -> bytes:
        """Return `goal` as JSON."""
        return msgspec.json.encode(goal)

    def decode_goal(self, data: bytes) -> G:
        """Return the JSON `data` as a `goal_type`."""
        return msgspec.json.decode(data, type=self.goal_type)

    def get_capability(self, capability_type: type[C]) -> C | None:
        """Return this world if it is an instance of the capability class `kind`, and otherwise None."""
        return cast(C, self) if capability_type in type(self).__mro__ else None
