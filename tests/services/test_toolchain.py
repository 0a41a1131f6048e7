import os
import shutil

import pytest

from groundplan_services.toolchain import check_toolchain, select_native_sampler

SAMPLER = "VLLM_USE_FLASHINFER_SAMPLER"


@pytest.fixture
def install_programs(tmp_path, monkeypatch):
    """A function that makes its arguments the only programs on PATH."""
    executable = shutil.which("true")
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)})
    return lambda *names: [(tmp_path / name).symlink_to(executable) for name in names]


def test_default_sampler_needs_c_compiler_but_no_nvcc(install_programs):
    select_native_sampler()
    assert os.environ[SAMPLER] == "0"
    with pytest.raises(ValueError, match="gcc or clang is not on PATH"):
        check_toolchain()
    install_programs("gcc")
    assert "needs no nvcc" in check_toolchain()


def test_flashinfer_sampler_needs_nvcc(install_programs):
    install_programs("gcc")
    os.environ[SAMPLER] = "1"
    select_native_sampler()
    with pytest.raises(ValueError, match="needs nvcc"):
        check_toolchain()
    install_programs("nvcc")
    assert check_toolchain().endswith("/nvcc")
