"""Parses the simulator's `{"nodes": [...], "edges": [...]}` JSON into a validated, indexed `SceneGraph`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import count
from typing import Annotated, Any

import msgspec

from groundplan.errors import (
    InvalidRequest,
    TooLarge,
    attribute_errors_to_field,
    create_field_error,
    format_unknown_name,
    quote_text,
)
from groundplan.io.incremental import decode_entries
from groundplan.logic.atoms import normalize_symbol
from groundplan.worlds.virtualhome.vocabulary import (
    OPPOSITE,
    RELATIONS,
    parse_property_name,
    parse_relation_name,
    parse_state_name,
)

MAX_OBJECTS = 20_000
_MAX_CACHED_BYTES = 2**20
_MAX_SINGLE_CALL_BYTES = 5 * 2**20  # About 20 ms of decoding.
_OBJECT_ID = re.compile(r"-?\d{1,20}")
_VALID_CLASS_NAME = re.compile(r"[^(),|]{1,100}")

Adjacency = dict[int, list[int]]
# Node attributes are cache keys, so their size is bounded.
_Label = Annotated[str, msgspec.Meta(max_length=200)]
_Labels = Annotated[tuple[_Label, ...], msgspec.Meta(max_length=50)]


class Node(msgspec.Struct, gc=False):
    """One entry of `nodes` in the simulator's JSON."""

    id: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    class_name: _Label
    properties: _Labels
    states: _Labels
    category: _Label | None = None


class Edge(msgspec.Struct, gc=False):
    """One entry of `edges` in the simulator's JSON."""

    from_id: int
    relation_type: str
    to_id: int


class Graph(msgspec.Struct):
    """The simulator's JSON scene graph, before semantic validation."""

    nodes: list[Node]
    edges: list[Edge]


class _RawGraph(msgspec.Struct):
    nodes: list[msgspec.Raw]
    edges: list[msgspec.Raw]


class SceneObject(msgspec.Struct, frozen=True, gc=False):
    """A validated node. `states` are its initial states, and `str()` gives its canonical name,
    `class_name.id`.
    """

    id: int
    class_name: str
    properties: frozenset[str]
    states: frozenset[str]
    is_room: bool

    def __str__(self) -> str:
        return f"{self.class_name}.{self.id}"


class _ObjectsByName(dict[str, SceneObject]):
    """Objects by canonical name. Filled lazily, because a request names few of the objects in a scene."""

    def __init__(self, objects: dict[int, SceneObject]) -> None:
        self.objects = objects

    def __missing__(self, name: str) -> SceneObject:
        return self.setdefault(name, self.objects[int(name.rpartition(".")[2])])


class SceneGraph:
    """The initial scene: `objects` by id, and `edges[relation][id]`, the ids that `id` has an edge to.

    The robot is the character with the lowest id. The constructor raises `InvalidRequest` if there is none.
    """

    def __init__(self, objects: dict[int, SceneObject], edges: dict[str, Adjacency]) -> None:
        self.objects = objects
        self.edges = edges
        self.objects_by_name: Mapping[str, SceneObject] = _ObjectsByName(objects)  # canonical names only
        self.is_robot_implicit = False  # The parser added the robot, because the input has no character.
        self._reversed: dict[str, Adjacency] = {}
        characters = [obj.id for obj in objects.values() if obj.class_name == "character"]
        if not characters:
            raise create_field_error(
                "scene.nodes", "no node has the class_name 'character'; add one for the robot"
            )
        self.robot = objects[min(characters)]

    @cached_property
    def objects_by_class(self) -> Mapping[str, list[SceneObject]]:
        """The objects grouped by class name."""
        groups = defaultdict(list)
        for obj in self.objects.values():
            groups[obj.class_name].append(obj)
        return dict(groups)

    @cached_property
    def body_part_ids(self) -> list[int]:
        """The ids of the objects with the property BODY_PART."""
        return [obj.id for obj in self.objects.values() if "BODY_PART" in obj.properties]

    @cached_property
    def room_ids_by_door(self) -> Adjacency:
        """The rooms that each door or doorway connects, from its BETWEEN edges."""
        connections = (
            (door_id, [other for other in dict.fromkeys(targets) if self.objects[other].is_room])
            for door_id, targets in self.edges["BETWEEN"].items()
        )
        return {door_id: room_ids for door_id, room_ids in connections if len(room_ids) > 1}

    @cached_property
    def door_ids_by_room(self) -> Adjacency:
        """The inverse of `room_ids_by_door`."""
        return _reverse_adjacency(self.room_ids_by_door)

    def get_reversed_edges(self, relation: str) -> Adjacency:
        """Return the source ids of `relation` for each target id. The result is cached."""
        if relation not in self._reversed:
            self._reversed[relation] = _reverse_adjacency(self.edges[relation])
        return self._reversed[relation]

    def find_object(self, name: str) -> SceneObject:
        """Return the object that the user-supplied `name` refers to: `class_name.id`, or a unique
        `class_name`.

        Raises:
            ValueError: `name` is unknown or ambiguous.
        """
        class_name, dot, id_text = name.rpartition(".")
        id_text = id_text.strip()
        id_match = self.objects.get(int(id_text)) if dot and _OBJECT_ID.fullmatch(id_text) else None
        if id_match and (
            id_match.class_name == class_name or id_match.class_name == normalize_class_name(class_name)
        ):
            return id_match
        if instances := self.objects_by_class.get(normalize_class_name(name)):
            if len(instances) == 1:
                return instances[0]
            raise ValueError(f"{quote_text(name)} could be {_format_object_names(instances)}: add the id")
        if instances := self.objects_by_class.get(normalize_class_name(class_name)):
            raise ValueError(
                f"unknown object {quote_text(name)}; the scene has {_format_object_names(instances)}"
            )
        if id_match:
            raise ValueError(f"unknown object {quote_text(name)}; did you mean '{id_match}'?")
        raise ValueError(
            format_unknown_name(
                "object", name, (str(instances[0]) for instances in self.objects_by_class.values())
            )
        )


def _reverse_adjacency(table: Adjacency) -> Adjacency:
    sources = defaultdict(list)
    for source, targets in table.items():
        for target in targets:
            sources[target].append(source)
    return dict(sources)


def normalize_class_name(text: str) -> str:
    """Return `text` in lower case, with underscores in place of whitespace."""
    return "_".join(text.lower().split())


def parse_graph(scene: Any) -> SceneGraph:
    """Return the `SceneGraph` for `scene`, which is JSON bytes, plain Python data or a `Graph`.

    A graph without a character gets one, which is in no room until its first walk.
    Results for `bytes` or `msgspec.Raw` of up to `_MAX_CACHED_BYTES` are cached; pass a memoryview to bypass
    the cache.

    Raises:
        InvalidRequest: A node or an edge is invalid.
        TooLarge: There are more than `MAX_OBJECTS` nodes.
    """
    if isinstance(scene, bytes | msgspec.Raw) and len(scene) <= _MAX_CACHED_BYTES:
        return _parse_graph_cached(bytes(scene))
    return _parse_graph(scene)


def _parse_graph(scene: Any) -> SceneGraph:
    try:
        graph = _decode_graph(scene)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _convert_decode_error("scene", error) from None
    check_object_count(len(graph.nodes))
    objects = _parse_nodes(graph.nodes)
    edges = _parse_edges(graph.edges, objects)
    if not any(obj.class_name == "character" for obj in objects.values()):
        return _add_character(objects, edges)
    return SceneGraph(objects, edges)


def _decode_graph(scene: Any) -> Graph:
    """Return `scene` as a `Graph`. A large one is decoded by entry, so that other threads can run."""
    is_json = isinstance(scene, bytes | memoryview | msgspec.Raw)
    if is_json and len(scene) > _MAX_SINGLE_CALL_BYTES:
        raw = msgspec.json.decode(scene, type=_RawGraph)
        return Graph(
            decode_entries("nodes", raw.nodes, _decode_node), decode_entries("edges", raw.edges, _decode_edge)
        )
    return _DECODER.decode(scene) if is_json else msgspec.convert(scene, Graph, strict=False)


def _add_character(objects: dict[int, SceneObject], edges: dict[str, Adjacency]) -> SceneGraph:
    """Return the graph with a character that is in no room. Unity gives its first character the id 1."""
    if not any(obj.is_room for obj in objects.values()):
        raise create_field_error(
            "scene.nodes",
            "no node has the category 'Rooms' or the class_name 'character'; add a room and its objects",
        )
    robot_id = next(object_id for object_id in count(1) if object_id not in objects)
    robot = SceneObject(robot_id, "character", frozenset(), frozenset(), is_room=False)
    graph = SceneGraph(objects | {robot_id: robot}, edges)
    graph.is_robot_implicit = True
    return graph


_DECODER = msgspec.json.Decoder(Graph, strict=False)
_decode_node = msgspec.json.Decoder(Node, strict=False).decode
_decode_edge = msgspec.json.Decoder(Edge, strict=False).decode
# Parsing dominates verification time, and callers often verify several plans against one scene.
_parse_graph_cached = lru_cache(maxsize=8)(_parse_graph)


def check_object_count(object_count: int) -> None:
    """Raise `TooLarge` if `object_count` exceeds `MAX_OBJECTS`."""
    if object_count > MAX_OBJECTS:
        raise TooLarge(
            f"scene.nodes: {object_count} objects; the limit is {MAX_OBJECTS}", field="scene.nodes"
        )


def parse_node(raw_node: Any, field: str) -> SceneObject:
    """Return the `SceneObject` for the node data `raw_node`.

    Raises `InvalidRequest` with a path under `field`.
    """
    try:
        node = msgspec.convert(raw_node, Node, strict=False)
        return SceneObject(
            node.id, *_parse_node_attributes(node.class_name, node.properties, node.states, node.category)
        )
    except msgspec.ValidationError as error:
        raise _convert_decode_error(field, error) from None
    except InvalidRequest as error:
        raise _prefix_error_field(field, error) from None


def _convert_decode_error(field: str, error: Exception) -> InvalidRequest:
    cause, _, path = str(error).partition(" - at `$")
    return create_field_error(field + path.rstrip("`"), cause)


def _prefix_error_field(field: str, error: InvalidRequest) -> InvalidRequest:
    return create_field_error(f"{field}.{error.extra['field']}", error.detail.partition(": ")[2])


def _format_object_names(objects: list[SceneObject]) -> str:
    return ", ".join(map(str, objects[:8])) + (", ..." if len(objects) > 8 else "")


def _parse_nodes(nodes: list[Node]) -> dict[int, SceneObject]:
    objects: dict[int, SceneObject] = {}
    for index, node in enumerate(nodes):
        try:
            obj = SceneObject(
                node.id, *_parse_node_attributes(node.class_name, node.properties, node.states, node.category)
            )
        except InvalidRequest as error:
            raise _prefix_error_field(f"scene.nodes[{index}]", error) from None
        if objects.setdefault(node.id, obj) != obj:
            raise create_field_error(
                f"scene.nodes[{index}].id", f"{node.id} already describes {objects[node.id]}"
            )
    return objects


@lru_cache(maxsize=4096)
def _parse_node_attributes(
    class_name: str, properties: tuple[str, ...], states: tuple[str, ...], category: str | None
) -> tuple[str, frozenset[str], frozenset[str], bool]:
    """Return the validated `(class name, properties, states, is_room)`.

    Cached, because many nodes share them.
    """
    normalized_class = normalize_class_name(class_name)
    if not _VALID_CLASS_NAME.fullmatch(normalized_class):
        raise create_field_error("class_name", "use 1 to 100 characters, and none of ( ) , |")
    with attribute_errors_to_field("properties"):
        property_set = frozenset(map(parse_property_name, properties))
    with attribute_errors_to_field("states"):
        state_set = frozenset(map(parse_state_name, states))
    if conflicts := sorted(state for state in state_set if OPPOSITE.get(state) in state_set):
        raise create_field_error(
            "states", f"{normalized_class} cannot be both {conflicts[0]} and {OPPOSITE[conflicts[0]]}"
        )
    return normalized_class, property_set, state_set, normalize_symbol(category or "") == "ROOMS"


def _parse_edges(edges: list[Edge], objects: dict[int, SceneObject]) -> dict[str, Adjacency]:
    # This is the hottest loop of a request, so node ids are validated in bulk afterwards.
    tables: dict[str, Adjacency] = {relation: defaultdict(list) for relation in RELATIONS}
    tables_by_alias = tables.copy()
    for edge in edges:
        try:
            tables_by_alias[edge.relation_type][edge.from_id].append(edge.to_id)
        except KeyError:
            try:
                table = tables_by_alias[edge.relation_type] = tables[parse_relation_name(edge.relation_type)]
            except ValueError as error:
                raise create_field_error(
                    f"scene.edges[{edges.index(edge)}].relation_type", str(error)
                ) from None
            table[edge.from_id].append(edge.to_id)

    referenced_ids: set[int] = set()
    for table in tables.values():
        referenced_ids.update(table, *table.values())
    if unknown_ids := referenced_ids - objects.keys():
        index, edge = next(
            (i, e) for i, e in enumerate(edges) if e.from_id in unknown_ids or e.to_id in unknown_ids
        )
        end = "from_id" if edge.from_id in unknown_ids else "to_id"
        raise create_field_error(f"scene.edges[{index}].{end}", f"no node has the id {getattr(edge, end)}")
    return {relation: sort_by_source(table) for relation, table in tables.items()}


def sort_by_source(table: Adjacency) -> Adjacency:
    """Return `table` sorted by source id.

    As in the simulator, only the order of each source's targets then matters.
    """
    return {source: table[source] for source in sorted(table)}
