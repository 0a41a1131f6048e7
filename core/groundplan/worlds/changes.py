"""World-independent representations of a previously parsed scene: its encoded bytes, or the scene plus
changes.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from groundplan.logic.atoms import Fact

MAX_CHANGE_ENTRIES = 20_000


class SceneChange(BaseModel):
    """What became different at one moment. An entry of the `changes` that `/v1/verify` returns is one."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    removed: list[str] = Field(
        [], max_length=MAX_CHANGE_ENTRIES, description="Facts that held, and no longer do"
    )
    added: list[str] = Field([], max_length=MAX_CHANGE_ENTRIES, description="Facts that now hold")
    appeared: list[Any] = Field(
        [], max_length=MAX_CHANGE_ENTRIES, description="New objects, each as an entry of `nodes` or `objects`"
    )
    vanished: list[str] = Field(
        [],
        max_length=MAX_CHANGE_ENTRIES,
        description="The names of objects that are gone, with all their facts",
    )
    action: str | None = Field(None, description="Has no effect")


class EncodedScene(NamedTuple):
    """The bytes returned by `SceneParser.encode_scene`."""

    content: bytes


class ChangedScene(NamedTuple):
    """A parsed `scene` and the `changes` to apply to it.

    All `appeared` objects are added first and all `vanished` objects are deleted last. In between, each
    change applies its `removed` facts and then its `added` facts.
    """

    scene: Any
    changes: Sequence[SceneChange]

    def iter_entries(self, *field_names: str) -> Iterator[tuple[str, str, Any]]:
        """Yield `(request field path, field name, entry)` for each entry of the `SceneChange` fields
        `field_names`, in order.
        """
        for change_index, change in enumerate(self.changes):
            prefix = "scene_changes" if len(self.changes) == 1 else f"scene_changes[{change_index}]"
            for field_name in field_names:
                for index, entry in enumerate(getattr(change, field_name)):
                    yield f"{prefix}.{field_name}[{index}]", field_name, entry


def check_change(fact: Fact, *, is_removal: bool, holds: bool) -> None:
    """Validate one added or removed `fact`. `holds` is its truth value before the change.

    Raises:
        ValueError: `fact` is negated, or `is_removal` is set and `fact` does not hold, which means that the
            caller's scene differs from the stored one.
    """
    if not fact.positive:
        raise ValueError(f"list {fact.negate()} under `{'added' if is_removal else 'removed'}` instead")
    if is_removal and not holds:
        raise ValueError(f"{fact} does not hold in that scene; if in doubt, send the whole scene again")
