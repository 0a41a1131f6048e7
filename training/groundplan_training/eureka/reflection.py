"""The outcome of training on one reward, and the statistics that guide the next generation."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from groundplan.api.cost_programs import CostTerm

_CHECKPOINT_COUNT = 10
# A component is stagnant if training reduced it by less than this fraction of its largest magnitude.
_MIN_RELATIVE_DECREASE = 0.1
# A component is dominant if its range over training is this many times that of any other.
_DOMINANCE_RATIO = 3


class Candidate(BaseModel):
    """A reward's `costs` and its `origin`, for the report. With an `error`, it is not trained."""

    origin: str
    costs: list[CostTerm] = []
    error: str | None = None


class Trial(Candidate):
    """A candidate and its results. A curve has one point for each PPO iteration."""

    success: float = 0
    """The fraction of the validation scenes in which the deterministic policy ends in success."""
    goal_distance: float = 0
    """The mean final distance from the object to the goal in those scenes, in metres."""
    success_curve: list[float] = []
    component_curves: dict[str, list[float]] = {}

    @property
    def fitness(self) -> tuple[bool, float, float]:
        """The sort key for selection, which does not depend on the reward. Distance only breaks ties."""
        return self.error is None, self.success, -self.goal_distance

    def find_stagnant_components(self) -> list[str]:
        """Return the names of the components that training did not reduce."""
        return [
            name
            for name, curve in self.component_curves.items()
            if curve[0] - curve[-1] <= _MIN_RELATIVE_DECREASE * max(map(abs, curve))
        ]

    def find_dominant_component(self) -> str | None:
        """Return the name of a component that changed far more than all others in training, or None."""
        ranges = sorted((max(curve) - min(curve), name) for name, curve in self.component_curves.items())
        return ranges[-1][1] if len(ranges) > 1 and ranges[-1][0] > _DOMINANCE_RATIO * ranges[-2][0] else None

    def format_reflection(self) -> str:
        """Return a line for each component and for the success rate, with up to 10 of its values."""
        lines = [_format_curve(f"component {name}", curve) for name, curve in self.component_curves.items()]
        return "\n".join([*lines, _format_curve("success rate", self.success_curve)])


def _format_curve(title: str, curve: Sequence[float]) -> str:
    indices = np.linspace(0, len(curve) - 1, min(len(curve), _CHECKPOINT_COUNT)).round().astype(int)
    points = ", ".join(f"{curve[index]:.3g}" for index in indices)
    return f"{title}: [{points}]; min {min(curve):.3g}, mean {np.mean(curve):.3g}, max {max(curve):.3g}"
