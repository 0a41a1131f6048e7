"""Deterministic binary encoding of a scene."""

from collections.abc import Sequence

import msgspec

from groundplan.worlds.behavior.objects import ObjectIndex, SceneObject
from groundplan.worlds.behavior.state import Flag, State

_ObjectRecord = tuple[str, str, frozenset[str], frozenset[str], str | None]


class _SceneRecord(msgspec.Struct, array_like=True):
    objects: list[_ObjectRecord]
    flags: frozenset[Flag]
    parents: list[tuple[str, tuple[str, str]]]
    links: list[tuple[tuple[str, str], str]]
    hands: tuple[str | None, ...]
    goals: list[str]


def encode_scene(state: State, goals: Sequence[str]) -> bytes:
    """Return `state` and the scene's own `goals` as deterministic MessagePack bytes.

    Scene ids are hashes of these bytes.
    """
    objects = [
        (t.name, t.category, t.properties, t.assumed_properties, t.room) for t in state.objects.declared
    ]
    parents, links = list(state.parents.items()), list(state.links.items())
    record = _SceneRecord(objects, state.flags, parents, links, state.hands, list(goals))
    return msgspec.msgpack.encode(record, order="deterministic")


def decode_scene(content: bytes) -> tuple[State, list[str]]:
    """Return the state and the goals that `encode_scene` stored in `content`."""
    record = msgspec.msgpack.decode(content, type=_SceneRecord)
    objects = ObjectIndex(
        SceneObject(*object_record[:4], room=object_record[4]) for object_record in record.objects
    )
    return State(objects, record.flags, dict(record.parents), dict(record.links), record.hands), record.goals
