"""Log-likelihoods from an endpoint, and reference values from a direct SmolLM2 forward pass."""

import asyncio
from contextlib import aclosing

from groundplan.config.schema import RemoteModel
from groundplan.models.endpoint import Endpoint
from groundplan.runtime.deadline import Deadline

CAPITAL_QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
ANSWERS = ["The capital of France is Paris.", "The capital of France is Rome.", "The capital", "Paris", ""]


def fetch_likelihoods(url, model, messages=CAPITAL_QUESTION, answers=ANSWERS):
    async def run_scenario():
        async with aclosing(Endpoint(model, RemoteModel(url=url, model=model))) as endpoint:
            return await endpoint.score_continuations(messages, answers, Deadline.from_timeout(120))

    return asyncio.run(run_scenario())


def compute_reference_likelihood(reference_model, prompt, answer):
    import torch

    with torch.inference_mode():
        logits = reference_model(input_ids=torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(1)[range(len(answer)), answer].sum().item()


def compute_reference_likelihoods(directory):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    reference_model = AutoModelForCausalLM.from_pretrained(directory, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(directory)
    prompt = tokenizer.apply_chat_template(CAPITAL_QUESTION, add_generation_prompt=True)["input_ids"]
    return [
        compute_reference_likelihood(reference_model, prompt, tokenizer.encode(text + "<|im_end|>"))
        for text in ANSWERS
    ]
