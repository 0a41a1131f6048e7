"""Model-free embeddings of objects and scenes. Each phrase is hashed to a vector of signs.

Vectors of different phrases are nearly orthogonal, so a sum represents a set and an elementwise product a
pair.
"""

import hashlib
from functools import lru_cache

import numpy as np

from groundplan.episodes.graphs.scene import AGENT_PHRASE, GOAL_PHRASE, SceneGraph
from groundplan.language.encoder import Vectors

EMBEDDING_DIM = 512
_WEIGHTS = {AGENT_PHRASE: 8.0, GOAL_PHRASE: 2.0}


@lru_cache(4096)
def hash_phrase(phrase: str) -> Vectors:
    """Return the deterministic vector of `EMBEDDING_DIM` values, each -1 or 1, for `phrase`."""
    bits = np.frombuffer(
        hashlib.shake_128(phrase.encode(errors="replace")).digest(EMBEDDING_DIM // 8), np.uint8
    )
    return np.unpackbits(bits).astype(np.float32) * 2 - 1


def normalize_vectors(vectors: Vectors) -> Vectors:
    """Return `vectors` scaled to unit length along the last axis."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9), np.float32)


def compute_object_embeddings(graph: SceneGraph, hop_count: int = 1) -> Vectors:
    """Return one row per object of `graph`, encoding its traits and its neighbourhood within `hop_count`
    edges.
    """
    phrase_vectors = np.stack([hash_phrase(phrase) for phrase in graph.phrases])
    trait_matrix = np.zeros((len(graph.objects), len(phrase_vectors)), np.float32)
    trait_matrix[graph.traits[:, 0], graph.traits[:, 1]] = 1
    source, target, relation = graph.edges.T
    incidence_matrix = np.zeros((len(graph.objects), len(target)), np.float32)
    incidence_matrix[target, np.arange(len(target))] = 1
    rows = trait_embeddings = normalize_vectors(trait_matrix @ phrase_vectors)
    for _ in range(hop_count):
        rows = normalize_vectors(
            trait_embeddings
            + normalize_vectors(
                incidence_matrix @ (phrase_vectors[relation] * np.roll(rows, 1, axis=1)[source])
            )
        )
    return rows


def compute_scene_embedding(graph: SceneGraph) -> Vectors:
    """Return a unit vector for the goal and objects of `graph`. The agent and goal objects weigh most."""
    weights = np.ones(len(graph.objects), np.float32)
    for node, phrase in graph.traits.tolist():
        weights[node] *= _WEIGHTS.get(graph.phrases[phrase], 1)
    goal = sum(
        (hash_phrase(graph.phrases[phrase]) for phrase in graph.goal.tolist()),
        np.zeros(EMBEDDING_DIM, np.float32),
    )
    return normalize_vectors(
        2 * normalize_vectors(weights @ compute_object_embeddings(graph, hop_count=2))
        + np.roll(normalize_vectors(goal), 2)
    )
