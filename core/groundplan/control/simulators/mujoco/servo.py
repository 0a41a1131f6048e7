"""Damped least-squares inverse kinematics, and the actuator controls that follow it."""

from typing import Any

import mujoco
import numpy as np

from groundplan.control.cartesian import HandPose
from groundplan.control.expressions import Array
from groundplan.control.simulators.mujoco.robot import Robot

MAX_JOINT_SPEED = 1.5
"""In rad/s, or in m/s for a slide joint."""
_ROTATION_WEIGHT = 0.3  # Metres per radian.
_DAMPING_MATRIX = 0.015**2 * np.eye(6)
_POSTURE_GAIN = 0.08
_LIMIT_MARGIN = 0.02
_TIME_CONSTANT_IN_STEPS = 3
_VELOCITY_GAIN = 0.7  # The fraction of the velocity error that one step removes.
_MAX_ITERATIONS = 40
_ITERATION_STEP_LIMIT = 0.3
_POSE_TOLERANCE = 0.0015


class Servo:
    """Moves the hand of `robot` towards a pose. Redundant joints drift towards their values in
    `home_qpos`.
    """

    def __init__(self, model: Any, robot: Robot, home_qpos: Array) -> None:
        self._model, self._robot = model, robot
        self.addresses, self._dofs = model.jnt_qposadr[robot.joints], model.jnt_dofadr[robot.joints]
        self.home_positions = home_qpos[self.addresses]
        is_limited, ranges = model.jnt_limited[robot.joints], model.jnt_range[robot.joints]
        margin = np.minimum(_LIMIT_MARGIN, 0.02 * (ranges[:, 1] - ranges[:, 0]))
        self.lower_limits = np.where(is_limited, ranges[:, 0] + margin, -np.inf)
        self.upper_limits = np.where(is_limited, ranges[:, 1] - margin, np.inf)
        actuators = robot.actuators
        self._gears, self._gains = model.actuator_gear[actuators, 0], model.actuator_gainprm[actuators, 0]
        self._biases = (model.actuator_biasprm[actuators, :3] * model.actuator_biastype[actuators, None]).T
        self._control_limits = np.where(
            model.actuator_ctrllimited[actuators, None],
            model.actuator_ctrlrange[actuators],
            [-np.inf, np.inf],
        ).T
        force_limits = np.abs(model.actuator_forcerange[actuators]).min(axis=1) * np.abs(self._gears)
        self._torque_limits = np.where(model.actuator_forcelimited[actuators], force_limits, np.inf)
        self._jacobian, self._mass_matrix = np.zeros((6, model.nv)), np.zeros((model.nv, model.nv))

    def solve_pose(self, data: Any, target: HandPose) -> bool:
        """Move the arm's joints in `data` until the hand is at `target`, and return whether it arrived."""
        for _ in range(_MAX_ITERATIONS):
            mujoco.mj_kinematics(self._model, data)
            mujoco.mj_comPos(self._model, data)
            step, error = self._compute_joint_step(data, target)
            if error < _POSE_TOLERANCE:
                return True
            data.qpos[self.addresses] += step / max(1, np.abs(step).max() / _ITERATION_STEP_LIMIT)
        return False

    def compute_controls(self, data: Any, target: HandPose, duration_s: float) -> Array:
        """Return the controls of the arm's actuators for the next `duration_s` of the motion towards
        `target`.

        They come from inverse dynamics, so that one law serves position, velocity and torque actuators.
        """
        model, dofs = self._model, self._dofs
        velocity = self._compute_joint_step(data, target)[0] / (_TIME_CONSTANT_IN_STEPS * duration_s)
        damping = model.dof_damping[dofs]
        static_torque = data.qfrc_bias[dofs] - data.qfrc_gravcomp[dofs] - data.qfrc_spring[dofs]
        # An actuator that saturates against its joint's damping would bend the path.
        spare_torque = np.maximum(self._torque_limits - np.abs(static_torque), 0.1 * self._torque_limits)
        speed_limits = np.minimum(MAX_JOINT_SPEED, 0.8 * spare_torque / np.maximum(damping, 1e-9))
        velocity /= max(1, (np.abs(velocity) / np.maximum(speed_limits, 1e-9)).max())
        mujoco.mj_fullM(model, self._mass_matrix, data.qM)
        acceleration = (velocity - data.qvel[dofs]) * _VELOCITY_GAIN / duration_s
        friction = model.dof_frictionloss[dofs] * np.tanh(velocity / 0.02)
        torque = (
            self._mass_matrix[dofs][:, dofs] @ acceleration + static_torque + damping * velocity + friction
        )
        mean_length = self._gears * (data.qpos[self.addresses] + velocity * duration_s / 2)
        bias = self._biases[0] + self._biases[1] * mean_length + self._biases[2] * self._gears * velocity
        controls: Array = np.clip((torque / self._gears - bias) / self._gains, *self._control_limits)
        return controls

    def _compute_joint_step(self, data: Any, target: HandPose) -> tuple[Array, float]:
        """Return the change of joint positions that reaches `target` to first order, and the pose error."""
        pose = self._robot.get_hand_pose(data)
        quaternion, rotation_error = np.zeros(4), np.zeros(3)
        mujoco.mju_mat2Quat(quaternion, (target.rotation @ pose.rotation.T).ravel())
        mujoco.mju_quat2Vel(rotation_error, quaternion, 1)
        error = np.concatenate([target.position - pose.position, _ROTATION_WEIGHT * rotation_error])
        mujoco.mj_jac(
            self._model, data, self._jacobian[:3], self._jacobian[3:], pose.position, self._robot.hand_body
        )
        jacobian, positions = self._jacobian[:, self._dofs], data.qpos[self.addresses]
        jacobian[3:] *= _ROTATION_WEIGHT
        posture_step = _POSTURE_GAIN * (self.home_positions - positions)
        for _ in range(2):  # The second pass excludes the joints that are at a limit.
            gram_matrix = jacobian @ jacobian.T
            # The projection of `posture_step` on the null space is hardly damped, or it would move the hand.
            force = np.linalg.solve(gram_matrix + _DAMPING_MATRIX, error)
            force -= np.linalg.solve(gram_matrix + _DAMPING_MATRIX / 100, jacobian @ posture_step)
            step = posture_step + jacobian.T @ force
            limited_step = np.clip(step, self.lower_limits - positions, self.upper_limits - positions)
            is_blocked = (limited_step != step) & (np.abs(limited_step) < _LIMIT_MARGIN)
            if not is_blocked.any():
                break
            jacobian[:, is_blocked] = 0
        return limited_step, float(np.linalg.norm(error))
