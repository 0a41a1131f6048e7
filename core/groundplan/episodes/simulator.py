"""The simulator interface that benchmarks and training use."""

from collections.abc import Sequence
from typing import Any, Protocol

from groundplan.logic.observation import ObservationContent


class Simulator(Protocol):
    """One task instance, in its initial state.

    A policy sees only `goal`, `observation` and `valid_actions`.
    """

    @property
    def world(self) -> str:
        """The name of the world."""

    @property
    def name(self) -> str:
        """The task's identifier."""

    @property
    def goal(self) -> Any:
        """The goal, in the form that `POST /v1/episodes` accepts."""

    @property
    def step_limit(self) -> int:
        """The maximum number of steps for the task."""

    @property
    def observation(self) -> ObservationContent:
        """The current observation."""

    @property
    def valid_actions(self) -> Sequence[str]:
        """The actions that the simulator currently accepts."""

    @property
    def is_won(self) -> bool:
        """Whether the goal is satisfied."""

    def step(self, action: str) -> None:
        """Execute `action`."""

    def fail(self) -> None:
        """Simulate a step whose action has no effect. Time still advances in worlds that model it."""
