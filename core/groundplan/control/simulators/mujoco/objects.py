"""The named objects of a MuJoCo scene, and their expression variables."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import mujoco
import numpy as np

from groundplan.api.mujoco_scenes import MAX_OBJECTS, MujocoScene
from groundplan.control.expressions import Array
from groundplan.control.simulators.mujoco.geometry import (
    Indices,
    compute_surface_points,
    get_collision_mask,
    get_id,
    get_subtree_mask,
    is_scalar_joint,
)
from groundplan.control.simulators.mujoco.robot import Robot
from groundplan.errors import TooLarge, attribute_errors_to_field, format_unknown_name

_PLAN_ID = re.compile(r"\.\d+$")


@dataclass(frozen=True, eq=False)
class SceneObject:
    """Rigidly connected `geoms` of `body`, and their bounding box in the body's frame."""

    name: str
    kind: Literal["free", "articulated", "static", "other"]
    body: int
    geoms: Indices
    local_centre: Array
    half_size: Array
    joint: int
    """The joint of a free or articulated object, and otherwise -1."""

    def get_rotation(self, data: Any) -> Array:
        """Return the rotation matrix of the object's frame in `data`."""
        rotation: Array = data.xmat[self.body].reshape(3, 3)
        return rotation

    def get_centre(self, data: Any) -> Array:
        """Return the world position of the centre of the bounding box in `data`."""
        centre: Array = data.xpos[self.body] + self.get_rotation(data) @ self.local_centre
        return centre

    def get_extent(self, data: Any) -> Array:
        """Return the half size of the bounding box along the world's axes in `data`."""
        return np.abs(self.get_rotation(data)) @ self.half_size

    def get_joint_limits(self, model: Any) -> tuple[float, float]:
        """Return the closed and the open joint position. The limit nearer to the model's pose is closed."""
        reference = model.qpos0[model.jnt_qposadr[self.joint]]
        closed, opened = sorted(model.jnt_range[self.joint], key=lambda limit: abs(limit - reference))
        return float(closed), float(opened)

    def get_opening(self, model: Any, data: Any) -> float:
        """Return the joint position of an articulated object in `data`: 0 is closed and 1 is fully open."""
        closed, opened = self.get_joint_limits(model)
        return float(data.qpos[model.jnt_qposadr[self.joint]] - closed) / (opened - closed)

    @property
    def axis_names(self) -> list[str]:
        """The variables for the axes of the object's frame."""
        return [f"{self.name}_{axis}_axis" for axis in "xyz"]


def to_identifier(name: str) -> str:
    """Return the expression variable for the MJCF or plan name `name`: `Red cube.1` becomes `red_cube_1`."""
    identifier = re.sub(r"[^a-z0-9_]+", "_", name.strip().lower())
    is_reserved = keyword.iskeyword(identifier) or identifier in ("hand", "pi") or identifier[:1].isdigit()
    return f"object_{identifier}" if is_reserved else identifier


def get_object(objects: Mapping[str, SceneObject], name: str) -> SceneObject:
    """Return the entry of `objects` that a plan calls `name`, as `cube` or `cube.5`, or raise ValueError."""
    for candidate in (name, _PLAN_ID.sub("", name)):
        if scene_object := objects.get(to_identifier(candidate)):
            return scene_object
    raise ValueError(f"{format_unknown_name('object', name, objects)} (scene.objects binds names to bodies)")


def bind_objects(model: Any, data: Any, robot: Robot, scene: MujocoScene) -> dict[str, SceneObject]:
    """Return the named bodies and world geoms outside `robot`, by variable. `scene.objects` renames
    bodies.
    """
    is_usable = get_collision_mask(model) & ~robot.body_mask[model.geom_bodyid]
    names: dict[int, str] = {}
    with attribute_errors_to_field("scene.objects"):
        for name, body_name in scene.objects.items():
            if names.setdefault(get_id(model, "body", body_name), name) != name:
                raise ValueError(f"the body {body_name!r} has several names")
    parts = []
    for body in [*names, *(body for body in range(1, model.nbody) if body not in names)]:
        subtree = get_subtree_mask(model, body)
        is_welded = subtree & (model.body_weldid == model.body_weldid[body])
        geoms = np.flatnonzero(is_usable & is_welded[model.geom_bodyid])
        joint_name = model.joint(model.body_jntadr[body]).name if model.body_jntnum[body] else ""
        name = names.get(body) or model.body(body).name or joint_name
        if body in names or (name and len(geoms) and not (subtree & robot.body_mask).any()):
            parts.append((name, body, geoms))
    world_geoms = np.flatnonzero(is_usable & (model.geom_bodyid == 0))
    parts += [(name, 0, np.array([geom])) for geom in world_geoms if (name := model.geom(geom).name)]
    if len(parts) > MAX_OBJECTS:
        raise TooLarge(f"scene.mjcf: {len(parts)} objects; the limit is {MAX_OBJECTS}", field="scene.mjcf")
    objects: dict[str, SceneObject] = {}
    with attribute_errors_to_field("scene.objects"):
        for name, body, geoms in parts:
            if not len(geoms):
                raise ValueError(f"{name!r} is part of the robot, or has no collision geom")
            if (identifier := to_identifier(name)) in objects:
                raise ValueError(f"two objects would be named {identifier!r}; bind a body to another name")
            objects[identifier] = _create_object(model, data, identifier, body, geoms)
    return objects


def _create_object(model: Any, data: Any, name: str, body: int, geoms: Indices) -> SceneObject:
    points = (compute_surface_points(model, data, geoms) - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
    low, high = points.min(axis=0), points.max(axis=0)
    joint = int(model.body_jntadr[body]) if model.body_jntnum[body] == 1 else -1
    kind: Literal["free", "articulated", "static", "other"] = "other"
    if model.body_weldid[body] == 0:
        kind = "static"
    elif joint >= 0 and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
        kind = "free"
    elif joint >= 0 and is_scalar_joint(model, joint) and model.jnt_limited[joint]:
        kind = "articulated"
    return SceneObject(name, kind, body, geoms, (low + high) / 2, (high - low) / 2, joint)
