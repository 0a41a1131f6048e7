"""Random edits that turn a correct plan into the kind of plan that a model writes."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")


def mutate_steps(plan: Sequence[T], rng: Random, edit_count: int) -> list[T]:
    """Return `plan` after `edit_count` edits from `rng`, each dropping, moving or copying one step."""
    steps = list(plan)
    for _ in range(edit_count):
        index, edit = rng.randrange(len(steps)), rng.choice(("drop", "move", "copy"))
        step = steps[index] if edit == "copy" or len(steps) == 1 else steps.pop(index)
        if edit != "drop":
            steps.insert(rng.randint(0, len(steps)), step)
    return steps
