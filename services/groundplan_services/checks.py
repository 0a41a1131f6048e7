"""Checks of hosted models for `groundplan doctor`. They neither load a model nor download tensors."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

from groundplan.errors import Unavailable
from groundplan.hosting import Adapter, CheckResult, HostedModel, require_distinct_names
from groundplan_services import adapters
from groundplan_services.deployment.gpus import Gpu, list_visible_gpus, pack_replicas
from groundplan_services.toolchain import check_toolchain
from groundplan_services.weights import (
    get_context_length,
    list_tensor_files,
    open_weights,
    read_base_config,
    read_graph_encoder_shape,
)

_GIB = 1 << 30
_WORKSPACE_BYTES = _GIB  # a low estimate for activations and CUDA graphs


class _BaseModelInfo(NamedTuple):
    config: dict[str, Any]
    context_length: int
    size_bytes: int


def check_hosting(hosted: Sequence[HostedModel]) -> list[CheckResult]:
    """Return the check results for the `hosted` models: names, engines, toolchain, weights, adapters and GPU
    capacity.
    """
    if not hosted:
        return []
    gpus = list_visible_gpus() if any(model.gpu for model in hosted) else []
    checks = [_run_check("hosted names", partial(_check_names, hosted))]
    if any(model.gpu for model in hosted):
        checks.append(_run_check("GPUs", partial(_check_gpu_capacity, hosted, gpus)))
    if any(model.gpu and model.engine == "vllm" for model in hosted):
        checks.append(_run_check("toolchain", check_toolchain))
    for model in hosted:
        checks += _check_model(model, gpus)
    return checks


def _run_check(name: str, describe: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(name, True, describe())
    except (Unavailable, ValueError) as error:
        return CheckResult(name, False, str(error))


def _check_model(model: HostedModel, gpus: list[Gpu]) -> Iterator[CheckResult]:
    yield _run_check(f"{model.name}: engine", partial(_check_engine, model))
    if model.engine == "graph":
        yield _run_check(f"{model.name}: weights", partial(_check_graph_encoder, model))
        return
    try:
        with open_weights(model) as source:
            config = read_base_config(source)
            base = _BaseModelInfo(
                config,
                get_context_length(model, config),
                sum(map(source.get_size, list_tensor_files(source))),
            )
    except Unavailable as error:
        yield CheckResult(f"{model.name}: weights", False, error.detail)
        return
    detail = f"{model.weights}: {base.size_bytes / _GIB:.1f} GiB of safetensors, no remote code"
    yield CheckResult(f"{model.name}: weights", True, detail)
    for name, adapter in model.adapters.items():
        yield _run_check(f"{name}: adapter", partial(_check_adapter, adapter, model, base))
    if model.gpu and gpus:
        yield _run_check(f"{model.name}: GPU memory", partial(_check_gpu_memory, model, base, gpus))


def _check_names(hosted: Sequence[HostedModel]) -> str:
    require_distinct_names(hosted)
    return ", ".join(name for model in hosted for name in model.served_names)


def _check_engine(model: HostedModel) -> str:
    packages = ["ray", "torch", "torch-geometric" if model.engine == "graph" else model.engine]
    if model.adapters and model.engine == "transformers":
        packages.append("peft")
    try:
        versions = {package: metadata.version(package) for package in packages}
    except metadata.PackageNotFoundError as error:
        extra = "gpu" if model.engine == "vllm" else "cpu"
        raise ValueError(f"{error.name} is not installed: install the `{extra}` extra") from None
    if model.gpu and versions["torch"].endswith("+cpu"):
        raise ValueError(f"gpu={model.gpu:g}, but torch {versions['torch']} has no CUDA support")
    if not model.gpu and model.engine == "vllm" and not versions["vllm"].endswith("+cpu"):
        raise ValueError("this build of vLLM needs a GPU: set `gpu`, or use `engine: transformers`")
    return ", ".join(f"{package} {version}" for package, version in versions.items())


def _check_graph_encoder(model: HostedModel) -> str:
    with open_weights(model) as source:
        shape = read_graph_encoder_shape(source)
    return f"{model.weights}: a graph encoder of {shape.layers} layers, {shape.width} wide"


def _check_adapter(adapter: Adapter, model: HostedModel, base: _BaseModelInfo) -> str:
    with open_weights(adapter) as source:
        config = adapters.read_adapter_config(source)
        adapters.require_compatible_adapter(source, config, base.config)
        rank = adapters.get_max_rank(config)
        if model.engine == "vllm":
            adapters.select_vllm_max_rank(rank)
    return f"rank {rank}, shapes fit {model.name}, trained on {config.get('base_model_name_or_path')}"


def _check_gpu_capacity(hosted: Sequence[HostedModel], gpus: list[Gpu]) -> str:
    layout = pack_replicas(hosted)
    placement = "; ".join(" + ".join(model.name for model in models) for models in layout)
    summary = f"{len(layout)} needed ({placement}), {len(gpus)} found"
    if len(layout) > len(gpus):
        raise ValueError(f"not enough GPUs: {summary}")
    for models, gpu in zip(layout, gpus, strict=False):
        required_bytes = sum(model.gpu_memory_fraction for model in models) * gpu.total_bytes
        if required_bytes > gpu.free_bytes:
            raise ValueError(
                f"{gpu.name} has {gpu.free_bytes / _GIB:.1f} GiB free "
                f"of the {required_bytes / _GIB:.1f} needed: "
                "stop the processes that use it, or select other GPUs with CUDA_VISIBLE_DEVICES"
            )
    return summary


def _check_gpu_memory(model: HostedModel, base: _BaseModelInfo, gpus: list[Gpu]) -> str:
    available_bytes = model.gpu_memory_fraction * min(gpu.total_bytes for gpu in gpus)
    required_bytes = (
        _estimate_weight_bytes(model, base) + _estimate_kv_cache_bytes(base)
    ) / model.tensor_parallel + _WORKSPACE_BYTES
    summary = (
        f"the weights and one request of {base.context_length} tokens need about "
        f"{required_bytes / _GIB:.1f} GiB, and `gpu: {model.gpu:g}` gives {available_bytes / _GIB:.1f}"
    )
    if required_bytes > available_bytes and "quantization" not in model.vllm_args:
        raise ValueError(summary)
    return summary


def _estimate_weight_bytes(model: HostedModel, base: _BaseModelInfo) -> int:
    is_float32 = (base.config.get("dtype") or base.config.get("torch_dtype")) == "float32"
    return base.size_bytes // 2 if is_float32 and model.dtype != "float32" else base.size_bytes


def _estimate_kv_cache_bytes(base: _BaseModelInfo) -> int:
    """Return the size of the 16-bit keys and values of one full-length context."""
    config = base.config
    heads = config.get("num_attention_heads", 1)
    head_size = config.get("head_dim") or config.get("hidden_size", 0) // heads
    values_per_token = (
        2 * config.get("num_hidden_layers", 0) * config.get("num_key_value_heads", heads) * head_size
    )
    return int(2 * values_per_token * base.context_length)
