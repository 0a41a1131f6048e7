"""Reduces the hidden size and the attention heads of a Llama or Qwen decoder."""

import copy
from typing import Any

import torch

from groundplan.errors import create_field_error

# The projection changes the scale of every matrix, so each is rescaled. Small outputs keep the token
# embeddings dominant in the residual stream at the start of training.
_INPUT_GAIN = 0.6
_OUTPUT_GAIN = 0.1


@torch.no_grad()
def prune_hidden_size(model: Any, hidden_size: int, head_count: int) -> Any:
    """Return a copy of `model` with `hidden_size` dimensions and `head_count` attention heads.

    The residual stream is projected onto the principal components of the token embeddings.

    Raises:
        InvalidRequest: The result would have more dimensions, or larger heads, than `model`.
    """
    config, head_size = copy.deepcopy(model.config), hidden_size // head_count
    old_head_size = model.get_decoder().layers[0].self_attn.head_dim
    for field, value, limit in (
        ("hidden", hidden_size, config.hidden_size),
        ("heads", head_count, config.num_attention_heads),
        ("hidden / heads", head_size, old_head_size),
    ):
        if value > limit:
            raise create_field_error("shrink", f"{field} is {value}, which exceeds the base model's {limit}")
    config.update(
        {
            "hidden_size": hidden_size,
            "head_dim": head_size,
            "num_attention_heads": head_count,
            "num_key_value_heads": head_count,
        }
    )
    pruned = type(model)(config)
    pruned.generation_config = model.generation_config
    embeddings = model.get_input_embeddings().weight
    basis = torch.linalg.eigh(embeddings.T @ embeddings).eigenvectors[:, -hidden_size:]
    for getter in ("get_input_embeddings", "get_output_embeddings"):
        table = getattr(model, getter)().weight
        rows = table @ basis
        getattr(pruned, getter)().weight.copy_(rows * table.std() / rows.std(1, keepdim=True))

    heads = torch.arange(head_count) * model.config.num_attention_heads // head_count
    # Evenly spaced pairs of dimensions keep their rotary frequencies.
    pairs = torch.arange(head_size // 2) * old_head_size // head_size
    dimensions = torch.cat([pairs, pairs + old_head_size // 2])
    query_rows, key_rows = (
        (indices[:, None] * old_head_size + dimensions).flatten()
        for indices in (heads, heads * model.config.num_key_value_heads // model.config.num_attention_heads)
    )
    for old, new in zip(model.get_decoder().layers, pruned.get_decoder().layers, strict=True):
        _project_layer(old, new, basis, query_rows, key_rows)
    return pruned


def _project_layer(
    old: Any, new: Any, basis: torch.Tensor, query_rows: torch.Tensor, key_rows: torch.Tensor
) -> None:
    """Initialize the layer `new` from the kept heads of the layer `old`, projected onto `basis`."""
    attention_basis = old.input_layernorm.weight[:, None] * basis
    mlp_basis = old.post_attention_layernorm.weight[:, None] * basis
    attention, mlp = old.self_attn, old.mlp
    for name, weight, gain in (
        ("self_attn.q_proj", attention.q_proj.weight[query_rows] @ attention_basis, _INPUT_GAIN),
        ("self_attn.k_proj", attention.k_proj.weight[key_rows] @ attention_basis, _INPUT_GAIN),
        ("self_attn.v_proj", attention.v_proj.weight[key_rows] @ attention_basis, _INPUT_GAIN),
        ("self_attn.o_proj", basis.T @ attention.o_proj.weight[:, query_rows], _OUTPUT_GAIN),
        ("mlp.gate_proj", mlp.gate_proj.weight @ mlp_basis, _INPUT_GAIN),
        ("mlp.up_proj", mlp.up_proj.weight @ mlp_basis, _INPUT_GAIN),
        ("mlp.down_proj", basis.T @ mlp.down_proj.weight, _OUTPUT_GAIN),
    ):
        new.get_submodule(name).weight.copy_(weight * gain / weight.square().sum(1).mean().sqrt())
