"""Behavior trees of partial orders, and the `export` field in the household worlds."""

import math
from random import Random

import pytest

from groundplan import Client
from groundplan.errors import InvalidRequest
from groundplan.planning.behavior_tree import TreeStep, format_behavior_tree
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.behavior import demo as behavior
from groundplan.worlds.virtualhome import demo as virtualhome
from support.behavior_trees import tick_tree

NO_DEADLINE = Deadline(math.inf)


@pytest.fixture(scope="module")
def client():
    with Client(settings={"offline": True}) as client:
        yield client


@pytest.mark.parametrize("seed", range(30))
def test_step_starts_after_its_predecessors_end(seed):
    rng = Random(seed)
    predecessors = [[i for i in range(index) if rng.random() < seed / 100] for index in range(25)]
    steps = [
        TreeStep("do", str(i), predecessors=sum(1 << p for p in ps)) for i, ps in enumerate(predecessors)
    ]
    status, events = tick_tree(
        format_behavior_tree(steps, (), NO_DEADLINE), get_tick_count=lambda _: rng.randint(1, 5)
    )
    assert (status, len(events), len(set(events))) == ("SUCCESS", 50, 50)
    for index, earlier in enumerate(predecessors):
        assert all(events.index(("end", str(i))) < events.index(("start", str(index))) for i in earlier)


def test_markup_in_a_step_stays_text():
    text = '"/><Script code="x:=1"/>&amp;'
    xml = format_behavior_tree([TreeStep("do", text)], (), NO_DEADLINE)
    assert tick_tree(xml) == ("SUCCESS", [("start", text), ("end", text)])


def test_empty_plan_is_a_valid_tree():
    assert tick_tree(format_behavior_tree([], (), NO_DEADLINE)) == ("SUCCESS", [])


@pytest.mark.parametrize("demo", [virtualhome, behavior], ids=["virtualhome", "behavior"])
def test_household_tree_executes_the_plan_in_order(client, demo):
    response = client.actions(**demo.demo_requests()["actions"], export="behaviortree")
    expected_events = [(event, step) for step in response.plan for event in ("start", "end")]
    assert tick_tree(response.export) == ("SUCCESS", expected_events)
    status, events = tick_tree(response.export, lambda _: False)
    assert status == "FAILURE"
    assert len(events) < len(expected_events)


def test_virtualhome_script_is_a_valid_plan(client):
    scene = virtualhome.demo_scene()
    response = client.plan(scene, "Turn on the toaster", export="virtualhome_script")
    assert response.export.startswith("<char0> [Walk] <")
    assert client.verify(scene, response.goals, response.export).verdict.status == "verified"


@pytest.mark.parametrize(
    ("export", "cause"),
    [
        ("plansys2", "cannot export 'plansys2'; choose from behaviortree, virtualhome_script"),
        ("virtualhome_script", "does not implement PLUGOUT"),
    ],
)
def test_export_that_does_not_fit_names_the_cause(client, export, cause):
    with pytest.raises(InvalidRequest, match=f"export: .*{cause}"):
        client.actions(virtualhome.demo_scene(), "PLUGGED_OUT(toaster)", export=export)
