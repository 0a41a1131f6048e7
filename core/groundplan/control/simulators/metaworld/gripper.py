"""Regulates the effort with which the Meta-World gripper closes.

Full effort is 400 N. MuJoCo's contacts are softer for lighter bodies, so at that effort the fingers pass
through a light object, or eject it.
"""

from typing import Any

import numpy as np

_FINGER_BODIES = ("leftclaw", "rightclaw")
# The effort falls to 0 when both fingers penetrate an object by this distance.
_MAX_PENETRATION = 0.006
# The reduction of the effort for each m/s of the fingers' closing speed. It damps them critically.
_DAMPING = 10.0


class Gripper:
    """The two fingers in the simulation `model` and `data`."""

    def __init__(self, model: Any, data: Any) -> None:
        self._data = data
        fingers = [model.body(name) for name in _FINGER_BODIES]
        self._dof_addresses = [finger.dofadr[0] for finger in fingers]
        self._geom_masks = [model.body_weldid[model.geom_bodyid] == finger.id for finger in fingers]

    def compute_closing_effort(self) -> float:
        """Return the gripper component of the action that closes the fingers, or holds what they touch."""
        contacts = self._data.contact
        is_lateral = np.abs(contacts.frame[:, 1]) > 0.5
        distances = [contacts.dist[mask[contacts.geom].any(axis=1) & is_lateral] for mask in self._geom_masks]
        if not all(map(len, distances)):
            return 1.0
        penetration = -sum(map(min, distances)) / 2
        left_speed, right_speed = self._data.qvel[self._dof_addresses]
        return float(1 - penetration / _MAX_PENETRATION - _DAMPING * (right_speed - left_speed) / 2)
