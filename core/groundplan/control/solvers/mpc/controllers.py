"""The two controllers of the `mpc` solver. Each yields hand targets for one stage, step by step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundplan.control.cartesian import CartesianSimulation, HandTarget
from groundplan.control.expressions import Array, Values
from groundplan.control.programs import CompiledStage, compute_penalty

_SUBGOAL_WEIGHT = 3.0
_PATH_WEIGHT = 20.0
_SAFETY_WEIGHT = 5.0
# Rollouts approximate the physics, so samples are penalized within this margin of a path constraint.
_PATH_MARGIN = 0.02

_GRADIENT_PROBES = 1e-4 * np.concatenate([np.eye(3), -np.eye(3)])
_LINE_SEARCH_DISTANCES = np.array([0, *np.geomspace(0.0005, 0.2, 31)])
_PROPORTIONAL_GAIN = 1.5
_INTEGRAL_GAIN, _INTEGRAL_DECAY, _MAX_INTEGRATION_SPEED = 0.4, 0.85, 0.1

_SAMPLE_COUNT = 16
_ELITE_COUNT = 4
_ITERATION_COUNT = 2
_KNOT_COUNT = 4
_KNOT_DURATION_S = 0.075
# At full speed, a sample that hits an object is likely to throw it.
_SAMPLING_SPEED_FRACTION = 0.7
_INITIAL_DEVIATION = 0.5
_MIN_DEVIATION = 0.1
# A sampled path starts at the previous target, so that a contact force persists, within this of the hand.
_MAX_TARGET_LEAD = 0.03


@dataclass(frozen=True)
class StageController:
    """Controls `simulation` in `stage`.

    `held_keypoints` move with the hand. If `is_gripper_closed` is None, sampling chooses the gripper command.
    """

    simulation: CartesianSimulation
    stage: CompiledStage
    held_keypoints: Sequence[str]
    is_gripper_closed: bool | None

    def compute_objective(self, values: Values) -> Array:
        """Return the stage's cost plus penalties for its constraints, with the batch shape of `values`."""
        return (
            self.stage.compute_cost(values)
            + _SUBGOAL_WEIGHT * compute_penalty(self.stage.subgoal_constraints, values)
            + _PATH_WEIGHT * compute_penalty(self.stage.path_constraints, values)
        )

    def has_kinematic_costs(self) -> bool:
        """Return whether each cost term reads the hand or a held keypoint, so that moving reduces it."""
        return all(term.expression.variables & {"hand", *self.held_keypoints} for term in self.stage.costs)

    def generate_proportional_targets(self) -> Iterator[HandTarget]:
        """Yield targets that move the hand toward the minimum of the objective, ignoring contacts."""
        previous_position, integral = np.full(3, np.inf), np.zeros(3)
        while True:
            values = self.simulation.get_values()
            position, displacement = values["hand"], self._find_descent_displacement(values)
            # A load or friction stops the hand short of its target. The integral term removes that error.
            speed = np.linalg.norm(position - previous_position) / self.simulation.step_duration_s
            if speed < _MAX_INTEGRATION_SPEED:
                integral = integral + _INTEGRAL_GAIN * displacement
            else:
                integral = _INTEGRAL_DECAY * integral
            previous_position = position
            target = position + _PROPORTIONAL_GAIN * displacement + integral
            yield HandTarget(target, None, bool(self.is_gripper_closed))

    def generate_sampled_targets(self, generator: np.random.Generator) -> Iterator[HandTarget]:
        """Yield the targets of receding-horizon control by the cross-entropy method.

        A sample has a hand velocity and a gripper command for each knot, scaled to the range -1 to 1.
        The first knot of the best sample is executed before the next optimization.
        """
        simulation = self.simulation
        knot_step_count = max(1, round(_KNOT_DURATION_S / simulation.step_duration_s))
        step_length = _SAMPLING_SPEED_FRACTION * simulation.max_hand_speed * simulation.step_duration_s
        best_knots = np.zeros((_KNOT_COUNT, 4))
        start = simulation.get_values()["hand"]
        while True:
            values = simulation.get_values()
            start = start.clip(values["hand"] - _MAX_TARGET_LEAD, values["hand"] + _MAX_TARGET_LEAD)
            displacement = self._find_descent_displacement(values) / (step_length * knot_step_count)
            mean, deviation = best_knots, np.full_like(best_knots, _INITIAL_DEVIATION)
            for _ in range(_ITERATION_COUNT):
                knots = generator.normal(mean, deviation, (_SAMPLE_COUNT, *mean.shape))
                knots[0] = best_knots
                knots[1, :, :3] = _divide_displacement(displacement)
                knots[..., :3] /= np.maximum(np.linalg.norm(knots[..., :3], axis=-1, keepdims=True), 1)
                knots = knots.clip(-1, 1)
                commands = knots.repeat(knot_step_count, axis=1)
                positions = (start + step_length * commands[..., :3].cumsum(axis=1)).clip(
                    *simulation.workspace
                )
                grippers = commands[..., 3] > 0
                if self.is_gripper_closed is not None:
                    grippers[:] = self.is_gripper_closed
                ranking = np.argsort(self._score_motions(positions, grippers))
                elites = knots[ranking[:_ELITE_COUNT]]
                mean, deviation = elites.mean(axis=0), np.maximum(elites.std(axis=0), _MIN_DEVIATION)
                best_knots = elites[0]
            for step_index in range(knot_step_count):
                start = positions[ranking[0], step_index]
                yield HandTarget(start, None, bool(grippers[ranking[0], step_index]))
            best_knots = np.concatenate([best_knots[1:], best_knots[-1:] * [0, 0, 0, 1]])

    def _score_motions(self, positions: Array, grippers: Any) -> Array:
        values, safety_violations = self.simulation.predict_motions(positions, grippers)
        scores = self.compute_objective(values) + _SAFETY_WEIGHT * safety_violations
        for term in self.stage.path_constraints:
            scores += _PATH_WEIGHT * (term.expression.evaluate(values) + _PATH_MARGIN).clip(0, _PATH_MARGIN)
        return np.asarray(scores.mean(axis=1))

    def _find_descent_displacement(self, values: Values) -> Array:
        """Return the hand displacement along the objective's gradient that minimizes the objective."""

        def evaluate_displacements(displacements: Array) -> Array:
            moved = {name: values[name] + displacements for name in ("hand", *self.held_keypoints)}
            return self.compute_objective({**values, **moved}) + np.zeros(len(displacements))

        probes = evaluate_displacements(_GRADIENT_PROBES)
        direction = probes[3:] - probes[:3]
        displacements = np.outer(
            _LINE_SEARCH_DISTANCES, direction / max(float(np.sqrt(direction @ direction)), 1e-12)
        )
        return np.asarray(displacements[evaluate_displacements(displacements).argmin()])


def _divide_displacement(displacement: Array) -> Array:
    """Return knot velocities of length at most 1 that cover `displacement` as early as possible."""
    distance = max(float(np.linalg.norm(displacement)), 1e-12)
    return np.outer((distance - np.arange(_KNOT_COUNT)).clip(0, 1), displacement / distance)
