"""The rules that every step of a trajectory obeys: no collision, nothing thrown, and a stable simulation."""

from functools import cached_property
from typing import Any

import numpy as np

from groundplan.control.programs import Violation
from groundplan.control.simulators.mujoco.scene import BoundScene

MAX_RELEASED_SPEED = 0.6
"""In m/s, horizontally or upwards, for a free object that the gripper does not touch."""
MAX_FALLING_SPEED = 1.0
"""In m/s. It corresponds to a drop of 5 cm."""
MAX_CARRIED_SPEED = 1.5
_SETTLING_DURATION_S = 0.5  # Models often start with objects above their supports.
_MIN_VIOLATION = 1e-6


class SafetyRules:
    """The forbidden contacts and speeds of `scene`.

    The hand may touch movable objects, and the rest of the robot may touch nothing. Nothing that moves may
    touch an obstacle. Pairs of bodies that touch at rest in the initial state are exempt.
    """

    def __init__(self, scene: BoundScene) -> None:
        self._scene = scene
        model = scene.model
        self._free_objects = scene.list_objects("free")
        self._velocity_indices = np.array(
            [model.jnt_dofadr[item.joint] + np.arange(3) for item in self._free_objects], np.intp
        ).reshape(-1, 3)
        self._initial_time = scene.create_data().time

    @cached_property
    def forbidden_pairs(self) -> Any:
        """A symmetric matrix that says whether each pair of geoms must not touch."""
        scene, model = self._scene, self._scene.model
        is_robot, is_hand = scene.robot.body_mask[model.geom_bodyid], scene.robot.gripper.geom_mask
        welds = model.body_weldid[model.geom_bodyid]
        is_obstacle = np.zeros(model.ngeom, bool)
        for obstacle in scene.obstacles:
            is_obstacle[obstacle.geoms] = True
        is_touchable = is_hand | (~is_robot & (welds != 0))
        forbidden = (is_robot & ~is_hand)[:, None] | np.outer(is_hand, ~is_touchable) | is_obstacle[:, None]
        for pair in np.unique(scene.settled_data.contact.geom, axis=0):
            # Static geoms all share one weld, and only the one in contact is exempt.
            first, second = ((welds == welds[g]) if welds[g] else np.arange(model.ngeom) == g for g in pair)
            if not (is_robot[pair].any() and is_obstacle[pair].any()):
                forbidden[np.ix_(first, second)] = forbidden[np.ix_(second, first)] = False
        # MuJoCo excludes contacts between adjacent links, except between the first link and a fixed base.
        first_link = model.jnt_bodyid[scene.robot.joints[0]]
        is_base = (model.geom_bodyid == model.body_parentid[first_link]) & (model.geom_bodyid != 0)
        forbidden &= ~np.outer(welds == first_link, is_base & ~is_obstacle)
        return forbidden | forbidden.T

    def find_collision(self, data: Any) -> Violation | None:
        """Return the first forbidden contact in `data`, with its penetration depth, or None."""
        pairs = data.contact.geom
        is_forbidden = self.forbidden_pairs[pairs[:, 0], pairs[:, 1]]
        if not is_forbidden.any():
            return None
        index = is_forbidden.argmax()
        first, second = map(self.describe_geom, pairs[index])
        depth = max(-float(data.contact.dist[index]), _MIN_VIOLATION)
        return Violation(f"no collision between {first} and {second}", depth)

    def find_motion_violation(self, data: Any) -> Violation | None:
        """Return a diverged simulation or an object that is too fast in `data`, or None."""
        if warning_count := int(data.warning.number.sum()):
            return Violation("no MuJoCo warning about instability or a full contact buffer", warning_count)
        velocities = data.qvel[self._velocity_indices]
        for index in np.flatnonzero(np.einsum("ij,ij->i", velocities, velocities) > MAX_RELEASED_SPEED**2):
            item, (x, y, z) = self._free_objects[index], velocities[index]
            if self._scene.robot.gripper.geom_mask[list_touching_geoms(data, item.geoms)].any():
                excess = np.linalg.norm([x, y, z]) - MAX_CARRIED_SPEED
            else:
                is_settling = data.time - self._initial_time < _SETTLING_DURATION_S
                excess = np.linalg.norm([x, y, max(z, 0)]) - MAX_RELEASED_SPEED
                excess = excess if is_settling else max(excess, -z - MAX_FALLING_SPEED)
            if excess > 0:
                return Violation(f"{item.name} is not thrown or dropped", float(excess))
        return None

    def describe_geom(self, geom: int) -> str:
        """Return the name of the object or body that `geom` belongs to."""
        model = self._scene.model
        names = [item.name for item in self._scene.objects.values() if geom in item.geoms]
        body_name = model.geom_bodyid[geom] and model.body(model.geom_bodyid[geom]).name
        return str(names[-1] if names else body_name or model.geom(geom).name or f"geom {geom}")


def list_touching_geoms(data: Any, geoms: Any) -> Any:
    """Return the other geom of each contact of `geoms` in `data`."""
    pairs = data.contact.geom
    return pairs[:, ::-1][np.isin(pairs, geoms)]
