from importlib.resources import files

import pytest

from groundplan.worlds.virtualhome.eai.official_prompts import OfficialPrompts
from groundplan.worlds.virtualhome.eai.prompt_fields import PromptFieldBuilder
from support.model_fixtures import hosting_extra, smol_directory  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _training_dependencies(wheel, encoder, bddl):
    pytest.importorskip("trl", reason="needs the `train` extra")


@pytest.fixture(scope="session")
def small_qwen_directory(wheel, tmp_path_factory):
    """Qwen3's architecture and chat template, with a vocabulary that keeps official prompts short."""
    import torch
    import transformers

    directory = tmp_path_factory.mktemp("qwen3")
    templates = [
        text
        for text in vars(OfficialPrompts(wheel, PromptFieldBuilder(None, None))).values()
        if isinstance(text, str)
    ]
    texts = [*templates, wheel.read_text("virtualhome_eval/resources/behavior/gold_action.json")]
    tokenizer = transformers.Qwen2Tokenizer(eos_token="<|im_end|>").train_new_from_iterator(texts, 2000)
    tokenizer.chat_template = (files("trl") / "chat_templates" / "qwen3.jinja").read_text()
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "head_dim": 16}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.Qwen3Config(
        vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **shape, **heads
    )
    transformers.Qwen3ForCausalLM(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)
