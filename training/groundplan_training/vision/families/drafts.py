"""Question drafts, and the formatting of their answers."""

from collections.abc import Sequence
from typing import NamedTuple

from groundplan.vision.questions import COORDINATE_SCALE, Question

_COORDINATE_STEP = 25  # in grid units; a finer label would mostly reflect mask noise


class QuestionDraft(NamedTuple):
    """A question with its answer and reason, before a paraphrase and frames are assigned to it."""

    kind: str
    question: Question
    answer: str
    reason: str
    paraphrases: Sequence[str] = ()
    outcome: str = ""
    """The class used for balancing. Defaults to the answer."""
    earlier_frame: int | None = None
    """Index of a frame to show before the current one."""
    with_depth: bool = False
    region: list[float] | None = None


def format_yes_no(value: bool) -> str:
    """Return "yes" if `value` is true, else "no"."""
    return "yes" if value else "no"


def format_coordinates(coordinates: Sequence[float]) -> str:
    """Return the normalized `coordinates` as a list in grid units, rounded to `_COORDINATE_STEP`."""
    return str(
        [
            round(coordinate * COORDINATE_SCALE / _COORDINATE_STEP) * _COORDINATE_STEP
            for coordinate in coordinates
        ]
    )


def format_rounded(number: float, step: float) -> str:
    """Return `number` rounded to a multiple of `step`, as text."""
    return f"{round(number / step) * step:g}"


def format_grid_cell(coordinates: Sequence[float], cells_per_side: int) -> str:
    """Return the cell indices of the normalized `coordinates` in a grid with `cells_per_side` cells per side,
    as text.
    """
    return str([int(coordinate * cells_per_side) for coordinate in coordinates])


def format_name_list(names: Sequence[str]) -> str:
    """Return `names` as "the a and the b"."""
    return " and ".join(f"the {name}" for name in names)
