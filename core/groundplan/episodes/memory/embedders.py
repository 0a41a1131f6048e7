"""Scene graph embedders: the hosted graph encoder, and model-free hashing."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from groundplan.config.schema import RemoteModel
from groundplan.episodes.graphs.batch import (
    EMBEDDINGS_PATH,
    MAX_GRAPHS,
    GraphEmbeddingRequest,
    GraphEmbeddingResponse,
    build_batch,
)
from groundplan.episodes.graphs.hash_embedding import compute_scene_embedding
from groundplan.episodes.graphs.scene import SceneGraph
from groundplan.errors import Unavailable, create_missing_download_error, quote_text
from groundplan.language.encoder import SentenceEncoder, Vectors
from groundplan.models.circuit_breaker import CircuitBreaker

_TIMEOUT_S = 5


class GraphEmbeddings(NamedTuple):
    """One vector per graph, and the id of the encoder that produced them."""

    encoder: str
    """Vectors are comparable only if this id is equal."""
    vectors: Vectors


class Embedder(Protocol):
    """Converts scene graphs to vectors."""

    async def embed_graphs(self, graphs: Sequence[SceneGraph]) -> GraphEmbeddings:
        """Return one unit vector for each of `graphs`. Raises `Unavailable`."""

    async def aclose(self) -> None:
        """Release any connections."""


class HashEmbedder:
    """Embeds graphs by feature hashing, without a model."""

    async def embed_graphs(self, graphs: Sequence[SceneGraph]) -> GraphEmbeddings:
        """Return the hash embedding of each of `graphs`."""
        return GraphEmbeddings(
            "sketch", np.stack(await asyncio.to_thread(list, map(compute_scene_embedding, graphs)))
        )

    async def aclose(self) -> None:
        """Do nothing: this embedder holds no resources."""


class HostedEmbedder:
    """Calls the hosted graph encoder `remote`, with phrase features from `encoder`."""

    def __init__(self, remote: RemoteModel, encoder: SentenceEncoder | None) -> None:
        # Lazy: avoids importing aiohttp at startup.
        from groundplan.models.connections import EndpointConnectionPool

        self._name = remote.model
        self._encoder = encoder
        self._connections = EndpointConnectionPool(remote, EMBEDDINGS_PATH)
        self._breaker = CircuitBreaker()

    async def embed_graphs(self, graphs: Sequence[SceneGraph]) -> GraphEmbeddings:
        """Embed `graphs` in batches. Raises `Unavailable` if a request fails or the replicas disagree."""
        starts = range(0, len(graphs), MAX_GRAPHS)
        responses = [await self._request_embeddings(graphs[start : start + MAX_GRAPHS]) for start in starts]
        if len({response.encoder for response in responses}) > 1:
            raise Unavailable(f"the replicas of {self._name!r} have different weights")
        rows = [row for response in responses for row in response.embeddings]
        return GraphEmbeddings(responses[0].encoder, np.array(rows, np.float32))

    async def aclose(self) -> None:
        """Close the connection pool."""
        await self._connections.aclose()

    async def _request_embeddings(self, graphs: Sequence[SceneGraph]) -> GraphEmbeddingResponse:
        if not self._encoder:
            raise create_missing_download_error("the graph encoder needs MiniLM")
        if not self._breaker.try_admit_call():
            raise Unavailable(f"the circuit breaker of {self._name!r} is open after repeated failures")
        request = GraphEmbeddingRequest.from_batch(
            self._name, await asyncio.to_thread(build_batch, graphs, self._encoder)
        )
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                status, _, content = await self._connections.post(msgspec.json.encode(request))
        except (ConnectionError, TimeoutError) as error:
            self._breaker.record_failure()
            raise Unavailable(f"the request to {self._name!r} failed: {error!r}") from None
        if status != 200:
            body_excerpt = quote_text(content.decode(errors="replace"), 300)
            raise Unavailable(f"{self._name!r} returned status {status}: {body_excerpt}")
        self._breaker.record_success()
        return msgspec.json.decode(content, type=GraphEmbeddingResponse)
