"""The sampling model-predictive controller of Language to Rewards.

Each stage first executes the sampler's seed, a proportional move toward the minimum of the costs, which needs
no rollouts. If that fails, the stage is executed again with the cross-entropy method. The hand keeps its
initial orientation.
"""

from collections.abc import Iterable, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np

from groundplan.control.cartesian import CartesianSimulation, HandTarget
from groundplan.control.expressions import Array
from groundplan.control.programs import CompiledStage, Violation, create_violation_error, find_violation
from groundplan.control.solvers import IDLE_STEP_COUNT, ControlProblem, Solution
from groundplan.control.solvers.mpc.controllers import StageController
from groundplan.errors import create_field_error
from groundplan.runtime.deadline import Deadline

# A controller has stalled if its objective has not decreased by _MIN_PROGRESS within its timeout.
_MIN_PROGRESS = 0.001
_PROPORTIONAL_STALL_TIMEOUT_S = 0.2
_SAMPLING_STALL_TIMEOUT_S = 0.5
_GOAL_TEST_INTERVAL = 3
# The last stage continues for this many successful goal tests, so as not to end at the goal's boundary.
_GOAL_TEST_COUNT = 5


class _Checkpoint(NamedTuple):
    state: Any
    action_count: int
    is_gripper_closed: bool


def solve_program(problem: ControlProblem, deadline: Deadline) -> Solution:
    """Return actions that execute the stages of `problem` and reach its goal, or raise NoTrajectory."""
    if not isinstance(problem.simulation, CartesianSimulation):
        raise create_field_error("solver", "`mpc` requires a scene whose hand follows Cartesian targets")
    execution = _Execution(problem, problem.simulation, deadline)
    for stage in problem.stages:
        execution.execute_stage(stage)
    return Solution(np.array(execution.actions), execution.stage_indices)


class _Execution:
    """The `actions` applied so far to the simulation of one problem, and their `stage_indices`."""

    def __init__(self, problem: ControlProblem, simulation: CartesianSimulation, deadline: Deadline) -> None:
        self._problem, self._simulation, self._deadline = problem, simulation, deadline
        self._generator = np.random.default_rng(problem.request.solver_seed)
        self.actions: list[Array] = []
        self.stage_indices: list[int] = []
        self._hand_rotation = simulation.get_hand_pose(simulation.get_values()).rotation
        self._stage_index = -1
        self._is_gripper_closed = False
        self._held_keypoints: Sequence[str] = ()

    def execute_stage(self, stage: CompiledStage) -> None:
        """Execute `stage`, the next one of the problem, or raise NoTrajectory."""
        self._stage_index += 1
        definition = stage.definition
        if definition.gripper == "open":
            self._held_keypoints = ()
        gripper_commands = {"open": False, "close": True, "keep": self._is_gripper_closed, "free": None}
        controller = StageController(
            self._simulation, stage, self._held_keypoints, gripper_commands[definition.gripper]
        )
        start = self._create_checkpoint()
        for targets, stall_timeout_s in (
            (controller.generate_proportional_targets(), _PROPORTIONAL_STALL_TIMEOUT_S),
            (controller.generate_sampled_targets(self._generator), _SAMPLING_STALL_TIMEOUT_S),
        ):
            self._restore_checkpoint(start)
            violation, is_conclusive = self._attempt_stage(controller, targets, stall_timeout_s)
            if is_conclusive:
                break
        if violation:
            raise create_violation_error(definition.name, violation, len(self.actions) - 1)
        if definition.grasp:
            self._held_keypoints, _ = self._simulation.list_attached_variables(definition.grasp)
        elif definition.release:
            self._held_keypoints = ()

    def _attempt_stage(
        self, controller: StageController, targets: Iterable[HandTarget], stall_timeout_s: float
    ) -> tuple[Violation | None, bool]:
        """Follow `targets`. Return the stage's failure or None, and whether sampling is unnecessary."""
        stage, definition = controller.stage, controller.stage.definition
        is_last_stage = self._stage_index == len(self._problem.stages) - 1
        goal_checkpoints: list[_Checkpoint] = []
        violation = self._follow_targets(
            controller, targets, stall_timeout_s, goal_checkpoints if is_last_stage else None
        )
        subgoal_violation = find_violation(stage.subgoal_constraints, self._simulation.get_values())
        if subgoal_violation and definition.on_step_limit == "fail":
            violation = violation or subgoal_violation
        if not violation and (definition.grasp or definition.release):
            violation = self._operate_gripper(stage)
        # Without a subgoal, only costs that the proportional move can minimize are known to be minimal.
        is_complete = not (violation or subgoal_violation) and (
            bool(stage.subgoal_constraints) or (not is_last_stage and controller.has_kinematic_costs())
        )
        if not is_last_stage:
            return violation, is_complete
        if not violation:
            goal_checkpoints.append(self._create_checkpoint())
        for checkpoint in reversed(goal_checkpoints):
            if not (goal_violation := self._find_persistent_goal_violation(checkpoint)):
                self._restore_checkpoint(checkpoint)
                return None, True
            violation = violation or goal_violation
        return violation, is_complete

    def _follow_targets(
        self,
        controller: StageController,
        targets: Iterable[HandTarget],
        stall_timeout_s: float,
        goal_checkpoints: list[_Checkpoint] | None,
    ) -> Violation | None:
        """Follow `targets` until the subgoal holds, they stall or the step limit. Return a step's violation.

        Unless `goal_checkpoints` is None, states in which the goal holds are appended to it.
        """
        stage, simulation = controller.stage, self._simulation
        best_objective, progress_step = np.inf, 0
        for step, target in enumerate(islice(targets, stage.definition.max_steps)):
            if violation := self._apply_target(stage, target):
                return violation
            values = simulation.get_values()
            if goal_checkpoints is not None and step % _GOAL_TEST_INTERVAL == 0:
                if not self._problem.find_goal_violation():
                    goal_checkpoints.append(self._create_checkpoint())
                if len(goal_checkpoints) == _GOAL_TEST_COUNT:
                    break
            if stage.subgoal_constraints and not find_violation(stage.subgoal_constraints, values):
                break
            if (objective := float(controller.compute_objective(values))) < best_objective - _MIN_PROGRESS:
                best_objective, progress_step = objective, step
            elif (step - progress_step) * simulation.step_duration_s > stall_timeout_s:
                break
        return None

    def _operate_gripper(self, stage: CompiledStage) -> Violation | None:
        """Hold the hand still while the gripper grasps or releases. Return a step's violation, or None."""
        target = HandTarget(self._simulation.get_values()["hand"], None, stage.definition.grasp is not None)
        targets = repeat(target, self._simulation.gripper_step_count)
        return next(filter(None, (self._apply_target(stage, target) for target in targets)), None)

    def _apply_target(self, stage: CompiledStage, target: HandTarget) -> Violation | None:
        self._deadline.raise_if_expired()
        simulation = self._simulation
        if len(self.actions) == simulation.max_steps:
            return Violation(f"at most {simulation.max_steps} actions", 1.0)
        self.actions.append(simulation.compute_action(target._replace(rotation=self._hand_rotation)))
        self.stage_indices.append(self._stage_index)
        self._is_gripper_closed = target.is_gripper_closed
        simulation.apply_planning_action(self.actions[-1])
        return simulation.find_safety_violation() or find_violation(
            stage.path_constraints, simulation.get_values()
        )

    def _find_persistent_goal_violation(self, checkpoint: _Checkpoint) -> Violation | None:
        """Return None if the goal holds at `checkpoint` and after safe idle steps, and else the violation."""
        self._simulation.restore_state(checkpoint.state)
        if violation := self._problem.find_goal_violation():
            return violation
        idle_action = self._simulation.get_idle_action(self.actions[checkpoint.action_count - 1])
        for _ in range(IDLE_STEP_COUNT):
            self._simulation.apply_planning_action(idle_action)
            if violation := self._simulation.find_safety_violation():
                return violation
        return self._problem.find_goal_violation()

    def _create_checkpoint(self) -> _Checkpoint:
        return _Checkpoint(self._simulation.save_state(), len(self.actions), self._is_gripper_closed)

    def _restore_checkpoint(self, checkpoint: _Checkpoint) -> None:
        self._simulation.restore_state(checkpoint.state)
        self._is_gripper_closed = checkpoint.is_gripper_closed
        del self.actions[checkpoint.action_count :], self.stage_indices[checkpoint.action_count :]
