"""LRU cache of the attention keys and values of recent prompts, reused by prompts with a common prefix."""

from dataclasses import dataclass
from itertools import takewhile

import torch

from groundplan_services.engines.kv_cache import PastKeyValues

_MAX_PROMPTS = 16
_MAX_BYTES = 512 << 20  # excluding the newest prompt


@dataclass(eq=False)
class Prefill:
    """The result of prefilling one prompt: its keys and values, and the logits of the next token."""

    cache_key: list[int]
    """The prompt's tokens, with image tokens replaced by content ids."""
    adapter: str | None
    past: PastKeyValues
    logits: torch.Tensor
    position_offset: int

    @property
    def size_bytes(self) -> int:
        """The memory used by the keys and values."""
        return sum(keys.nbytes + values.nbytes for keys, values in self.past)


class PrefixCache:
    """The most recently used prefills, bounded by count and by size."""

    def __init__(self) -> None:
        self._entries: list[Prefill] = []

    def find_longest_prefix(self, cache_key: list[int], adapter: str | None) -> tuple[Prefill | None, int]:
        """Return the prefill for `adapter` that shares the longest prefix with `cache_key`, and the prefix
        length; `(None, 0)` if the adapter has no entry.
        """
        candidates = [
            (entry, _get_common_prefix_length(entry.cache_key, cache_key))
            for entry in self._entries
            if entry.adapter == adapter
        ]
        return max(candidates, key=lambda pair: (pair[1], -len(pair[0].cache_key)), default=(None, 0))

    def add_prefill(self, prefill: Prefill) -> None:
        """Store `prefill` as the most recently used entry, and evict the oldest entries that exceed the
        limits.
        """
        older = [entry for entry in self._entries if entry is not prefill]
        while len(older) >= _MAX_PROMPTS or sum(entry.size_bytes for entry in older) > _MAX_BYTES:
            del older[0]
        self._entries = [*older, prefill]


def _get_common_prefix_length(first: list[int], second: list[int]) -> int:
    return sum(takewhile(bool, (a == b for a, b in zip(first, second, strict=False))))
