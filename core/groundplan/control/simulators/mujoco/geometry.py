"""Queries on the bodies and geoms of a compiled MuJoCo model."""

from itertools import product
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from groundplan.control.expressions import Array
from groundplan.errors import format_unknown_name

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
BOX_CORNERS = np.array(list(product([-1.0, 1.0], repeat=3)))
UP = np.array([0.0, 0.0, 1.0])
_MAX_HALF_SIZE = 100.0
_COUNT_ATTRIBUTES = {"body": "nbody", "site": "nsite", "joint": "njnt", "actuator": "nu", "key": "nkey"}


def list_names(model: Any, kind: str) -> list[str]:
    """Return the name of each element of `kind`, such as `body`, in `model`. An unnamed one has ''."""
    return [getattr(model, kind)(index).name for index in range(getattr(model, _COUNT_ATTRIBUTES[kind]))]


def get_id(model: Any, kind: str, name: str) -> int:
    """Return the id of the element `name` of `kind` in `model`, or raise ValueError."""
    names = list_names(model, kind)
    if name not in names:
        raise ValueError(format_unknown_name(kind, name, filter(None, names)))
    return names.index(name)


def get_subtree_mask(model: Any, body: int) -> Mask:
    """Return whether each body of `model` is `body` or a descendant of it."""
    mask: Mask = np.arange(model.nbody) == body
    for other in range(body + 1, model.nbody):  # A parent's id is lower than its child's.
        mask[other] = mask[model.body_parentid[other]]
    return mask


def get_collision_mask(model: Any) -> Mask:
    """Return whether each geom of `model` can collide."""
    mask: Mask = (model.geom_contype | model.geom_conaffinity) != 0
    mask[model.pair_geom1] = mask[model.pair_geom2] = True
    return mask


def compute_corners(model: Any, data: Any, geoms: Indices) -> Array:
    """Return the world positions of the corners of the bounding box of each of `geoms`: shape (n, 8, 3)."""
    centres, half_sizes = model.geom_aabb[geoms, :3], model.geom_aabb[geoms, 3:]
    local = np.clip(centres[:, None] + half_sizes[:, None] * BOX_CORNERS, -_MAX_HALF_SIZE, _MAX_HALF_SIZE)
    rotations = data.geom_xmat[geoms].reshape(-1, 3, 3)
    corners: Array = data.geom_xpos[geoms, None] + local @ rotations.transpose(0, 2, 1)
    return corners


def compute_surface_points(model: Any, data: Any, geoms: Indices) -> Array:
    """Return world points whose convex hull bounds `geoms`: mesh vertices, and box corners for other
    shapes.
    """
    point_sets = list(compute_corners(model, data, geoms))
    for index, geom in enumerate(geoms):
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
            mesh = model.geom_dataid[geom]
            vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            point_sets[index] = data.geom_xpos[geom] + vertices @ data.geom_xmat[geom].reshape(3, 3).T
    return np.concatenate(point_sets)


def normalize_vector(vector: Array) -> Array:
    """Return `vector` scaled to length 1, or a zero vector unchanged."""
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def is_scalar_joint(model: Any, joint: int) -> bool:
    """Return whether `joint` is a hinge or a slide."""
    return int(model.jnt_type[joint]) in (
        mujoco.mjtJoint.mjJNT_HINGE.value,
        mujoco.mjtJoint.mjJNT_SLIDE.value,
    )
