"""Variations of the demo arm scene, and shortcuts for solving in it."""

import pytest

from groundplan.api.trajectories import TrajectoryRequest
from groundplan.control.demo import create_demo_scene
from groundplan.control.simulators import create_simulation
from groundplan.control.solving import find_trajectory
from groundplan.runtime.deadline import Deadline

pytest.importorskip("metaworld")  # It skips each test module that imports this one without the extra.


def create_scene(*replacements, **fields):
    """Return the demo scene with `fields`, after each (old, new) pair of `replacements` is applied to its
    XML.
    """
    scene = create_demo_scene()
    for old, new in replacements:
        assert old in scene["mjcf"] + scene["includes"]["panda.xml"]
        scene["mjcf"] = scene["mjcf"].replace(old, new)
        scene["includes"]["panda.xml"] = scene["includes"]["panda.xml"].replace(old, new)
    return scene | fields


def add_elements(xml, **fields):
    return create_scene(("<option ", f"{xml}<option "), **fields)


def load_simulation(scene, **fields):
    return create_simulation(TrajectoryRequest.from_fields({"scene": scene, **fields}))


def solve_request(scene, **fields):
    return find_trajectory(
        TrajectoryRequest.from_fields({"scene": scene, **fields}), Deadline.from_timeout(600)
    )


def create_stage(name, distance, tolerance=0.01, **fields):
    """Return a stage that minimizes the expression `distance` until it is within `tolerance`."""
    return {
        "name": name,
        "costs": [{"name": "distance", "expression": distance}],
        "subgoal_constraints": [{"name": "arrival", "expression": f"{distance} <= {tolerance}"}],
        **fields,
    }
