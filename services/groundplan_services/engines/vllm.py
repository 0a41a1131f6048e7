"""The GPU engine: a thin wrapper of vLLM's AsyncLLM."""

import asyncio
import fcntl
import os
import secrets
import tempfile
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from pathlib import Path
from typing import Any

from vllm import AsyncEngineArgs, SamplingParams
from vllm.exceptions import VLLMClientError
from vllm.inputs import tokens_input
from vllm.lora.request import LoRARequest
from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams
from vllm.v1.engine.async_llm import AsyncLLM

from groundplan.hosting import HostedModel
from groundplan.runtime.concurrency import gather_all
from groundplan.vision.frames import Frame
from groundplan_services.engines import SamplingOptions, Token
from groundplan_services.engines.vllm_arguments import build_engine_arguments
from groundplan_services.protocol import create_request_error
from groundplan_services.toolchain import select_native_sampler
from groundplan_services.vision import load_rgb_image

_MAX_CONCURRENT_SCORING_REQUESTS = 64


class VllmEngine:
    """Runs the downloaded `model` on vLLM, with a context of `context_length` tokens."""

    def __init__(self, model: HostedModel, context_length: int) -> None:
        self._adapters = {
            name: LoRARequest(name, number, adapter.weights)
            for number, (name, adapter) in enumerate(model.adapters.items(), start=1)
        }
        select_native_sampler()
        with _lock_gpu():
            self._llm = AsyncLLM.from_engine_args(
                AsyncEngineArgs(**build_engine_arguments(model, context_length))
            )

    async def preprocess_images(self, prompt: list[int], frames: Sequence[Frame]) -> tuple[list[int], Any]:
        """Preprocess `frames` with vLLM's renderer. Return the expanded `prompt` and the rendered input."""
        images = await asyncio.to_thread(lambda: [load_rgb_image(frame) for frame in frames])
        multimodal_prompt = {"prompt_token_ids": prompt, "multi_modal_data": {"image": images}}
        try:
            (rendered,) = await self._llm.renderer.render_cmpl_async(
                [multimodal_prompt]
            )  # runs on a vLLM thread
        except (VLLMClientError, ValueError) as error:
            raise create_request_error(
                f"the model's processor rejected an image: {error}", "messages"
            ) from None
        return rendered["prompt_token_ids"], rendered

    def generate_tokens(
        self, prompt: list[int], sampling: SamplingOptions, image_inputs: Any = None
    ) -> AsyncGenerator[Token, None]:
        """Yield the tokens of one sample for `prompt`, according to `sampling`."""
        return self._stream_tokens(prompt, sampling, image_inputs)

    async def score_answers(
        self, prompt: list[int], answers: list[list[int]], adapter: str | None, image_inputs: Any = None
    ) -> list[float]:
        """Return the summed token logprobs of each of `answers` after `prompt`.

        Each token is forced in its own request on the cached prompt, and its raw logprob is read.
        `prompt_logprobs` would recompute the prompt for each answer, and `logprob_token_ids` corrupts the
        logprobs of other requests in the batch.
        """
        if self._llm.model_config.logprobs_mode != "raw_logprobs":
            raise create_request_error(
                "continuations require vLLM's logprobs_mode='raw_logprobs'", "continuations"
            )
        sampling, semaphore = (
            SamplingOptions(1, adapter, top_logprobs=0),
            asyncio.Semaphore(_MAX_CONCURRENT_SCORING_REQUESTS),
        )
        paths = [[tuple(answer[: end + 1]) for end in range(len(answer))] for answer in answers]
        logprobs: dict[tuple[int, ...], float] = {}

        async def score_last_token(prefix: tuple[int, ...]) -> None:
            async with semaphore:
                tokens = self._stream_tokens(
                    [*prompt, *prefix[:-1]], sampling, image_inputs, allowed_tokens=[prefix[-1]]
                )
                (logprobs[prefix],) = [token.logprob async for token in tokens]

        first, *others = {prefix for path in paths for prefix in path}
        await score_last_token(first)  # first on its own, so that the others hit the prefix cache
        await gather_all(map(score_last_token, others))
        return [sum(logprobs[prefix] for prefix in path) for path in paths]

    async def _stream_tokens(
        self,
        prompt: list[int],
        sampling: SamplingOptions,
        image_inputs: Any,
        allowed_tokens: list[int] | None = None,
    ) -> AsyncGenerator[Token, None]:
        adapter = self._adapters[sampling.adapter] if sampling.adapter else None
        inputs = image_inputs | {"prompt_token_ids": prompt} if image_inputs else tokens_input(prompt)
        try:
            outputs = self._llm.generate(
                inputs,
                _build_sampling_params(sampling, allowed_tokens),
                secrets.token_hex(8),
                lora_request=adapter,
            )
            async with aclosing(outputs):  # closing aborts the request inside vLLM
                async for output in outputs:
                    for token in _convert_output_tokens(output.outputs[0], sampling):
                        yield token
        except VLLMClientError as error:
            raise create_request_error(str(error)) from None

    async def check_health(self) -> None:
        """Raise an exception if vLLM's engine has failed."""
        await self._llm.check_health()

    def close(self) -> None:
        """Shut down vLLM."""
        self._llm.shutdown()


@contextmanager
def _lock_gpu() -> Iterator[None]:
    """Serialize model loading per GPU, because vLLM sizes its KV cache from the change in free memory during
    loading.
    """
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not gpu:
        yield
        return
    with Path(tempfile.gettempdir(), f"groundplan-gpu-{gpu[:100]}.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def _build_sampling_params(sampling: SamplingOptions, allowed_tokens: list[int] | None) -> Any:
    constraint = sampling.constraint and sampling.constraint.model_dump(by_alias=True, exclude_none=True)
    return SamplingParams(
        max_tokens=sampling.max_tokens,
        temperature=sampling.temperature,
        top_p=sampling.top_p,
        seed=sampling.seed,
        logprobs=sampling.top_logprobs,
        stop_token_ids=sorted(sampling.end_tokens),
        ignore_eos=not sampling.end_tokens,
        structured_outputs=StructuredOutputsParams(**constraint) if constraint else None,
        allowed_token_ids=allowed_tokens,
        detokenize=False,
        output_kind=RequestOutputKind.DELTA,
    )


def _convert_output_tokens(delta: Any, sampling: SamplingOptions) -> Iterator[Token]:
    if delta.finish_reason not in (None, "stop", "length"):
        raise RuntimeError(f"vLLM ended the sample with unexpected finish_reason={delta.finish_reason!r}")
    for position, token in enumerate(delta.token_ids):
        finish_reason = delta.finish_reason if position == len(delta.token_ids) - 1 else None
        if sampling.top_logprobs is None:
            yield Token(token, finish_reason)
            continue
        logprobs = {option: entry.logprob for option, entry in delta.logprobs[position].items()}
        top = sorted(logprobs.items(), key=lambda option: -option[1])[: sampling.top_logprobs]
        yield Token(token, finish_reason, logprobs[token], top)
