"""The benchmark's labeled instructions, as entries for the example index."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from groundplan.eai.example_cache import load_cached_examples
from groundplan.eai.wheel import Wheel
from groundplan.io.disk_cache import compute_digest
from groundplan.language.example_index import Example, ExampleGroup, ExampleObject
from groundplan.logic.atoms import Fact
from groundplan.worlds.virtualhome.graph import Node

_CACHE_VERSION = 1  # increment when the output of `_build_example` changes


class _Edge(msgspec.Struct, frozen=True, gc=False):
    from_id: int
    relation_type: str
    to_id: int


class _Graph(msgspec.Struct):
    nodes: list[Node]
    edges: set[_Edge]


class _Recording(msgspec.Struct):
    init_graph: _Graph
    final_graph: _Graph


def list_example_groups(wheel: Wheel) -> list[ExampleGroup]:
    """Return the labeled examples in `wheel`, by title.

    Each group is cached on disk once it is loaded, because parsing every scene takes seconds.
    """
    labels_by_title = wheel.read_resource("virtualhome/task_state_LTL_formula_accurate.json")["scene_1"]
    return [
        ExampleGroup(
            title,
            [_read_instruction(wheel, task) for task in tasks],
            partial(_load_group, wheel, title, tasks),
        )
        for title, tasks in labels_by_title.items()
    ]


def load_benchmark_examples(wheel: Wheel) -> list[Example]:
    """Return the examples of all groups of `list_example_groups(wheel)`."""
    return [example for group in list_example_groups(wheel) for example in group.load()]


def _read_instruction(wheel: Wheel, task: str) -> str:
    return wheel.read_program(task).splitlines()[1].strip()


def _load_group(wheel: Wheel, title: str, tasks: Mapping[str, Any]) -> list[Example]:
    return load_cached_examples(
        f"virtualhome-{compute_digest(title)}",
        _CACHE_VERSION,
        lambda: [_build_example(wheel, title, task, labels["vh_goal"]) for task, labels in tasks.items()],
    )


def _build_example(wheel: Wheel, title: str, task: str, labels: Mapping[str, Any]) -> Example:
    recording = msgspec.json.decode(wheel.read_graphs(task), type=_Recording, strict=False)
    # Labels keep only class names, because the benchmark's ids are not valid in other scenes.
    class_names = {node.id: node.class_name for node in recording.init_graph.nodes}
    goals = (
        Fact(goal["state"], (goal["class_name"],))
        if "state" in goal
        else Fact(goal["relation_type"], (class_names[goal["from_id"]], class_names[goal["to_id"]]))
        for goal in labels["goal"]
    )
    return Example(
        world="virtualhome",
        instruction=_read_instruction(wheel, task),
        title=title,
        goals=tuple(dict.fromkeys(map(str, goals))),
        must_do=tuple(labels["actions"]),
        objects=_find_involved_objects(recording.init_graph, recording.final_graph),
    )


def _find_involved_objects(before: _Graph, after: _Graph) -> tuple[ExampleObject, ...]:
    """Return the objects that a prompt lists: the character, and those whose states or edges differ between
    `before` and `after`.
    """
    states = [{(node.id, frozenset(node.states)) for node in graph.nodes} for graph in (before, after)]
    changed = {object_id for object_id, _ in states[0] ^ states[1]}
    changed.update(
        object_id for edge in before.edges ^ after.edges for object_id in (edge.from_id, edge.to_id)
    )
    return tuple(
        ExampleObject(node.class_name, node.properties, node.states, node.category == "Rooms")
        for node in before.nodes
        if node.id in changed or node.class_name == "character"
    )
