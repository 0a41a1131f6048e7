"""Checks and configures the packages of the `control` extra, without importing them."""

import os
import sys
from importlib.util import find_spec

from groundplan.errors import Unavailable

_PACKAGES = ("metaworld", "mujoco", "scipy")


def require_control_extra() -> None:
    """Raise Unavailable, with the install command, if the `control` extra is missing."""
    if not all(map(find_spec, _PACKAGES)):
        raise Unavailable(
            "trajectories need the `control` extra: run `pip install 'groundplan[control]'`, then restart",
            reason="missing_extra",
        )


def select_headless_renderer() -> None:
    """Make MuJoCo render without a display, unless `MUJOCO_GL` is set. Call this before importing it."""
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "egl")


def create_render_error(error: Exception) -> Unavailable:
    """Return an `Unavailable` that reports `error` and lists the system packages that rendering requires."""
    return Unavailable(
        f"cannot render ({error}); on Debian, install libegl1 libegl-mesa0 libgl1-mesa-dri libgl1 libopengl0"
    )
