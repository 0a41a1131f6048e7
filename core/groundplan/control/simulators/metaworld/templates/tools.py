"""The templates that move one object with another one, which the gripper holds as a tool."""

from collections.abc import Iterator

import numpy as np

from groundplan.api.cost_programs import ProgramStage
from groundplan.control.simulators.metaworld.templates.boxes import compute_penetration, contains_point
from groundplan.control.simulators.metaworld.templates.grasping import (
    build_held_boxes,
    create_carry_stages,
    find_grasps,
)
from groundplan.control.simulators.metaworld.templates.pushing import STANDOFFS, find_motion
from groundplan.control.simulators.metaworld.templates.stages import (
    create_route_stages,
    create_translation_stage,
)
from groundplan.control.simulators.metaworld.templates.structure import SceneObject, SceneStructure

_HOOK_DEPTH = 0.02
_LEAD = 0.05
_APPROACH_GAP = 0.012


def propose_tool_uses(
    scene: SceneStructure, tool: SceneObject, item: SceneObject
) -> Iterator[list[ProgramStage]]:
    """Yield programs that grasp `tool` and move `item` toward the goal with it, the best first.

    If the keypoint of `item` is in an opening, the tool's long axis is inserted there. Otherwise the part of
    the tool that leads in the direction of motion pushes at the keypoint.
    """
    tool_position, item_position = scene.values[tool.name], scene.values[item.name]
    motion = find_motion(scene, item)
    is_hook = not contains_point(item.boxes, item_position)
    direction = motion.compute_direction(item_position, 0)
    if is_hook:
        direction = (
            np.sign(item_position - tool_position) * np.eye(3)[np.ptp(tool.boxes, axis=(0, 1)).argmax()]
        )
    centers = tool.boxes.mean(axis=1)
    extents = (tool.boxes[:, 1] - centers) @ np.abs(direction)
    tip_index = (centers @ direction + extents).argmax()
    alignment = item_position - centers[tip_index] - extents[tip_index] * direction
    for grasp in find_grasps(scene, tool, tool.center_of_mass - is_hook * _HOOK_DEPTH * direction):
        if is_hook:
            contact, approach = alignment + _HOOK_DEPTH * direction, alignment - _HOOK_DEPTH * direction
            insertion = create_route_stages("insert", tool.name, np.array([tool_position + contact]), "close")
        else:
            probes = alignment - np.outer(STANDOFFS, direction)
            contact = probes[
                compute_penetration(build_held_boxes(scene, tool, grasp), item.boxes, probes).argmin()
            ]
            approach, insertion = contact - _APPROACH_GAP * direction, []
        offset = tool_position + contact - item_position
        yield [
            *create_carry_stages(scene, tool, grasp, tool.name, approach),
            *insertion,
            create_translation_stage(tool.name, offset, item, item_position + motion.translation, _LEAD),
        ]
