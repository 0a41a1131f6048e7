"""`HostedModel` validation, and the engine arguments derived from it."""

import json
import subprocess
import sys

import pytest
from pydantic import ValidationError

from groundplan.hosting import Adapter, HostedModel, group_by_deployment
from groundplan_services.engines.vllm_arguments import build_engine_arguments
from support.tensor_files import write_tensor_file


def create_model(**fields):
    return HostedModel(**{"name": "base", "weights": "org/base"} | fields)


def test_adapter_accepts_string_and_is_served_by_name():
    hosted = create_model(
        adapters={"actions": "org/lora", "judge": {"weights": "org/judge", "revision": "v2"}}
    )
    assert hosted.adapters["actions"] == Adapter(weights="org/lora")
    assert hosted.served_names == ["base", "actions", "judge"]
    assert HostedModel.model_validate_json(hosted.model_dump_json()) == hosted


def test_defaults_derive_from_other_fields():
    assert (
        create_model().gpu,
        create_model(engine="vllm").gpu,
        create_model(engine="vllm", tensor_parallel=4).gpu,
    ) == (0, 1, 4)
    assert create_model(min_replicas=3).max_replicas == 3


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"gpus": 1}, "Extra inputs"),
        ({"name": "two words"}, "pattern"),
        ({"adapters": {"base": "org/lora"}}, "name of its base"),
        ({"min_replicas": 2, "max_replicas": 1}, "below min_replicas"),
        ({"engine": "vllm", "gpu": 1.5}, "tensor_parallel"),
        ({"engine": "vllm", "gpu": 1, "tensor_parallel": 2}, "tensor_parallel"),
        ({"tensor_parallel": 2}, "engine: vllm"),
        ({"engine": "vllm", "deployment": "small"}, "engine: transformers"),
        ({"engine": "vllm", "vllm_args": {"trust_remote_code": True}}, "may not set trust_remote_code"),
    ],
)
def test_invalid_hosted_model_is_rejected(fields, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        create_model(**fields)


def test_models_of_one_deployment_need_equal_process_settings():
    shared = [create_model(name=name, deployment="small") for name in ("first", "second")]
    assert group_by_deployment([shared[0], create_model(), shared[1]]) == [shared, [create_model()]]
    with pytest.raises(ValueError, match="differ in threads"):
        group_by_deployment([*shared, create_model(deployment="small", threads=2)])
    with pytest.raises(ValueError, match="differ in deployment"):
        group_by_deployment([*shared, create_model(name="small")])


@pytest.mark.parametrize(("gpu", "split", "fraction"), [(1, 1, 0.9), (0.125, 1, 0.1125), (2, 2, 0.9)])
def test_vllm_memory_utilization_derives_from_gpu_share(gpu, split, fraction):
    arguments = build_engine_arguments(create_model(engine="vllm", gpu=gpu, tensor_parallel=split), 4096)
    assert (arguments["gpu_memory_utilization"], arguments["tensor_parallel_size"]) == (fraction, split)
    assert (arguments["load_format"], arguments["trust_remote_code"]) == ("safetensors", False)
    assert arguments["enable_prefix_caching"]


@pytest.mark.parametrize(
    ("config", "cap"), [({"r": 4}, 8), ({"r": 24}, 32), ({"r": 4, "rank_pattern": {"q_proj": 128}}, 128)]
)
def test_max_lora_rank_derives_from_adapters(tmp_path, config, cap):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"} | config))
    write_tensor_file(tmp_path / "adapter_model.safetensors")
    arguments = build_engine_arguments(create_model(engine="vllm", adapters={"lora": str(tmp_path)}), 4096)
    assert (arguments["max_lora_rank"], arguments["max_loras"]) == (cap, 1)


def test_caller_modules_do_not_import_torch_or_ray():
    modules = ", ".join(
        [
            *(f"groundplan_services.{name}" for name in ("weights", "checks", "deployment.cluster", "local")),
            "groundplan_benchmarks.serving",
        ]
    )
    code = f"import sys, {modules}; print({{'torch', 'ray', 'transformers', 'psutil'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
