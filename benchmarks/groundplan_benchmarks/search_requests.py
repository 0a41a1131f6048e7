"""Generates the planning requests of the search benchmarks: large goals, and random goal sets."""

from random import Random
from typing import Any

from groundplan.worlds.behavior import demo as behavior_demo
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE

JsonObject = dict[str, Any]

_STATE_BY_PROPERTY = {"HAS_SWITCH": "ON", "CAN_OPEN": "OPEN", "HAS_PLUG": "PLUGGED_IN"}
_BEHAVIOR_STATE_BY_PROPERTY = {
    "openable": "open",
    "toggleable": "toggled_on",
    "sliceable": "sliced",
    "cookable": "cooked",
    "freezable": "frozen",
    "soakable": "soaked",
    "stainable": "stained",
    "dustyable": "dusty",
}


def build_large_request(graph: JsonObject, goal_count: int, rng: Random) -> JsonObject:
    """Return a request to move `goal_count` new objects, each between two random fixtures of `graph`."""
    room_ids = {node["id"] for node in graph["nodes"] if node.get("category") == "Rooms"}
    room_by_id = {
        edge["from_id"]: edge["to_id"]
        for edge in graph["edges"]
        if edge["relation_type"] == "INSIDE" and edge["to_id"] in room_ids
    }
    fixtures = [
        (relation, node)
        for node in graph["nodes"]
        for relation, required in (("ON", "SURFACES"), ("INSIDE", "CONTAINERS"))
        if required in node["properties"]
        and "GRABBABLE" not in node["properties"]
        and node["id"] in room_by_id
        if ("CAN_OPEN" in node["properties"]) == bool({"OPEN", "CLOSED"}.intersection(node["states"]))
        if "ON" not in node["states"]
    ]
    nodes, edges, goals = list(graph["nodes"]), list(graph["edges"]), []
    first_id = max(node["id"] for node in nodes) + 1
    for object_id in range(first_id, first_id + goal_count):
        (relation, origin), (goal_relation, destination) = rng.sample(fixtures, 2)
        nodes.append({"id": object_id, "class_name": "box", "properties": ["GRABBABLE"], "states": []})
        edges += [
            {"from_id": object_id, "relation_type": name, "to_id": target_id}
            for name, target_id in ((relation, origin["id"]), ("INSIDE", room_by_id[origin["id"]]))
        ]
        goals.append(f"{goal_relation}(box.{object_id}, {_format_name(destination)})")
    return {"world": "virtualhome", "scene": {"nodes": nodes, "edges": edges}, "goals": goals}


def build_uniform_request(graph: JsonObject, goal_count: int, rng: Random, class_name: str) -> JsonObject:
    """Return a variant of `build_large_request`. With the `class_name` `lamp`, the new objects are lamps to
    switch on. Otherwise all go to the first fixture of that class.
    """
    request = build_large_request(graph, goal_count, rng)
    nodes = request["scene"]["nodes"][-goal_count:]
    if class_name == "lamp":
        for node in nodes:
            node.update(class_name="lamp", properties=["HAS_SWITCH"], states=["OFF"])
        return request | {"goals": [f"ON({_format_name(node)})" for node in nodes]}
    fixture = next(node for node in graph["nodes"] if node["class_name"] == class_name)
    relation = "INSIDE" if "CONTAINERS" in fixture["properties"] else "ON"
    return request | {
        "goals": [f"{relation}({_format_name(node)}, {_format_name(fixture)})" for node in nodes]
    }


def sample_virtualhome_request(graph: JsonObject, rng: Random) -> JsonObject:
    """Return a request for 2 to 8 random facts about a few objects of `graph`. Many such goals conflict."""
    nodes = [node for node in graph["nodes"] if node["class_name"] != "character" and node["properties"]]
    rooms = [_format_name(node) for node in graph["nodes"] if node.get("category") == "Rooms"]
    pool = rng.sample(nodes, rng.randint(4, 20))
    candidates: list[list[str]] = [
        [f"INSIDE(character, {room})" for room in rooms],
        ["SITTING(character)", "LYING(character)"],
    ]

    def get_names(required_property: str) -> list[str]:
        return [_format_name(node) for node in pool if required_property in node["properties"]]

    for required_property, state in _STATE_BY_PROPERTY.items():
        candidates.append(
            [
                f"{value}({name})"
                for name in get_names(required_property)
                for value in (state, OPPOSITE[state])
            ]
        )
    movable = get_names("GRABBABLE")
    for relation, targets in (
        ("ON", get_names("SURFACES")),
        ("INSIDE", get_names("CONTAINERS") + get_names("RECIPIENT")),
        ("INSIDE", rooms),
        ("CLOSE", movable),
    ):
        candidates.append(
            [f"{relation}({name}, {target})" for name in movable for target in targets if name != target]
        )
    for relation, targets in (("HOLDS_RH", movable), ("HOLDS_LH", movable), ("ON", get_names("SITTABLE"))):
        candidates.append([f"{relation}(character, {target})" for target in targets])
    candidates += (
        [f"{relation}(character, {_format_name(node)})" for node in pool] for relation in ("CLOSE", "FACING")
    )
    return {"world": "virtualhome", "scene": graph, "goals": _sample_goals(candidates, rng)}


def sample_behavior_request(rng: Random) -> JsonObject:
    """Return a request for 2 to 8 random facts in the BEHAVIOR demo kitchen."""
    scene = behavior_demo.demo_scene()
    properties = {entry["name"]: entry["properties"] for entry in scene["objects"]}
    movable = [name for name in properties if not {"fixed", "floor"}.intersection(properties[name])]
    states = [
        f"{state}({name})"
        for name in properties
        for required, state in _BEHAVIOR_STATE_BY_PROPERTY.items()
        if required in properties[name]
    ]
    placements = [
        [f"{relation}({name}, {target})" for name in movable for target in properties if target != name]
        for relation in ("inside", "ontop", "nextto", "under")
    ]
    candidates = [states, states, [f"holding({name})" for name in movable], *placements]
    return {"world": "behavior", "scene": scene, "goals": _sample_goals(candidates, rng)}


def _sample_goals(candidates: list[list[str]], rng: Random) -> list[str]:
    groups = rng.choices(list(filter(None, candidates)), k=rng.randint(2, 8))
    return [f"{'not ' * (rng.random() < 0.1)}{rng.choice(group)}" for group in groups]


def _format_name(node: JsonObject) -> str:
    return f"{node['class_name']}.{node['id']}"
