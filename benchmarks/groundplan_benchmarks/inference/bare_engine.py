"""The benchmark's baseline: vLLM or transformers called directly, without Ray or HTTP.

The first line of stdin is the model's config, and each further line is a batch of prompts to time.
"""

import asyncio
import json
import secrets
import sys
import time
from collections.abc import Awaitable, Callable
from statistics import mean
from typing import Any

import torch
from transformers import AutoTokenizer

from groundplan.hosting import HostedModel
from groundplan_services.engines.model_runner import load_base_model
from groundplan_services.engines.vllm_arguments import build_engine_arguments
from groundplan_services.local import REPORT_PREFIX

# Generates the given number of tokens for each prompt, and returns the total token count.
Generate = Callable[[list[str], list[int]], Awaitable[int]]


def _create_transformers_generator(model: HostedModel, tokenizer: Any) -> Generate:
    module = load_base_model(model)

    async def generate_batch(prompts: list[str], lengths: list[int]) -> int:
        token_count = round(mean(lengths))  # All rows of a transformers batch have one length.
        batch = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt").to(module.device)
        with torch.inference_mode():
            output = module.generate(
                **batch, do_sample=False, min_new_tokens=token_count, max_new_tokens=token_count
            )
        generated_ids = output[:, batch.input_ids.shape[1] :]
        tokenizer.batch_decode(generated_ids)
        return int(generated_ids.numel())

    return generate_batch


def _create_vllm_generator(model: HostedModel) -> Generate:
    from vllm import AsyncEngineArgs, SamplingParams
    from vllm.sampling_params import RequestOutputKind
    from vllm.v1.engine.async_llm import AsyncLLM

    assert model.context
    llm = AsyncLLM.from_engine_args(AsyncEngineArgs(**build_engine_arguments(model, model.context)))

    async def generate_sample(prompt: str, token_count: int) -> int:
        final = RequestOutputKind.FINAL_ONLY
        parameters = SamplingParams(temperature=0, max_tokens=token_count, ignore_eos=True, output_kind=final)
        outputs = [output async for output in llm.generate(prompt, parameters, secrets.token_hex(8))]
        return len(outputs[-1].outputs[0].token_ids)

    async def generate_batch(prompts: list[str], lengths: list[int]) -> int:
        return sum(await asyncio.gather(*map(generate_sample, prompts, lengths)))

    return generate_batch


async def _main() -> None:
    model = HostedModel.model_validate_json(sys.stdin.readline())
    tokenizer: Any = AutoTokenizer.from_pretrained(model.weights)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    generate = (
        _create_vllm_generator(model)
        if model.engine == "vllm"
        else _create_transformers_generator(model, tokenizer)
    )
    while line := await asyncio.to_thread(sys.stdin.readline):
        job = json.loads(line)
        start = time.perf_counter()
        prompts = tokenizer.apply_chat_template(job["chats"], add_generation_prompt=True, tokenize=False)
        token_count = await generate(prompts, job["tokens"])
        print(f"\n{REPORT_PREFIX}{token_count / (time.perf_counter() - start)}", flush=True)


if __name__ == "__main__":
    asyncio.run(_main())
