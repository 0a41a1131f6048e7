"""The world of any PDDL domain: parser, rules, planner, operator learner and prompts.

Parsing and search need the `pddl` extra.
"""

from typing import TYPE_CHECKING, Any

from groundplan.io.request_files import is_bddl_problem
from groundplan.worlds.registry import WorldMetadata

if TYPE_CHECKING:
    from groundplan.config.schema import Config
    from groundplan.runtime.resources import Resources
    from groundplan.worlds.protocol import World


def create_world(config: "Config | None", resources: "Resources | None") -> "World[Any, Any]":
    """Return the world for `config` and `resources`. This is its entry point."""
    from groundplan.worlds.pddl.world import PddlWorld

    return PddlWorld(config, resources)


def _match_scene(scene: Any) -> bool:
    return isinstance(scene, str) and not is_bddl_problem(scene)


_PROBLEM_FIELDS = ("domain", "problem", "goals", "must_do", "limits", "separator")

METADATA = WorldMetadata(
    match_scene=_match_scene,
    selecting_fields=("domain", "traces"),
    scene_field="problem",
    transition_proposer="learner",
    template_fields={
        "goals": ("domain", "instruction", "separator"),
        "subgoals": _PROBLEM_FIELDS,
        "actions": _PROBLEM_FIELDS,
        "transitions": ("actions", "schemas", "predicates", "traces", "separator"),
    },
    demo_module=f"{__name__}.demo",
)
