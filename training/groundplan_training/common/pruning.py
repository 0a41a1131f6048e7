"""Prunes a base model to its first layers, their highest-norm neurons and a vocabulary learned from the
examples.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig, PreTrainedTokenizerFast

from groundplan.errors import create_field_error
from groundplan.pipeline.prompting.terse import LETTER
from groundplan_training.common.hidden_pruning import prune_hidden_size
from groundplan_training.common.recipe import PruningConfig

_EOS_TOKEN = "<|end|>"
_TERSE_FACT_OR_WORD = rf" ?\S+(?: {LETTER})*|\s"
EMBEDDING_SCALE = 0.1
_FINAL_NORM_SCALE = 0.5  # The base's scale fits its last layer and would make the logits overconfident.
# A single-task student needs no system prompt or role names. The first token is an attention sink.
_CHAT_TEMPLATE = (
    "{{ eos_token }}{% for message in messages %}{{ ' ' + message.content + eos_token }}{% endfor %}"
)


def prune_model(base: str, settings: PruningConfig, texts: Iterable[str], target: Path) -> None:
    """Prune `base` according to `settings`, with a tokenizer trained on `texts`, and save it in `target`.

    A terse fact such as `on b a` becomes one token, so that finding it in a list takes a single attention
    lookup, which a small model learns quickly.
    """
    model: Any = AutoModelForCausalLM.from_pretrained(base, dtype="float32")
    tokenizer = train_tokenizer((f" {text}" for text in texts), settings.vocabulary, _TERSE_FACT_OR_WORD)
    tokenizer.chat_template = _CHAT_TEMPLATE
    prune_language_model(model, settings, AutoTokenizer.from_pretrained(base), tokenizer)
    if settings.hidden:
        model = prune_hidden_size(model, settings.hidden, settings.head_count)
    model.save_pretrained(target)
    tokenizer.save_pretrained(target)


def prune_language_model(model: Any, settings: PruningConfig, old_tokenizer: Any, new_tokenizer: Any) -> None:
    """Prune the decoder of `model` in place according to `settings`, and convert its embeddings from
    `old_tokenizer` to `new_tokenizer`.
    """
    decoder, config = model.get_decoder(), model.config.get_text_config()
    truncate_layers(decoder.layers, config, settings.layers, "shrink.layers")
    if layer_types := getattr(config, "layer_types", None):
        config.layer_types = layer_types[: settings.layers]
    if settings.width and settings.width < config.intermediate_size:
        config.intermediate_size = settings.width
        for layer in decoder.layers:
            _prune_mlp(layer.mlp, settings.width)

    old_token_ids = [
        old_tokenizer.encode(new_tokenizer.decode([token_id]), add_special_tokens=False) or [0]
        for token_id in range(len(new_tokenizer))
    ]
    tables = (model.get_input_embeddings, model.get_output_embeddings)
    with torch.no_grad():
        rows = [_initialize_embeddings(table().weight, old_token_ids) for table in tables]
        model.resize_token_embeddings(len(new_tokenizer), mean_resizing=False)
        for table, weights in zip(tables, rows, strict=True):
            table().weight.copy_(weights)
        decoder.norm.weight.fill_(_FINAL_NORM_SCALE)
    special_token_ids = {
        "bos_token_id": None,
        "eos_token_id": new_tokenizer.eos_token_id,
        "pad_token_id": None,
    }
    config.update(special_token_ids)
    model.generation_config = GenerationConfig(**special_token_ids)


def truncate_layers(layers: Any, config: Any, count: int, field: str) -> None:
    """Keep the first `count` of `layers` and update `config`.

    Raise `InvalidRequest` for `field` if there are fewer.
    """
    if count > len(layers):
        raise create_field_error(field, f"{count} exceeds the {len(layers)} layers of the base model")
    del layers[count:]
    config.num_hidden_layers = count


def _initialize_embeddings(table: torch.Tensor, old_token_ids: list[list[int]]) -> torch.Tensor:
    """Initialize each new token as a sum of the embeddings of its old tokens, with decaying weights that
    preserve their order.
    """
    table = table - table.mean(0)
    rows = torch.stack([0.75 ** torch.arange(len(ids)) @ table[ids] for ids in old_token_ids])
    rows -= rows.mean(0)  # The common component carries no information.
    return EMBEDDING_SCALE * rows / rows.std(1, keepdim=True)


def _prune_mlp(mlp: Any, width: int) -> None:
    importance = mlp.up_proj.weight.norm(dim=1) * mlp.down_proj.weight.norm(dim=0)
    kept_indices = importance.topk(width).indices
    for projection, axis in ((mlp.gate_proj, 0), (mlp.up_proj, 0), (mlp.down_proj, 1)):
        projection.weight = torch.nn.Parameter(projection.weight.detach().index_select(axis, kept_indices))


def train_tokenizer(texts: Iterable[str], vocabulary_size: int, split_pattern: str) -> Any:
    """Return a byte-level BPE tokenizer of at most `vocabulary_size` tokens trained on `texts`.

    No token spans more than one match of `split_pattern`.
    """
    tokenizer = Tokenizer(models.BPE())
    splitter = pre_tokenizers.Split(Regex(split_pattern), "isolated")
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([splitter, byte_level])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary_size,
        special_tokens=[_EOS_TOKEN],
        initial_alphabet=byte_level.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=_EOS_TOKEN)
