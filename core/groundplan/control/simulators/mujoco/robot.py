"""Binds the arm and the gripper of a model, and measures the gripper."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from groundplan.api.mujoco_scenes import MujocoScene
from groundplan.control.cartesian import HandPose, create_hand_rotation
from groundplan.control.expressions import Array
from groundplan.control.simulators.mujoco.geometry import (
    Indices,
    Mask,
    compute_surface_points,
    get_collision_mask,
    get_id,
    get_subtree_mask,
    is_scalar_joint,
    normalize_vector,
)
from groundplan.errors import attribute_errors_to_field

MIN_ARM_JOINTS = 3
_GRIPPER_NAME = re.compile(r"grip|finger|jaw", re.IGNORECASE)
_DEFAULT_FINGERTIP_OFFSET = 0.01
_FINGERTIP_LENGTH = 0.02
_CALIBRATION_DURATION_S = 1.0
_AXIS_SNAP_COSINE = 0.96


@dataclass(frozen=True)
class Gripper:
    """The gripper's actuators, their controls, and its dimensions in metres."""

    actuators: Indices
    open_controls: Array
    closed_controls: Array
    joint_addresses: Indices
    """The `qpos` indices of the finger joints."""
    open_positions: Array
    closed_positions: Array
    max_opening: float
    travel_time_s: float
    fingertip_offset: float
    """The distance from the keypoint `hand` to the fingertips, along the approach axis."""
    geom_mask: Mask
    """Whether each geom of the model belongs to the hand or a finger."""


@dataclass(frozen=True)
class Robot:
    """A serial arm. `joints` are ordered from the base, and `actuators` drive them one to one."""

    actuators: Indices
    joints: Indices
    hand_body: int
    local_hand_pose: HandPose
    """The pose of the hand in the frame of `hand_body`."""
    gripper: Gripper
    body_mask: Mask
    """Whether each body of the model moves with the robot."""

    def get_hand_pose(self, data: Any) -> HandPose:
        """Return the world pose of the hand in `data`, whose kinematics are up to date."""
        rotation = data.xmat[self.hand_body].reshape(3, 3)
        position, local_rotation = self.local_hand_pose
        return HandPose(data.xpos[self.hand_body] + rotation @ position, rotation @ local_rotation)


def bind_robot(model: Any, data: Any, scene: MujocoScene) -> Robot:
    """Return the robot of `model` in the initial state `data`, with the bindings of `scene` or detected ones.

    Raises InvalidRequest, naming the field to set, if they are invalid or ambiguous.
    """
    with attribute_errors_to_field("scene.end_effector"):
        site = None if scene.end_effector is None else get_id(model, "site", scene.end_effector)
    with attribute_errors_to_field("scene.gripper_actuators"):
        gripper_actuators = [get_id(model, "actuator", name) for name in scene.gripper_actuators or []]
    with attribute_errors_to_field("scene.arm_actuators"):
        if scene.arm_actuators is None:
            actuators = _detect_arm_actuators(model, site, gripper_actuators)
        else:
            actuators = [get_id(model, "actuator", name) for name in scene.arm_actuators]
        actuators.sort(key=lambda actuator: model.actuator_trnid[actuator, 0])
        _check_arm_actuators(model, actuators)
    joints = model.actuator_trnid[actuators, 0].astype(np.intp)
    hand_body = int(model.jnt_bodyid[joints[-1]])
    hand_mask = get_subtree_mask(model, hand_body)
    with attribute_errors_to_field("scene.end_effector"):
        if site is not None and model.body_weldid[model.site_bodyid[site]] != hand_body:
            raise ValueError(f"the site is not fixed to the arm's last link, {model.body(hand_body).name!r}")
    with attribute_errors_to_field("scene.gripper_actuators"):
        if scene.gripper_actuators is None:
            gripper_actuators = [
                actuator
                for actuator in range(model.nu)
                if actuator not in actuators and hand_mask[_get_actuated_bodies(model, actuator)].any()
            ]
        if shared := set(actuators) & set(gripper_actuators):
            raise ValueError(f"{_describe_actuator(model, min(shared))} is also in arm_actuators")
        gripper, pose = _measure_gripper(model, data, gripper_actuators, hand_body, site)
    rotation = data.xmat[hand_body].reshape(3, 3)
    local_pose = HandPose((pose.position - data.xpos[hand_body]) @ rotation, rotation.T @ pose.rotation)
    body_mask = get_subtree_mask(model, int(model.jnt_bodyid[joints[0]]))
    return Robot(np.array(actuators), joints, hand_body, local_pose, gripper, body_mask)


def _describe_actuator(model: Any, actuator: int) -> str:
    return f"the actuator {model.actuator(actuator).name or actuator!r}"


def _drives_joint(model: Any, actuator: int) -> bool:
    is_joint = model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT
    return bool(is_joint) and is_scalar_joint(model, model.actuator_trnid[actuator, 0])


def _get_actuated_bodies(model: Any, actuator: int) -> list[int]:
    target = model.actuator_trnid[actuator, 0]
    if _drives_joint(model, actuator):
        return [int(model.jnt_bodyid[target])]
    if model.actuator_trntype[actuator] != mujoco.mjtTrn.mjTRN_TENDON:
        return []
    bodies_by_type = {
        mujoco.mjtWrap.mjWRAP_JOINT.value: model.jnt_bodyid,
        mujoco.mjtWrap.mjWRAP_SITE.value: model.site_bodyid,
    }
    wraps = range(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
    return [
        int(bodies_by_type[model.wrap_type[wrap]][model.wrap_objid[wrap]])
        for wrap in wraps
        if model.wrap_type[wrap] in bodies_by_type
    ]


def _detect_arm_actuators(model: Any, site: int | None, gripper_actuators: Sequence[int]) -> list[int]:
    """Return the joint actuators above `site`, or else those of the only serial chain above the fingers."""
    subtrees = {
        actuator: get_subtree_mask(model, _get_actuated_bodies(model, actuator)[0])
        for actuator in range(model.nu)
        if _drives_joint(model, actuator) and actuator not in gripper_actuators
    }
    if site is not None:
        return [actuator for actuator, subtree in subtrees.items() if subtree[model.site_bodyid[site]]]
    chains = []
    bodies = {actuator: int(subtree.argmax()) for actuator, subtree in subtrees.items()}
    for actuator, subtree in subtrees.items():
        chain = [other for other in subtrees if subtrees[other][bodies[actuator]]]
        branch_count = np.count_nonzero(
            (model.body_weldid[model.body_parentid] == bodies[actuator]) & (model.body_jntnum > 0) & subtree
        )
        finger_names = [model.actuator(other).name for other in subtrees if subtree[bodies[other]]]
        # The last link carries several fingers, or a single jaw that is named as such, or nothing.
        has_named_jaw = len(finger_names) == 2 and _GRIPPER_NAME.search(finger_names[-1])
        is_last_link = branch_count != 1 or has_named_jaw
        if is_last_link and len(chain) >= MIN_ARM_JOINTS:
            chains.append(set(chain))
    arms = {frozenset(chain) for chain in chains if not any(other < chain for other in chains)}
    if len(arms) > 1:
        raise ValueError(
            f"the model has {len(arms)} arms; set scene.end_effector or list one arm's actuators"
        )
    return list(arms.pop()) if arms else list(subtrees)


def _check_arm_actuators(model: Any, actuators: Sequence[int]) -> None:
    if len(actuators) < MIN_ARM_JOINTS:
        raise ValueError(f"the arm has {len(actuators)} joint actuators; expected at least {MIN_ARM_JOINTS}")
    subtree, previous_joint = np.ones(model.nbody, bool), -1
    for actuator in actuators:
        joint = model.actuator_trnid[actuator, 0]
        is_affine = (
            model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_NONE
            and model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
            and model.actuator_biastype[actuator]
            in (mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE)
            and model.actuator_gainprm[actuator, 0] * model.actuator_gear[actuator, 0] != 0
        )
        if not (is_affine and _drives_joint(model, actuator)):
            raise ValueError(
                f"{_describe_actuator(model, actuator)} is not supported; expected a position, velocity or "
                "motor actuator without activation dynamics, on a hinge or slide joint"
            )
        if joint == previous_joint or not subtree[model.jnt_bodyid[joint]]:
            raise ValueError(
                f"{_describe_actuator(model, actuator)} does not continue a serial chain with one "
                "actuator per joint"
            )
        subtree, previous_joint = get_subtree_mask(model, model.jnt_bodyid[joint]), joint


def _measure_gripper(
    model: Any, data: Any, actuators: Sequence[int], hand_body: int, site: int | None
) -> tuple[Gripper, HandPose]:
    """Return the gripper below `hand_body`, and the world pose of the hand in `data`."""
    hand_mask = get_subtree_mask(model, hand_body)
    finger_mask = hand_mask & (model.body_weldid != hand_body)
    fingers = np.flatnonzero(finger_mask[model.geom_bodyid] & get_collision_mask(model))
    joints = np.flatnonzero(finger_mask[model.jnt_bodyid])
    if not (actuators and len(fingers)):
        return _create_empty_gripper(model, data, hand_body, site)
    for actuator in actuators:
        if not model.actuator_ctrllimited[actuator]:
            raise ValueError(
                f"{_describe_actuator(model, actuator)} has no ctrlrange to open and close it with"
            )
    rig = _GripperRig(model, data, np.array(actuators), joints)
    low, high = model.actuator_ctrlrange[actuators].T
    middle, is_high_open = (low + high) / 2, []
    for selected in np.eye(len(actuators), dtype=bool):
        spreads = [
            rig.move_fingers(np.where(selected, limit, middle))[0].geom_xpos[hand_mask[model.geom_bodyid]]
            for limit in (low, high)
        ]
        is_high_open.append(spreads[1].var(axis=0).sum() > spreads[0].var(axis=0).sum())
    open_controls, closed_controls = np.where(is_high_open, high, low), np.where(is_high_open, low, high)
    open_data, _ = rig.move_fingers(open_controls)
    closed_data, travel_time_s = rig.move_fingers(closed_controls, open_data)
    displacements = open_data.geom_xpos[fingers] - closed_data.geom_xpos[fingers]
    if np.abs(displacements).max() < 0.001:
        raise ValueError("the actuators move no finger by as much as 1 mm")
    points = compute_surface_points(model, closed_data, fingers)
    rotation = data.xmat[hand_body].reshape(3, 3)
    approach_axis = _snap_to_axis(
        closed_data.geom_xpos[fingers].mean(axis=0) - data.xpos[hand_body], rotation
    )
    displacements -= np.outer(displacements @ approach_axis, approach_axis)
    closing_axis = np.linalg.svd(displacements)[2][0]
    closing_axis *= np.sign((closing_axis @ rotation)[np.abs(closing_axis @ rotation).argmax()])
    depths = points @ approach_axis
    tips = points[depths > depths.max() - _FINGERTIP_LENGTH]
    position = tips.mean(axis=0)
    position += (depths.max() - _DEFAULT_FINGERTIP_OFFSET - position @ approach_axis) * approach_axis
    position = position if site is None else data.site_xpos[site].copy()
    addresses = model.jnt_qposadr[joints]
    gripper = Gripper(
        np.array(actuators),
        open_controls,
        closed_controls,
        addresses,
        open_data.qpos[addresses],
        closed_data.qpos[addresses],
        max_opening=_measure_gap(
            compute_surface_points(model, open_data, fingers), approach_axis, closing_axis
        ),
        travel_time_s=travel_time_s,
        fingertip_offset=float(depths.max() - position @ approach_axis),
        geom_mask=hand_mask[model.geom_bodyid],
    )
    return gripper, HandPose(position, create_hand_rotation(closing_axis, approach_axis))


def _measure_gap(points: Array, approach_axis: Array, closing_axis: Array) -> float:
    """Return the widest gap along `closing_axis` between the fingertips, whose surface has `points`."""
    depths = points @ approach_axis
    return float(np.diff(np.sort(points[depths > depths.max() - _FINGERTIP_LENGTH] @ closing_axis)).max())


def _create_empty_gripper(
    model: Any, data: Any, hand_body: int, site: int | None
) -> tuple[Gripper, HandPose]:
    if site is None:
        raise ValueError(
            "the arm has no actuated fingers; set scene.end_effector to use it without a gripper"
        )
    indices, values = np.zeros(0, np.intp), np.zeros(0)
    geom_mask = get_subtree_mask(model, hand_body)[model.geom_bodyid]
    gripper = Gripper(indices, values, values, indices, values, values, 0.0, 0.0, 0.0, geom_mask)
    return gripper, HandPose(data.site_xpos[site].copy(), data.site_xmat[site].reshape(3, 3).copy())


def _snap_to_axis(vector: Array, rotation: Array) -> Array:
    """Return the direction of `vector`, or the signed column of `rotation` that is nearly parallel to it."""
    direction = normalize_vector(vector)
    cosines = direction @ rotation
    index = np.abs(cosines).argmax()
    return (
        rotation[:, index] * np.sign(cosines[index]) if abs(cosines[index]) > _AXIS_SNAP_COSINE else direction
    )


class _GripperRig:
    """Simulates the fingers without gravity or other objects, while every other joint is held still."""

    def __init__(self, model: Any, data: Any, actuators: Indices, joints: Indices) -> None:
        self._model, self._initial_data, self._actuators = copy.copy(model), data, actuators
        self._addresses = model.jnt_qposadr[joints]
        is_other_geom = ~np.isin(model.body_weldid[model.geom_bodyid], model.jnt_bodyid[joints])
        self._model.geom_contype[is_other_geom] = self._model.geom_conaffinity[is_other_geom] = 0
        self._model.opt.gravity[:] = 0
        self._model.dof_armature[~np.isin(model.dof_jntid, joints)] = 1e9

    def move_fingers(self, controls: Array, start: Any = None) -> tuple[Any, float]:
        """Return the data after `controls` act on the state `start`, and the time until the fingers stop."""
        model, data = self._model, mujoco.MjData(self._model)
        data.qpos[:] = (start or self._initial_data).qpos
        data.ctrl[self._actuators] = controls
        max_change = 0.0
        while data.time < _CALIBRATION_DURATION_S:
            previous = data.qpos[self._addresses]
            previous_time = data.time
            mujoco.mj_step(model, data, max(1, round(0.05 / model.opt.timestep)))
            change = np.abs(data.qpos[self._addresses] - previous).max()
            if data.time <= previous_time:  # MuJoCo resets a simulation that diverges.
                raise ValueError("the simulation diverges when the gripper moves")
            if change <= 0.05 * (max_change := max(max_change, change)):
                break
        mujoco.mj_kinematics(model, data)
        return data, float(data.time)
