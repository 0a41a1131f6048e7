"""Every built-in world passes `check_world`, and `check_world` detects violations."""

import pytest

from groundplan.worlds.alfworld.world import AlfworldWorld
from groundplan.worlds.conformance import ConformanceError, check_world
from groundplan.worlds.registry import WORLDS


def test_all_built_in_worlds_are_registered():
    assert list(WORLDS) == ["alfworld", "behavior", "custom", "pddl", "robotouille", "virtualhome"]


@pytest.mark.parametrize("name", WORLDS)
def test_built_in_world_conforms(name):
    assert bool(check_world(WORLDS[name].create_world())) == (name != "custom")


class MutatingWorld(AlfworldWorld):
    def update_state(self, previous, *arguments):
        previous.room.ensure_receptacle("safe 1")
        return super().update_state(previous, *arguments)


class LossyWorld(AlfworldWorld):
    def decode_state(self, data, deadline):
        state = super().decode_state(data, deadline)
        state.room.held = None
        return state


class OutdatedWorld(AlfworldWorld):
    api_version = 0


@pytest.mark.parametrize(
    ("world_class", "message"),
    [(MutatingWorld, "modifies its arguments"), (LossyWorld, "decode_state"), (OutdatedWorld, "api_version")],
)
def test_violation_is_reported(world_class, message):
    with pytest.raises(ConformanceError, match=message):
        check_world(world_class())


@pytest.mark.parametrize(
    ("scene", "field_names", "expected"),
    [
        (None, (), "virtualhome"),
        ({"nodes": [], "edges": []}, (), "virtualhome"),
        ({"objects": []}, (), "behavior"),
        ("(define (problem p) (:domain igibson))", (), "behavior"),
        ("(define (problem p) (:domain blocks))", (), "pddl"),
        (None, ("traces",), "pddl"),
    ],
)
def test_world_is_inferred(scene, field_names, expected):
    assert WORLDS.infer_name(scene, field_names) == expected
