"""The engine that needs no GPU: continuous batching over a transformers model, on a dedicated thread."""

import asyncio
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from groundplan.hosting import HostedModel
from groundplan.vision.frames import Frame
from groundplan_services.engines import SamplingOptions, Token
from groundplan_services.engines.answer_tree import build_answer_trees
from groundplan_services.engines.image_preprocessing import ImageInputs, ImagePreprocessor
from groundplan_services.engines.kv_cache import KvBatch, PastKeyValues
from groundplan_services.engines.model_runner import ModelRunner
from groundplan_services.engines.sampler import Sampler
from groundplan_services.protocol import MAX_SAMPLES, ApiError
from groundplan_services.vision import read_vision_config


class _Job:
    def __init__(self) -> None:
        self.results: asyncio.Queue[Any] = asyncio.Queue()
        self.is_done = False

    async def get_next_result(self) -> Any:
        """Wait for the next result.

        Return None if the engine has failed; raise the ApiError of a rejected job.
        """
        if isinstance(result := await self.results.get(), ApiError):
            raise result
        return result


class _GenerationJob(_Job):
    def __init__(self, prompt: list[int], sampling: SamplingOptions, image_inputs: ImageInputs) -> None:
        super().__init__()
        self.prompt, self.image_inputs = prompt, image_inputs
        self.adapter = sampling.adapter
        self.sampler = Sampler(sampling)
        self.last_token = 0


class _CallJob(_Job):
    """A function to run on the engine thread between two decoding steps.

    Its argument is a cancellation predicate.
    """

    def __init__(self, function: Callable[[Callable[[], bool]], Any]) -> None:
        super().__init__()
        self.function = function


class TransformersEngine:
    """Runs the downloaded `model` with transformers. Create it on the event loop that will use it."""

    def __init__(self, model: HostedModel) -> None:
        self._runner = ModelRunner(model)
        self._image_preprocessor = (
            ImagePreprocessor(model.weights, vision) if (vision := read_vision_config(model)) else None
        )
        self._max_rows = max(model.max_running, MAX_SAMPLES)
        self._loop = asyncio.get_running_loop()
        self._job_queue: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._active_jobs: set[_Job] = set()
        self._rows: list[_GenerationJob] = []
        self._batch: KvBatch | None = None
        self._failure: Exception | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._run_loop, name="engine", daemon=True)
        self._thread.start()

    async def preprocess_images(
        self, prompt: list[int], frames: Sequence[Frame]
    ) -> tuple[list[int], ImageInputs]:
        """Preprocess `frames` on a worker thread. Return the expanded `prompt` and its image inputs."""
        assert self._image_preprocessor
        return await asyncio.to_thread(self._image_preprocessor.preprocess_images, prompt, frames)

    async def generate_tokens(
        self, prompt: list[int], sampling: SamplingOptions, image_inputs: ImageInputs | None = None
    ) -> AsyncGenerator[Token, None]:
        """Add `prompt` to the running batch and yield its tokens, according to `sampling`."""
        await self.check_health()
        sample = _GenerationJob(prompt, sampling, image_inputs or ImageInputs())
        with self._submit_job(sample):
            while token := await sample.get_next_result():
                yield token
                if token.finish_reason:
                    return
            await self.check_health()

    async def score_answers(
        self,
        prompt: list[int],
        answers: list[list[int]],
        adapter: str | None,
        image_inputs: ImageInputs | None = None,
    ) -> list[float]:
        """Return the summed token logprobs of each of `answers` after `prompt`, with `adapter` applied."""
        prefill = await self._call_on_engine_thread(
            partial(self._runner.prefill_prompt, prompt, adapter, image_inputs or ImageInputs())
        )
        sorted_answers = sorted(set(map(tuple, answers)))  # so that common prefixes share a tree
        likelihoods: list[float] = []
        for tree in build_answer_trees(sorted_answers):
            likelihoods += await self._call_on_engine_thread(lambda _: self._runner.score_tree(prefill, tree))  # noqa: B023
        by_answer = dict(zip(sorted_answers, likelihoods, strict=True))
        return [by_answer[tuple(answer)] for answer in answers]

    async def check_health(self) -> None:
        """Raise RuntimeError if the engine thread has failed."""
        if self._failure:
            raise RuntimeError(f"the engine has stopped: {self._failure!r}") from self._failure

    def close(self) -> None:
        """Stop the engine thread and wait for it to exit."""
        self._closed = True
        self._job_queue.put(None)
        self._thread.join()

    async def _call_on_engine_thread(self, function: Callable[[Callable[[], bool]], Any]) -> Any:
        await self.check_health()
        job = _CallJob(function)
        with self._submit_job(job):
            result = await job.get_next_result()
        await self.check_health()
        return result

    @contextmanager
    def _submit_job(self, job: _Job) -> Iterator[None]:
        self._active_jobs.add(job)
        self._job_queue.put(job)
        try:
            yield
        finally:
            job.is_done = True
            self._active_jobs.remove(job)

    def _run_loop(self) -> None:
        try:
            with torch.inference_mode():
                while not self._closed:
                    self._rebuild_batch(self._admit_jobs())
                    self._run_decoding_step()
        except Exception as error:
            self._loop.call_soon_threadsafe(self._record_failure, error)

    def _admit_jobs(self) -> list[tuple[_GenerationJob, PastKeyValues]]:
        """Prefill queued samples while the batch has capacity. Blocks for a job if the engine is idle."""
        admitted: list[tuple[_GenerationJob, PastKeyValues]] = []
        while len(self._rows) + len(admitted) < self._max_rows:
            try:
                job = self._job_queue.get(block=not self._rows and not admitted)
            except queue.Empty:
                break
            if job is None:
                break
            try:
                if isinstance(job, _CallJob):
                    self._run_call_job(job)
                    break
                if isinstance(job, _GenerationJob) and (past := self._prefill_sample(job)):
                    admitted.append((job, past))
            except ApiError as error:
                self._loop.call_soon_threadsafe(job.results.put_nowait, error)
        return admitted

    def _run_call_job(self, job: _CallJob) -> None:
        if not job.is_done:
            self._loop.call_soon_threadsafe(job.results.put_nowait, job.function(lambda: job.is_done))

    def _prefill_sample(self, sample: _GenerationJob) -> PastKeyValues | None:
        prefill = self._runner.prefill_prompt(
            sample.prompt, sample.adapter, sample.image_inputs, lambda: sample.is_done
        )
        if prefill is None:
            return None
        self._emit_tokens([sample], prefill.logits[None])
        return prefill.past

    def _rebuild_batch(self, admitted: list[tuple[_GenerationJob, PastKeyValues]]) -> None:
        batch = self._batch
        if batch and not (admitted or batch.is_full or any(sample.is_done for sample in self._rows)):
            return
        running = (
            [(sample, batch.get_key_values(row)) for row, sample in enumerate(self._rows)] if batch else []
        )
        rows = [(sample, past) for sample, past in running + admitted if not sample.is_done]
        self._rows = [sample for sample, _ in rows]
        position_offsets = [sample.image_inputs.position_offset for sample in self._rows]
        self._batch = KvBatch([past for _, past in rows], position_offsets) if rows else None

    def _run_decoding_step(self) -> None:
        if self._batch:
            tokens = [sample.last_token for sample in self._rows]
            adapters = [sample.adapter for sample in self._rows]
            self._emit_tokens(self._rows, self._runner.decode_batch(tokens, adapters, self._batch))

    def _emit_tokens(self, samples: Sequence[_GenerationJob], logits: torch.Tensor) -> None:
        tokens = [sample.sampler.sample_token(row) for sample, row in zip(samples, logits, strict=True)]
        for sample, token in zip(samples, tokens, strict=True):
            sample.last_token = token.id
            if token.finish_reason:
                sample.is_done = True
        self._loop.call_soon_threadsafe(_deliver_tokens, samples, tokens)

    def _record_failure(self, error: Exception) -> None:
        """Fail all active jobs and all later health checks, so that Serve replaces the replica."""
        self._failure = error
        for job in self._active_jobs:
            job.results.put_nowait(None)


def _deliver_tokens(samples: Sequence[_GenerationJob], tokens: Sequence[Token]) -> None:
    for sample, token in zip(samples, tokens, strict=True):
        sample.results.put_nowait(token)
