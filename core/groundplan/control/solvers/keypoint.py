"""The ReKep solver: for each stage, optimize a subgoal pose and then a path to it under keypoint constraints.

The paper starts with dual annealing. Here both problems are least squares, from a few deterministic guesses.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from groundplan.control.cartesian import HandPose
from groundplan.control.expressions import Array
from groundplan.control.motion.execution import PlannedPath, execute_program
from groundplan.control.motion.stage_model import PATH_MARGIN, StageModel, minimize_residuals, sample_polyline
from groundplan.control.solvers import ControlProblem, Solution
from groundplan.runtime.deadline import Deadline

WAYPOINT_COUNT = 4
_SAMPLE_COUNT = 41
_CHECK_COUNT = 201
_CONSTRAINT_WEIGHT = 5.0
_DETOUR_SIZES = (0.08, 0.16, 0.28, 0.45)
_MAX_PATH_SOLVES = 3
_WAYPOINT_FRACTIONS = np.linspace(0, 1, WAYPOINT_COUNT + 2)[1:-1]


def solve_program(problem: ControlProblem, deadline: Deadline) -> Solution:
    """Return actions that execute the stages of `problem`. Raise NoTrajectory or TimedOut on failure."""
    return execute_program(problem, plan_path, deadline)


def plan_path(model: StageModel, previous: PlannedPath | None) -> PlannedPath:
    """Return a path to the subgoal pose of `model`, warm-started from the stage's `previous` path."""
    goal = model.solve_subgoal(previous.goal if previous else model.start)
    problem = PathProblem(model, goal)
    best_points = np.array([model.start.position, goal.position])
    least_violation = problem.measure_violation(best_points)
    if least_violation > PATH_MARGIN / 4:
        guesses = problem.create_guesses(previous)
        order = np.square(problem.compute_residuals(guesses)).sum(axis=-1).argsort(kind="stable")
        for guess in guesses[order[:_MAX_PATH_SOLVES]]:
            points = problem.get_points(minimize_residuals(problem.compute_residuals, guess))
            if (violation := problem.measure_violation(points)) < least_violation:
                best_points, least_violation = points, violation
            if least_violation <= PATH_MARGIN / 2:
                break
    return PlannedPath(best_points, goal)


@dataclass(frozen=True)
class PathProblem:
    """The choice of `WAYPOINT_COUNT` positions between the start of `model` and `goal`, as one flat
    vector.
    """

    model: StageModel
    goal: HandPose

    def get_points(self, waypoints: Array) -> Array:
        """Return the polylines for the batched `waypoints`, including both ends."""
        points = np.empty((*waypoints.shape[:-1], WAYPOINT_COUNT + 2, 3))
        points[..., 0, :], points[..., -1, :] = self.model.start.position, self.goal.position
        points[..., 1:-1, :] = waypoints.reshape(*waypoints.shape[:-1], WAYPOINT_COUNT, 3)
        return points

    def compute_residuals(self, waypoints: Array) -> Array:
        """Return the constraint violations along the paths of the batched `waypoints`, and their segments."""
        points, (weights, rotations) = self.get_points(waypoints), self._samples
        violations = np.maximum(self._compute_margin_violations(HandPose(weights @ points, rotations)), 0)
        residuals = (_CONSTRAINT_WEIGHT * violations.sum(axis=-1), np.diff(points, axis=-2))
        return np.concatenate([part.reshape(*waypoints.shape[:-1], -1) for part in residuals], axis=-1)

    def measure_violation(self, points: Array) -> float:
        """Return the largest violation along the polyline `points`, including the margin."""
        fractions = np.linspace(0, 1, _CHECK_COUNT)
        poses = HandPose(
            sample_polyline(points, fractions), self.model.interpolate_rotations(self.goal, fractions)
        )
        return float(self._compute_margin_violations(poses).max())

    def create_guesses(self, previous: PlannedPath | None) -> Array:
        """Return waypoints for `previous`, the straight line, and detours above it and to both sides."""
        start, goal = self.model.start.position, self.goal.position
        line = start + _WAYPOINT_FRACTIONS[:, None] * (goal - start)
        heading = np.arctan2(goal[1] - start[1], goal[0] - start[0])
        side = np.array([-np.sin(heading), np.cos(heading), 0])
        guesses = [sample_polyline(previous.points, _WAYPOINT_FRACTIONS)] if previous else []
        guesses += [line] + [
            line + size * axis for size in _DETOUR_SIZES for axis in (np.eye(3)[2], side, -side)
        ]
        return np.reshape(guesses, (len(guesses), -1))

    @cached_property
    def _compute_margin_violations(self) -> Callable[[HandPose], Array]:
        return self.model.create_margin_function(self.goal)

    @cached_property
    def _samples(self) -> tuple[Array, Array]:
        """The matrix that interpolates a polyline's points at the samples, and the rotation at each
        sample.
        """
        fractions, knots = np.linspace(0, 1, _SAMPLE_COUNT), np.linspace(0, 1, WAYPOINT_COUNT + 2)
        weights = np.column_stack([np.interp(fractions, knots, row) for row in np.eye(len(knots))])
        return weights, self.model.interpolate_rotations(self.goal, fractions)
