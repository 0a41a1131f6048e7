"""Turns the steps of a symbolic plan into a cost program, with one template per verb.

Each template takes the first candidate pose that the preview finds reachable and free of collisions.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from groundplan.api.cost_programs import MAX_PROGRAM_STAGES, Constraint, CostProgram, CostTerm, ProgramStage
from groundplan.control.cartesian import APPROACH_AXIS, CLOSING_AXIS, HandPose
from groundplan.control.expressions import Array
from groundplan.control.programs import Violation, create_violation_error
from groundplan.control.simulators.mujoco import candidates
from groundplan.control.simulators.mujoco.clearance import (
    MIN_STANDOFF,
    create_avoidance_constraints,
    format_offset,
    measure_standoff,
)
from groundplan.control.simulators.mujoco.geometry import UP, normalize_vector
from groundplan.control.simulators.mujoco.goals import MAX_CLOSED_OPENING
from groundplan.control.simulators.mujoco.objects import SceneObject
from groundplan.control.simulators.mujoco.plans import Step
from groundplan.control.simulators.mujoco.preview import Preview
from groundplan.control.simulators.mujoco.safety import SafetyRules
from groundplan.control.simulators.mujoco.scene import BoundScene
from groundplan.errors import NoTrajectory, create_field_error

_T = TypeVar("_T")
_MAX_CANDIDATES = 400
_MAX_STAGE_STEPS = 1000
_COARSE_TOLERANCE = 0.015
_FINE_TOLERANCE = 0.006
_AXIS_TOLERANCE = 0.08
_AXIS_WEIGHT = 0.3
_MAX_ARC_ANGLE = 0.2


class _Variant(NamedTuple):
    """The choices that differ between the programs for one plan."""

    extra_clearance: float
    opening: float
    skipped_candidate_count: int


_VARIANTS = (_Variant(0.0, 0.95, 0), _Variant(0.05, 0.95, 1), _Variant(0.0, 0.7, 0), _Variant(0.1, 0.8, 2))


def propose_programs(scene: BoundScene, rules: SafetyRules, steps: Sequence[Step]) -> Iterator[CostProgram]:
    """Yield programs that execute `steps` in `scene`. Raise NoTrajectory if the geometry allows none."""
    if not scene.robot.gripper.max_opening:
        raise create_field_error("plan", "the arm has no gripper; set scene.gripper_actuators")
    errors, programs = [], []
    for variant in _VARIANTS:
        try:
            program = _ProgramBuilder(Preview(scene, rules), variant).build_program(steps)
        except NoTrajectory as error:
            errors.append(error)
            continue
        if program not in programs:
            programs.append(program)
            yield program
    if not programs:
        raise errors[0]


def _format_vector(vector: Array) -> str:
    return str((np.round(vector, 4) + 0.0).tolist())


def _describe_axes(pose: HandPose) -> dict[str, str]:
    return {
        APPROACH_AXIS: _format_vector(pose.rotation[:, 2]),
        CLOSING_AXIS: _format_vector(pose.rotation[:, 1]),
    }


class _ProgramBuilder:
    def __init__(self, preview: Preview, variant: _Variant) -> None:
        self._preview, self._variant, self._data = preview, variant, preview.data
        self._stages: list[ProgramStage] = []
        self._step_name = ""
        self._grasp_pose = preview.hand_pose

    def build_program(self, steps: Sequence[Step]) -> CostProgram:
        """Return the program for `steps`, or raise NoTrajectory."""
        for index, step in enumerate(steps):
            self._step_name = str(step)
            if step.verb == "GRAB":
                self._add_grab(step.item)
            elif step.verb == "OPEN":
                self._add_joint_motion(step.item, self._variant.opening)
            elif step.verb == "CLOSE":
                self._add_close(step.item)
            elif step.destination is None:
                self._add_put(
                    step.item,
                    None,
                    [
                        HandPose(
                            self._grasp_pose.position + candidates.RELEASE_HEIGHT * UP,
                            self._grasp_pose.rotation,
                        )
                    ],
                )
            else:
                is_shared = any(later.destination == step.destination for later in steps[index + 1 :])
                poses = candidates.generate_placements(
                    self._preview, step.destination, step.verb == "PUTIN", is_shared
                )
                self._add_put(step.item, step.destination, poses)
        if len(self._stages) > MAX_PROGRAM_STAGES:
            raise create_field_error(
                "plan", f"it needs {len(self._stages)} stages; the limit is {MAX_PROGRAM_STAGES}"
            )
        return CostProgram(stages=self._stages or [ProgramStage(name="wait")])

    def _add_grab(self, item: SceneObject) -> None:
        preview, start = self._preview, self._preview.hand_pose
        grasps = list(candidates.generate_object_grasps(preview, item))
        hover, grasp = self._select_candidate(grasps, self._try_approach, f"a grasp of {item.name}")
        self._add_approach(item, start, hover, grasp)
        self._grasp_pose, preview.carried = grasp, item
        lifted = HandPose(
            grasp.position + measure_standoff(preview, grasp, self._variant.extra_clearance) * UP,
            grasp.rotation,
        )
        state = preview.save_state()
        if not preview.move_hand([lifted]):
            preview.restore_state(state)
            preview.move_hand([lifted := HandPose(grasp.position + MIN_STANDOFF * UP, grasp.rotation)])
        height = f"abs({format_offset('hand.z', -lifted.position[2])})"
        self._add_stage("lift", {"height": height}, _COARSE_TOLERANCE, {})

    def _add_put(self, item: SceneObject, destination: SceneObject | None, poses: Iterable[HandPose]) -> None:
        preview, start = self._preview, self._preview.hand_pose
        hover, release = self._select_candidate(
            poses, self._try_approach, f"a pose to release {item.name} in"
        )
        centre, axes = item.get_centre(self._data), _describe_axes(release)
        above = self._describe_distance(item.name, centre + hover.position - release.position, destination)
        self._add_stage(
            "carry", above, _COARSE_TOLERANCE, axes, path_constraints=self._avoid_boxes(start, hover)
        )
        self._add_stage(
            "lower",
            self._describe_distance(item.name, centre, destination),
            _FINE_TOLERANCE,
            axes,
            release=True,
        )
        preview.carried = None
        self._add_retreat(hover)

    def _add_close(self, item: SceneObject) -> None:
        """Close `item` by its handle, or push it shut if it slides and the handle cannot be grasped."""
        preview, start, state = self._preview, self._preview.hand_pose, self._preview.save_state()
        try:
            self._add_joint_motion(item, 0.0)
            return
        except NoTrajectory:
            if preview.scene.is_hinge(item):
                raise
        preview.restore_state(state)

        def try_push(pose: HandPose) -> tuple[HandPose, HandPose, HandPose] | None:
            approach = self._try_approach(pose)
            is_free = approach and preview.move_hand([end := preview.set_opening(item, 0.0)])
            return (*approach, end) if approach and is_free else None

        poses = list(candidates.generate_pushes(preview, item))
        hover, front, end = self._select_candidate(poses, try_push, f"a pose to push {item.name} from")
        direction, axes = normalize_vector(end.position - front.position), _describe_axes(front)
        self._add_hand_motion(
            "approach", hover, axes, gripper="close", path_constraints=self._avoid_boxes(start, hover)
        )
        self._add_hand_motion("align", front, axes)
        self._add_hand_motion(
            "push", HandPose(end.position + candidates.PUSH_GAP * direction, end.rotation), axes
        )
        is_closed = Constraint(name="closed", expression=f"{item.name}_opening <= {MAX_CLOSED_OPENING / 2}")
        self._stages[-1] = self._stages[-1].model_copy(update={"subgoal_constraints": [is_closed]})
        self._add_retreat(HandPose(end.position - candidates.PUSH_GAP * direction, end.rotation))

    def _add_joint_motion(self, item: SceneObject, opening: float) -> None:
        preview, start = self._preview, self._preview.hand_pose
        initial_opening = item.get_opening(preview.model, self._data)
        if abs(opening - initial_opening) < MAX_CLOSED_OPENING / 2 or initial_opening > opening > 0:
            return
        closed, opened = item.get_joint_limits(preview.model)
        angle = abs((opened - closed) * (opening - initial_opening)) * preview.scene.is_hinge(item)
        openings = np.linspace(initial_opening, opening, max(1, math.ceil(angle / _MAX_ARC_ANGLE)) + 1)[1:]
        initial_state = preview.save_state()

        def try_motion(grasp: HandPose) -> Any:
            if not (approach := self._try_approach(grasp)):
                return None
            waypoints = []
            for value in openings:
                if not preview.move_hand([pose := preview.set_opening(item, value)]):
                    return None
                waypoints.append((item.get_centre(self._data), pose))
            retreat = self._find_hover(pose)
            return retreat and (approach, waypoints, retreat)

        grasps = list(candidates.generate_handle_grasps(preview, item))
        approach, waypoints, retreat = self._select_candidate(
            grasps, try_motion, f"a grasp of the handle of {item.name}"
        )
        final_state = preview.save_state()
        preview.restore_state(initial_state)
        self._add_approach(item, start, *approach)
        preview.restore_state(final_state)
        for number, (centre, pose) in enumerate(waypoints, 1):
            is_last = number == len(waypoints)
            tolerance = _FINE_TOLERANCE if is_last and not opening else _COARSE_TOLERANCE
            distance = self._describe_distance(item.name, centre, None)
            self._add_stage(
                f"move {number}/{len(waypoints)}", distance, tolerance, _describe_axes(pose), release=is_last
            )
        self._add_retreat(retreat)

    def _add_approach(self, item: SceneObject, start: HandPose, hover: HandPose, grasp: HandPose) -> None:
        axes, rotation = _describe_axes(grasp), item.get_rotation(self._data)
        if item.kind == "free" and not self._preview.scene.can_roll(item):  # The fingers follow its faces.
            weights = zip(grasp.rotation[:, 1] @ rotation, item.axis_names, strict=True)
            axes[CLOSING_AXIS] = " + ".join(
                f"{weight:.3f} * {name}" for weight, name in weights if abs(weight) > 0.01
            )
        above, at_grasp = (self._describe_distance("hand", pose.position, item) for pose in (hover, grasp))
        avoidance = self._avoid_boxes(start, hover)
        self._add_stage(
            "approach", above, _COARSE_TOLERANCE, axes, gripper="open", path_constraints=avoidance
        )
        self._add_stage("grasp", at_grasp, _FINE_TOLERANCE, axes, grasp=item.name)

    def _add_retreat(self, pose: HandPose) -> None:
        self._preview.move_hand([pose])
        self._add_hand_motion("retreat", pose, {})

    def _add_hand_motion(self, name: str, pose: HandPose, axes: dict[str, str], **fields: Any) -> None:
        distance = self._describe_distance("hand", pose.position, None)
        self._add_stage(name, distance, _COARSE_TOLERANCE, axes, **fields)

    def _add_stage(
        self, name: str, errors: dict[str, str], tolerance: float, axes: dict[str, str], **fields: Any
    ) -> None:
        """Add a stage that brings the expressions `errors` within `tolerance`, and the hand's axes to
        `axes`.
        """
        terms = [(term_name, expression, tolerance, 1.0) for term_name, expression in errors.items()]
        terms += [
            (axis, f"distance({axis}, {target})", _AXIS_TOLERANCE, _AXIS_WEIGHT)
            for axis, target in axes.items()
        ]
        stage = ProgramStage(
            name=f"{self._step_name[:180]}: {name}",
            costs=[CostTerm(name=term, expression=text, weight=weight) for term, text, _, weight in terms],
            subgoal_constraints=[
                Constraint(name=term, expression=f"{text} <= {limit}") for term, text, limit, _ in terms
            ],
            max_steps=_MAX_STAGE_STEPS,
            **fields,
        )
        self._stages.append(stage)

    def _describe_distance(
        self, keypoint: str, position: Array, anchor: SceneObject | None
    ) -> dict[str, str]:
        """Return the distance of `keypoint` from `position`, which is written relative to `anchor` if
        given.
        """
        target = _format_vector(position - anchor.get_centre(self._data) if anchor else position)
        return {"position": f"distance({keypoint}, {f'{anchor.name} + ' if anchor else ''}{target})"}

    def _select_candidate(
        self, poses: Iterable[HandPose], try_pose: Callable[[HandPose], _T | None], description: str
    ) -> _T:
        """Return the result of `try_pose` for the variant's choice among the `poses` for which it has one."""
        preview, state, first_failure = self._preview, self._preview.save_state(), ""
        preview.failure, results = "", []
        for pose in islice(poses, _MAX_CANDIDATES):
            preview.restore_state(state)
            if result := try_pose(pose):
                results.append((result, preview.save_state()))
            first_failure = first_failure or preview.failure
            if len(results) > self._variant.skipped_candidate_count:
                break
        if not results:
            width = preview.scene.robot.gripper.max_opening
            cause = first_failure or preview.failure or f"no part fits the gripper's opening of {width:.3f} m"
            raise create_violation_error(self._step_name, Violation(f"{description} exists ({cause})", 1))
        preview.restore_state(results[-1][1])
        return results[-1][0]

    def _try_approach(self, pose: HandPose) -> tuple[HandPose, HandPose] | None:
        """Move the preview to `pose`, and return the pose to approach it from, and `pose`. None if it is not
        free.
        """
        preview = self._preview
        if not preview.move_hand([pose]):
            return None
        state = preview.save_state()
        hover = self._find_hover(pose)
        preview.restore_state(state)
        return (hover, pose) if hover else None

    def _find_hover(self, pose: HandPose) -> HandPose | None:
        """Move the preview from `pose` along a free straight line, and return its end. None if there is
        none.
        """
        preview, state = self._preview, self._preview.save_state()
        direction = UP if preview.carried else -pose.rotation[:, 2]
        for distance in (
            measure_standoff(preview, pose, self._variant.extra_clearance)
            if direction[2] > 0.9
            else MIN_STANDOFF,
            MIN_STANDOFF,
        ):
            preview.restore_state(state)
            poses = [
                HandPose(pose.position + step * direction, pose.rotation)
                for step in np.linspace(0, distance, 5)[1:]
            ]
            if preview.move_hand(poses):
                return poses[-1]
        return None

    def _avoid_boxes(self, start: HandPose, end: HandPose) -> list[Constraint]:
        return create_avoidance_constraints(self._preview, start, end, self._variant.extra_clearance)
