"""In-memory nearest-neighbour index over the states of stored trajectories."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from groundplan.episodes.graphs.action_transfer import DecisionPoint, transfer_actions
from groundplan.episodes.graphs.names import parse_action_pattern
from groundplan.episodes.graphs.scene import SceneGraph
from groundplan.language.encoder import Vectors

_RETRIEVED_ACTION_COUNT = 3


class EmbeddedTrajectory(NamedTuple):
    """For each state of a trajectory: its graph, its embedding and the action executed in it."""

    graphs: Sequence[SceneGraph]
    vectors: Vectors
    actions: Sequence[str]


class RetrievalResult(NamedTuple):
    """The actions that followed the nearest stored state, and the distance to that state."""

    distance: float
    """Squared Euclidean distance between unit vectors, from 0 to 4."""
    actions: list[str]
    """Rewritten with the objects of the current scene. The first is a valid action."""


class TrajectoryIndex:
    """Exact nearest-neighbour search over all states of `trajectories`."""

    def __init__(self, trajectories: Iterable[EmbeddedTrajectory]) -> None:
        self._states = [
            (trajectory, step) for trajectory in trajectories for step in range(len(trajectory.actions))
        ]
        self._vectors = np.array([trajectory.vectors[step] for trajectory, step in self._states], np.float32)

    def find_nearest(self, vector: Vectors, decision_point: DecisionPoint) -> RetrievalResult | None:
        """Return the result for the state nearest to `vector`, or None if there is no usable state.

        Skips states whose next action has no valid action with the same template at `decision_point`.
        """
        if not self._states:
            return None
        distances = np.maximum(2 - 2 * (self._vectors @ vector), 0)
        for index in np.argsort(distances, kind="stable").tolist():
            trajectory, step = self._states[index]
            if parse_action_pattern(trajectory.actions[step]).template in decision_point.actions_by_template:
                actions = trajectory.actions[step : step + _RETRIEVED_ACTION_COUNT]
                return RetrievalResult(
                    float(distances[index]),
                    transfer_actions(actions, DecisionPoint(trajectory.graphs[step]), decision_point),
                )
        return None
