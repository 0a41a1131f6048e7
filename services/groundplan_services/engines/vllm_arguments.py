"""Builds vLLM's engine arguments for a hosted model. Does not import vLLM, so it is testable without it."""

import secrets
from typing import Any

from groundplan.hosting import HostedModel
from groundplan.vision.frames import MAX_FRAMES, MAX_SIDE_PIXELS
from groundplan_services.adapters import get_max_rank, read_adapter_config, select_vllm_max_rank
from groundplan_services.protocol import MAX_SAMPLES
from groundplan_services.vision import read_vision_config
from groundplan_services.weights import open_weights


def build_engine_arguments(model: HostedModel, context_length: int) -> dict[str, Any]:
    """Return the `AsyncEngineArgs` keywords for the downloaded `model`, with a context of `context_length`
    tokens. `model.vllm_args` takes precedence.
    """
    arguments: dict[str, Any] = {
        "model": model.weights,
        "load_format": "safetensors",
        "trust_remote_code": False,
        "dtype": model.dtype,
        "max_model_len": context_length,
        "tensor_parallel_size": model.tensor_parallel,
        "enable_prefix_caching": True,
        # vLLM's default of up to 1,024 would use much of a small model's GPU memory share.
        "max_num_seqs": max(4 * model.max_running, MAX_SAMPLES),
        # With vLLM's fixed default, every replica would draw the same samples.
        "seed": secrets.randbits(31),
        "disable_log_stats": True,
    }
    if model.gpu:
        arguments["gpu_memory_utilization"] = model.gpu_memory_fraction
    if model.tensor_parallel > 1:
        # The replica already holds all its GPUs, so vLLM must not ask Ray for more.
        arguments["distributed_executor_backend"] = "mp"
    if model.adapters:
        max_rank = select_vllm_max_rank(max(_read_adapter_ranks(model)))
        # vLLM's CPU kernels give a base request in a mixed batch the last slot's adapter, so it stays empty.
        slot_count = len(model.adapters) + (0 if model.gpu else 1)
        arguments |= {"enable_lora": True, "max_loras": slot_count, "max_lora_rank": max_rank}
    if vision := read_vision_config(model):
        # vLLM reserves memory for the largest input that these limits allow.
        image_limits = {"count": MAX_FRAMES, "width": MAX_SIDE_PIXELS, "height": MAX_SIDE_PIXELS}
        arguments |= {
            "limit_mm_per_prompt": {"image": image_limits, "video": 0},
            "mm_processor_kwargs": vision.processor_args,
            # This cache assumes that every processed image reaches the engine, but the prompt may still be
            # rejected as too long.
            "mm_processor_cache_gb": 0,
        }
    return arguments | model.vllm_args


def _read_adapter_ranks(model: HostedModel) -> list[int]:
    ranks = []
    for adapter in model.adapters.values():
        with open_weights(adapter) as source:
            ranks.append(get_max_rank(read_adapter_config(source)))
    return ranks
