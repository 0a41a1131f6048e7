"""Batches scene graphs for the graph encoder, and defines the wire format of a batch."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import msgspec
import numpy as np

from groundplan.episodes.graphs.scene import MAX_ARGUMENTS, MAX_GRAPH_FACTS, Indices, SceneGraph
from groundplan.language.encoder import SentenceEncoder, Vectors

EMBEDDINGS_PATH = "graphs/embeddings"
MAX_GRAPHS = 16
_MAX_ROWS = MAX_GRAPHS * MAX_GRAPH_FACTS * MAX_ARGUMENTS * 4  # An object adds at most 3 traits.


class GraphBatch(NamedTuple):
    """The disjoint union of several scene graphs, with one shared phrase table."""

    features: Vectors
    """The MiniLM embedding of each phrase."""
    owners: Indices
    """The graph index of each node, in ascending order."""
    traits: Indices
    edges: Indices
    goals: Indices
    """Rows of (graph index, phrase index)."""


def build_batch(graphs: Sequence[SceneGraph], encoder: SentenceEncoder) -> GraphBatch:
    """Return `graphs` as one batch, with each distinct phrase embedded by `encoder`."""
    phrases: dict[str, int] = {}
    traits, edges, goals, node_offset = [], [], [], 0
    for graph_index, graph in enumerate(graphs):
        phrase_indices = np.array(
            [phrases.setdefault(phrase, len(phrases)) for phrase in graph.phrases], np.int32
        )
        traits.append(np.column_stack([graph.traits[:, 0] + node_offset, phrase_indices[graph.traits[:, 1]]]))
        edges.append(np.column_stack([graph.edges[:, :2] + node_offset, phrase_indices[graph.edges[:, 2]]]))
        goals.append(np.column_stack([np.full_like(graph.goal, graph_index), phrase_indices[graph.goal]]))
        node_offset += len(graph.objects)
    owners = np.repeat(np.arange(len(graphs), dtype=np.int32), [len(graph.objects) for graph in graphs])
    return GraphBatch(encoder.encode(list(phrases)), owners, *map(np.concatenate, (traits, edges, goals)))


class GraphEmbeddingRequest(msgspec.Struct, forbid_unknown_fields=True):
    """A batch's arrays as little-endian bytes (base64 in JSON): features in float16, the rest in int32."""

    model: str
    width: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    features: bytes
    owners: bytes
    traits: bytes
    edges: bytes
    goals: bytes

    @classmethod
    def from_batch(cls, model: str, batch: GraphBatch) -> Self:
        """Return the request that asks `model` to embed `batch`."""
        features, *indices = batch
        index_bytes = (part.astype("<i4").tobytes() for part in indices)
        return cls(model, features.shape[1], features.astype("<f2").tobytes(), *index_bytes)

    def to_batch(self) -> GraphBatch:
        """Decode the arrays. Raises `ValueError` if they are not a valid input for the network."""
        features = np.frombuffer(self.features, "<f2").reshape(-1, self.width).astype(np.float32)
        if not np.isfinite(features).all():
            raise ValueError("features must be finite")
        owners = _decode_index_table("owners", self.owners, MAX_GRAPHS)[:, 0]
        if not len(owners) or owners[0] or not set(np.diff(owners).tolist()) <= {0, 1}:
            raise ValueError("owners must be consecutive graph indices from 0, with at least one node each")
        node_count, phrase_count = len(owners), len(features)
        return GraphBatch(
            features,
            owners,
            _decode_index_table("traits", self.traits, node_count, phrase_count),
            _decode_index_table("edges", self.edges, node_count, node_count, phrase_count),
            _decode_index_table("goals", self.goals, int(owners[-1]) + 1, phrase_count),
        )


class GraphEmbeddingResponse(msgspec.Struct):
    """One embedding per graph of the request."""

    encoder: str
    """Identifies the weights. Embeddings from different encoders are not comparable."""
    embeddings: list[list[float]]


def _decode_index_table(name: str, data: bytes, *upper_bounds: int) -> Indices:
    if len(data) % (4 * len(upper_bounds)) or len(data) > 4 * len(upper_bounds) * _MAX_ROWS:
        raise ValueError(f"{name} must be at most {_MAX_ROWS} rows of {len(upper_bounds)} int32")
    table = np.frombuffer(data, "<i4").reshape(-1, len(upper_bounds)).astype(np.int32)
    if ((table < 0) | (table >= upper_bounds)).any():
        raise ValueError(f"the columns of {name} must be non-negative and below {list(upper_bounds)}")
    return table
