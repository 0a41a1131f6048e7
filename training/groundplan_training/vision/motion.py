"""Segments an episode into motion phases by the speed and direction of the end effector."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundplan_training.vision.recording import Directions

CLOSING, OPENING, RESTING = "close the gripper", "open the gripper", "keep still"
# Fractions of the episode's length, of the 75th-percentile speed, and of the gripper's range.
_WINDOW_FRACTION, _MIN_SPEED_FRACTION, _MIN_GRIPPER_CHANGE = 0.05, 0.3, 0.08


class Phase(NamedTuple):
    """A range of frames in which the robot performs one `move`."""

    move: str
    start: int
    end: int
    """Exclusive end frame."""


def list_moves(directions: Directions) -> list[str]:
    """Return the names of all moves: two per axis of `directions`, plus closing, opening and resting."""
    return [*(f"move {word}" for pair in directions for word in pair), CLOSING, OPENING, RESTING]


def segment_phases(
    hand_positions: NDArray[np.float64], gripper_opening: NDArray[np.float64] | None, directions: Directions
) -> list[Phase]:
    """Return phases that cover the episode, from the per-frame `hand_positions` and `gripper_opening`, named
    with `directions`.

    A phase shorter than the window is merged into the previous one.
    """
    frames, window = np.arange(len(hand_positions)), max(2, round(_WINDOW_FRACTION * len(hand_positions)))
    lookahead_frames = np.minimum(frames + window, len(hand_positions) - 1)
    displacement = hand_positions[lookahead_frames] - hand_positions
    opening_change = (
        np.zeros(len(hand_positions))
        if gripper_opening is None
        else gripper_opening[lookahead_frames] - gripper_opening
    )
    speed = np.linalg.norm(displacement, axis=1)
    min_speed = _MIN_SPEED_FRACTION * np.percentile(speed, 75)

    def classify_move(frame: int) -> str:
        if speed[frame] > min_speed:
            axis = np.abs(displacement[frame]).argmax()
            return f"move {directions[axis][int(displacement[frame, axis] > 0)]}"
        return (
            CLOSING
            if opening_change[frame] < -_MIN_GRIPPER_CHANGE
            else OPENING
            if opening_change[frame] > _MIN_GRIPPER_CHANGE
            else RESTING
        )

    phases: list[Phase] = []
    for name, members in groupby(range(len(hand_positions)), classify_move):
        phase_frames = list(members)
        if phases and (len(phase_frames) < window or phases[-1].move == name):
            phases[-1] = phases[-1]._replace(end=phase_frames[-1] + 1)
        else:
            phases.append(Phase(name, phase_frames[0], phase_frames[-1] + 1))
    return phases
