"""Scores continuations. Hosted models return log-likelihoods directly; for a vLLM server they are summed from
`prompt_logprobs`.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec

from groundplan.errors import ModelFailed
from groundplan.models.wire import MAX_CONTINUATIONS, Message, Usage
from groundplan.runtime.concurrency import gather_all

_MAX_CONCURRENT_REQUESTS = 8
# Thinking is disabled, since the reply must begin with the continuation.
_COMMON_FIELDS = {
    "max_tokens": 1,
    "return_token_ids": True,
    "chat_template_kwargs": {"enable_thinking": False},
}


class _Logprob(msgspec.Struct):
    logprob: float
    decoded_token: str | None = None


class ScoreResponse(msgspec.Struct):
    """The fields of an endpoint's response that scoring uses."""

    likelihoods: list[float] | None = None
    prompt_token_ids: list[int] = []
    prompt_logprobs: list[dict[int, _Logprob] | None] | None = None
    usage: Usage | None = None


class ContinuationScorer:
    """Scores continuations on the model `name`, posting each request body with `send`."""

    def __init__(self, name: str, send: Callable[[dict[str, Any]], Awaitable[ScoreResponse]]) -> None:
        self._name, self._send = name, send

    async def score_continuations(self, messages: list[Message], continuations: Sequence[str]) -> list[float]:
        """Return the log-probability of each of `continuations` after `messages`.

        Raise ModelFailed if the endpoint cannot score them.
        """
        log_likelihoods: list[float] = []
        for start in range(0, len(continuations), MAX_CONTINUATIONS):
            log_likelihoods += await self._score_batch(
                messages, list(continuations[start : start + MAX_CONTINUATIONS])
            )
        return log_likelihoods

    async def _score_batch(self, messages: list[Message], continuations: list[str]) -> list[float]:
        first = await self._send(_COMMON_FIELDS | {"messages": messages, "continuations": continuations})
        log_likelihoods = first.likelihoods
        if log_likelihoods is None and first.prompt_token_ids:
            semaphore = asyncio.Semaphore(_MAX_CONCURRENT_REQUESTS)
            log_likelihoods = await gather_all(
                self._sum_prompt_logprobs(messages, first.prompt_token_ids, text, semaphore)
                for text in continuations
            )
        if (
            log_likelihoods is None
            or len(log_likelihoods) != len(continuations)
            or not all(map(math.isfinite, log_likelihoods))
        ):
            raise self._create_unsupported_error("it is neither a hosted model nor a vLLM server")
        return log_likelihoods

    async def _sum_prompt_logprobs(
        self, messages: list[Message], prompt: list[int], continuation: str, semaphore: asyncio.Semaphore
    ) -> float:
        completed_messages = [*messages, {"role": "assistant", "content": continuation}]
        async with semaphore:
            scores = await self._send(
                _COMMON_FIELDS
                | {"messages": completed_messages, "add_generation_prompt": False, "prompt_logprobs": 0}
            )
        tokens, rows = scores.prompt_token_ids, scores.prompt_logprobs or []
        # The prompt's last token may merge with the answer's first.
        start = len(prompt) - (tokens[: len(prompt)] != prompt)
        if tokens[:start] != prompt[:start]:
            raise self._create_unsupported_error(
                "its chat template renders answers differently from its generation prompt"
            )
        try:
            answer = [(row or {})[token] for token, row in zip(tokens[start:], rows[start:], strict=True)]
            # Whitespace that the template adds after EOS.
            while (answer[-1].decoded_token or "").isspace():
                answer.pop()
        except (LookupError, ValueError):
            raise self._create_unsupported_error("it does not give `prompt_logprobs`") from None
        return sum(token.logprob for token in answer)

    def _create_unsupported_error(self, cause: str) -> ModelFailed:
        return ModelFailed(f"the model {self._name!r} cannot give likelihoods: {cause}", reason="refused")
