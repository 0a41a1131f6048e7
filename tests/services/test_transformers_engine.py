"""The batching engine, compared with a reference forward pass of each sequence on its own."""

import asyncio
import json
import random
import shutil
from collections import Counter

import pytest

from groundplan.hosting import HostedModel
from groundplan_services.engines import SamplingOptions
from groundplan_services.engines.loading import load_engine
from groundplan_services.protocol import ApiError, ChatRequest
from services.support import compute_reference_likelihood
from support.model_fixtures import QUESTION, make_adapter

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def model(tiny_qwen_directory, tmp_path_factory):
    adapters = {
        f"rank{rank}": make_adapter(tiny_qwen_directory, tmp_path_factory.mktemp("lora"), rank, strength=0.1)
        for rank in (2, 8)
    }
    return HostedModel(name="qwen", weights=tiny_qwen_directory, adapters=adapters, threads=1)


def run_with_engine(model, run_requests):
    async def run_scenario():
        engine = load_engine(model, 4096)
        try:
            return await run_requests(engine)
        finally:
            engine.close()

    return asyncio.run(run_scenario())


async def collect_tokens(engine, prompt, sampling, delay=0):
    await asyncio.sleep(delay)
    return [token async for token in engine.generate_tokens(prompt, sampling)]


def record_forward_shapes(engine):
    """Return a list that receives `(rows, tokens)` for every forward pass of `engine`."""
    shapes = []
    embeddings = engine._runner._module.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: shapes.append(tuple(inputs[0].shape)))
    return shapes


def test_continuous_batching_matches_reference_logprobs(model):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    rng = random.Random(0)
    common_prefix = rng.choices(range(256), k=1100)
    jobs = [
        (
            common_prefix[: rng.choice([0, 20, 1100])] + rng.choices(range(256), k=rng.randint(1, 30)),
            SamplingOptions(
                rng.choice([1, 10, 150]), rng.choice([None, *model.adapters]), 1, seed=seed, top_logprobs=0
            ),
            rng.random() / 2,
        )
        for seed in range(20)
    ]
    results = run_with_engine(
        model, lambda engine: asyncio.gather(*(collect_tokens(engine, *job) for job in jobs))
    )

    for (prompt, sampling, _), tokens in zip(jobs, results, strict=True):
        reference_model = AutoModelForCausalLM.from_pretrained(model.weights)
        if sampling.adapter:
            reference_model = PeftModel.from_pretrained(
                reference_model, model.adapters[sampling.adapter].weights
            )
        ids = [token.id for token in tokens]
        logits = reference_model(input_ids=torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1]
        expected = logits.log_softmax(1)[range(len(ids)), ids].tolist()
        assert [token.logprob for token in tokens] == pytest.approx(expected, abs=1e-3)
        assert [token.finish_reason for token in tokens] == [None] * (sampling.max_tokens - 1) + ["length"]


def test_samples_share_prefill_and_adapters_share_batch(model):
    async def run_requests(engine):
        shapes = record_forward_shapes(engine)
        samplings = [SamplingOptions(50, adapter, 1) for adapter in [None, None, None, None, "rank2"]]
        await asyncio.gather(*(collect_tokens(engine, [7] * 300, sampling) for sampling in samplings))
        await collect_tokens(engine, [7] * 290 + [8] * 5, SamplingOptions(1))
        return shapes

    shapes = run_with_engine(model, run_requests)
    assert [shape for shape in shapes if shape[1] > 1] == [(1, 300), (1, 300), (1, 5)]
    assert (5, 1) in shapes


@pytest.mark.parametrize(("adapter", "window"), [(None, None), ("rank8", None), (None, 6)])
def test_likelihoods_use_one_prefill_and_match_reference(model, tmp_path, adapter, window):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    if window:
        directory = shutil.copytree(model.weights, tmp_path / "qwen")
        sliding = {"use_sliding_window": True, "sliding_window": window}
        sliding["layer_types"] = ["sliding_attention", "full_attention"]
        config = json.loads((directory / "config.json").read_text()) | sliding
        (directory / "config.json").write_text(json.dumps(config))
        model = model.model_copy(update={"weights": str(directory)})
    rng = random.Random(0)
    prompt = rng.choices(range(256), k=700)
    answers = [rng.choices(range(3), k=rng.randint(1, 24)) for _ in range(40)] + [[5], [5], [5, 5]]

    async def run_requests(engine):
        shapes = record_forward_shapes(engine)
        concurrent_sample = collect_tokens(engine, [1], SamplingOptions(30))
        return shapes, *await asyncio.gather(
            engine.score_answers(prompt, answers, adapter), concurrent_sample
        )

    shapes, likelihoods, concurrent_sample = run_with_engine(model, run_requests)
    reference_model = AutoModelForCausalLM.from_pretrained(model.weights)
    if adapter:
        reference_model = PeftModel.from_pretrained(reference_model, model.adapters[adapter].weights)
    assert likelihoods == pytest.approx(
        [compute_reference_likelihood(reference_model, prompt, one) for one in answers], abs=2e-3
    )
    prefill, *trees = [tokens for _, tokens in shapes if tokens > 1]
    assert (prefill, len(trees), len(concurrent_sample)) == (700, 2, 30)
    assert sum(trees) < sum(len(answer) - 1 for answer in answers)


def test_prefix_cache_serves_interleaved_prompts_until_eviction(model):
    async def run_requests(engine):
        shapes = record_forward_shapes(engine)
        interleaved_prompts = [[head] * 100 + [step] * 3 for step in (3, 4) for head in (1, 2)]
        for prompt in [*interleaved_prompts, *([other] for other in range(10, 26)), interleaved_prompts[-1]]:
            await collect_tokens(engine, prompt, SamplingOptions(1))
        return [tokens for _, tokens in shapes if tokens > 1]

    assert run_with_engine(model, run_requests) == [103, 103, 3, 3, 103]


def test_engine_error_fails_requests_and_health_check(model):
    async def run_requests(engine):
        no_such_token = 10**6
        jobs = [
            collect_tokens(engine, [1], SamplingOptions(4000)),
            collect_tokens(engine, [no_such_token], SamplingOptions(1)),
        ]
        jobs.append(engine.score_answers([1], [[2]], None))
        outcomes = await asyncio.gather(*jobs, return_exceptions=True)
        return outcomes + await asyncio.gather(engine.check_health(), return_exceptions=True)

    assert [type(outcome) for outcome in run_with_engine(model, run_requests)] == [RuntimeError] * 4


def test_top_p_samples_nucleus_proportionally():
    from groundplan_services.engines.sampler import Sampler

    sampler = Sampler(SamplingOptions(10**6, temperature=1, top_p=0.75, seed=0))
    logits = torch.tensor([0.15, 0.5, 0.05, 0.3]).log()
    draws = Counter(sampler.sample_token(logits).id for _ in range(4000))
    assert draws == pytest.approx({1: 2500, 3: 1500}, abs=100)


def test_context_limits_answer_and_tokenizer_truncation_is_disabled(model, tmp_path):
    from groundplan_services.chat import ChatModel

    directory = shutil.copytree(model.weights, tmp_path / "qwen")
    settings = json.loads((directory / "tokenizer.json").read_text())
    settings["truncation"] = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
    (directory / "tokenizer.json").write_text(json.dumps(settings))

    async def request_completion(messages):
        chat = await ChatModel.load(HostedModel(name="qwen", weights=str(directory), context=48, threads=1))
        try:
            return await anext(
                chat.create_completion(ChatRequest(model="qwen", messages=messages, max_tokens=500))
            )
        finally:
            chat.engine.close()

    completion = asyncio.run(request_completion(QUESTION))
    assert (completion["choices"][0]["finish_reason"], completion["usage"]["total_tokens"]) == ("length", 48)
    with pytest.raises(ApiError, match="context_length_exceeded"):
        asyncio.run(request_completion(QUESTION * 2))


def test_model_does_not_fetch_hub_kernels(model):
    """transformers would, on a GPU, when the model is first run."""

    async def run_requests(engine):
        return engine._runner._module.use_kernels

    assert run_with_engine(model, run_requests) is False
