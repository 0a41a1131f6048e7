"""`doctor` checks, on directories with the configs and file sizes of real Qwen3 models but no real
tensors.
"""

import json
import os
import subprocess
import sys

import pytest

from groundplan.errors import Unavailable
from groundplan.hosting import HostedModel
from groundplan_services.checks import check_hosting
from groundplan_services.local import hosting
from groundplan_services.weights import fetch_weights
from support.model_fixtures import SMOL
from support.tensor_files import write_tensor_file

# Layers, width, gigabytes.
QWEN3 = {"0.6B": (28, 1024, 1.5), "4B": (36, 2560, 8.1), "32B": (64, 5120, 65.6)}


def create_base_directory(directory, size="0.6B", **config):
    layers, width, gigabytes = QWEN3[size]
    shape = {"num_hidden_layers": layers, "hidden_size": width, "num_key_value_heads": 8, "head_dim": 128}
    directory.mkdir(exist_ok=True)
    (directory / "config.json").write_text(json.dumps(shape | {"max_position_embeddings": 40960} | config))
    (directory / "tokenizer_config.json").write_text("{}")
    write_tensor_file(directory / "model.safetensors", "weight", [int(gigabytes * 1e9)])
    return str(directory)


def create_adapter_directory(directory, width=1024, layer=0, rank=4, **config):
    key = f"base_model.model.model.layers.{layer}.self_attn.q_proj.lora_A.weight"
    directory.mkdir()
    write_tensor_file(directory / "adapter_model.safetensors", key, [rank, width])
    (directory / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": rank} | config))
    return str(directory)


def get_failed_checks(hosted):
    """Return the failed checks by name, except the engine check, which depends on the installed packages."""
    checks = check_hosting(hosted)
    return {check.name: check.detail for check in checks if not check.ok and "engine" not in check.name}


@pytest.fixture
def fake_gpu_installer(tmp_path, monkeypatch):
    def install_fake_gpus(count, total=81559, free=81000):
        rows = "".join(f"echo '{index}, GPU-{index}, H100, {total}, {free}'\n" for index in range(count))
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{rows}")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("CC", str(tmp_path / "nvidia-smi"))  # The toolchain check needs any executable.
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install_fake_gpus


@pytest.fixture
def reference_models(tmp_path):
    def create_model(name, size, gpu, **fields):
        weights = create_base_directory(tmp_path / size, size)
        return HostedModel(name=name, weights=weights, engine="vllm", gpu=gpu, context=16384, **fields)

    adapters = {
        name: create_adapter_directory(tmp_path / name, 5120, 63) for name in ("actions", "second", "judge")
    }
    small = [create_model(f"small{number}", "0.6B", 0.125) for number in range(4)]
    return [*small, create_model("medium", "4B", 0.5), create_model("large", "32B", 1, adapters=adapters)]


def test_reference_models_fit_two_80_gb_gpus(fake_gpu_installer, reference_models):
    fake_gpu_installer(2)
    assert get_failed_checks(reference_models) == {}
    (layout,) = [check.detail for check in check_hosting(reference_models) if check.name == "GPUs"]
    assert layout == "2 needed (large; medium + small0 + small1 + small2 + small3), 2 found"


def test_checks_report_small_busy_or_missing_gpus(fake_gpu_installer, reference_models, monkeypatch):
    fake_gpu_installer(2, total=40960, free=40900)
    assert list(get_failed_checks(reference_models)) == ["large: GPU memory"]
    fake_gpu_installer(2, free=30000)
    assert "29.3 GiB free of the 71.7 needed" in get_failed_checks(reference_models)["GPUs"]
    fake_gpu_installer(2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert get_failed_checks(reference_models)["GPUs"].endswith("1 found")


def test_hosting_fails_without_enough_gpus(fake_gpu_installer, reference_models):
    fake_gpu_installer(0)
    with pytest.raises(Unavailable, match="not enough GPUs: 2 needed"), hosting(reference_models):
        pass


@pytest.mark.parametrize(
    ("corrupt_weights", "expected_message"),
    [
        (lambda directory: directory.rename(directory.with_name("moved")), "no such directory"),
        (
            lambda directory: (directory / "model.safetensors").rename(directory / "model.bin"),
            "no safetensors",
        ),
        (
            lambda directory: create_base_directory(directory, auto_map={"AutoModel": "own.Model"}),
            "remote code",
        ),
        (
            lambda directory: (directory / "tokenizer_config.json").write_text('{"auto_map": {}}'),
            "remote code",
        ),
        (lambda directory: os.truncate(directory / "model.safetensors", 1000), "is truncated"),
        (lambda directory: (directory / "config.json").write_text("{"), "config.json is not a JSON object"),
        (
            lambda directory: (directory / "model.safetensors.index.json").write_text(
                '{"weight_map": {"a": "b.bin"}}'
            ),
            "b.bin is missing",
        ),
    ],
)
def test_invalid_weights_are_reported_and_not_fetched(tmp_path, corrupt_weights, expected_message):
    model = HostedModel(name="base", weights=create_base_directory(tmp_path / "base"))
    corrupt_weights(tmp_path / "base")
    assert expected_message in get_failed_checks([model])["base: weights"]
    with pytest.raises(Unavailable, match=expected_message):
        fetch_weights(model)


@pytest.mark.parametrize(
    ("adapter", "expected_message"),
    [
        ({"width": 5120}, "hidden_size=5120"),
        ({"layer": 28}, "28 layers"),
        ({"rank": 16, "r": 8}, "tensors have rank 16"),
        ({"rank": 1024}, "above vLLM's limit"),
        ({"use_dora": True}, "only plain LoRA"),
    ],
)
def test_incompatible_adapter_is_reported(tmp_path, adapter, expected_message):
    adapters = {"lora": create_adapter_directory(tmp_path / "lora", **adapter)}
    model = HostedModel(
        name="base", weights=create_base_directory(tmp_path), engine="vllm", gpu=0, adapters=adapters
    )
    assert expected_message in get_failed_checks([model])["lora: adapter"]


def test_duplicate_names_and_excessive_context_are_reported(tmp_path):
    model = HostedModel(name="base", weights=create_base_directory(tmp_path), context=50000)
    failures = get_failed_checks([model, model])
    assert "used twice: base" in failures["hosted names"]
    assert "at most 40960" in failures["base: weights"]


def test_unavailable_engine_is_reported(tmp_path):
    model = HostedModel(name="base", weights=create_base_directory(tmp_path), engine="vllm", gpu=0)
    (engine,) = [check for check in check_hosting([model]) if check.name == "base: engine"]
    assert not engine.ok
    assert "install the `gpu` extra" in engine.detail or "needs a GPU" in engine.detail


def test_hub_model_passes_checks_and_loads_offline_from_cache(smol_directory):
    assert all(check.ok for check in check_hosting([HostedModel(name="smol", weights=SMOL)]))
    code = (
        "from groundplan_services.weights import *;"
        f"print(fetch_weights(HostedModel(name='smol', weights='{SMOL}')).weights)"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=offline, text=True).strip()
        == smol_directory
    )
