"""What the clauses of an instruction establish for the later ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from groundplan.language.scene_index import Entity

if TYPE_CHECKING:
    pass

Group = tuple[Entity, ...]


class Ambiguity(NamedTuple):
    """The phrase `text` fits `entity_count` entities. `options` are the first that differ."""

    text: str
    options: Group
    entity_count: int


@dataclass(frozen=True)
class Discourse:
    """What the clauses so far have established."""

    mentions: tuple[Group, ...] = ()
    """The groups that earlier commands named, the most salient last."""
    current: tuple[Group, ...] = ()
    """The groups that this command has named, the most salient first."""
    room: Entity | None = None
    """The room that the robot was sent to, or that the instruction is about."""
    gathered: Group = ()
    """The objects that were fetched or found, and that have no destination yet."""
    placed: Group = ()
    verbs: frozenset[str] = frozenset()
    """The stems of the earlier verbs, whose participles identify their objects: `the sliced apple`."""
    container: Entity | None = None
    """The container that was last opened, loaded or taken from: what `the door` belongs to."""
    spared: Group = ()
    """The objects that an exception names although the command does not cover them."""
    ambiguities: tuple[Ambiguity, ...] = ()
    certainty: float = 1.0
