"""Graph attention over a scene graph's relations, mean-pooled to one unit vector."""

from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch_geometric.nn import GATv2Conv, global_mean_pool
from torch_geometric.utils import scatter

from groundplan.episodes.graphs.batch import GraphBatch
from groundplan.language.encoder import Vectors
from groundplan_services.graph_encoder.shape import GraphEncoderShape, encode_config

WEIGHTS_FILE = "model.safetensors"


class GraphEncoder(nn.Module):
    """Embeds scene graphs with the dimensions in `shape`.

    Submodule names are safetensors keys: do not rename them.
    """

    def __init__(self, shape: GraphEncoderShape) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.phrase = nn.Linear(shape.features, 4 * width, bias=False)
        # The default is for inputs with a much larger norm than 1.
        nn.init.normal_(self.phrase.weight, std=0.5)
        self.layers = nn.ModuleList(_AttentionLayer(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(width)
        self.node = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU())
        self.salience = nn.Linear(width, 1)
        self.scene = nn.Sequential(nn.LayerNorm(2 * width), nn.Linear(2 * width, width))

    def forward(self, batch: GraphBatch) -> Tensor:
        """Return one unit-length embedding per graph in `batch`."""
        graph_indices, traits, edges, goals = (torch.from_numpy(part).long() for part in batch[1:])
        features = torch.from_numpy(batch.features)
        as_trait, as_role, as_relation, as_goal = self.phrase(features).chunk(4, dim=1)
        node_count, graph_count = len(graph_indices), int(graph_indices[-1]) + 1
        nodes = scatter(as_trait[traits[:, 1]], traits[:, 0], dim_size=node_count)
        # Edge features affect only the attention weights, so each node also receives its relation types.
        nodes = nodes + scatter(as_role[edges[:, 2]], edges[:, 1], dim_size=node_count, reduce="mean")
        nodes = (
            nodes
            + scatter(as_goal[goals[:, 1]], goals[:, 0], dim_size=graph_count, reduce="mean")[graph_indices]
        )
        edge_index, relations = edges[:, :2].T.contiguous(), as_relation[edges[:, 2]]
        for layer in self.layers:
            nodes = layer(nodes, edge_index, relations)
        nodes = self.norm(nodes)
        # A learned per-node weight keeps the few relevant objects from being diluted in the mean.
        nodes = self.node(nodes) * self.salience(nodes).clamp(max=10).exp()
        return normalize(self.scene(global_mean_pool(nodes, graph_indices, graph_count)))

    @torch.inference_mode()
    def embed_batch(self, batch: GraphBatch) -> Vectors:
        """Return the embeddings of `batch` as a NumPy array, without tracking gradients."""
        vectors: Vectors = self(batch).numpy()
        return vectors

    def save(self, directory: Path) -> None:
        """Create `directory` and write the weights and `config.json` to it."""
        directory.mkdir()
        save_file(self.state_dict(), directory / WEIGHTS_FILE)
        (directory / "config.json").write_bytes(encode_config(self.shape))

    @classmethod
    def load(cls, shape: GraphEncoderShape, weights: Path) -> Self:
        """Return an encoder of `shape` in evaluation mode, with parameters from the safetensors file
        `weights`.
        """
        network = cls(shape)
        network.load_state_dict(load_file(weights))
        return network.eval()


class _AttentionLayer(nn.Module):
    def __init__(self, shape: GraphEncoderShape) -> None:
        super().__init__()
        width, heads = shape.width, shape.heads
        self.norm = nn.LayerNorm(width)
        self.attention = GATv2Conv(width, width // heads, heads, edge_dim=width, add_self_loops=False)
        self.mix = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, nodes: Tensor, edge_index: Tensor, relations: Tensor) -> Tensor:
        """Return `nodes` after one residual attention update over `edge_index`, with `relations` as edge
        features.
        """
        normalized = self.norm(nodes)
        update: Tensor = self.mix(
            torch.cat([normalized, self.attention(normalized, edge_index, relations)], dim=1)
        )
        return nodes + update
