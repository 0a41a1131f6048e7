"""Scene inputs of the client, and handles to uploaded scenes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from groundplan.errors import attribute_errors_to_field, quote_text
from groundplan.io.request_files import parse_scene_fields, read_scene_file
from groundplan.worlds.registry import WORLDS

StringOrStrings = str | Iterable[str]
SceneDelta = dict[str, list[Any]]

_FILE_NAME = re.compile(r"[^{(\n]+\.\w{1,5}")
_MAX_BATCH_ENTRIES = 4000  # Well below the per-request limit on scene changes.


@dataclass(eq=False)
class UploadedScene:
    """A handle to a scene stored by the service. Calls accept it as `scene`, and send only new changes."""

    world: str
    scene_id: str | None
    """The id assigned by the service. For a changed scene it is None until first use."""
    _content: msgspec.Raw = field(repr=False)
    """The original scene, kept for re-upload if the service evicts it."""
    _parent: "tuple[UploadedScene, SceneDelta] | None" = field(default=None, repr=False)
    domain: str | Path | None = field(default=None, repr=False)
    """The PDDL domain of calls that name none."""

    def changed(
        self,
        *,
        added: StringOrStrings = (),
        removed: StringOrStrings = (),
        appeared: Iterable[Any] = (),
        vanished: StringOrStrings = (),
    ) -> "UploadedScene":
        """Return a handle to this scene with the given changes. This handle is not modified.

        Args:
            added: Facts that became true.
            removed: Facts that became false.
            appeared: New objects.
            vanished: Names of removed objects.
        """
        parts = {"added": added, "removed": removed, "appeared": appeared, "vanished": vanished}
        change = {name: entries for name, part in parts.items() if (entries := to_list(part))}
        return UploadedScene(self.world, None, self._content, (self, change), self.domain) if change else self


SceneContent = Mapping[str, Any] | str | Path
SceneInput = SceneContent | UploadedScene


def build_change_batches(
    scene: UploadedScene, *, force_upload: bool
) -> tuple[dict[str, Any], list[list[SceneDelta]]]:
    """Return the request fields of a base scene, and the batches of changes that transform it into `scene`.

    The base is the nearest ancestor with an id, or the original content if `force_upload` is true.
    """
    changes = []
    while scene._parent and (force_upload or not scene.scene_id):
        scene, change = scene._parent
        changes.append(change)
    batches: list[list[SceneDelta]] = []
    remaining_entries = 0
    for change in reversed(changes):
        if (size := sum(map(len, change.values()))) > remaining_entries:
            batches.append([])
            remaining_entries = _MAX_BATCH_ENTRIES
        batches[-1].append(change)
        remaining_entries = (
            0 if "vanished" in change else remaining_entries - size
        )  # A request applies `vanished` last.
    return {"scene": scene._content} if force_upload else {"scene_id": scene.scene_id}, batches


def to_list(entries: str | Iterable[Any]) -> list[Any]:
    """Return `entries` as a list. A string or mapping becomes a one-element list."""
    return [entries] if isinstance(entries, str | Mapping) else list(entries)


def build_scene_fields(
    scene: SceneContent | None, world: str | None, domain: object = None
) -> dict[str, Any]:
    """Return the request fields `world` and `scene` (`problem` for PDDL text) for `scene`.

    If `world` is None, it is inferred from `domain` or the scene.
    """
    with attribute_errors_to_field("scene"):
        if isinstance(scene, str) and _FILE_NAME.fullmatch(scene):
            raise ValueError(
                f"a string is parsed as scene content; for a file, give Path({quote_text(scene)})"
            )
        if isinstance(scene, str | Path):
            saved = read_scene_file(scene) if isinstance(scene, Path) else parse_scene_fields(scene)
            scene, world = saved.get("scene", saved.get("problem")), world or saved.get("world")
    world = world or WORLDS.infer_name(scene, ["domain"] if domain else [])
    entry = WORLDS.get(world.strip().lower())
    return {
        "world": world,
        entry.metadata.scene_field if entry and not isinstance(scene, Mapping) else "scene": scene,
    }
