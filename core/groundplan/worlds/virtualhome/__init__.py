"""The VirtualHome household, as the evolving-graph simulator in `eai-eval` defines it."""

from typing import TYPE_CHECKING, Any

from groundplan.worlds.registry import WorldMetadata

if TYPE_CHECKING:
    from groundplan.config.schema import Config
    from groundplan.runtime.resources import Resources
    from groundplan.worlds.protocol import World


def create_world(config: "Config | None", resources: "Resources | None") -> "World[Any, Any]":
    """Return the world for `config` and `resources`. This is its entry point."""
    from groundplan.worlds.virtualhome.world import VirtualHomeWorld

    return VirtualHomeWorld(config, resources)


def _load_examples(wheel: Any) -> list[Any]:
    from groundplan.worlds.virtualhome.eai.examples import list_example_groups

    return list_example_groups(wheel)


METADATA = WorldMetadata(
    is_default=True,
    download_endpoints=("plan", "goals", "transitions"),
    load_examples=_load_examples,
    demo_module=f"{__name__}.demo",
)
