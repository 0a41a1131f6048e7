"""Executes the stages of a program with a path planner, and backtracks when a keypoint moves or a grasp is
lost.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from groundplan.control.cartesian import CartesianSimulation, HandPose, HandTarget
from groundplan.control.expressions import Array
from groundplan.control.motion.stage_model import StageModel, measure_arc_lengths, sample_polyline
from groundplan.control.programs import CompiledStage, Violation, create_violation_error, find_violation
from groundplan.control.solvers import ControlProblem, Solution
from groundplan.errors import create_field_error
from groundplan.runtime.deadline import Deadline

MAX_BACKTRACKS = 8
MAX_KEYPOINT_DISPLACEMENT = 0.015
MAX_GRASP_SLIP = 0.03
_MAX_PLANS_PER_STAGE = 3
_MAX_ANGULAR_SPEED = 1.2
_RAMP_STEPS = 12
_MAX_LAG = 0.04
_MAX_SETTLING_STEPS = 30
_FINAL_HOLD_STEPS = 10
_SETTLED_DISTANCE = 0.003
_INTEGRAL_GAIN = 0.15
_RETREAT_DISTANCE = 0.07


class PlannedPath(NamedTuple):
    """The polyline `points` from the hand's position to that of `goal`. The hand turns evenly along it."""

    points: Array
    goal: HandPose


PathPlanner = Callable[[StageModel, PlannedPath | None], PlannedPath]
"""Plans one stage. The second argument is the last path for the same stage, for a warm start."""


class _KeypointDisplacementError(Exception):
    def __init__(self, keypoint: str, distance: float) -> None:
        self.keypoint, self.distance = keypoint, distance


def execute_program(problem: ControlProblem, plan_path: PathPlanner, deadline: Deadline) -> Solution:
    """Return the actions that follow the paths of `plan_path` through the stages of `problem`.

    Raises NoTrajectory at the first violated constraint, and TimedOut at `deadline`.
    """
    if not isinstance(problem.simulation, CartesianSimulation):
        raise create_field_error("solver", "it needs a simulator whose hand can be servoed to a pose")
    return _Executor(problem, problem.simulation, plan_path, deadline).execute_stages()


class _Executor:
    def __init__(
        self,
        problem: ControlProblem,
        simulation: CartesianSimulation,
        plan_path: PathPlanner,
        deadline: Deadline,
    ) -> None:
        self._stages, self._simulation = problem.stages, simulation
        self._plan_path, self._deadline = plan_path, deadline
        self._actions, self._stage_indices = list[Array](), list[int]()
        self._paths = dict[int, PlannedPath]()
        self._values = simulation.get_values()
        self._pose = self._target = simulation.get_hand_pose(self._values)
        self._index, self._is_closed = 0, False
        self._grasped: str | None = None
        self._grasp_index, self._grasp_offset = 0, np.zeros(3)

    @property
    def _stage(self) -> CompiledStage:
        return self._stages[self._index]

    def execute_stages(self) -> Solution:
        """Return the actions for all stages."""
        backtrack_count = 0
        while True:
            try:
                self._execute_stage()
            except _KeypointDisplacementError as event:
                if (backtrack_count := backtrack_count + 1) > MAX_BACKTRACKS:
                    rule = "stays in the gripper" if event.keypoint == self._grasped else "stays where it is"
                    raise self._create_error(Violation(f"{event.keypoint} {rule}", event.distance)) from None
                self._backtrack(event.keypoint)
                continue
            if self._index == len(self._stages) - 1:
                self._hold_pose(_FINAL_HOLD_STEPS)
                return Solution(np.array(self._actions), self._stage_indices)
            self._index += 1

    def _execute_stage(self) -> None:
        definition = self._stage.definition
        if definition.gripper in ("open", "close"):
            self._move_gripper(definition.gripper == "close")
        if (violation := self._reach_subgoal()) and definition.on_step_limit == "fail":
            raise self._create_error(violation)
        if definition.grasp:
            self._move_gripper(True)
            self._grasped, self._grasp_index = definition.grasp, self._index
            self._grasp_offset = self._get_local_offset(definition.grasp)
        if definition.release:
            self._move_gripper(False)

    def _reach_subgoal(self) -> Violation | None:
        """Plan and move until the subgoal constraints hold. Return the one that is unmet if they never do."""
        stage, violation = self._stage, None
        last_step = len(self._actions) + stage.definition.max_steps
        for _ in range(_MAX_PLANS_PER_STAGE):
            model = StageModel(self._simulation, stage, self._values, self._pose, self._grasped)
            path = self._paths[self._index] = self._plan_path(model, self._paths.get(self._index))
            # The hand can affect such a subgoal only by pushing, and must stop before a joint's limit.
            is_pushing = stage.subgoal_constraints and not model.select_controllable_terms(
                stage.subgoal_constraints
            )
            watched = [] if is_pushing else self._list_watched_keypoints(model)
            for target in self._generate_targets(model, path):
                is_pushed = is_pushing and not find_violation(stage.subgoal_constraints, self._values)
                if is_pushed or len(self._actions) >= last_step:
                    self._target = self._pose
                    break
                self._apply_target(target)
                self._check_keypoints(model, watched)
            if not (violation := find_violation(stage.subgoal_constraints, self._values)):
                break
        return violation

    def _generate_targets(self, model: StageModel, path: PlannedPath) -> Iterator[HandPose]:
        """Yield the servo's targets along `path`, and then at its end until the hand has settled."""
        simulation, goal = self._simulation, path.goal
        angle = math.acos(np.clip((np.trace(goal.rotation @ model.start.rotation.T) - 1) / 2, -1, 1))
        duration_s = max(
            measure_arc_lengths(path.points)[-1] / simulation.max_hand_speed, angle / _MAX_ANGULAR_SPEED
        )
        # A constant speed, smoothed by a box filter, is a trapezoidal speed profile.
        speeds = np.convolve(np.ones(int(duration_s / simulation.step_duration_s) + 1), np.ones(_RAMP_STEPS))
        fractions = speeds.cumsum() / speeds.sum()
        targets = map(
            HandPose, sample_polyline(path.points, fractions), model.interpolate_rotations(goal, fractions)
        )
        for target in targets:
            yield target
            for _ in range(_MAX_SETTLING_STEPS):
                if math.dist(target.position, self._pose.position) < _MAX_LAG:
                    break
                yield target
        definition, correction = self._stage.definition, np.zeros(3)
        for step in range(_MAX_SETTLING_STEPS):
            error = goal.position - self._pose.position
            needs_precision = definition.grasp or definition.release or not definition.subgoal_constraints
            is_settled = not needs_precision or np.linalg.norm(error) < _SETTLED_DISTANCE
            if is_settled and not find_violation(self._stage.subgoal_constraints, self._values):
                return
            if step >= _RAMP_STEPS // 2:  # What remains by now is the steady-state error under load.
                correction = np.clip(correction + _INTEGRAL_GAIN * error, -_MAX_LAG / 2, _MAX_LAG / 2)
            yield HandPose(goal.position + correction, goal.rotation)

    def _list_watched_keypoints(self, model: StageModel) -> list[str]:
        """Return the keypoints that the stage aims at and that the hand does not move."""
        names = _list_target_variables(self._stage).difference(*model.attached_variables)
        return sorted(
            name for name in names if np.shape(self._values[name]) == (3,) and not name.endswith("_axis")
        )

    def _check_keypoints(self, model: StageModel, watched: list[str]) -> None:
        if self._grasped:
            slip = math.dist(self._get_local_offset(self._grasped), self._grasp_offset)
            if slip > MAX_GRASP_SLIP:
                raise _KeypointDisplacementError(self._grasped, slip)
        for name in watched:
            if (distance := math.dist(self._values[name], model.values[name])) > MAX_KEYPOINT_DISPLACEMENT:
                raise _KeypointDisplacementError(name, distance)

    def _backtrack(self, keypoint: str) -> None:
        """Back away from `keypoint`, and return to the first of the consecutive stages that aim at it."""
        index, self._target = self._index, self._pose
        if keypoint == self._grasped:
            index = self._grasp_index
            self._move_gripper(False)
        while index > 0 and keypoint in _list_target_variables(previous := self._stages[index - 1]):
            if previous.definition.grasp or previous.definition.release:
                break
            index -= 1
        if index < self._index:
            start = self._pose
            goal = HandPose(start.position - _RETREAT_DISTANCE * start.rotation[:, 2], start.rotation)
            for position in np.linspace(start.position, goal.position, _RAMP_STEPS):
                self._apply_target(HandPose(position, goal.rotation))
        for _ in range(_MAX_SETTLING_STEPS):
            position = self._values[keypoint]
            self._hold_pose(1)
            if math.dist(position, self._values[keypoint]) < _SETTLED_DISTANCE / 10:
                break
        self._index = index

    def _get_local_offset(self, keypoint: str) -> Array:
        return np.asarray((self._values[keypoint] - self._pose.position) @ self._pose.rotation)

    def _move_gripper(self, is_closed: bool) -> None:
        if is_closed != self._is_closed:
            self._is_closed, self._grasped = is_closed, None
            self._hold_pose(self._simulation.gripper_step_count)

    def _hold_pose(self, step_count: int) -> None:
        for _ in range(step_count):
            self._apply_target(self._target)

    def _apply_target(self, target: HandPose) -> None:
        self._deadline.raise_if_expired()
        simulation, self._target = self._simulation, target
        if len(self._actions) >= simulation.max_steps:
            raise self._create_error(Violation(f"at most {simulation.max_steps} actions", 1))
        self._actions.append(action := simulation.compute_action(HandTarget(*target, self._is_closed)))
        self._stage_indices.append(self._index)
        simulation.apply_planning_action(action)
        self._values = simulation.get_values()
        self._pose = simulation.get_hand_pose(self._values)
        if violation := simulation.find_safety_violation() or find_violation(
            self._stage.path_constraints, self._values
        ):
            raise self._create_error(violation)

    def _create_error(self, violation: Violation) -> Exception:
        step = len(self._actions) - 1 if self._actions else None
        return create_violation_error(self._stage.definition.name, violation, step)


def _list_target_variables(stage: CompiledStage) -> set[str]:
    return {name for term in (*stage.costs, *stage.subgoal_constraints) for name in term.expression.variables}
