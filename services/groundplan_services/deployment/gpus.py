"""Lists this machine's GPUs and predicts the placement of replicas on them."""

import os
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from groundplan.hosting import HostedModel


class Gpu(NamedTuple):
    """The name and memory of one GPU."""

    name: str
    total_bytes: int
    free_bytes: int


def list_visible_gpus() -> list[Gpu]:
    """Return the GPUs that `CUDA_VISIBLE_DEVICES` allows, or an empty list if `nvidia-smi` is missing or
    fails.
    """
    query = ["--query-gpu=index,uuid,name,memory.total,memory.free", "--format=csv,noheader,nounits"]
    try:
        table = subprocess.run(["nvidia-smi", *query], capture_output=True, text=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return []
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    allowed_ids = [entry.strip() for entry in (visible_devices or "").split(",") if entry.strip()]
    gpus = []
    for row in table.stdout.strip().splitlines():
        index, uuid, name, total, free = row.split(", ")
        if visible_devices is None or any(entry == index or uuid.startswith(entry) for entry in allowed_ids):
            gpus.append(Gpu(name, _parse_memory_bytes(total), _parse_memory_bytes(free)))
    return gpus


def _parse_memory_bytes(mebibytes: str) -> int:
    # A GPU that shares the system's memory reports "[N/A]".
    if mebibytes.isdigit():
        return int(mebibytes) << 20
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def pack_replicas(hosted: Sequence[HostedModel]) -> list[list[HostedModel]]:
    """Return, for each GPU required, the models of `hosted` whose initial replicas run on it.

    Like Ray, it places the largest first, each on the most utilized GPU with enough capacity.
    """
    gpus: list[list[HostedModel]] = []
    for model in sorted((model for model in hosted if model.gpu), key=lambda model: -model.gpu):
        for _ in range(model.min_replicas * model.tensor_parallel):
            candidates = [models for models in gpus if _sum_gpu_shares([*models, model]) <= 1]
            if candidates:
                max(candidates, key=_sum_gpu_shares).append(model)
            else:
                gpus.append([model])
    return gpus


def _sum_gpu_shares(models: list[HostedModel]) -> float:
    return round(sum(min(model.gpu, 1) for model in models), 4)
