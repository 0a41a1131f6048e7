"""The compilers that vLLM needs on a GPU, where it builds kernels as it starts."""

import os
import shutil
import sysconfig
from pathlib import Path

_SAMPLER_VARIABLE = "VLLM_USE_FLASHINFER_SAMPLER"


def select_native_sampler() -> None:
    """Make vLLM use its PyTorch sampler, unless the environment selects one.

    Before 0.36, vLLM selects FlashInfer's sampler without looking for `nvcc`, and then fails to compile it.
    """
    os.environ.setdefault(_SAMPLER_VARIABLE, "0")


def check_toolchain() -> str:
    """Return a description of the compilers that vLLM will use. Raise ValueError if one is missing."""
    compiler_names = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    if not (compiler := next(filter(None, map(shutil.which, compiler_names)), None)):
        raise ValueError(
            f"vLLM compiles Triton kernels at startup, but {' or '.join(compiler_names)} is not on PATH: "
            "install g++, or set CC"
        )
    if not (header := Path(sysconfig.get_path("include"), "Python.h")).exists():
        raise ValueError(
            f"vLLM compiles Triton kernels at startup, but {header} is missing: install python3-dev"
        )
    if (sampler_setting := os.environ.get(_SAMPLER_VARIABLE, "0")) == "0":
        return f"{compiler}; the PyTorch sampler needs no nvcc"
    cuda_home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    if not (nvcc := shutil.which("nvcc") or shutil.which("nvcc", path=Path(cuda_home, "bin"))):
        raise ValueError(
            f"{_SAMPLER_VARIABLE}={sampler_setting} needs nvcc, which is not on PATH or in {cuda_home}/bin: "
            "install the CUDA toolkit, or unset the variable"
        )
    return f"{compiler}, {nvcc}"
