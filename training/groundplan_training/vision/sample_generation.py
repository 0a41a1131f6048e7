"""Selects frames of an episode and generates the questions of every family for them."""

from collections.abc import Iterator
from functools import cache
from random import Random

from groundplan.io.disk_cache import compute_digest
from groundplan.vision.depth import encode_depth
from groundplan_training.vision.families.drafts import QuestionDraft
from groundplan_training.vision.families.dynamics import (
    compute_boundary_margin,
    generate_decision_questions,
    generate_dynamics_questions,
)
from groundplan_training.vision.families.spatial import generate_spatial_questions
from groundplan_training.vision.families.static import generate_static_questions
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.motion import segment_phases
from groundplan_training.vision.recording import Recording, View
from groundplan_training.vision.samples import Family, Sample


def select_frames(recording: Recording, extra_count: int, rng: Random) -> list[int]:
    """Return sorted frame indices of `recording`: the first of each step, one on each side of a boundary, the
    last, and `extra_count` chosen with `rng`.
    """
    last, boundary = recording.frame_count - 1, rng.choice(recording.boundaries[:-1] or [recording.done_at])
    boundary_frames = (
        boundary + side * rng.randint(1, 2) * compute_boundary_margin(recording) for side in (-1, 1)
    )
    random_frames = rng.sample(range(recording.frame_count), min(extra_count, recording.frame_count))
    frames = (*(step.start for step in recording.steps), *boundary_frames, last, *random_frames)
    return sorted({min(max(frame, 0), last) for frame in frames})


def generate_samples(
    recording: Recording, views: dict[int, View], frame_store: FrameStore, rng: Random
) -> Iterator[Sample]:
    """Yield the samples of every family for `views`, which maps frame indices of `recording` to views.

    Frames are saved in `frame_store`. `rng` selects the paraphrases and the one frame that gets a depth map.
    """
    hand, selected_frames = recording.hand_positions, list(views)
    phases = [] if hand is None else segment_phases(hand, recording.gripper_opening, recording.directions)
    save_frame = cache(lambda frame: frame_store.save_frame(views[frame].pixels))
    depth_frame = rng.choice(selected_frames)  # A depth map costs as much to encode as a frame.

    def build_sample(family: Family, frame: int, draft: QuestionDraft) -> Sample:
        view, question = views[frame], draft.question
        return Sample(
            recording.name,
            family,
            draft.kind,
            question._replace(text=rng.choice([question.text, *draft.paraphrases])),
            draft.answer,
            draft.reason,
            tuple(save_frame(index) for index in (draft.earlier_frame, frame) if index is not None),
            view.origin if family in ("static", "spatial") else recording.origin,
            compute_digest(question),
            draft.outcome or draft.answer,
            frame_store.save_frame(encode_depth(view.depth))
            if draft.with_depth and view.depth is not None
            else None,
            draft.region,
        )

    for frame, view in views.items():
        families: dict[Family, Iterator[QuestionDraft]] = {
            "static": generate_static_questions(view),
            "spatial": (
                draft
                for draft in generate_spatial_questions(view)
                if frame == depth_frame or not draft.with_depth
            ),
            "dynamics": generate_dynamics_questions(recording, frame, phases, selected_frames),
            "decision": generate_decision_questions(recording, frame, phases),
        }
        yield from (
            build_sample(family, frame, draft) for family, drafts in families.items() for draft in drafts
        )
