"""Samples the tokens of one sequence from the model's logits."""

import random

import torch

from groundplan_services.engines import FinishReason, SamplingOptions, Token

_MIN_SAMPLING_TEMPERATURE = 1e-5


class Sampler:
    """Per-sequence sampling state for the options `sampling`: a random generator and the token count."""

    def __init__(self, sampling: SamplingOptions) -> None:
        self._sampling = sampling
        # per sequence, so that batching cannot change a sample
        self._random = random.Random(sampling.seed)
        self._token_count = 0

    def sample_token(self, logits: torch.Tensor) -> Token:
        """Return the next token for the vocabulary-sized `logits`, with its finish reason and any requested
        logprobs.
        """
        sampling = self._sampling
        token = (
            int(logits.argmax())
            if sampling.temperature < _MIN_SAMPLING_TEMPERATURE
            else self._sample_top_p(logits)
        )
        self._token_count += 1
        finish_reason: FinishReason | None = None
        if token in sampling.end_tokens:
            finish_reason = "stop"
        elif self._token_count == sampling.max_tokens:
            finish_reason = "length"
        if sampling.top_logprobs is None:
            return Token(token, finish_reason)
        logprobs = logits.log_softmax(0)
        best = logprobs.topk(sampling.top_logprobs)
        top = list(zip(best.indices.tolist(), best.values.tolist(), strict=True))
        return Token(token, finish_reason, float(logprobs[token]), top)

    def _sample_top_p(self, logits: torch.Tensor) -> int:
        """Sample from the top-p nucleus by rejection, which is exact and avoids sorting the vocabulary."""
        weights = (logits / self._sampling.temperature).softmax(0)
        while True:
            cumulative = weights.cumsum(0, dtype=torch.float64)
            token = int(torch.searchsorted(cumulative, cumulative[-1] * (1 - self._random.random())))
            if self._sampling.top_p == 1:
                return token
            weights = weights * (weights > weights[token])
            if not weights.sum() >= self._sampling.top_p:  # the token is inside the nucleus
                return token
