"""Runs one recipe at the size of Qwen3-0.6B, and writes its throughput and peak GPU memory as JSON.

Usage: measure_recipe.py RESULT_FILE [RECIPE OVERRIDES]. scripts/gpu-check runs it.
"""

import json
import os
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import transformers

from groundplan.eai.bddl import open_bddl
from groundplan.eai.wheel import open_wheel
from groundplan.errors import Unavailable
from groundplan.hosting import HostedModel
from groundplan.worlds.behavior.eai.activities import load_public_activities
from groundplan_services.privacy import EVERYWHERE
from groundplan_services.weights import fetch_weights
from groundplan_training.common.call_cache import CallRecord
from groundplan_training.common.journal import Journal
from groundplan_training.common.recipe_files import load_recipe
from groundplan_training.text import pipeline
from support.model_fixtures import QWEN_TEMPLATE, create_byte_tokenizer

RECIPE, BASE = "gpu-behavior-actions", "Qwen/Qwen3-0.6B"
# Generated tasks, scored by the world model: the public prompts need the official scorer's environment.
OVERRIDES = [
    "sources.0.tasks=generated",
    "sources.0.count=100",
    "stages.0.epochs=10",
    "held_out=0.15",
    "test.tasks=held_out",
    "test.before=false",
]
QWEN3_SHAPE = {
    "vocab_size": 151_936,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40_960,
    "tie_word_embeddings": True,
}


def create_random_base(directory):
    """Save a model of QWEN3_SHAPE with random weights, and a tokenizer trained on BEHAVIOR's tasks."""
    texts = map(json.dumps, load_public_activities(open_wheel(), open_bddl()).values())
    tokenizer = create_byte_tokenizer().train_new_from_iterator(texts, vocab_size=8000, show_progress=False)
    tokenizer.chat_template = QWEN_TEMPLATE
    config = transformers.Qwen3Config(eos_token_id=tokenizer.eos_token_id, **QWEN3_SHAPE)
    transformers.set_seed(0)
    transformers.Qwen3ForCausalLM(config).to(torch.bfloat16).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


@contextmanager
def measure_usage(measurement):
    """Store the wall-clock time and the peak GPU memory of the block in the dict `measurement`."""
    if has_gpu := torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    start_time = time.monotonic()
    yield
    measurement["seconds"] = round(time.monotonic() - start_time, 1)
    if has_gpu:
        measurement["peak_allocated_gib"] = round(torch.cuda.max_memory_allocated() / 2**30, 2)
        measurement["peak_reserved_gib"] = round(torch.cuda.max_memory_reserved() / 2**30, 2)


def record_tokens(measurement, token_count):
    measurement |= {"tokens": int(token_count), "tokens_per_s": round(token_count / measurement["seconds"])}


def count_generated_tokens(run_paths):
    """Return the completion tokens of all calls that the run's evaluation has made so far."""
    calls = Journal(run_paths.training_directory / "tests" / "calls.jsonl", CallRecord).entries.values()
    return sum(call.completion.usage.completion_tokens for call in calls if call.completion)


def measure_recipe(directory, overrides):
    """Run RECIPE in `directory` and return the measurements. Each time includes loading the model."""
    result = {"recipe": RECIPE, "torch": torch.__version__, "transformers": transformers.__version__}
    result["device"] = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    try:
        base, result["weights"] = fetch_weights(HostedModel(name="base", weights=BASE)).weights, BASE
    except Unavailable:
        base = create_random_base(directory / "base")
        result["weights"] = f"random, with a substitute tokenizer: {BASE} is not in the local cache"
    optimizer = [] if find_spec("bitsandbytes") else ["stages.0.optimizer=adamw_torch_fused"]
    result["overrides"] = [*OVERRIDES, *optimizer, *overrides]
    print(json.dumps(result), file=sys.stderr)
    train_stage, score_model = pipeline.train_stage, pipeline._score_model

    def measure_training(run_paths, index):
        with measure_usage(measurement := result.setdefault("training", {})):
            log = train_stage(run_paths, index)
        record_tokens(measurement, log[-1]["num_tokens"])
        measurement |= {"first_loss": log[0]["loss"], "last_loss": log[-1]["loss"]}
        print(json.dumps(measurement), file=sys.stderr)
        return log

    async def measure_generation(run_paths, evaluation, examples, phase, checkpoint):
        previous_token_count = count_generated_tokens(run_paths)
        with measure_usage(measurement := result.setdefault(f"generation_{phase}_training", {})):
            score = await score_model(run_paths, evaluation, examples, phase, checkpoint)
        record_tokens(measurement, count_generated_tokens(run_paths) - previous_token_count)
        measurement |= {"score": score.value, "tasks": score.case_count}
        print(json.dumps(measurement), file=sys.stderr)
        return score

    recipe = load_recipe(Path(RECIPE), [f"base={base}", *result["overrides"]])
    with patch.multiple(pipeline, train_stage=measure_training, _score_model=measure_generation):
        pipeline.distill_student(recipe, directory / "run")
    return result


if __name__ == "__main__":
    os.environ.update(EVERYWHERE)
    with TemporaryDirectory() as temporary_directory:
        text = json.dumps(measure_recipe(Path(temporary_directory), sys.argv[2:]), indent=1)
    Path(sys.argv[1]).write_text(text + "\n")
    print(text)
