"""Proposes cost programs from the structure of a scene: its joints, shapes, keypoints and goal position.

No template reads the task's name, a scripted policy or a reward. The structure does not always determine
the task (a reach and a pick-and-place can have the same scene), so the verdict selects among the proposals.
"""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest

from groundplan.api.cost_programs import CostProgram, ProgramStage
from groundplan.control.simulators.metaworld.templates.boxes import compute_penetration
from groundplan.control.simulators.metaworld.templates.grasping import propose_carries
from groundplan.control.simulators.metaworld.templates.pushing import propose_pushes
from groundplan.control.simulators.metaworld.templates.stages import create_approach_stages
from groundplan.control.simulators.metaworld.templates.structure import OPEN_HALF_WIDTH, SceneStructure
from groundplan.control.simulators.metaworld.templates.tools import propose_tool_uses

_MAX_PROGRAM_COUNT = 12


def propose_templates(scene: SceneStructure) -> Iterator[CostProgram]:
    """Yield programs for the goal of `scene`, the most promising first. Each is built on demand."""
    for stages in islice(_propose_stage_lists(scene), _MAX_PROGRAM_COUNT):
        yield CostProgram(stages=stages)


def _propose_stage_lists(scene: SceneStructure) -> Iterator[list[ProgramStage]]:
    *tools, item = scene.objects
    for tool in tools:
        yield from propose_tool_uses(scene, tool, item)
    if item.joints:
        yield from propose_pushes(scene, item)
        return
    goal = scene.values["goal"]
    is_goal_elevated = goal[2] > item.boxes[:, 1, 2].min()
    is_goal_free = not compute_penetration(scene.build_gripper_boxes(OPEN_HALF_WIDTH), item.obstacles, goal)
    if is_goal_elevated and is_goal_free:
        yield create_approach_stages(scene, goal, OPEN_HALF_WIDTH, "open")
    carries, pushes = propose_carries(scene, item), propose_pushes(scene, item)
    yield from filter(None, chain.from_iterable(zip_longest(carries, pushes)))
