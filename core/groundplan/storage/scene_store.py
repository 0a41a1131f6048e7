"""Stores each tenant's scenes. A scene id is a content hash, so every stored copy is valid."""

import hashlib
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from cachetools import LRUCache, TTLCache

from groundplan.errors import UnknownScene, quote_text
from groundplan.runtime.offloading import record_input_size, run_offloaded
from groundplan.storage.key_value_store import Store
from groundplan.storage.scenes import MAX_ENCODED_SCENE_BYTES, IdentifiedScene, SceneReference
from groundplan.worlds.changes import ChangedScene, EncodedScene
from groundplan.worlds.protocol import SceneParser

_MAX_ENCODED_BYTES = 64 * 2**20
_MAX_DECODED_WEIGHT = MAX_ENCODED_SCENE_BYTES // 4  # A decoded scene takes 10 to 20 times its encoded size.
_ENTRY_OVERHEAD_BYTES = 500
_MAX_JSON_HASHES = 10_000


@dataclass(slots=True)
class _SceneEntry:
    encoded: bytes
    next_write_time: float = 0.0
    """When to write the scene to the shared stores again, which renews its TTL or restores it after
    a loss.
    """


class SceneStore:
    """Scenes by tenant, world and id. A scene expires after `ttl_s` seconds without use."""

    def __init__(
        self,
        ttl_s: int,
        open_shared_stores: Callable[[int], Sequence[Store]] = lambda ttl_s: (),
        observe_lookup: Callable[[bool], None] = lambda is_found: None,
    ) -> None:
        """Create an empty store.

        Args:
            ttl_s: Seconds for which an unused scene is kept.
            open_shared_stores: Takes a TTL in seconds, and returns the stores shared with other processes.
            observe_lookup: Receives whether a `scene_id` was found.
        """
        self._observe_lookup = observe_lookup
        self._renewal_interval_s = min(ttl_s / 10, 30)
        self._shared_stores = open_shared_stores(ttl_s + int(self._renewal_interval_s) + 1)
        self._encoded_scenes: TTLCache[str, _SceneEntry] = TTLCache(
            _MAX_ENCODED_BYTES, ttl_s, getsizeof=lambda entry: len(entry.encoded) + _ENTRY_OVERHEAD_BYTES
        )
        self._decoded_scenes: LRUCache[str, IdentifiedScene] = LRUCache(
            _MAX_DECODED_WEIGHT,
            getsizeof=lambda named_scene: min(
                len(named_scene.encoded) + _ENTRY_OVERHEAD_BYTES, _MAX_DECODED_WEIGHT
            ),
        )
        self._id_by_json_hash: LRUCache[tuple[str, bytes], str] = LRUCache(_MAX_JSON_HASHES)

    async def resolve_scene(
        self, tenant: bytes, parser: SceneParser[Any], scene_input: SceneReference | msgspec.Raw
    ) -> IdentifiedScene:
        """Return and store the scene that `scene_input` contains or references, with its `scene_changes`
        applied. `parser` is that of the scene's world.

        Raises:
            UnknownScene: `tenant` has no scene with the referenced id.
        """
        if not isinstance(scene_input, SceneReference):
            return await self._resolve_inline_scene(tenant, parser, scene_input)
        named_scene = await self._find_scene(tenant, parser, scene_input.scene_id)
        self._observe_lookup(named_scene is not None)
        if not named_scene:
            detail = (
                f"{parser.name} scene {quote_text(scene_input.scene_id)} is unknown or expired; "
                "upload it again"
            )
            raise UnknownScene(f"scene_id: {detail}", field="scene_id")
        await self._store_scene(tenant, parser.name, named_scene)
        if not scene_input.scene_changes:
            return named_scene
        return await self._add_scene(
            tenant, parser, ChangedScene(named_scene.scene, scene_input.scene_changes)
        )

    async def _resolve_inline_scene(
        self, tenant: bytes, parser: SceneParser[Any], scene_json: msgspec.Raw
    ) -> IdentifiedScene:
        """Return and store the scene in `scene_json`. JSON that was parsed before is not parsed again."""
        json_key = _build_scene_key(tenant, parser.name, ""), hashlib.sha256(scene_json).digest()
        if (scene_id := self._id_by_json_hash.get(json_key)) and (
            named_scene := await self._find_scene(tenant, parser, scene_id)
        ):
            await self._store_scene(tenant, parser.name, named_scene, is_uploaded=True)
        else:
            named_scene = await self._add_scene(tenant, parser, memoryview(scene_json))
            self._id_by_json_hash[json_key] = named_scene.id
        return named_scene

    async def _add_scene(
        self, tenant: bytes, parser: SceneParser[Any], source: memoryview | ChangedScene
    ) -> IdentifiedScene:
        named_scene = await run_offloaded(
            lambda: IdentifiedScene.from_scene(parser, parser.load_scene(source)),
            byte_count=len(source) // parser.relative_parse_speed if isinstance(source, memoryview) else 0,
        )
        await self._store_scene(tenant, parser.name, named_scene, is_uploaded=True)
        return named_scene

    async def _find_scene(
        self, tenant: bytes, parser: SceneParser[Any], scene_id: str
    ) -> IdentifiedScene | None:
        key = _build_scene_key(tenant, parser.name, scene_id)
        if entry := self._encoded_scenes.get(key):
            return self._decoded_scenes.get(key) or await _decode_scene(parser, scene_id, entry.encoded)
        for store in self._shared_stores:
            if stored := await store.get(key):
                encoded = await run_offloaded(zlib.decompress, stored, byte_count=len(stored))
                return await _decode_scene(parser, scene_id, encoded)
        return None

    async def _store_scene(
        self, tenant: bytes, world: str, named_scene: IdentifiedScene, *, is_uploaded: bool = False
    ) -> None:
        """Cache `named_scene`, and write it to the shared stores if its renewal is due.

        A client uploads a scene again (`is_uploaded`) when a worker lacked it, so the stores are then checked
        even if the last write was recent.
        """
        record_input_size(len(named_scene.encoded))
        key = _build_scene_key(tenant, world, named_scene.id)
        entry = self._encoded_scenes[key] = self._encoded_scenes.get(key) or _SceneEntry(named_scene.encoded)
        self._decoded_scenes[key] = named_scene
        is_due = time.monotonic() >= entry.next_write_time
        if stores_to_write := [
            store for store in self._shared_stores if is_due or (is_uploaded and not await store.get(key))
        ]:
            compressed = await run_offloaded(zlib.compress, named_scene.encoded, 1)
            is_written = all([await store.set(key, compressed) for store in stores_to_write])
            entry.next_write_time = time.monotonic() + (
                self._renewal_interval_s if is_written else min(self._renewal_interval_s, 1)
            )


async def _decode_scene(parser: SceneParser[Any], scene_id: str, encoded: bytes) -> IdentifiedScene:
    scene = await run_offloaded(parser.load_scene, EncodedScene(encoded), byte_count=len(encoded))
    return IdentifiedScene(scene_id, scene, encoded)


def _build_scene_key(tenant: bytes, world: str, scene_id: str) -> str:
    return hashlib.sha256(tenant + f" {world} {scene_id}".encode()).hexdigest()
