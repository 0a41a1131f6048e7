"""The goals of an ALFWorld task."""

import re

import msgspec

from groundplan.errors import TooLarge

MAX_TASK_LENGTH = 1000
_STORED_NAMES = {"object_type": "thing", "receptacle_type": "place", "lamp_type": "lamp"}


class GoalSpec(msgspec.Struct, omit_defaults=True, rename=_STORED_NAMES):
    """Requires `count` objects of `object_type` with `states`.

    Each type may also be a full name (`shelf 2`), or several types joined by `|`.
    """

    object_type: str
    count: int = 1
    states: frozenset[str] = frozenset()
    receptacle_type: str | None = None
    """All of the objects go to one receptacle, of the first of these types that the room has."""
    lamp_type: str | None = None
    """The object is held beside a lit lamp of this type."""
    is_held: bool = False


def extract_task_sentence(text: str) -> str:
    """Return the task in `text`, which is the sentence or the game's opening text. Raises TooLarge."""
    sentence = " ".join(re.split(r"(?i)your task is to\b:?", text)[-1].lstrip("\ufeff").split())
    if len(sentence) > MAX_TASK_LENGTH:
        raise TooLarge(f"goal: the limit is {MAX_TASK_LENGTH} characters for the task", field="goal")
    return sentence
