"""Inspects and validates the files of a LoRA adapter without loading it."""

import re
from typing import Any

from groundplan_services.weights import WeightSource, list_tensor_files, read_json

_VLLM_RANK_CAPS = (8, 16, 32, 64, 128, 256, 320, 512)
_TENSOR_FILE = "adapter_model.safetensors"
_LORA_TENSOR_PATTERN = re.compile(r"layers\.(?P<layer>\d+)\..*?(?P<module>\w+)\.lora_(?P<half>[AB])\.weight$")
_VISION_MODULE_PATTERN = re.compile(r"\.(vision_model|connector|visual)\.")
_READS_HIDDEN_STATE = {"q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"}
_WRITES_HIDDEN_STATE = {"o_proj", "down_proj"}


def read_adapter_config(source: WeightSource) -> dict[str, Any]:
    """Return the `adapter_config.json` of `source`.

    Raises ValueError unless it is plain LoRA, and FileNotFoundError if a file is missing.
    """
    config = read_json(source, "adapter_config.json")
    if config.get("peft_type") != "LORA" or config.get("use_dora") or config.get("modules_to_save"):
        raise ValueError("only plain LoRA can share a batch: no DoRA and no `modules_to_save`")
    if _TENSOR_FILE not in list_tensor_files(source):
        raise FileNotFoundError(f"{_TENSOR_FILE} is missing")
    return config


def get_max_rank(config: dict[str, Any]) -> int:
    """Return the highest LoRA rank in the adapter's `config`, including `rank_pattern`."""
    return int(max([config["r"], *(config.get("rank_pattern") or {}).values()]))


def select_vllm_max_rank(highest_rank: int) -> int:
    """Return the smallest `max_lora_rank` that vLLM supports for `highest_rank`; vLLM reserves memory for it.
    Raises ValueError if the rank is too high.
    """
    if highest_rank > _VLLM_RANK_CAPS[-1]:
        raise ValueError(f"rank {highest_rank} is above vLLM's limit of {_VLLM_RANK_CAPS[-1]}")
    return min(cap for cap in _VLLM_RANK_CAPS if cap >= highest_rank)


def require_language_only_adapter(source: WeightSource) -> None:
    """Raise ValueError if the adapter in `source` targets a vision module. vLLM would silently ignore such
    tensors, and PEFT cannot apply them to the image tiles of a single row.
    """
    if tensor_name := next(
        filter(_VISION_MODULE_PATTERN.search, source.read_tensor_shapes(_TENSOR_FILE)), None
    ):
        raise ValueError(
            f"an adapter may target only the language model, but this one has tensor {tensor_name}"
        )


def require_compatible_adapter(source: WeightSource, config: dict[str, Any], base: dict[str, Any]) -> None:
    """Raise ValueError unless the tensors in `source` match the adapter's `config` and the base model's
    config `base`.

    It compares shapes, because the base that an adapter names is often a path on the training machine.
    """
    require_language_only_adapter(source)
    layer_count, hidden_size = base.get("num_hidden_layers"), base.get("hidden_size")
    for key, shape in source.read_tensor_shapes(_TENSOR_FILE).items():
        if not (tensor := _LORA_TENSOR_PATTERN.search(key)):
            continue
        is_input_matrix = tensor["half"] == "A"
        tensor_rank, tensor_width = shape if is_input_matrix else reversed(shape)
        touches_hidden_state = tensor["module"] in (
            _READS_HIDDEN_STATE if is_input_matrix else _WRITES_HIDDEN_STATE
        )
        if tensor_rank > get_max_rank(config):
            config_rank = get_max_rank(config)
            raise ValueError(
                f"adapter_config.json has rank {config_rank}, but the tensors have rank {tensor_rank}"
            )
        if hidden_size and touches_hidden_state and tensor_width != hidden_size:
            raise ValueError(
                f"the adapter requires hidden_size={tensor_width}, but the base has {hidden_size}"
            )
        if layer_count and int(tensor["layer"]) >= layer_count:
            raise ValueError(
                f"the adapter targets layer {tensor['layer']}, but the base has {layer_count} layers"
            )
