"""Evaluates a stage's expressions for hypothetical poses of the hand, with grasped keypoints moving
rigidly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from groundplan.control.cartesian import APPROACH_AXIS, CLOSING_AXIS, CartesianSimulation, HandPose
from groundplan.control.expressions import Array, Values
from groundplan.control.programs import CompiledStage, CompiledTerm

PATH_MARGIN = 0.02
"""Planned paths satisfy path constraints by this much where they can, to allow for tracking error."""
_SUBGOAL_MARGIN = 0.004
_CONSTRAINT_WEIGHT = 20.0
_REGULARIZATION_WEIGHT = 0.003
_MARGIN_SLOPE = 0.3
_DIFFERENCE_STEP = 1e-5
_MAX_EVALUATIONS = 60


@dataclass(frozen=True)
class StageModel:
    """`stage` in the state `values` of `simulation`. `grasped` is the keypoint in the gripper, if any."""

    simulation: CartesianSimulation
    stage: CompiledStage
    values: Values
    start: HandPose
    grasped: str | None

    @cached_property
    def attached_variables(self) -> tuple[Sequence[str], Sequence[str]]:
        """The keypoints and the direction vectors that move with the hand, including its own."""
        keypoints, directions = (
            self.simulation.list_attached_variables(self.grasped) if self.grasped else ([], [])
        )
        axes = [APPROACH_AXIS, CLOSING_AXIS] if self.simulation.can_rotate_hand else []
        return ["hand", *keypoints], [*axes, *directions]

    @cached_property
    def _local_vectors(self) -> list[tuple[str, Array, bool]]:
        """The name and hand-frame value of each attached variable that is read, and whether it is a
        keypoint.
        """
        stage, (keypoints, directions) = self.stage, self.attached_variables
        terms = [*stage.costs, *stage.subgoal_constraints, *stage.path_constraints]
        return [
            (name, (self.values[name] - origin) @ self.start.rotation, is_keypoint)
            for names, origin, is_keypoint in ((keypoints, self.start.position, True), (directions, 0, False))
            for name in names
            if any(name in term.expression.variables for term in terms)
        ]

    def select_controllable_terms(self, terms: Sequence[CompiledTerm]) -> list[CompiledTerm]:
        """Return those of `terms` whose value depends on the pose of the hand."""
        names = set[str]().union(*self.attached_variables)
        return [term for term in terms if names & term.expression.variables]

    def evaluate_terms(self, terms: Sequence[CompiledTerm], pose: HandPose) -> Array:
        """Return the weighted value of each of `terms` at the batched `pose`, with the terms on the last
        axis.
        """
        values = dict(self.values)
        for name, vector, is_keypoint in self._local_vectors:
            values[name] = pose.rotation @ vector + (pose.position if is_keypoint else 0)
        results = np.empty((*pose.position.shape[:-1], len(terms)))
        for index, term in enumerate(terms):
            results[..., index] = term.weight * term.expression.evaluate(values)
        return results

    def create_pose(self, parameters: Array) -> HandPose:
        """Return the pose for batched `parameters`: a position, then any rotation vector relative to
        `start`.
        """
        if not self.simulation.can_rotate_hand:
            return HandPose(parameters, self.start.rotation)
        rotations = Rotation.from_rotvec(parameters[..., 3:].reshape(-1, 3)).as_matrix() @ self.start.rotation
        return HandPose(parameters[..., :3], rotations.reshape(*parameters.shape[:-1], 3, 3))

    def get_parameters(self, pose: HandPose) -> Array:
        """Return the inverse of `create_pose` for the unbatched `pose`."""
        if not self.simulation.can_rotate_hand:
            return pose.position
        return np.concatenate(
            [pose.position, Rotation.from_matrix(pose.rotation @ self.start.rotation.T).as_rotvec()]
        )

    def interpolate_rotations(self, goal: HandPose, fractions: Array) -> Array:
        """Return the rotation at each of `fractions` of the shortest turn from `start` to `goal`."""
        rotation_vector = Rotation.from_matrix(goal.rotation @ self.start.rotation.T).as_rotvec()
        rotations: Array = Rotation.from_rotvec(fractions[:, None] * rotation_vector).as_matrix()
        return rotations @ self.start.rotation

    def compute_subgoal_residuals(self, parameters: Array) -> Array:
        """Return residuals for the batched `parameters`, whose sum of squares is least at the best subgoal
        pose.
        """
        cost_terms, constraints = self._subgoal_terms
        results = self.evaluate_terms([*cost_terms, *constraints], self.create_pose(parameters))
        costs, violations = results[..., : len(cost_terms)], results[..., len(cost_terms) :]
        cost_scale = max([1.0, *(abs(term.weight) for term in cost_terms)])
        residuals = [
            (costs - self._cost_lower_bounds) / cost_scale,
            _CONSTRAINT_WEIGHT * np.maximum(violations + _SUBGOAL_MARGIN, 0),
            _REGULARIZATION_WEIGHT * (parameters - self._start_parameters),
        ]
        return np.concatenate(residuals, axis=-1)

    def solve_subgoal(self, guess: HandPose) -> HandPose:
        """Return the subgoal pose that local optimization finds from `guess`."""
        return self.create_pose(
            minimize_residuals(self.compute_subgoal_residuals, self.get_parameters(guess), use_curvature=True)
        )

    def compute_path_violations(self, pose: HandPose) -> Array:
        """Return the violation of each path constraint, and last of the hand's reach, at the batched
        `pose`.
        """
        reach_violation = self.simulation.compute_reach_violation(pose.position)[..., None]
        return np.concatenate(
            [self.evaluate_terms(self.stage.path_constraints, pose), reach_violation], axis=-1
        )

    def create_margin_function(self, goal: HandPose) -> Callable[[HandPose], Array]:
        """Return a function like `compute_path_violations` that adds `PATH_MARGIN`.

        The margin shrinks near `start` and `goal` to what those poses leave, so that both satisfy it.
        """
        ends = [(end.position, self.compute_path_violations(end)) for end in (self.start, goal)]

        def compute_margin_violations(pose: HandPose) -> Array:
            margins: Any = PATH_MARGIN
            for position, violations in ends:
                distances = np.linalg.norm(pose.position - position, axis=-1, keepdims=True)
                margins = np.minimum(margins, _MARGIN_SLOPE * distances - violations)
            return np.asarray(self.compute_path_violations(pose) + margins)

        return compute_margin_violations

    @cached_property
    def _subgoal_terms(self) -> tuple[list[CompiledTerm], list[CompiledTerm]]:
        """The costs and the constraints to optimize. Constant terms would defeat the convergence test."""
        constraints = [*self.stage.subgoal_constraints, *self.stage.path_constraints]
        return self.select_controllable_terms(self.stage.costs), self.select_controllable_terms(constraints)

    @cached_property
    def _start_parameters(self) -> Array:
        return self.get_parameters(self.start)

    @cached_property
    def _cost_lower_bounds(self) -> Array:
        """An estimate of the minimum of each cost that can be negative, and 0 for the others."""
        positions = np.random.default_rng(0).uniform(*self.simulation.workspace, size=(64, 3))
        samples = HandPose(np.vstack([positions, self.start.position]), self.start.rotation)
        return np.asarray(2 * np.minimum(self.evaluate_terms(self._subgoal_terms[0], samples).min(axis=0), 0))


def minimize_residuals(
    compute_residuals: Callable[[Array], Array], guess: Array, *, use_curvature: bool = False
) -> Array:
    """Return the vector near `guess` with the least sum of squares of `compute_residuals`.

    The function must accept a batch of vectors, so that one call gives the whole Jacobian. Gauss-Newton steps
    zigzag if a residual is a distance, whose curvature they ignore. `use_curvature` makes them Newton steps,
    by adding zero residuals whose Jacobian is the square root of the missing part of the Hessian.
    """
    size = len(guess)
    steps = _DIFFERENCE_STEP * np.concatenate([np.eye(size), -np.eye(size)])

    def compute_jacobian(vector: Array) -> Array:
        residuals = compute_residuals(vector + steps)
        jacobian = (residuals[:size] - residuals[size:]).T / (2 * _DIFFERENCE_STEP)
        if not use_curvature:
            return np.asarray(jacobian)
        errors = np.square(compute_residuals(vector + steps[:, None] + steps)).sum(axis=-1) / 2
        differences = errors[:size] - errors[size:]
        hessian = (differences[:, :size] - differences[:, size:]) / (2 * _DIFFERENCE_STEP) ** 2
        eigenvalues, eigenvectors = np.linalg.eigh(hessian - jacobian.T @ jacobian)
        return np.vstack([jacobian, (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T])

    padding = np.zeros(size * use_curvature)
    result = least_squares(
        lambda vector: np.concatenate([compute_residuals(vector), padding]),
        guess,
        compute_jacobian,
        method="lm",
        x_scale=1.0,
        ftol=1e-3,
        xtol=1e-4,
        max_nfev=_MAX_EVALUATIONS,
    )
    return np.asarray(result.x)


def measure_arc_lengths(points: Array) -> Array:
    """Return the distance along the polyline `points` from its start to each point."""
    return np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])


def sample_polyline(points: Array, fractions: Array) -> Array:
    """Return the points at `fractions` of the length of the polyline `points`."""
    lengths = measure_arc_lengths(points)
    return np.column_stack([np.interp(fractions * lengths[-1], lengths, column) for column in points.T])
