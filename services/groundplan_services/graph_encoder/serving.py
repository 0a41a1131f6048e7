"""Loads a graph encoder's weights and serves embedding requests."""

import hashlib

import msgspec
import numpy as np
import torch

from groundplan.episodes.graphs.batch import GraphEmbeddingRequest, GraphEmbeddingResponse
from groundplan.hosting import HostedModel
from groundplan_services.graph_encoder.network import WEIGHTS_FILE, GraphEncoder
from groundplan_services.weights import open_weights, read_graph_encoder_shape


class GraphModel:
    """The graph encoder of the hosted `model`, identified in responses by a hash of its weights."""

    def __init__(self, model: HostedModel) -> None:
        torch.set_num_threads(model.threads or 1)
        with open_weights(model) as source:
            self.network = GraphEncoder.load(
                read_graph_encoder_shape(source), weights := source.get_path(WEIGHTS_FILE)
            )
            self._weights_hash = hashlib.sha256(weights.read_bytes()).hexdigest()[:16]

    def embed_graphs(self, request: GraphEmbeddingRequest) -> bytes:
        """Return the JSON response with the embeddings of the graphs in `request`.

        Raises ValueError if the request is invalid.
        """
        if request.width != (width := self.network.shape.features):
            raise ValueError(f"width is {request.width}, but the encoder requires feature width {width}")
        vectors = self.network.embed_batch(request.to_batch())
        return msgspec.json.encode(
            GraphEmbeddingResponse(self._weights_hash, np.round(vectors.astype(float), 6).tolist())
        )
