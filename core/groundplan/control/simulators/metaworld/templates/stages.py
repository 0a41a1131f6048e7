"""Builds the stages that the templates share."""

from typing import Any

import numpy as np

from groundplan.api.cost_programs import Constraint, CostTerm, ProgramStage
from groundplan.control.expressions import Array
from groundplan.control.simulators.metaworld.templates.boxes import find_route
from groundplan.control.simulators.metaworld.templates.structure import SceneObject, SceneStructure

# The distances at which a route's last waypoint, the one before it, and any other one count as reached.
_WAYPOINT_TOLERANCES = (0.01, 0.012, 0.02)


def format_vector(vector: Array) -> str:
    """Return `vector` as an expression, rounded to 0.1 mm."""
    return str((np.round(vector, 4) + 0.0).tolist())


def create_stage(name: str, keypoint: str, target: str, subgoal: str, **fields: Any) -> ProgramStage:
    """Return a stage that moves `keypoint` toward the expression `target` until the inequality `subgoal`."""
    return ProgramStage(
        name=name,
        costs=[CostTerm(name=f"distance of {keypoint}", expression=f"distance({keypoint}, {target})")],
        subgoal_constraints=[Constraint(name=subgoal, expression=subgoal)],
        **fields,
    )


def create_route_stages(
    name: str, keypoint: str, waypoints: Array, gripper: str, **final_fields: Any
) -> list[ProgramStage]:
    """Return stages that move `keypoint` through `waypoints`. The last stage gets `final_fields`."""
    stages = []
    for index, waypoint in enumerate(waypoints):
        remaining_count = len(waypoints) - 1 - index
        tolerance = _WAYPOINT_TOLERANCES[min(remaining_count, 2)]
        target = format_vector(waypoint)
        stages.append(
            create_stage(
                f"{name}, waypoint {index + 1}" if remaining_count else name,
                keypoint,
                target,
                f"distance({keypoint}, {target}) <= {tolerance}",
                gripper=gripper,
                **({} if remaining_count else final_fields),
            )
        )
    return stages


def create_approach_stages(
    scene: SceneStructure, position: Array, half_width: float, gripper: str, **final_fields: Any
) -> list[ProgramStage]:
    """Return stages that move the empty hand, opened to `half_width`, around all objects to `position`."""
    item = scene.objects[0]
    waypoints = find_route(
        scene.build_gripper_boxes(half_width),
        np.concatenate([item.boxes, item.obstacles]),
        scene.values["hand"],
        position,
        scene.workspace[1][2],
    )
    return create_route_stages("approach", "hand", waypoints.clip(*scene.workspace), gripper, **final_fields)


def create_translation_stage(
    pusher: str, offset: Array, item: SceneObject, end: Array, lead: float
) -> ProgramStage:
    """Return a stage that moves `item` to `end` with the keypoint `pusher`, which touches it at `offset`.

    The target of `pusher` is ahead of the contact by the distance `lead`, which sets the speed and the force.
    """
    remainder = f"{format_vector(end)} - {item.name}"
    return create_stage(
        "move the object",
        pusher,
        f"{item.name} + {format_vector(offset)}"
        f" + normalize({remainder}) * min({lead}, 0.01 + norm({remainder}))",
        f"norm({remainder}) <= 0.005",
    )
