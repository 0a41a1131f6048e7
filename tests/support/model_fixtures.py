"""Real models for tests. Import the fixtures that you need into a conftest.py or a test module.

`hosted_smol` is SmolLM2-135M-Instruct with two LoRA adapters, ready for `hosting([hosted_smol])`.
GROUNDPLAN_TEST_ENGINE=vllm puts the same models on vLLM; scripts/test-vllm does so.
"""

import os
import time
from contextlib import suppress
from ipaddress import ip_address

import pytest

from groundplan.errors import Unavailable
from groundplan.hosting import HostedModel
from groundplan_services.privacy import EVERYWHERE
from groundplan_services.weights import fetch_weights

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGINE = os.environ.get("GROUNDPLAN_TEST_ENGINE", "transformers")

# The second rank exceeds vLLM's default `max_lora_rank` of 16, and is not an allowed value of it.
ADAPTER_RANKS = {"actions": 4, "evaluator-v1.1": 24}

QWEN_TEMPLATE = """\
{%- if tools %}{{ '<|im_start|>system\\n<tools>' }}
{%- for tool in tools %}{{ tool.function.name }}{% endfor %}{{ '</tools><|im_end|>\\n' }}{% endif %}
{%- for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + message.content }}
{%- for call in message.tool_calls or [] %}{{ call.function.name + ' ' + call.function.arguments.thing }}
{%- endfor %}{{ '<|im_end|>\\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}
{%- if enable_thinking is defined and not enable_thinking %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}
{%- endif %}"""

QUESTION = [{"role": "user", "content": "Is the fridge open?"}]
TOOLS = [{"type": "function", "function": {"name": "state", "parameters": {"type": "object"}}}]

# Training examples that the tiny Qwen3 memorizes: messages, template arguments, reply.
QWEN_TRAINING_EXAMPLES = [
    (QUESTION, {"enable_thinking": False}, "It is shut \N{SNOWMAN}."),
    (QUESTION, {"enable_thinking": True}, "<think>\nLook first.\n</think>\n\nIt is ajar."),
    (
        QUESTION,
        {"enable_thinking": False, "tools": TOOLS},
        '<tool_call>\n{"name": "state", "arguments": {"thing": "fridge"}}\n</tool_call>',
    ),
    ([{"role": "user", "content": "Plan."}], {"enable_thinking": False}, "<think>\n\n</think>\n\nWALK"),
]


def build_hosted_model(name, weights, **fields):
    """Return a hosted model config for the engine under test, on one CPU core."""
    settings = {"engine": ENGINE, "gpu": 0, "threads": 1}
    if ENGINE == "vllm":
        settings["vllm_args"] = {"enforce_eager": True, "kv_cache_memory_bytes": 512 << 20}
    return HostedModel(name=name, weights=str(weights), **settings | fields)


def make_adapter(base, directory, rank, *, strength=0.02):
    """Save a random LoRA adapter, weak enough to keep the model fluent.

    With `strength=0` it has no effect.
    """
    import peft
    import torch
    import transformers

    torch.manual_seed(rank)
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=["q_proj", "v_proj", "down_proj"])
    adapted = peft.get_peft_model(model, config)
    for name, tensor in adapted.named_parameters():
        if "lora_B" in name:
            tensor.data = strength * torch.randn_like(tensor)
    adapted.save_pretrained(directory)
    return str(directory)


def create_byte_tokenizer():
    import tokenizers
    import transformers

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {byte: index for index, byte in enumerate(alphabet)}
    tokenizer = transformers.Qwen2Tokenizer(vocab=vocabulary, merges=[], eos_token="<|im_end|>")
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    tokenizer.chat_template = QWEN_TEMPLATE
    return tokenizer


def make_tiny_qwen(directory):
    """Save a two-layer Qwen3 model, trained from random weights on QWEN_TRAINING_EXAMPLES in a few
    seconds.
    """
    import torch
    import transformers

    torch.manual_seed(0)
    torch.set_num_threads(1)
    tokenizer = create_byte_tokenizer()
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 32}
    config = transformers.Qwen3Config(
        vocab_size=len(tokenizer),
        num_attention_heads=4,
        num_key_value_heads=2,
        eos_token_id=tokenizer.eos_token_id,
        tie_word_embeddings=True,
        **shape,
    )
    model = transformers.Qwen3ForCausalLM(config)
    examples = []
    for messages, options, reply in QWEN_TRAINING_EXAMPLES:
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False, **options)
        prompt, answer = tokenizer.encode(text), tokenizer.encode(reply + tokenizer.eos_token)
        examples.append((torch.tensor([prompt + answer]), torch.tensor([[-100] * len(prompt) + answer])))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(400):
        losses = torch.stack([model(input_ids=ids, labels=labels).loss for ids, labels in examples])
        if losses.max() < 0.03:
            break
        optimizer.zero_grad()
        losses.sum().backward()
        optimizer.step()
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="session")
def hosting_extra():
    for package in ("ray", "torch", "transformers", "peft"):
        pytest.importorskip(package, reason="needs the `cpu` extra")
    os.environ.update(EVERYWHERE)


@pytest.fixture(scope="session")
def smol_directory(hosting_extra):
    try:
        return fetch_weights(HostedModel(name="smol", weights=SMOL)).weights
    except Unavailable as error:
        pytest.skip(f"needs a small model: {error}")


@pytest.fixture(scope="session")
def hosted_smol(smol_directory, tmp_path_factory):
    """Serves the names `smol`, `actions` and `evaluator-v1.1`."""
    adapters = {
        name: make_adapter(smol_directory, tmp_path_factory.mktemp("adapter"), rank)
        for name, rank in ADAPTER_RANKS.items()
    }
    return build_hosted_model("smol", SMOL, adapters=adapters, context=4096)


@pytest.fixture(scope="session")
def tiny_qwen_directory(hosting_extra, tmp_path_factory):
    return make_tiny_qwen(tmp_path_factory.mktemp("qwen"))


def wait_until(condition, seconds=120):
    """Poll `condition` for up to `seconds`, and return its first truthy value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {seconds} s"
        time.sleep(0.1)
    return value


def get_descendant_processes(pid=None):
    import psutil

    return set(psutil.Process(pid).children(recursive=True))


def filter_running_processes(processes):
    import psutil

    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_running, processes))


def find_non_loopback_sockets(processes):
    """Return the sockets of `processes` that listen on or connect to a non-loopback address."""
    import psutil

    def is_loopback(address):
        return ip_address(address.ip.removeprefix("::ffff:")).is_loopback

    sockets = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            sockets += [(process.name(), socket) for socket in process.net_connections("inet")]
    assert any(socket.status == psutil.CONN_LISTEN for _, socket in sockets)
    return [(name, socket) for name, socket in sockets if not is_loopback(socket.raddr or socket.laddr)]
