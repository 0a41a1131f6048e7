"""Segments a recorded episode into steps: by its labels, else by gripper changes, else by motion."""

from collections.abc import Sequence
from itertools import groupby
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from groundplan_training.vision.motion import RESTING, Phase
from groundplan_training.vision.recording import Step

_MIN_GRIPPER_SPAN = 0.2  # of the gripper's range
_MAX_GRIPPER_CHANGES = 12  # More changes than this indicate sensor noise.
_MIN_MOVE_FRACTION = 0.04  # of the episode
_TEXT_BY_END_STATE = {False: "move in and close the gripper", True: "move on and open the gripper"}
_LAST_STEP_TEXT = {False: "move on with the gripper closed", True: "move away"}


def normalize_phrase(text: str) -> str:
    """Return `text` as a verb phrase that can follow "has yet to": `Pick it up.` becomes `pick it up`."""
    text = " ".join(normalize("NFC", text).split()).rstrip(".")
    return text[:1].lower() + text[1:] if text[1:2].islower() else text


def segment_by_labels(labels: Sequence[str]) -> tuple[list[Step], int]:
    """Return the steps given by the per-frame `labels`, and the exclusive end frame of the last.

    An unlabelled frame belongs to the next step.
    """
    steps: list[Step] = []
    frame = end = 0
    for text, run in groupby(labels):
        frame += len(list(run))
        if text:
            steps += [] if steps and steps[-1].text == text else [Step(text, end)]
            end = frame
    return steps, end


def segment_by_gripper(opening: NDArray[np.float64], done_at: int) -> list[Step]:
    """Return steps up to frame `done_at` that each end when the gripper closes or opens, or none if `opening`
    shows no clear change.

    The thresholds are relative to the observed range, since a wide object keeps the gripper from closing
    fully.
    """
    if (span := np.ptp(opening)) < _MIN_GRIPPER_SPAN:
        return []
    normalized = (opening[:done_at] - opening.min()) / span
    unambiguous_frames = np.flatnonzero(np.abs(normalized - 0.5) > 1 / 6)
    is_open = normalized[unambiguous_frames] > 0.5
    changes = np.flatnonzero(np.diff(is_open)) + 1
    if not 0 < len(changes) <= _MAX_GRIPPER_CHANGES:
        return []
    starts = [0, *unambiguous_frames[changes].tolist()]
    texts = [
        *(_TEXT_BY_END_STATE[bool(state)] for state in is_open[changes]),
        _LAST_STEP_TEXT[bool(is_open[-1])],
    ]
    steps = list(map(Step, texts, starts))
    return steps if done_at - starts[-1] > 0.1 * done_at else steps[:-1]


def segment_by_motion(phases: Sequence[Phase], done_at: int) -> list[Step]:
    """Return one step for each sufficiently long move of `phases` before frame `done_at`."""
    moves: list[str] = []
    for move, start, end in phases:
        is_step = move != RESTING and end - start >= _MIN_MOVE_FRACTION * done_at
        moves += [move if is_step else ""] * (end - start)
    return segment_by_labels(moves[:done_at])[0]
