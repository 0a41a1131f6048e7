"""Graphs and scripts in the conventions of VirtualHome's Unity simulator."""

import json
import lzma
import os
from pathlib import Path
from random import Random

import pytest

from groundplan import Client
from groundplan.errors import InvalidRequest, NoPlan
from groundplan.logic.atoms import Action
from groundplan.planning.planner import find_plan
from groundplan.planning.problem import parse_planning_problem
from groundplan.planning.validation import validate_plan
from groundplan.worlds.virtualhome.editing import encode_graph
from groundplan.worlds.virtualhome.graph import parse_graph
from groundplan.worlds.virtualhome.scene import parse_scene
from groundplan.worlds.virtualhome.script import format_unity_script
from support import create_test_deadline, format_without_ids

NODES = {
    1: ("kitchen", "", ""),
    2: ("character", "", ""),
    3: ("fridge", "CAN_OPEN CONTAINERS HAS_SWITCH HAS_PLUG", "CLOSED"),
    4: ("kitchentable", "SURFACES", ""),
    5: ("lime", "GRABBABLE MOVABLE", ""),
    6: ("toaster", "HAS_SWITCH HAS_PLUG", "OFF"),
    7: ("coffeemaker", "CAN_OPEN CONTAINERS", ""),
    8: ("sofa", "SITTABLE SURFACES", ""),
}


def build_graph(*edges, has_character=True):
    nodes = [
        {"id": node_id, "class_name": name, "properties": properties.split(), "states": states.split()}
        for node_id, (name, properties, states) in NODES.items()
        if has_character or name != "character"
    ]
    nodes[0]["category"] = "Rooms"
    triples = [*((node["id"], "INSIDE", 1) for node in nodes[1:]), *edges]
    return {"nodes": nodes, "edges": [{"from_id": a, "relation_type": r, "to_id": b} for a, r, b in triples]}


@pytest.fixture(scope="module")
def client():
    with Client() as in_process_client:
        yield in_process_client


def plan_actions(client, graph, goals, **fields):
    response = client.actions(scene=graph, goals=goals, **fields)
    assert (response.verdict.status, response.side_effects) == ("verified", [])
    return format_without_ids(response.plan)


@pytest.mark.parametrize(
    ("goals", "expected"),
    [
        (["PLUGGED_OUT(toaster)"], "WALK(toaster) PLUGOUT(toaster)"),
        (["not PLUGGED_IN(toaster)"], "WALK(toaster) PLUGOUT(toaster)"),
        (["PLUGGED_IN(toaster)"], "WALK(toaster) PLUGIN(toaster)"),
        (["ON(toaster)"], "WALK(toaster) SWITCHON(toaster)"),
        (["OPEN(coffeemaker)"], "WALK(coffeemaker) OPEN(coffeemaker)"),
        (["ON(fridge)"], "WALK(fridge) SWITCHON(fridge)"),
        (
            ["INSIDE(lime, coffeemaker)"],
            "WALK(lime) GRAB(lime) WALK(coffeemaker) OPEN(coffeemaker) PUTIN(lime, coffeemaker) "
            "CLOSE(coffeemaker)",
        ),
    ],
)
def test_omitted_state_can_be_set(client, goals, expected):
    assert plan_actions(client, build_graph(), goals) == expected


def test_running_device_counts_as_plugged_in(client):
    goals = ["ON(toaster)", "PLUGGED_IN(toaster)"]
    assert plan_actions(client, build_graph(), goals, skills=["unity"]) == "WALK(toaster) SWITCHON(toaster)"


def test_unplug_instruction_needs_no_plug_state(client):
    assert client.plan(build_graph(), "Unplug the toaster").plan[-1] == "PLUGOUT(toaster.6)"


def test_sitting_edge_is_posture(client):
    seated = build_graph((2, "SITTING", 8))
    assert plan_actions(client, seated, ["OPEN(fridge)"]) == "STANDUP() WALK(fridge) OPEN(fridge)"
    assert plan_actions(client, seated, ["SITTING(character)", "SITTING(character, sofa)"]) == ""
    assert plan_actions(client, seated, ["not SITTING(character, sofa)"]) == "STANDUP()"
    assert plan_actions(client, build_graph(), ["SITTING(character, sofa)"]) == "WALK(sofa) SIT(sofa)"


def test_sitting_edge_does_not_change_scene_bytes():
    graph = build_graph((2, "SITTING", 8))
    assert parse_scene(graph).encode_scene() == encode_graph(parse_graph(graph))


@pytest.mark.parametrize(
    ("edges", "change", "first_step"),
    [([], "added", "STANDUP()"), ([(2, "SITTING", 8)], "removed", "WALK(fridge.3)")],
)
def test_scene_changes_accept_sitting_edge(client, edges, change, first_step):
    scene = client.upload(build_graph(*edges))
    response = client.actions(
        scene=scene, scene_changes=[{change: ["SITTING(character, sofa)"]}], goals=["OPEN(fridge)"]
    )
    assert response.plan[0] == first_step


def test_graph_without_character_gets_one(client):
    graph = build_graph(has_character=False)
    for scene in (graph, client.upload(graph)):
        assert plan_actions(client, scene, ["OPEN(fridge)"]) == "WALK(fridge) OPEN(fridge)"
        assert plan_actions(client, scene, ["INSIDE(character, kitchen)"]) == "WALK(kitchen)"


@pytest.mark.parametrize(
    "plan",
    [
        ["<char0> [Walk] <fridge> (3)", "<char0> [Open] <fridge> (3)"],
        ["[WALK] <fridge> (3)", "[OPEN] <fridge> (3)"],
        ["[WALK] <fridge> (1.3)", " <char0>  [open]<Fridge>(3) "],
        ["<char0> [Find] <fridge> (1)", "<char0>\N{NO-BREAK SPACE}[Open] <fridge> (1)"],
        ["<char0> [GoTo] <fridge> (3) :2:", "OPEN(fridge)"],
    ],
)
def test_script_lines_are_verified(client, plan):
    fields = {"goals": ["OPEN(fridge)"], "must_do": [plan[1]]}
    assert client.verify(scene=build_graph(), plan=plan, **fields).verdict.status == "verified"


@pytest.mark.parametrize(
    "step", ["PUT(lime, kitchentable)", "<char0> [Put] <lime> (5) <kitchentable> (4) pos:1.5,-2"]
)
def test_put_is_putback(client, step):
    plan = ["WALK(lime)", "GRAB(lime)", "WALK(kitchentable)", step]
    response = client.verify(scene=build_graph(), plan=plan, goals=["ON(lime, kitchentable)"])
    assert response.verdict.status == "verified"


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("<char1> [Walk] <fridge> (3)", "another character"),
        ("<char0> [Walk] <fridge> (3) | <char1> [Walk] <sofa> (8)", "one step of one character"),
        ("[Walk] <fridge> (3) [Open] <fridge> (3)", "one step of one character"),
        ("[Walk] <fridge> (4)", "the scene has fridge.3"),
        ("[Walk]", "takes 1 object"),
    ],
)
def test_invalid_script_line_names_cause(client, step, message):
    with pytest.raises(InvalidRequest, match=message):
        client.verify(scene=build_graph(), plan=[step], goals=[])


def test_mutated_script_lines_raise_only_value_error():
    rng, scene, parsed_count = Random(0), parse_scene(build_graph()), 0
    for _ in range(3000):
        characters = list("<char0> [PutIn] <lime> (5) <fridge> (1.3)")
        for _ in range(rng.randint(1, 3)):
            characters[rng.randrange(len(characters))] = rng.choice(["", *"<>[]().|: 0\n", "9" * 5000])
        try:
            action = scene.parse_action("".join(characters))
        except ValueError:
            continue
        assert action == Action("PUTIN", ("lime.5", "fridge.3"))
        parsed_count += 1
    assert parsed_count


def test_unity_skill_set_excludes_other_verbs(client):
    with pytest.raises(NoPlan, match="PLUGOUT is not among"):
        client.actions(scene=build_graph(), goals=["PLUGGED_OUT(toaster)"], skills=["unity"])
    assert "PLUGOUT" in plan_actions(
        client, build_graph(), ["PLUGGED_OUT(toaster)"], skills=["Unity", "PLUGOUT"]
    )


def test_unity_script_has_one_line_per_step():
    plan = [Action("STANDUP"), Action("PUTIN", ("lime.5", "fridge.3"))]
    assert format_unity_script(plan) == "<char0> [StandUp]\n<char0> [PutIn] <lime> (5) <fridge> (3)\n"


@pytest.mark.parametrize(
    ("action", "message"),
    [(Action("WASH", ("lime.5",)), "does not implement WASH"), (Action("WALK", ("a>b.5",)), "cannot name")],
)
def test_unity_script_refuses_what_unity_cannot_run(action, message):
    with pytest.raises(ValueError, match=message):
        format_unity_script([action])


def ground_task_goal(graph, task_goal):
    """Return facts for a Watch-And-Help goal such as `{"inside_plate_dishwasher": 2}`."""
    for key, count in task_goal.items():
        predicate, *class_names = key.split("_")
        target = graph.objects_by_class[class_names[-1]][0]
        if predicate == "turnOn":
            yield f"ON({target})"
        else:
            objects = graph.objects_by_class[class_names[0]][:count]
            yield from (f"{predicate.upper()}({obj}, {target})" for obj in objects)


@pytest.mark.parametrize("stride", [10, pytest.param(1, marks=pytest.mark.slow)])
def test_watch_and_help_goals_are_planned_with_unity_verbs(stride):
    path = Path(os.environ.get("GROUNDPLAN_TEST_DATA", ""), "wah-nl-train.json.xz")
    if not path.is_file():
        pytest.skip(f"needs GROUNDPLAN_TEST_DATA set to a directory with {path.name}")
    for task in json.loads(lzma.decompress(path.read_bytes()))[::stride]:
        scene = parse_scene(task["init_graph"])
        goals = list(ground_task_goal(scene.graph, task["task_goal"]))
        problem = parse_planning_problem(scene, goals, skills=["unity"])
        script = format_unity_script(find_plan(problem, create_test_deadline()))
        plan = [scene.parse_action(line) for line in script.splitlines()]
        assert validate_plan(problem, plan, create_test_deadline())[0].status == "verified", task["task_id"]
