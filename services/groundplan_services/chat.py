"""Serves chat requests with one base model and its adapters, independently of the engine."""

import asyncio
import random
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Self

from groundplan.errors import Unavailable
from groundplan.hosting import HostedModel
from groundplan_services.adapters import require_language_only_adapter
from groundplan_services.choice import Choice
from groundplan_services.engines import SamplingOptions
from groundplan_services.engines.loading import load_engine
from groundplan_services.protocol import MAX_TOP_LOGPROBS, MIN_LOGPROB, ApiError, ChatRequest
from groundplan_services.tokenizer import ChatTokenizer, Prompt
from groundplan_services.vision import create_grey_frame, decode_image_urls, read_vision_config
from groundplan_services.weights import fetch_weights, get_context_length, open_weights, read_base_config

_PROBE_TEXT = "Put the milk in the fridge."
_MIN_LOGPROB_CHANGE = 1e-4


class ChatModel:
    """The tokenizer and engine of the hosted `model`. Create it with `load`, which also verifies it."""

    def __init__(self, model: HostedModel) -> None:
        self._model = fetch_weights(model)
        with open_weights(self._model) as source:
            self._context_length = get_context_length(model, read_base_config(source))
        for adapter in self._model.adapters.values():
            with open_weights(adapter) as source:
                require_language_only_adapter(source)
        self._vision = read_vision_config(self._model)
        self._tokenizer = ChatTokenizer(self._model.weights, self._vision)
        self.engine = load_engine(self._model, self._context_length)

    @classmethod
    async def load(cls, model: HostedModel) -> Self:
        """Load `model`, and return once the base has generated tokens and each adapter has changed its
        logprobs. Raises Unavailable if either check fails.
        """
        chat = cls(model)
        try:
            await chat._verify_adapters()
        except BaseException:
            chat.engine.close()
            raise
        return chat

    async def _verify_adapters(self) -> None:
        """Require each adapter to change the logprobs.

        One whose tensors match no module loads without an error and has no effect.
        """
        base = await self._get_probe_logprobs(None)
        for name in self._model.adapters:
            adapted = await self._get_probe_logprobs(name)
            if all(abs(a - b) < _MIN_LOGPROB_CHANGE for a, b in zip(base, adapted, strict=True)):
                raise Unavailable(
                    f"the adapter {name!r} does not change the logprobs of {self._model.name!r}: "
                    "it is untrained, or its tensors match none of the model's modules"
                )

    async def _get_probe_logprobs(self, adapter: str | None) -> list[float]:
        """Return the top logprobs of a test request with `adapter`.

        It includes an image if the model supports images, to detect a mismatched processor.
        """
        parts = [
            *([create_grey_frame().to_message_part()] if self._vision else []),
            {"type": "text", "text": _PROBE_TEXT},
        ]
        body = {"model": self._model.name, "messages": [{"role": "user", "content": parts}]}
        try:
            prompt = await self._build_prompt(ChatRequest.model_validate(body))
            if prompt.image_inputs:
                self._require_free_context(prompt, required_tokens=2)
            # Two tokens, so that both prefill and decoding have run.
            sampling = SamplingOptions(2, adapter, top_logprobs=MAX_TOP_LOGPROBS)
            tokens = self.engine.generate_tokens(
                prompt.tokens[2 - self._context_length :], sampling, prompt.image_inputs
            )
            return [logprob async for token in tokens for _, logprob in token.top_logprobs]
        except ApiError as error:
            message = f"model {self._model.name!r} failed the startup request: {error.message}"
            raise Unavailable(message) from None

    async def _build_prompt(self, request: ChatRequest) -> Prompt:
        prompt = await asyncio.to_thread(self._tokenizer.encode_prompt, request)
        if not request.images:
            return prompt
        self._require_free_context(prompt)  # fail before preprocessing the images
        return Prompt(
            prompt.text,
            *await self.engine.preprocess_images(prompt.tokens, await decode_image_urls(request.images)),
        )

    async def create_completion(self, request: ChatRequest) -> AsyncGenerator[dict[str, Any], None]:
        """Yield the completion chunks for `request` if it streams, and otherwise one complete response.

        Raises ApiError if the request is invalid.
        """
        prompt = await self._build_prompt(request)
        common_fields = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion.chunk" if request.stream else "chat.completion",
            "created": int(time.time()),
            "model": request.model,
        }
        if request.continuations:
            yield common_fields | await self._score_continuations(request, prompt)
            return
        choices = [Choice(index, request, prompt, self._tokenizer) for index in range(request.n)]
        async with aclosing(self._generate_choices(request, prompt, choices)) as progress:
            async for _ in progress:
                if request.stream:
                    for entry in [choice.emit_entry() for choice in choices if choice.has_new_tokens]:
                        yield common_fields | {"choices": [entry]}
        usage = _build_usage(len(prompt.tokens), sum(len(choice.tokens) for choice in choices))
        if not request.stream:
            yield common_fields | {"choices": [choice.emit_entry() for choice in choices], "usage": usage}
        elif request.stream_options.include_usage:
            yield common_fields | {"choices": [], "usage": usage}

    async def _score_continuations(self, request: ChatRequest, prompt: Prompt) -> dict[str, Any]:
        answers = await asyncio.to_thread(self._tokenizer.encode_continuations, request, prompt)
        self._require_free_context(prompt, required_tokens=max(map(len, answers)))
        likelihoods = await self.engine.score_answers(
            prompt.tokens, answers, self._get_adapter_name(request), prompt.image_inputs
        )
        return {
            "choices": [],
            "likelihoods": [max(MIN_LOGPROB, likelihood) for likelihood in likelihoods],
            "usage": _build_usage(len(prompt.tokens) + sum(map(len, answers)), 0),
        }

    async def _generate_choices(
        self, request: ChatRequest, prompt: Prompt, choices: list[Choice]
    ) -> AsyncGenerator[None, None]:
        """Generate all `choices` concurrently. Yield when one finishes or, for a stream, gains a token."""
        progress_event = asyncio.Event()

        async def generate_choice(choice: Choice, sampling: SamplingOptions) -> None:
            try:
                async with aclosing(
                    self.engine.generate_tokens(prompt.tokens, sampling, prompt.image_inputs)
                ) as tokens:
                    async for token in tokens:
                        choice.add_token(token)
                        if choice.finish_reason:
                            return
                        if request.stream:
                            progress_event.set()
                raise RuntimeError("the engine ended a sample without a finish_reason")
            finally:
                progress_event.set()

        running = set(
            map(
                asyncio.create_task,
                map(generate_choice, choices, self._build_sampling_options(request, prompt)),
            )
        )
        try:
            while running:
                await progress_event.wait()
                progress_event.clear()
                for task in [task for task in running if task.done()]:
                    running.remove(task)
                    task.result()
                yield
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def _get_adapter_name(self, request: ChatRequest) -> str | None:
        return request.model if request.model in self._model.adapters else None

    def _require_free_context(self, prompt: Prompt, required_tokens: int = 1) -> int:
        """Return the number of context tokens left after `prompt`.

        Raises ApiError if it is below `required_tokens`.
        """
        free_tokens = self._context_length - len(prompt.tokens)
        if free_tokens < required_tokens:
            message = (
                f"the prompt has {len(prompt.tokens)} tokens and the answer needs at least "
                f"{required_tokens}, but the context length is {self._context_length}"
            )
            raise ApiError(400, "context_length_exceeded", message, "messages")
        return free_tokens

    def _build_sampling_options(self, request: ChatRequest, prompt: Prompt) -> list[SamplingOptions]:
        free_tokens = self._require_free_context(prompt)
        # Incrementing the seed per sample would make requests with adjacent seeds share samples.
        seeds = random.Random(request.seed)
        return [
            SamplingOptions(
                max_tokens=min(
                    request.max_completion_tokens or request.max_tokens or free_tokens, free_tokens
                ),
                adapter=self._get_adapter_name(request),
                temperature=request.temperature,
                top_p=request.top_p,
                seed=None if request.seed is None else seeds.getrandbits(63),
                top_logprobs=request.top_logprobs if request.logprobs else None,
                end_tokens=frozenset() if request.ignore_eos else self._tokenizer.end_tokens,
                constraint=request.constraint,
            )
            for _ in range(request.n)
        ]


def _build_usage(prompt_tokens: int, completion_tokens: int) -> dict[str, int]:
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "total_tokens": prompt_tokens + completion_tokens,
    }
