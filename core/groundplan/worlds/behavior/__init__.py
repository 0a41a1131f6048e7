"""The BEHAVIOR world: a two-handed robot, nested containers, and objects to slice, cook, soak and clean."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from groundplan.io.request_files import is_bddl_problem
from groundplan.worlds.registry import WorldMetadata

if TYPE_CHECKING:
    from groundplan.config.schema import Config
    from groundplan.runtime.resources import Resources
    from groundplan.worlds.protocol import World


def create_world(config: "Config | None", resources: "Resources | None") -> "World[Any, Any]":
    """Return the world for `config` and `resources`. This is its entry point."""
    from groundplan.worlds.behavior.world import BehaviorWorld

    return BehaviorWorld(config, resources)


def _load_examples(wheel: Any) -> list[Any]:
    from groundplan.worlds.behavior.eai.examples import load_benchmark_examples

    return load_benchmark_examples(wheel)


def _match_scene(scene: Any) -> bool:
    if isinstance(scene, str):
        return is_bddl_problem(scene)
    return isinstance(scene, Mapping) and "objects" in scene and "nodes" not in scene


METADATA = WorldMetadata(
    match_scene=_match_scene,
    file_suffixes=(".bddl",),
    download_endpoints=("plan", "goals", "subgoals", "actions", "verify", "transitions", "scenes", "episode"),
    load_examples=_load_examples,
    demo_module=f"{__name__}.demo",
)
