"""Tests symbolic facts on the physical state. Nothing here depends on a cost program."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from groundplan.control.programs import Violation
from groundplan.control.simulators.mujoco.objects import SceneObject, get_object
from groundplan.control.simulators.mujoco.plans import GoalFact
from groundplan.control.simulators.mujoco.safety import list_touching_geoms
from groundplan.control.simulators.mujoco.scene import BoundScene

MIN_OPENING = 0.6
MAX_CLOSED_OPENING = 0.05
MAX_RESTING_SPEED = 0.05
"""In m/s. A cylinder on a box has a single contact in MuJoCo, and rocks at up to 0.035 m/s."""
MAX_BYSTANDER_DISPLACEMENT = 0.02
_MIN_DEPTH_BELOW_RIM = 0.005


def compute_fact_violation(scene: BoundScene, data: Any, fact: GoalFact, require_rest: bool = True) -> float:
    """Return 0 or less if `fact` holds in `data`, and otherwise the error, or 1 for a wrong contact.

    Without `require_rest`, an object may still move on its support.
    """
    model, item, support = scene.model, fact.item, fact.support
    if fact.predicate == "OPEN":
        return MIN_OPENING - item.get_opening(model, data)
    if fact.predicate == "CLOSED":
        return item.get_opening(model, data) - MAX_CLOSED_OPENING
    touching_geoms = list_touching_geoms(data, item.geoms)
    is_gripper = scene.robot.gripper.geom_mask[touching_geoms]
    if fact.predicate == "HOLDS":
        return float(not (is_gripper.any() and _is_load(scene, data, item, touching_geoms[~is_gripper])))
    supports = _list_supporting_geoms(scene, data, item, is_transitive=fact.predicate == "INSIDE")
    if is_gripper.any() or not (np.isin(supports, support.geoms).any() if support else len(supports)):
        return 1.0
    speed = np.linalg.norm(data.qvel[model.jnt_dofadr[item.joint] :][:3])
    errors = [speed - MAX_RESTING_SPEED if require_rest else 0]
    if support and fact.predicate == "INSIDE":
        offset = item.get_centre(data) - support.get_centre(data)
        bottom = offset - [0, 0, item.get_extent(data)[2] - _MIN_DEPTH_BELOW_RIM]
        errors += list(np.abs(bottom @ support.get_rotation(data)) - support.half_size)
    return float(max(errors))


def _is_load(scene: BoundScene, data: Any, carrier: SceneObject, geoms: Any) -> bool:
    """Return whether all `geoms` belong to free objects whose bottom is above that of `carrier`."""

    def compute_bottom(item: SceneObject) -> float:
        return float(item.get_centre(data)[2] - item.get_extent(data)[2])

    remaining_geoms = set(geoms)
    for item in scene.list_objects("free"):
        if not remaining_geoms.isdisjoint(item.geoms) and compute_bottom(item) > compute_bottom(carrier):
            remaining_geoms.difference_update(item.geoms)
    return not remaining_geoms


def _list_supporting_geoms(scene: BoundScene, data: Any, item: SceneObject, is_transitive: bool) -> Any:
    """Return the geoms that touch `item` below its centre, and if `is_transitive` those under free
    supports.
    """
    pairs, supports = data.contact.geom, np.zeros(0, np.intp)
    pending, visited = [item], {item}
    while pending:
        current = pending.pop()
        is_below = data.contact.pos[:, 2] < current.get_centre(data)[2]
        supports = np.union1d(supports, pairs[:, ::-1][np.isin(pairs, current.geoms) & is_below[:, None]])
        for other in scene.list_objects("free") if is_transitive else []:
            if other not in visited and np.isin(other.geoms, supports).any():
                visited.add(other)
                pending.append(other)
    return supports


def find_fact_violation(scene: BoundScene, data: Any, facts: Sequence[GoalFact]) -> Violation | None:
    """Return the first of `facts` that is false in `data`, or a free object that moved without a reason."""
    for fact in facts:
        if (amount := compute_fact_violation(scene, data, fact)) > 0:
            return Violation(str(fact), amount)
    moved, initial = [fact.item for fact in facts], scene.settled_data
    moved += [get_object(scene.objects, disturbance.object) for disturbance in scene.definition.disturbances]
    for item in scene.list_objects("free") if facts else []:
        # An object may travel in a drawer or on a tray that the plan moves.
        displacements = [
            (item.get_centre(data) - carrier.get_centre(data)) @ carrier.get_rotation(data)
            - (item.get_centre(initial) - carrier.get_centre(initial)) @ carrier.get_rotation(initial)
            for carrier in moved
        ]
        distances = np.linalg.norm([item.get_centre(data) - item.get_centre(initial), *displacements], axis=1)
        if (amount := float(distances.min()) - MAX_BYSTANDER_DISPLACEMENT) > 0:
            return Violation(f"{item.name} stays where it is", amount)
    return None


def build_scene_graph(scene: BoundScene) -> dict[str, Any]:
    """Return a VirtualHome graph of `scene`: one room with a node for each object, and the facts that
    hold.
    """
    data, first_id = scene.settled_data, 3
    ids = {item: index for index, item in enumerate(scene.objects.values(), first_id)}
    nodes: list[dict[str, Any]] = [
        {"id": 1, "class_name": "workspace", "category": "Rooms", "properties": [], "states": []},
        {"id": 2, "class_name": "character", "properties": [], "states": []},
    ]
    edges = [(node_id, "INSIDE", 1) for node_id in (2, *ids.values())]
    for item, node_id in ids.items():
        properties, states = [] if item in scene.obstacles else ["SURFACES", "CONTAINERS"], []
        if item.kind == "articulated":
            properties.append("CAN_OPEN")
            states.append("OPEN" if item.get_opening(scene.model, data) >= MIN_OPENING else "CLOSED")
        if item.kind == "free" and item not in scene.obstacles:
            properties += ["GRABBABLE", "MOVABLE"]
            for support in ids:
                facts = [GoalFact("INSIDE", item, support), GoalFact("ON", item, support)]
                true_facts = [
                    f for f in facts if support != item and compute_fact_violation(scene, data, f) <= 0
                ]
                edges += [(node_id, fact.predicate, ids[support]) for fact in true_facts]
        nodes.append({"id": node_id, "class_name": item.name, "properties": properties, "states": states})
    keys = ("from_id", "relation_type", "to_id")
    return {"nodes": nodes, "edges": [dict(zip(keys, edge, strict=True)) for edge in edges]}
