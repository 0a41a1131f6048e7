"""Parses object names into a class and an instance number in any world's syntax: `pot2`, `<cup> (7)`."""

import re
from functools import lru_cache
from typing import NamedTuple

_NUMBERED_NAME = re.compile(r"(?<![\w-])([^\W\d][\w-]{0,60}?)[ ._>(]{0,3}(\d{1,9})\b")
_WORD = re.compile(r"[^\W\d_]+")
_MAX_PHRASE_CHARS = 60
_CACHE_SIZE = 8192


class ObjectName(NamedTuple):
    """An object's class name and instance number. `number` is empty if the name has none."""

    class_name: str
    number: str


class ActionPattern(NamedTuple):
    """An action split into a template and object names. Actions with one template differ only in objects."""

    template: tuple[str, ...]
    """The text before, between and after the names."""
    names: tuple[str, ...]


def split_words(text: str) -> list[str]:
    """Return the lowercase alphabetic words of `text`."""
    return _WORD.findall(text.lower())


def normalize_phrase(name: str) -> str:
    """Return `name` as lowercase words separated by spaces: `ITEM_ON` becomes `item on`."""
    return " ".join(split_words(name[:_MAX_PHRASE_CHARS]))


@lru_cache(_CACHE_SIZE)
def parse_object_name(name: str) -> ObjectName:
    """Split `name` into its normalized class name and its instance number."""
    class_name, number = match.groups() if (match := _NUMBERED_NAME.fullmatch(name)) else (name, "")
    return ObjectName(normalize_phrase(class_name), number)


@lru_cache(_CACHE_SIZE)
def parse_action_pattern(action: str) -> ActionPattern:
    """Split `action` into its template and its numbered object names."""
    return ActionPattern(
        tuple(_NUMBERED_NAME.split(action)[::3]), tuple(name[0] for name in _NUMBERED_NAME.finditer(action))
    )
