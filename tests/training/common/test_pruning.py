"""Pruning of the hidden size, and the optimizer for pruned models."""

import pytest

from groundplan.errors import InvalidRequest
from groundplan_training.common.recipe import PruningConfig

torch = pytest.importorskip("torch", reason="needs the `train` extra")
transformers = pytest.importorskip("transformers", reason="needs the `train` extra")

TEXT = "inside A : B C ; plan:"


@pytest.fixture(params=["Llama", "Qwen3"])
def base_directory(request, tmp_path):
    """A random model with grouped-query attention."""
    tokenizer = transformers.Qwen2Tokenizer().train_new_from_iterator([TEXT], 300)
    config = getattr(transformers, f"{request.param}Config")(
        vocab_size=len(tokenizer),
        hidden_size=96,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=64,
        tie_word_embeddings=request.param == "Llama",
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    return tmp_path / "base"


def prune_base(base_directory, **fields):
    from groundplan_training.common.pruning import prune_model

    target = base_directory.with_name("pruned")
    prune_model(
        str(base_directory), PruningConfig(layers=1, width=48, vocabulary=300, **fields), [TEXT], target
    )
    return target


def test_pruned_checkpoint_loads_and_learns_with_muon(base_directory):
    from groundplan_training.common.muon import Muon

    directory = prune_base(base_directory, hidden=64)
    model, loading_info = transformers.AutoModelForCausalLM.from_pretrained(
        directory, output_loading_info=True
    )
    assert not any(loading_info.values())
    assert (model.config.hidden_size, model.config.num_attention_heads, model.config.head_dim) == (64, 2, 32)
    token_ids = transformers.AutoTokenizer.from_pretrained(directory)(
        f" {TEXT}", return_tensors="pt"
    ).input_ids
    assert token_ids.shape == (1, len(TEXT.split()))

    optimizer, initial = Muon(model, 0.02, 0.95, 0), [weight.clone() for weight in model.parameters()]
    for _ in range(30):
        (loss := model(token_ids, labels=token_ids).loss).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert loss < 0.1
    assert not any(map(torch.equal, initial, model.parameters()))


def test_hidden_size_above_that_of_base_is_rejected(base_directory):
    with pytest.raises(InvalidRequest, match="hidden is 128, which exceeds the base model's 96"):
        prune_base(base_directory, hidden=128)
