"""The `custom` world: episodes in a simulator for which the service has no rules."""

from typing import TYPE_CHECKING, Any

from groundplan.worlds.registry import WorldMetadata

if TYPE_CHECKING:
    from groundplan.config.schema import Config
    from groundplan.runtime.resources import Resources
    from groundplan.worlds.protocol import World


def create_world(config: "Config | None", resources: "Resources | None") -> "World[Any, Any]":
    """Return the world for `config` and `resources`. This is its entry point."""
    from groundplan.worlds.custom.world import CustomWorld

    return CustomWorld(config, resources)


METADATA = WorldMetadata(has_typed_endpoints=False)
