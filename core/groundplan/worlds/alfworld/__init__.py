"""The ALFWorld world: one partially observed room, described in text, in which objects must be found before
use.
"""

from typing import TYPE_CHECKING, Any

from groundplan.worlds.registry import WorldMetadata

if TYPE_CHECKING:
    from groundplan.config.schema import Config
    from groundplan.runtime.resources import Resources
    from groundplan.worlds.protocol import World


def create_world(config: "Config | None", resources: "Resources | None") -> "World[Any, Any]":
    """Return the world for `config` and `resources`. This is its entry point."""
    from groundplan.worlds.alfworld.world import AlfworldWorld

    return AlfworldWorld(config, resources)


METADATA = WorldMetadata(has_typed_endpoints=False)
