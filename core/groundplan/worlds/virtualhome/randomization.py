"""Randomizes a scene: object ids, placements and states, and the robot's room, posture and held objects."""

from random import Random
from typing import Any

from groundplan.worlds.virtualhome.affordances import has_affordance
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject, parse_graph
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE, POSTURES

Edges = set[tuple[int, str, int]]

# For each property, the state that it makes variable and the probability of that state.
_STATE_PROBABILITIES = {
    "CAN_OPEN": ("CLOSED", 0.7),
    "HAS_SWITCH": ("OFF", 0.7),
    "HAS_PLUG": ("PLUGGED_IN", 0.8),
}


def randomize_scene(scene: dict[str, Any], rng: Random) -> dict[str, Any]:
    """Return a randomized copy of the simulator graph `scene`, sampled with `rng`."""
    graph = parse_graph(scene)
    edges = {
        (a, name, b) for name, table in graph.edges.items() for a, targets in table.items() for b in targets
    }
    states = {obj.id: _sample_states(obj, rng) for obj in graph.objects.values()}
    start = State.from_graph(graph)
    grabbable_objects = [
        t for t in graph.objects.values() if has_affordance("GRAB", t) and not start.on.get_sources(t.id)
    ]
    rng.shuffle(grabbable_objects)
    for obj in grabbable_objects[: len(grabbable_objects) // 3]:
        edges = _relocate_object(start, edges, obj, rng)
    edges = _place_robot(graph, edges, grabbable_objects[len(grabbable_objects) // 3 :], rng)
    states[graph.robot.id] = rng.choices([[], *([posture] for posture in POSTURES)], [8, 2, 1])[0]

    new_ids = dict(
        zip(graph.objects, rng.sample(range(1, 10 * len(graph.objects)), len(graph.objects)), strict=True)
    )
    nodes = [node | {"id": new_ids[node["id"]], "states": states[node["id"]]} for node in scene["nodes"]]
    edge_entries = [
        {"from_id": new_ids[a], "relation_type": name, "to_id": new_ids[b]} for a, name, b in sorted(edges)
    ]
    rng.shuffle(edge_entries)
    return {"nodes": nodes, "edges": edge_entries}


def _sample_states(obj: SceneObject, rng: Random) -> list[str]:
    states = set(obj.states)
    for name, (state, probability) in _STATE_PROBABILITIES.items():
        if name in obj.properties:
            states -= {state, OPPOSITE[state]}
            states.add(state if rng.random() < probability else OPPOSITE[state])
    if "PLUGGED_OUT" in states and "ON" in states:
        states ^= {"ON", "OFF"}
    return sorted(states)


def _remove_object_edges(edges: Edges, obj: SceneObject) -> Edges:
    return {edge for edge in edges if obj.id not in (edge[0], edge[2])}


def _make_close_edges(obj: SceneObject, other: SceneObject) -> Edges:
    return {(obj.id, "CLOSE", other.id), (other.id, "CLOSE", obj.id)}


def _relocate_object(start: State, edges: Edges, obj: SceneObject, rng: Random) -> Edges:
    relation, required_property = rng.choice([("ON", "SURFACES"), ("INSIDE", "CONTAINERS")])
    furniture = [
        t
        for t in start.graph.objects.values()
        if required_property in t.properties and not has_affordance("GRAB", t)
    ]
    if not furniture or not (room := start.get_room(destination := rng.choice(furniture))):
        return edges
    placed = {(obj.id, relation, destination.id), (obj.id, "INSIDE", room.id)}
    return _remove_object_edges(edges, obj) | placed | _make_close_edges(obj, destination)


def _place_robot(graph: SceneGraph, edges: Edges, grabbable_objects: list[SceneObject], rng: Random) -> Edges:
    robot = graph.robot
    room = rng.choice([obj for obj in graph.objects.values() if obj.is_room])
    edges = _remove_object_edges(edges, robot) | {(robot.id, "INSIDE", room.id)}
    for hand, obj in zip(HANDS[: rng.choices([0, 1, 2], [6, 1, 1])[0]], grabbable_objects, strict=False):
        carried = {(robot.id, hand, obj.id), (obj.id, "INSIDE", room.id)}
        edges = _remove_object_edges(edges, obj) | carried | _make_close_edges(obj, robot)
    return edges
