"""The representation of a recorded or simulated episode from which questions are generated."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Origin = Literal["simulator", "recording", "model"]
Directions = Sequence[tuple[str, str]]
"""For each axis of the end effector's position, the names of the negative and the positive direction."""


class VisibleObject(NamedTuple):
    """An object in one view, with its mask and labels."""

    name: str
    """Unique within the view, such as `red block`."""
    category: str
    mask: NDArray[np.bool_]
    colour: str | None = None
    """None if unknown, or if the name reveals it."""
    states: Mapping[str, bool] = {}
    """Boolean states such as `open`. Ambiguous states are omitted."""
    handle: tuple[float, float] | None = None
    """The grasp point, in normalized image coordinates."""
    reach_m: float | None = None
    """Distance in metres from the gripper to the grasp point."""
    is_boxed: bool = False
    """Whether the mask is only the bounding box, and so includes background."""


class View(NamedTuple):
    """One frame with its depth map and object labels."""

    pixels: NDArray[np.uint8]
    depth: NDArray[np.float32] | None = None
    """In metres, at the resolution of `pixels`. 0 means no reading."""
    objects: Sequence[VisibleObject] = ()
    absent_categories: Sequence[str] = ()
    """Categories that are known to be absent."""
    origin: Origin = "recording"
    """Source of the depth and the object labels."""


class Step(NamedTuple):
    """A subtask: its description and its first frame."""

    text: str
    start: int


@dataclass(frozen=True)
class Recording:
    """An episode: its task, steps and per-frame robot state, and a function that loads its views."""

    name: str
    task: str
    frame_count: int
    steps: Sequence[Step]
    """In order. The first starts at 0."""
    done_at: int
    """The first frame in which the last step is done."""
    load_views: Callable[[Sequence[int]], Sequence[View]]
    """Returns the views at the given ascending frame indices.

    Call it before advancing to the source's next recording.
    """
    hand_positions: NDArray[np.float64] | None = None
    """End effector position in metres, per frame."""
    gripper_opening: NDArray[np.float64] | None = None
    """Gripper opening per frame, from 0 (closed) to 1 (open)."""
    directions: Directions = field(default=(("back", "forward"), ("right", "left"), ("down", "up")))
    origin: Origin = "recording"
    """Source of the step labels."""

    @property
    def boundaries(self) -> list[int]:
        """The frame at which each step is first complete."""
        return [*(step.start for step in self.steps[1:]), self.done_at]

    def count_completed_steps(self, frame: int) -> int:
        """Return the number of steps that are complete at `frame`."""
        return bisect_right(self.boundaries, frame)

    def compute_progress(self, frame: int) -> float:
        """Return `frame` as a fraction of `done_at`, capped at 1."""
        return min(1, frame / max(1, self.done_at))
