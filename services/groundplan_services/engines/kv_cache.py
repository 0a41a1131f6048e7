"""The attention keys and values of sequences that are decoded together."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer

# One sequence's keys and values for each layer, each shaped (heads, tokens, head size).
PastKeyValues = list[tuple[torch.Tensor, torch.Tensor]]

_SPARE_TOKENS = 128


class _PreallocatedLayer(DynamicLayer):
    """A cache layer with preallocated buffers. transformers' own layer copies all keys and values for every
    token.
    """

    def __init__(self, pasts: Sequence[tuple[torch.Tensor, torch.Tensor]], length: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self._key_buffer = _allocate_left_padded_buffer([keys for keys, _ in pasts], length)
        self._value_buffer = _allocate_left_padded_buffer([values for _, values in pasts], length)
        self._length = length
        self._refresh_views()
        self.is_initialized = True

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Append one token's `key_states` and `value_states` to each row, and return all keys and values."""
        self._key_buffer[:, :, self._length] = key_states[:, :, 0]
        self._value_buffer[:, :, self._length] = value_states[:, :, 0]
        self._length += 1
        return self._refresh_views()

    def _refresh_views(self) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys, self.values = (
            self._key_buffer[:, :, : self._length],
            self._value_buffer[:, :, : self._length],
        )
        return self.keys, self.values


def _allocate_left_padded_buffer(rows: Sequence[torch.Tensor], length: int) -> torch.Tensor:
    heads, _, head_size = rows[0].shape
    buffer = rows[0].new_zeros(len(rows), heads, length + _SPARE_TOKENS, head_size)
    for index, row in enumerate(rows):
        buffer[index, :, length - row.shape[1] : length] = row
    return buffer


def get_row_key_values(cache: Any, row: int, padding: int = 0) -> PastKeyValues:
    """Return each layer's keys and values for `row` of `cache`, without the first `padding` columns."""
    return [(layer.keys[row, :, padding:], layer.values[row, :, padding:]) for layer in cache.layers]


def create_cache(past: PastKeyValues, length: int) -> DynamicCache:
    """Return a new cache with a copy of the first `length` tokens of `past`."""
    cache = DynamicCache()
    for layer, (keys, values) in enumerate(past if length else []):
        cache.update(keys[None, :, :length], values[None, :, :length], layer)
    return cache


class KvBatch:
    """The left-padded KV cache of a batch.

    It is rebuilt when a row is added or removed, or when it is full.
    """

    def __init__(self, pasts: Sequence[PastKeyValues], position_offsets: Sequence[int]) -> None:
        """`position_offsets` holds each row's position id minus token index, which is nonzero only with
        images.
        """
        lengths = [past[0][0].shape[1] for past in pasts]
        self._length = max(lengths)
        self._capacity = self._length + _SPARE_TOKENS
        self._padding = self._length - torch.tensor(lengths, device=pasts[0][0][0].device)
        self._first_positions = self._padding.new_tensor(position_offsets) - self._padding
        self.cache = Cache(
            layers=[_PreallocatedLayer(layer, self._length) for layer in zip(*pasts, strict=True)]
        )

    @property
    def is_full(self) -> bool:
        """Whether the preallocated buffers have no capacity for another token."""
        return self._length == self._capacity

    def get_key_values(self, row: int) -> PastKeyValues:
        """Return the keys and values of `row`, without padding."""
        return get_row_key_values(self.cache, row, int(self._padding[row]))

    def prepare_next_step(self) -> dict[str, torch.Tensor]:
        """Extend each row by one token, and return the attention mask and position ids for that decoding
        step.
        """
        self._length += 1
        columns = torch.arange(self._length, device=self._padding.device)
        return {
            "attention_mask": columns >= self._padding[:, None],
            "position_ids": self._length - 1 + self._first_positions[:, None],
        }
