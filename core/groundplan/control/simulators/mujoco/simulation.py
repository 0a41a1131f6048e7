"""The simulation of a user's MuJoCo model. An action is the model's whole `ctrl` vector."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from groundplan.control.cartesian import (
    APPROACH_AXIS,
    CLOSING_AXIS,
    CartesianSimulation,
    HandPose,
    HandTarget,
)
from groundplan.control.expressions import Array, Values
from groundplan.control.programs import Violation
from groundplan.control.simulators import Proposal
from groundplan.control.simulators.mujoco.geometry import get_collision_mask, list_names
from groundplan.control.simulators.mujoco.goals import build_scene_graph, find_fact_violation
from groundplan.control.simulators.mujoco.monitor import TaskMonitor
from groundplan.control.simulators.mujoco.objects import get_object, to_identifier
from groundplan.control.simulators.mujoco.plans import GoalFact, Step
from groundplan.control.simulators.mujoco.safety import SafetyRules
from groundplan.control.simulators.mujoco.scene import BoundScene, load_scene, report_engine_errors
from groundplan.control.simulators.mujoco.templates import propose_programs

_REACH_SAMPLE_COUNT = 100
# Fractions of the full reach: at least this far from the base's axis, and at most this far from the shoulder.
_USABLE_REACH = (0.3, 0.85)


class ArmSimulation(CartesianSimulation):
    """`scene` in its initial state. The templates execute `steps`. The goal is `facts` and the sequences of
    `monitor`.
    """

    max_steps = 10_000
    default_solver = "keypoint"
    max_hand_speed = 0.4
    can_rotate_hand = True

    def __init__(
        self, scene: BoundScene, steps: Sequence[Step], facts: Sequence[GoalFact], monitor: TaskMonitor
    ) -> None:
        self.scene, self._steps, self._facts, self._monitor = scene, steps, facts, monitor
        model, self.data = scene.model, scene.create_data()
        self.has_goal = bool(facts) or any(monitor.sequences)
        self._progress = monitor.advance_progress((0,) * len(monitor.sequences), self.data)
        self.step_duration_s = scene.substep_count * float(model.opt.timestep)
        self.gripper_step_count = math.ceil(scene.robot.gripper.travel_time_s / self.step_duration_s)
        self._rules = SafetyRules(scene)
        self._step_count = 0
        self._collision: Violation | None = None
        self._renderer: Any = None
        self._other_controls = self.data.ctrl.copy()
        self._moving_objects = scene.list_objects("free", "articulated", "other")
        self._constants = {f"{name}_size": item.get_extent(self.data) for name, item in scene.objects.items()}
        self._constants |= {item.name: item.get_centre(self.data) for item in scene.list_objects("static")}
        self._sites = {
            to_identifier(name): site
            for site, name in enumerate(list_names(model, "site"))
            if name and not scene.robot.body_mask[model.site_bodyid[site]]
        }
        self._sites = {name: site for name, site in self._sites.items() if name not in scene.objects}
        self._shoulder, self._reach = self._measure_reach()
        self.workspace = (self._shoulder - self._reach, self._shoulder + self._reach)

    def get_values(self) -> Values:
        """Return the hand's pose, each object's centre, size, axes and opening, and each site's position."""
        data, (position, rotation) = self.data, self.scene.robot.get_hand_pose(self.data)
        values: dict[str, Any] = {name: data.site_xpos[site].copy() for name, site in self._sites.items()}
        values |= self._constants
        for item in self._moving_objects:
            values |= zip(item.axis_names, item.get_rotation(data).T.copy(), strict=True)
            values[item.name] = item.get_centre(data)
            if item.kind == "articulated":
                values[f"{item.name}_opening"] = np.float64(item.get_opening(self.scene.model, data))
        return values | {"hand": position, CLOSING_AXIS: rotation[:, 1], APPROACH_AXIS: rotation[:, 2]}

    def get_hand_pose(self, values: Values) -> HandPose:
        """Return the current pose of the hand, which `values` also describes."""
        return self.scene.robot.get_hand_pose(self.data)

    def compute_action(self, target: HandTarget) -> Array:
        """Return the controls that move the hand towards `target`. Other actuators keep their initial
        control.
        """
        robot, action = self.scene.robot, self._other_controls.copy()
        gripper, (position, rotation, is_gripper_closed) = robot.gripper, target
        pose = HandPose(position, robot.get_hand_pose(self.data).rotation if rotation is None else rotation)
        action[robot.actuators] = self.scene.servo.compute_controls(self.data, pose, self.step_duration_s)
        action[gripper.actuators] = gripper.closed_controls if is_gripper_closed else gripper.open_controls
        return np.asarray(action)

    def apply_action(self, action: Array) -> None:
        """Apply any disturbance of this step, then hold the controls `action` for `step_duration_s`."""
        model, data = self.scene.model, self.data
        for disturbance in self.scene.definition.disturbances:
            if disturbance.step == self._step_count:
                joint = get_object(self.scene.objects, disturbance.object).joint
                data.qpos[model.jnt_qposadr[joint] :][:3] += disturbance.offset
        data.ctrl[:] = action
        self._step_count, self._collision = self._step_count + 1, None
        with report_engine_errors():
            for _ in range(self.scene.substep_count):
                mujoco.mj_step(model, data)
                self._collision = self._collision or self._rules.find_collision(data)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        self._progress = self._monitor.advance_progress(self._progress, data)

    def get_idle_action(self, last_action: Array) -> Array:
        """Return `last_action`: the solvers end at rest, where it balances gravity."""
        return last_action

    def save_state(self) -> Any:
        """Return a snapshot for `restore_state`."""
        return copy.copy(self.data), self._step_count, self._collision, self._progress

    def restore_state(self, state: Any) -> None:
        """Return to the snapshot `state`."""
        data, self._step_count, self._collision, self._progress = state
        self.data = copy.copy(data)

    def find_goal_violation(self) -> Violation | None:
        """Return a fact of the goal that is false, a displaced object, a skipped step, or None."""
        violation = find_fact_violation(self.scene, self.data, self._facts)
        return violation or self._monitor.find_pending_stage(self._progress)

    def find_safety_violation(self) -> Violation | None:
        """Return a collision during the last step, a thrown object, instability, an avoided fact, or None."""
        violation = self._collision or self._rules.find_motion_violation(self.data)
        return violation or self._monitor.find_avoided_fact(self.data)

    def compute_reach_violation(self, positions: Array) -> Array:
        """Return the distance by which `positions` are too close to the base's axis or too far from the
        shoulder.
        """
        offsets = positions - self._shoulder
        too_close = _USABLE_REACH[0] * self._reach - np.linalg.norm(offsets[..., :2], axis=-1)
        too_far = np.linalg.norm(offsets, axis=-1) - _USABLE_REACH[1] * self._reach
        return np.asarray(np.maximum(too_close, too_far))

    def list_attached_variables(self, keypoint: str) -> tuple[Sequence[str], Sequence[str]]:
        """Return the objects and sites on the same rigid body as `keypoint`, and the axes of those
        objects.
        """
        model = self.scene.model
        welds = {name: model.body_weldid[model.site_bodyid[site]] for name, site in self._sites.items()}
        welds |= {item.name: model.body_weldid[item.body] for item in self._moving_objects}
        names = [name for name, weld in welds.items() if weld and weld == welds.get(keypoint)]
        return names, [
            axis for item in self._moving_objects if item.name in names for axis in item.axis_names
        ]

    def propose_programs(self) -> Iterator[Proposal]:
        """Yield the programs that the templates give for the plan."""
        for program in propose_programs(self.scene, self._rules, self._steps) if self.has_goal else []:
            yield Proposal(program, self.default_solver)

    def describe_variables(self) -> dict[str, str]:
        """Return descriptions of the hand's axes and of each object's variables."""
        descriptions = {
            APPROACH_AXIS: "unit vector from the wrist to the fingertips; [0, 0, -1] grasps from above",
            CLOSING_AXIS: "unit vector along which the fingers move",
        }
        for name, item in self.scene.objects.items():
            kind = "obstacle" if item in self.scene.obstacles else f"{item.kind} object"
            descriptions |= {name: f"centre of the {kind}", f"{name}_size": "half size of its bounding box"}
            if item.kind == "articulated":
                descriptions[f"{name}_opening"] = "0 is closed and 1 is open"
        return descriptions

    def is_position(self, name: str) -> bool:
        """Return whether `name` is the hand, an object or a site."""
        return name == "hand" or name in self.scene.objects or name in self._sites

    def build_plan_fields(self) -> dict[str, Any]:
        """Return the scene as a VirtualHome graph, with the verbs that have templates."""
        skills = ["WALK", "GRAB", "PUTIN", "PUTBACK", "OPEN", "CLOSE"]
        # In `self.scene`, avoided objects are obstacles, which the planner would report as immovable.
        graph = build_scene_graph(load_scene(self.scene.definition))
        return {"world": "virtualhome", "scene": graph, "skills": skills}

    def render_frame(self, width: int, height: int) -> NDArray[np.uint8]:
        """Return the view of the model's first fixed camera, or else one from beside the robot."""
        model = self.scene.model
        if self._renderer is None or (self._renderer.width, self._renderer.height) != (width, height):
            self.close()
            model.vis.global_.offwidth, model.vis.global_.offheight = width, height
            model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
            self._renderer = mujoco.Renderer(model, height, width)
        camera, options = mujoco.MjvCamera(), mujoco.MjvOption()
        offset = self.scene.robot.get_hand_pose(self.scene.settled_data).position - self._shoulder
        camera.lookat, camera.distance = (
            self._shoulder + offset * [1, 1, 0] - [0, 0, 0.12],
            1.5 * self._reach,
        )
        camera.azimuth, camera.elevation = math.degrees(math.atan2(offset[1], offset[0])) - 60, -35
        if self.scene.definition.ignore_missing_visual_assets:
            options.geomgroup[np.clip(model.geom_group[get_collision_mask(model)], 0, 5)] = 1
        fixed_cameras = np.flatnonzero(model.body_weldid[model.cam_bodyid] == 0).tolist()
        self._renderer.update_scene(self.data, fixed_cameras[0] if fixed_cameras else camera, options)
        self._renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = 0
        return np.asarray(self._renderer.render())

    def close(self) -> None:
        """Release the renderer."""
        if self._renderer:
            self._renderer.close()
        self._renderer = None

    def _measure_reach(self) -> tuple[Array, float]:
        """Return the anchor of the arm's second joint, and the hand's largest sampled distance from it."""
        scene, servo, data = self.scene, self.scene.servo, self.scene.create_data()
        shoulder, distances = data.xanchor[scene.robot.joints[1]].copy(), []
        low, high = np.maximum(servo.lower_limits, -np.pi), np.minimum(servo.upper_limits, np.pi)
        for fractions in np.random.default_rng(0).random((_REACH_SAMPLE_COUNT, len(low))):
            data.qpos[servo.addresses] = low + fractions * (high - low)
            mujoco.mj_kinematics(scene.model, data)
            distances.append(math.dist(scene.robot.get_hand_pose(data).position, shoulder))
        return shoulder, max(distances)
