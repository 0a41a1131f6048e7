"""GRPO reward: a weighted sum of the reason's similarity to the reference, answer correctness and
tag format.
"""

import re
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

from groundplan.models.wire import Message
from groundplan_training.vision.recipe import Reward
from groundplan_training.vision.samples import Sample
from groundplan_training.vision.scoring import is_correct_answer, parse_reply_value

_REASON = re.compile(r"<reason>([^<]+)</reason>")
_REPLY_FORMAT = re.compile(rf"\s*{_REASON.pattern}\s*<answer>[^<]+</answer>\s*")


class WeightedReward:
    """TRL reward function over `samples`, with the term `weights` of the recipe."""

    def __init__(self, weights: Reward, samples: Sequence[Sample]) -> None:
        self.__name__ = "weighted"  # TRL names the keys of the training log after it.
        self._weights = weights
        self._samples = samples
        self._tokenizer: Any = AutoTokenizer.from_pretrained(weights.embedder)
        self._embedder = AutoModel.from_pretrained(weights.embedder, dtype="float32")

    def __call__(self, completions: list[list[Message]], number: list[int], **_: Any) -> list[float]:
        """Return the reward of each of `completions`.

        The dataset column `number` holds their sample indices.
        """
        replies, weights = [messages[0]["content"] for messages in completions], self._weights
        samples = [self._samples[index] for index in number]
        reasons = [match[1].strip() if (match := _REASON.search(reply)) else "" for reply in replies]
        vectors = self._embed_texts({*reasons, *(sample.reason for sample in samples)})
        return [
            weights.reasoning * (float(vectors[reason] @ vectors[sample.reason]) if reason else 0)
            + weights.answer * is_correct_answer(parse_reply_value(reply, sample), sample)
            + weights.form * bool(_REPLY_FORMAT.fullmatch(reply))
            for reply, reason, sample in zip(replies, reasons, samples, strict=True)
        ]

    @torch.no_grad()
    def _embed_texts(self, texts: set[str]) -> dict[str, torch.Tensor]:
        ordered = sorted(texts)
        # E5 was trained with this prefix.
        batch = self._tokenizer(
            [f"query: {text}" for text in ordered], padding=True, truncation=True, return_tensors="pt"
        )
        summed = (self._embedder(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(dim=1)
        return dict(zip(ordered, torch.nn.functional.normalize(summed), strict=True))
