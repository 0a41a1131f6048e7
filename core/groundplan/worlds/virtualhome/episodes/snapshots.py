"""Compact serialized form of a VirtualHome scene, stored between episode steps."""

import zlib
from typing import Self

import msgspec
from msgspec.structs import replace

from groundplan.worlds.changes import EncodedScene
from groundplan.worlds.virtualhome.graph import Adjacency, SceneGraph, sort_by_source
from groundplan.worlds.virtualhome.relation import Relation
from groundplan.worlds.virtualhome.scene import VirtualHomeScene, parse_scene
from groundplan.worlds.virtualhome.state import DYNAMIC_RELATIONS, Placement, State


class SceneSnapshot(msgspec.Struct, frozen=True, omit_defaults=True, rename={"compressed_graph": "house"}):
    """A compressed scene graph, and the state that the graph does not represent."""

    compressed_graph: bytes
    # The transition model needs these two fields, which a scene graph does not contain.
    origins: dict[int, Placement] = {}
    carried_to: dict[int, int] = {}

    @classmethod
    def from_scene(cls, scene: VirtualHomeScene) -> Self:
        """Return the snapshot of the initial state of `scene`."""
        return cls(
            zlib.compress(scene.encode_scene(), 1),
            scene.initial_state.origins,
            scene.initial_state.carried_object_rooms,
        )

    def to_scene(self) -> VirtualHomeScene:
        """Return the scene that this snapshot encodes."""
        scene = parse_scene(EncodedScene(zlib.decompress(self.compressed_graph)))
        scene.initial_state = replace(
            scene.initial_state, origins=self.origins, carried_object_rooms=self.carried_to
        )
        return scene


def build_graph_from_state(state: State) -> SceneGraph:
    """Return a scene graph whose initial state equals `state`."""
    graph = state.graph
    changed_objects = {
        n: replace(graph.objects[n], states=states) for n, states in state.changed_states.items()
    }
    edges = {name: _build_adjacency(state.get_relation(name)) for name in DYNAMIC_RELATIONS}
    return SceneGraph(graph.objects | changed_objects, graph.edges | edges)


def merge_hidden_state(graph: SceneGraph, expected: State) -> VirtualHomeScene:
    """Return the scene for the observed `graph`, with `origins` and `carried_to` copied from `expected`.

    Entries are copied only for objects whose observed state agrees with `expected`.
    """
    scene = VirtualHomeScene(graph)
    observed, objects = scene.initial_state, graph.objects
    if not expected.origins and not expected.carried_object_rooms:
        return scene

    def is_as_expected(object_id: int, other_id: int) -> bool:
        if object_id not in objects or other_id not in objects:
            return False
        return observed.is_held(objects[object_id]) == expected.is_held(objects[object_id])

    scene.initial_state = replace(
        observed,
        origins={n: origin for n, origin in expected.origins.items() if is_as_expected(n, origin.anchor)},
        carried_object_rooms={
            n: room
            for n, room in expected.carried_object_rooms.items()
            if is_as_expected(n, room)
            and set(observed.inside.get_targets(n)) == set(expected.inside.get_targets(n))
        },
    )
    return scene


def _build_adjacency(relation: Relation) -> Adjacency:
    sources = {*relation.initial, *(source for source, _ in relation.get_added_edges())}
    return sort_by_source(
        {source: targets for source in sources if (targets := relation.get_targets(source))}
    )
