"""Recognizes an instruction that says no more than the name of its scene's task."""

import re

_GOAL = re.compile(
    r"\b(?:(?:to|at|on|onto|in|into) )?(?:the |a |its )?(?:goal|target)(?: position| location)?\b"
)
_OBJECT = re.compile(r"(?<!reach )\b(?:puck|object|it)\b")  # In "reach the puck", it is the destination.
_FILLER = re.compile(r"\b(?:(?<=pick )up|please|the|an?|and|v\d+)\b")
_MIN_WORD_COUNT = 2


def restates_task_name(instruction: str, task_name: str) -> bool:
    """Return whether `instruction` has only filler and the leading words of `task_name`, in any order.

    "Open the drawer" restates `drawer-open-v3`, and "Press the button" restates `button-press-wall-v3`.
    """
    words, name_words = _list_content_words(instruction), _list_content_words(task_name)
    return sorted(words) == sorted(name_words[: max(len(words), _MIN_WORD_COUNT)])


def _list_content_words(text: str) -> list[str]:
    text = " ".join(re.findall(r"[^\W_]+", text.lower()))
    for pattern in (_GOAL, _FILLER, _OBJECT):
        text = " ".join(pattern.sub("", text).split())
    return text.split()
