"""Throughput benchmark: a student's groundplan route against the paper's setup with a model of the
same size.
"""

import asyncio
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import Any, cast

from groundplan.config.settings import Settings
from groundplan.eai.scoring import benchmark_prompts
from groundplan.errors import InvalidRequest, ModelFailed
from groundplan.hosting import HostedModel
from groundplan.io.disk_cache import compute_digest
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter
from groundplan.pipeline.proposers.planner import find_partial_solution
from groundplan.pipeline.tasks import ActionsTask
from groundplan.planning.planner import find_plan
from groundplan.runtime.concurrency import gather_all
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.resources import load_resources
from groundplan.service import Service
from groundplan_benchmarks.harness.measurement import measure_alternately, summarize_ratios
from groundplan_benchmarks.inference.engines import prepare_local_model, start_bare_engine
from groundplan_services.local import hosting
from groundplan_training.common.pruning import prune_model
from groundplan_training.common.tokens import ExampleEncoder
from groundplan_training.text.examples import Example
from groundplan_training.text.run_paths import TextRunPaths
from groundplan_training.text.serving import load_serve_config
from groundplan_training.text.training_context import TrainingContext

_BATCH_SIZE = 32
_SPECULATIVE_CONFIG = {
    "method": "ngram",
    "num_speculative_tokens": 3,
    "prompt_lookup_min": 2,
    "prompt_lookup_max": 4,
}


def compare_throughput(run: TextRunPaths, engine: str, rounds: int, *, speculate: bool) -> dict[str, Any]:
    """Return the answers per second of the student in `run` and of the baseline, and their ratio, over
    `rounds` rounds on `engine`.

    Both receive the same public prompts, with new ones in each round. Only the student's time includes Ray
    Serve and validation. `speculate` enables n-gram speculative decoding for the student.

    Raises:
        InvalidRequest: The student does not generate action plans.
    """
    recipe = run.recipe
    if recipe.test.module != "actions":
        raise InvalidRequest(f"the student in {run.root} is not trained on action plans")
    adapter = TrainingContext(recipe, run.root).adapters[recipe.test.world]
    prompts = sorted(benchmark_prompts("as", adapter.world).values(), key=compute_digest)
    official_examples = [
        _build_solved_example(adapter, prompt) for prompt in prompts[: (rounds + 1) * _BATCH_SIZE]
    ]
    batches = [official_examples[start :: rounds + 1] for start in range(rounds + 1)]
    student = prepare_local_model(load_serve_config(run).hosted[0], engine)
    if speculate:
        student = student.model_copy(
            update={"vllm_args": student.vllm_args | {"speculative_config": _SPECULATIVE_CONFIG}}
        )

    with tempfile.TemporaryDirectory() as directory:
        baseline_weights = recipe.base
        if recipe.shrink:  # Same architecture, with a vocabulary trained on the official prompts.
            texts = (text for e in official_examples for text in (e.prompt[0]["content"], e.completion))
            prune_model(recipe.base, recipe.shrink, texts, Path(baseline_weights := directory))
        encoder, baseline = (
            ExampleEncoder(baseline_weights),
            prepare_local_model(HostedModel(name="stock", weights=baseline_weights), engine),
        )
        encoded = [encoder.encode(example) for example in official_examples]
        with hosting([student]) as url, start_bare_engine(baseline) as generate, asyncio.Runner() as runner:
            settings = Settings.from_options(config=run.root / "serve.yaml", hosted_url=url)
            service = Service(settings, load_resources(settings))
            student_batches, baseline_batches = iter(batches), iter(batches)

            def measure_student_rate() -> float:
                return runner.run(_measure_answers_per_second(service, next(student_batches)))

            def measure_baseline_rate() -> float:
                batch = next(baseline_batches)
                lengths = [len(encoder.encode(example).completion) for example in batch]
                return generate([example.prompt for example in batch], lengths) / mean(lengths)

            student_rates, baseline_rates = measure_alternately(
                measure_student_rate, measure_baseline_rate, rounds
            )
            runner.run(service.aclose())
    return {
        "engine": engine,
        "speculation": speculate,
        "their_prompt_tokens": round(mean(len(entry.prompt) for entry in encoded)),
        "their_answer_tokens": round(mean(len(entry.completion) for entry in encoded)),
        "our_answers_per_s": round(mean(student_rates), 1),
        "their_answers_per_s": round(mean(baseline_rates), 1),
        **summarize_ratios("ratio", student_rates, baseline_rates),
    }


def _build_solved_example(adapter: BenchmarkAdapter, prompt: str) -> Example:
    task = cast(ActionsTask, adapter.parse_prompt(prompt))
    plan = find_partial_solution(find_plan, task.problem, Deadline.from_timeout(60))
    return Example("", "", "", [{"role": "user", "content": prompt}], adapter.format_answer(task, plan))


async def _measure_answers_per_second(service: Service, batch: Sequence[Example]) -> float:
    """Answer `batch` concurrently. An unparsable answer adds to the elapsed time but not to the count."""
    answers, start = [], time.perf_counter()

    async def request_answer(example: Example) -> None:
        with suppress(ModelFailed):
            answers.append(await service.answer_prompt(example.prompt[0]["content"]))

    await gather_all(map(request_answer, batch))
    return len(answers) / (time.perf_counter() - start)
