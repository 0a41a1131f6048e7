"""A MuJoCo scene for examples, tests and benchmarks: a Panda arm, a drawer, a tray, two objects and an
obstacle.
"""

from importlib.resources import files
from typing import Any


def create_demo_scene() -> dict[str, Any]:
    """Return the `scene` of a `/v1/trajectories` request. All its bindings are left to detection."""
    directory = files(__name__)
    return {
        "simulator": "mujoco",
        "mjcf": (directory / "scene.xml").read_text(),
        "includes": {"panda.xml": (directory / "panda.xml").read_text()},
    }
