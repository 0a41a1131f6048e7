"""An in-process model that uses the same engine and chat code as Ray Serve hosting."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import torch
from transformers import AutoConfig

from groundplan.errors import ModelFailed
from groundplan.hosting import HostedModel
from groundplan.models.likelihoods import ContinuationScorer, ScoreResponse
from groundplan.models.wire import Completion, Message, Query
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Entry
from groundplan_services.chat import ChatModel
from groundplan_services.protocol import ApiError, ChatRequest
from groundplan_training.common.gpu_memory import free_memory
from groundplan_training.common.recipe import FinetuneRecipe

EVALUATION_CONCURRENCY = 16
_BYTES_PER_KV_VALUE = 6  # 16 bits, plus headroom for the copies that batching makes


@dataclass
class LocalModel:
    """Adapts an in-process `ChatModel` to the `Model` protocol."""

    name: str
    chat: ChatModel
    max_tokens: int
    """Limit on the completion length, since an untrained model rarely emits a stop token."""
    semaphore: asyncio.Semaphore

    async def create_completion(self, query: Query, deadline: Deadline) -> Completion:
        """Return the completion of `query`; `deadline` is ignored.

        Raise `ModelFailed` if the engine rejects the request.
        """
        body = query.to_request_body("vllm") | {"max_tokens": min(query.max_tokens, self.max_tokens)}
        return msgspec.convert(await self._send_request(body), Completion)

    async def score_continuations(
        self, messages: list[Message], continuations: Sequence[str], deadline: Deadline, entry: Entry
    ) -> list[float]:
        """Return the log-probability of each of `continuations` after `messages`.

        `deadline` and `entry` are ignored.
        """

        async def request_scores(body: dict[str, Any]) -> ScoreResponse:
            return msgspec.convert(await self._send_request(body), ScoreResponse)

        return await ContinuationScorer(self.name, request_scores).score_continuations(
            messages, continuations
        )

    async def _send_request(self, body: dict[str, Any]) -> dict[str, Any]:
        request = ChatRequest.model_validate({"model": self.name} | body)
        try:
            async with self.semaphore:
                (response,) = [part async for part in self.chat.create_completion(request)]
        except ApiError as error:
            raise ModelFailed(str(error), reason="refused") from None
        return response


@asynccontextmanager
async def load_local_model(
    recipe: FinetuneRecipe, weights: str, adapter: str | None, max_tokens: int
) -> AsyncIterator[LocalModel]:
    """Yield a `LocalModel` named after `recipe`, with `weights`, an optional LoRA `adapter` and a limit of
    `max_tokens` per completion. Close its engine on exit.
    """
    fields = {"name": "base", "adapters": {recipe.name: adapter}} if adapter else {"name": recipe.name}
    free_memory()
    chat = ChatModel(
        HostedModel.model_validate(fields | {"weights": weights, "gpu": int(torch.cuda.is_available())})
    )
    try:
        yield LocalModel(
            recipe.name,
            chat,
            max_tokens,
            asyncio.Semaphore(_compute_max_concurrency(weights, recipe.context)),
        )
    finally:
        chat.engine.close()


def load_checkpoint(
    recipe: FinetuneRecipe, checkpoint: Path | None, max_tokens: int
) -> AbstractAsyncContextManager[LocalModel]:
    """Return `load_local_model` for the weights or adapter of `recipe` in `checkpoint`, or for its base
    model if `checkpoint` is None. `max_tokens` limits each completion.
    """
    if checkpoint and not recipe.lora:
        return load_local_model(recipe, str(checkpoint), None, max_tokens)
    return load_local_model(recipe, recipe.base, str(checkpoint) if checkpoint else None, max_tokens)


def _compute_max_concurrency(weights: str, context_length: int) -> int:
    """Return how many KV caches of `context_length` tokens fit in free GPU memory.

    A 32B model leaves little of an H100.
    """
    if not torch.cuda.is_available():
        return EVALUATION_CONCURRENCY
    config = AutoConfig.from_pretrained(weights)
    head_count = getattr(config, "num_key_value_heads", config.num_attention_heads)
    head_dimension = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    value_count = 2 * config.num_hidden_layers * head_count * head_dimension * context_length
    return max(1, int(torch.cuda.mem_get_info()[0] // (value_count * _BYTES_PER_KV_VALUE)))
