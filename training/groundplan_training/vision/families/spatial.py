"""Spatial questions: depth, direction, size, reach, grounding and affordance."""

from collections.abc import Iterator
from itertools import combinations
from math import sqrt

from groundplan.vision.questions import Question
from groundplan_training.vision.families.drafts import (
    QuestionDraft,
    format_coordinates,
    format_grid_cell,
    format_rounded,
    format_yes_no,
)
from groundplan_training.vision.geometry import (
    DepthStatistics,
    compute_bounding_box,
    compute_centre,
    compute_depth_statistics,
)
from groundplan_training.vision.recording import View, VisibleObject

_WITHIN_REACH_M, _OUT_OF_REACH_M = 0.08, 0.12
_HANDLE_TOLERANCE = 0.06
_MIN_BOX_SIZE = 0.1
_MIN_CENTRE_GAP_M = 0.1
_MIN_RATIO = 1.4  # between two sizes, or between the offsets along the two axes
_DIRECTIONS = ("left", "right", "above", "below")


def generate_spatial_questions(view: View) -> Iterator[QuestionDraft]:
    """Yield spatial questions about each object and each pair of objects in `view`."""
    depths = {
        t.name: compute_depth_statistics(view.depth, t.mask, t.is_boxed)
        for t in view.objects
        if view.depth is not None
    }
    for scene_object in view.objects:
        yield from _generate_grounding_questions(scene_object)
        yield from _generate_affordance_questions(scene_object)
        if depth := depths.get(scene_object.name):
            yield QuestionDraft(
                "distance",
                Question(f"How far is the {scene_object.name} from the camera?", "metres"),
                format_rounded(depth.mean, 0.02),
                f"It spans {format_rounded(depth.near, 0.05)} to {format_rounded(depth.far, 0.05)} metres.",
                [f"How far away is the {scene_object.name}?"],
                outcome=format_rounded(depth.mean, 0.1),
                with_depth=True,
            )
    for subject, reference in combinations(
        sorted(view.objects, key=lambda scene_object: scene_object.name), 2
    ):
        yield from _generate_direction_questions(subject, reference)
        if (subject_depth := depths.get(subject.name)) and (reference_depth := depths.get(reference.name)):
            yield from _generate_comparison_questions(subject, reference, subject_depth, reference_depth)


def _generate_grounding_questions(scene_object: VisibleObject) -> Iterator[QuestionDraft]:
    name, centre, box = (
        scene_object.name,
        compute_centre(scene_object.mask),
        compute_bounding_box(scene_object.mask),
    )
    quadrant_reason = (
        f"It is in the {'upper' if centre[1] < 0.5 else 'lower'} {_DIRECTIONS[centre[0] > 0.5]} part."
    )
    question = Question(f"Point to the {name}.", "point")
    yield QuestionDraft(
        "point",
        question,
        format_coordinates(centre),
        quadrant_reason,
        [f"Point at the {name}."],
        format_grid_cell(centre, 4),
        region=box,
    )
    if min(box[2] - box[0], box[3] - box[1]) >= _MIN_BOX_SIZE:
        question = Question(f"Give the bounding box of the {name}.", "box")
        yield QuestionDraft(
            "box",
            question,
            format_coordinates(box),
            quadrant_reason,
            [f"Draw a box around the {name}."],
            format_grid_cell(centre, 6),
        )


def _generate_affordance_questions(scene_object: VisibleObject) -> Iterator[QuestionDraft]:
    name = scene_object.name
    if scene_object.handle:
        yield QuestionDraft(
            "affordance",
            Question(f"Where should the robot take hold of the {name}?", "point"),
            format_coordinates(scene_object.handle),
            f"The {name} is at {format_coordinates(compute_centre(scene_object.mask))}.",
            [f"Point to where the {name} can be grasped."],
            outcome=format_grid_cell(scene_object.handle, 8),
            region=[
                coordinate + sign * _HANDLE_TOLERANCE
                for sign in (-1, 1)
                for coordinate in scene_object.handle
            ],
        )
    if scene_object.reach_m is not None and not _WITHIN_REACH_M < scene_object.reach_m < _OUT_OF_REACH_M:
        yield QuestionDraft(
            "reach",
            Question(f"Is the {name} within 10 cm of the gripper?", "yes_no"),
            format_yes_no(scene_object.reach_m <= _WITHIN_REACH_M),
            f"They are {format_rounded(scene_object.reach_m, 0.04)} metres apart.",
            [f"Is the gripper within 10 cm of the {name}?"],
        )


def _generate_direction_questions(
    subject: VisibleObject, reference: VisibleObject
) -> Iterator[QuestionDraft]:
    subject_centre, reference_centre = compute_centre(subject.mask), compute_centre(reference.mask)
    offset_x, offset_y = subject_centre[0] - reference_centre[0], subject_centre[1] - reference_centre[1]
    smaller, larger = sorted((abs(offset_x), abs(offset_y)))
    if larger > max(_MIN_BOX_SIZE, _MIN_RATIO * smaller):
        yield QuestionDraft(
            "direction",
            Question(f"Where is the {subject.name}, seen from the {reference.name}?", "choice", _DIRECTIONS),
            _DIRECTIONS[offset_x > 0] if larger == abs(offset_x) else _DIRECTIONS[2 + (offset_y > 0)],
            f"They are at {format_coordinates(subject_centre)} and {format_coordinates(reference_centre)}.",
            [f"Where is the {subject.name} relative to the {reference.name}?"],
        )


def _generate_comparison_questions(
    subject: VisibleObject,
    reference: VisibleObject,
    subject_depth: DepthStatistics,
    reference_depth: DepthStatistics,
) -> Iterator[QuestionDraft]:
    names = (subject.name, reference.name)
    # A depth measured only at the centre does not give the object's extent.
    min_gap = _MIN_CENTRE_GAP_M if subject.is_boxed or reference.is_boxed else 0
    if (
        subject_depth.far + min_gap < reference_depth.near
        or reference_depth.far + min_gap < subject_depth.near
    ):
        yield QuestionDraft(
            "depth",
            Question("Which is closer to the camera?", "choice", names),
            names[reference_depth.mean < subject_depth.mean],
            f"They are {format_rounded(subject_depth.mean, 0.05)} "
            f"and {format_rounded(reference_depth.mean, 0.05)} metres away.",
            ["Which is nearer?"],
        )
    # Apparent size is inversely proportional to distance.
    ratio = sqrt(subject.mask.sum() / reference.mask.sum()) * subject_depth.mean / reference_depth.mean
    if (subject.category, subject.is_boxed) == (reference.category, reference.is_boxed) and max(
        ratio, 1 / ratio
    ) > _MIN_RATIO:
        yield QuestionDraft(
            "size",
            Question("Which is larger?", "choice", names),
            names[ratio < 1],
            f"The first is {format_rounded(ratio, 0.25)} times as wide.",
            ["Which is bigger?"],
        )
