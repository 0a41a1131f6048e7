"""What one command requests of the house, before later commands override it."""

from enum import Enum, auto
from typing import NamedTuple

from groundplan.language.scene_index import Entity


class Topic(Enum):
    """The kind of an intent. Each docstring says what `Intent.name` and `Intent.entities` hold."""

    STATE = auto()
    """A state, and its object."""
    KEEP = auto()
    """A state that must also hold throughout, and its object."""
    LEAVE = auto()
    """A state in which to leave its object."""
    PLACE = auto()
    """A relation, the object and its destination."""
    PROCESS = auto()
    """`ON`, an object, and the machine that runs with it inside."""
    CLEAR = auto()
    """A relation that must end, the object and its holder."""
    CARRY = auto()
    """`hold`, a hand, `release`, `wear` or `undress`, and the object."""
    SERVING = auto()
    """The words for a vessel of some drink, and that drink. It has to end at a destination."""
    FIND = auto()
    """`CLOSE`, and one of several objects to find."""
    POSTURE = auto()
    """A posture or `stand`, and optionally the seat."""
    VISIT = auto()
    """`INSIDE` and a room, or `CLOSE` and an object."""
    FACE = auto()
    """`FACING`, and the object."""
    ACT = auto()
    """A script verb, and its arguments."""
    SPARE = auto()
    """No name, and an object that must not be touched."""
    TASK = auto()
    """No name, and the objects that a stored example handles."""


class Intent(NamedTuple):
    """One request about `entities`. If `is_forbidden`, it must never come about."""

    topic: Topic
    name: str
    entities: tuple[Entity, ...]
    is_forbidden: bool = False
