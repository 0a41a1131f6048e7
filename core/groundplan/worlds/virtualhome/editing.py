"""Binary encoding of a scene graph, and application of `scene_changes` to one."""

from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from groundplan.errors import attribute_errors_to_field, create_field_error
from groundplan.logic.atoms import Fact
from groundplan.worlds.changes import ChangedScene, check_change
from groundplan.worlds.virtualhome.graph import (
    Adjacency,
    SceneGraph,
    SceneObject,
    check_object_count,
    parse_node,
    sort_by_source,
)
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE, POSTURES

_Row = tuple[int, str, str, str, bool]
_DECODER = msgspec.msgpack.Decoder(tuple[list[_Row], dict[str, Adjacency]])


def encode_graph(graph: SceneGraph) -> bytes:
    """Return `graph` as deterministic MessagePack bytes. Scene ids are hashes of these bytes."""
    rows = [
        (t.id, t.class_name, _join_names(t.properties), _join_names(t.states), t.is_room)
        for t in graph.objects.values()
    ]
    return msgspec.msgpack.encode((rows, graph.edges))


def decode_graph(content: bytes) -> SceneGraph:
    """Return the `SceneGraph` that `encode_graph` encoded as `content`."""
    rows, edges = _DECODER.decode(content)
    objects = {
        object_id: SceneObject(object_id, class_name, _split_names(properties), _split_names(states), is_room)
        for object_id, class_name, properties, states, is_room in rows
    }
    return SceneGraph(objects, edges)


@lru_cache(maxsize=4096)
def _join_names(names: frozenset[str]) -> str:
    return " ".join(sorted(names))


@lru_cache(maxsize=4096)
def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


def add_appeared_objects(graph: SceneGraph, changed: ChangedScene) -> SceneGraph:
    """Return `graph` plus the `appeared` objects of `changed`. Raises `InvalidRequest` for a duplicate id."""
    new_objects: dict[int, SceneObject] = {}
    for field, _, node in changed.iter_entries("appeared"):
        obj = parse_node(node, field)
        if existing := graph.objects.get(obj.id) or new_objects.get(obj.id):
            raise create_field_error(f"{field}.id", f"{obj.id} already describes {existing}")
        new_objects[obj.id] = obj
    check_object_count(len(graph.objects) + len(new_objects))
    return SceneGraph(graph.objects | new_objects, graph.edges) if new_objects else graph


def apply_changes(graph: SceneGraph, changed: ChangedScene, fact_parser: Callable[[str], Fact]) -> SceneGraph:
    """Return `graph` with the `removed`, `added` and `vanished` entries of `changed` applied.

    `graph` must already contain the `appeared` objects. It is not modified, and the result shares its
    unchanged parts. `fact_parser` parses each fact.
    """
    editor, deleted_ids = _GraphEditor(graph), set()
    for field, field_name, text in changed.iter_entries("removed", "added", "vanished"):
        with attribute_errors_to_field(field):
            if field_name == "vanished":
                deleted_ids.add(graph.find_object(text).id)
            else:
                editor.apply_change(fact_parser(text), is_removal=field_name == "removed")
    if graph.robot.id in deleted_ids:
        raise create_field_error("scene_changes", f"{graph.robot} is the robot, and cannot vanish")
    objects, edges = editor.objects, editor.build_edges()
    if deleted_ids:
        objects = {object_id: obj for object_id, obj in objects.items() if object_id not in deleted_ids}
        edges = {relation: _remove_nodes(table, deleted_ids) for relation, table in edges.items()}
    return SceneGraph(objects, edges)


class _GraphEditor:
    """Accumulates fact changes to `graph` without modifying it."""

    def __init__(self, graph: SceneGraph) -> None:
        self._graph = graph
        self.objects = graph.objects.copy()
        self._targets: dict[tuple[str, int], dict[int, None]] = {}  # ordered sets

    def apply_change(self, fact: Fact, *, is_removal: bool) -> None:
        """Add `fact`, or remove it if `is_removal` is set. Raises `ValueError` if the change is invalid."""
        if fact.predicate == "HOLDS":
            raise ValueError("HOLDS does not specify which hand: use HOLDS_RH or HOLDS_LH")
        match [self._graph.objects_by_name[name].id for name in fact.args]:
            case [object_id]:
                self._change_state(self.objects[object_id], fact, is_removal)
            case [person_id, seat_id] if fact.predicate == "SITTING":
                self._change_edge(person_id, seat_id, fact._replace(predicate="ON"), is_removal)
                self._change_state(self.objects[person_id], fact, is_removal)
            case [source, target]:
                self._change_edge(source, target, fact, is_removal)

    def build_edges(self) -> dict[str, Adjacency]:
        """Return the edge tables with all changes applied."""
        changed = {name: self._graph.edges[name].copy() for name in {name for name, _ in self._targets}}
        for (relation, source), targets in self._targets.items():
            changed[relation][source] = list(targets)
            if not targets:
                del changed[relation][source]
        return self._graph.edges | {relation: sort_by_source(table) for relation, table in changed.items()}

    def _change_state(self, obj: SceneObject, fact: Fact, is_removal: bool) -> None:
        state = fact.predicate
        check_change(fact, is_removal=is_removal, holds=state in obj.states)
        mutex_states = POSTURES if state in POSTURES else [OPPOSITE[state]]
        states = obj.states - {state} if is_removal else obj.states.difference(mutex_states) | {state}
        self.objects[obj.id] = replace(obj, states=states)

    def _change_edge(self, source: int, target: int, fact: Fact, is_removal: bool) -> None:
        if (row := (fact.predicate, source)) not in self._targets:
            self._targets[row] = dict.fromkeys(self._graph.edges[fact.predicate].get(source, ()))
        check_change(fact, is_removal=is_removal, holds=target in self._targets[row])
        if is_removal:
            del self._targets[row][target]
        else:
            self._targets[row][target] = None


def _remove_nodes(table: Adjacency, deleted_ids: set[int]) -> Adjacency:
    rows = ((source, [t for t in targets if t not in deleted_ids]) for source, targets in table.items())
    return {source: targets for source, targets in rows if targets and source not in deleted_ids}
