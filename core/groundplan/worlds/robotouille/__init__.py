"""The Robotouille world: one robot in a kitchen, where cooking continues while the robot performs other
actions.
"""

from typing import TYPE_CHECKING, Any

from groundplan.worlds.registry import WorldMetadata

if TYPE_CHECKING:
    from groundplan.config.schema import Config
    from groundplan.runtime.resources import Resources
    from groundplan.worlds.protocol import World


def create_world(config: "Config | None", resources: "Resources | None") -> "World[Any, Any]":
    """Return the world for `config` and `resources`. This is its entry point."""
    from groundplan.worlds.robotouille.world import RobotouilleWorld

    return RobotouilleWorld(config, resources)


def _create_demo_simulator(seed: int) -> Any:
    from groundplan.worlds.robotouille.generating import generated_kitchens

    return generated_kitchens(1, seed)[0]


METADATA = WorldMetadata(has_typed_endpoints=False, create_demo_simulator=_create_demo_simulator)
