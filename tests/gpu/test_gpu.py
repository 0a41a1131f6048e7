"""Code paths that differ on a GPU. The recipes in tests/training also use a GPU if one is available."""

import asyncio
import math

import pytest

from groundplan.hosting import HostedModel
from groundplan_services.checks import check_hosting
from groundplan_services.deployment.gpus import list_visible_gpus
from groundplan_services.protocol import ChatRequest
from support.model_fixtures import QUESTION, make_adapter
from support.vision_models import (
    build_multimodal_messages,
    create_random_image,
    make_tiny_idefics,
    make_tiny_qwen_vl,
    make_vision_adapter,
)

pytestmark = pytest.mark.slow


def compute_logprobs(model, conversations):
    from groundplan_services.chat import ChatModel

    async def request_completions():
        chat = await ChatModel.load(model)
        requests = (
            ChatRequest(model=name, messages=messages, max_tokens=8, temperature=0, logprobs=True, n=2)
            for name in model.served_names
            for messages in conversations
        )
        try:
            return await asyncio.gather(*(anext(chat.create_completion(request)) for request in requests))
        finally:
            chat.engine.close()

    choices = (choice for answer in asyncio.run(request_completions()) for choice in answer["choices"])
    return [token["logprob"] for choice in choices for token in choice["logprobs"]["content"]]


@pytest.mark.parametrize("make", [None, make_tiny_idefics, make_tiny_qwen_vl])
def test_gpu_engine_logprobs_match_cpu(make, tiny_qwen_directory, tmp_path):
    if make:
        base, conversations = (
            make(tmp_path / "base"),
            [
                build_multimodal_messages(create_random_image(0), create_random_image(1), "Open?"),
                build_multimodal_messages("Shut?"),
            ],
        )
        adapter = make_vision_adapter(base, tmp_path / "lora")
    else:
        base, conversations = tiny_qwen_directory, [QUESTION, [{"role": "user", "content": "Plan."}]]
        adapter = make_adapter(base, tmp_path / "lora", 4, strength=0.1)
    on_cpu = HostedModel(name="base", weights=base, adapters={"tuned": adapter}, context=512, dtype="float32")
    on_gpu = on_cpu.model_copy(update={"gpu": 1})
    assert compute_logprobs(on_gpu, conversations) == pytest.approx(
        compute_logprobs(on_cpu, conversations), abs=0.02
    )
    bfloat16_logprobs = compute_logprobs(on_gpu.model_copy(update={"dtype": "bfloat16"}), conversations)
    assert bfloat16_logprobs
    assert all(map(math.isfinite, bfloat16_logprobs))


def test_doctor_detects_gpus_and_checks_replica_capacity(tiny_qwen_directory):
    import torch

    gpus = list_visible_gpus()
    assert len(gpus) == torch.cuda.device_count()
    assert gpus[0].total_bytes == pytest.approx(torch.cuda.mem_get_info(0)[1], rel=0.02)

    def run_gpu_checks(replicas):
        model = HostedModel(name="qwen", weights=tiny_qwen_directory, gpu=0.5, min_replicas=replicas)
        return [check.ok for check in check_hosting([model]) if "gpu" in check.name.lower()]

    assert set(run_gpu_checks(2 * len(gpus))) == {True}
    assert False in run_gpu_checks(2 * len(gpus) + 1)


@pytest.mark.parametrize("zero", ["null", 3])
def test_paper_vision_recipe_trains_small_qwen3_vl(zero, tmp_path):
    from support.vision_distillation import distill_small_recipe

    pytest.importorskip("metaworld", reason="needs the `vision` extra")
    pytest.importorskip("torchvision", reason="Qwen3-VL's processor needs it")
    if zero != "null":
        pytest.importorskip("deepspeed", reason="needs the `deepspeed` extra")
    report = distill_small_recipe(
        "gpu-vision", make_tiny_qwen_vl(tmp_path / "base"), tmp_path / "run", f"zero={zero}"
    )
    assert [len(stage["log"]) for stage in report["stages"]] == [2, 2, 2]
    assert all(math.isfinite(entry["loss"]) for stage in report["stages"] for entry in stage["log"])


def test_vllm_engine_starts_and_applies_adapter(tiny_qwen_directory, tmp_path):
    pytest.importorskip("vllm", reason="needs the `gpu` extra")
    adapters = {"tuned": make_adapter(tiny_qwen_directory, tmp_path / "lora", 4, strength=0.1)}
    model = HostedModel(
        name="base", weights=tiny_qwen_directory, adapters=adapters, context=512, engine="vllm", gpu=0.2
    )
    assert [check for check in check_hosting([model]) if not check.ok] == []
    logprobs = compute_logprobs(model, [QUESTION])
    assert logprobs
    assert all(map(math.isfinite, logprobs))
