"""Reads a dataset's Parquet files: small columns eagerly, and large ones a few rows at a time."""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

_BATCH_ROW_COUNT = 8


class ParquetTable:
    """One Parquet data file of a dataset."""

    def __init__(self, path: Path, eager_columns: Collection[str]) -> None:
        """Open `path` and load those of `eager_columns` that exist."""
        self.path = path
        self._file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
        self.column_names: list[str] = self._file.schema_arrow.names
        self._eager_table = self._file.read(
            [name for name in self.column_names if name in eager_columns], use_threads=False
        )
        self._episodes, self._frames = (
            self.get_numeric_values(name, np.arange(len(self._eager_table)))[:, 0]
            for name in ("episode_index", "frame_index")
        )
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        self._group_starts = [0, *accumulate(group.num_rows for group in groups)]
        self._cursors: dict[str, tuple[int, Any, Iterator[Any]]] = {}

    def get_episode_rows(self, episode: int) -> NDArray[np.intp]:
        """Return the row indices of the episode with index `episode`, in frame order."""
        rows = np.flatnonzero(self._episodes == episode)
        return rows[self._frames[rows].argsort()]

    def get_numeric_values(self, name: str, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the values of the eager column `name` at `rows`, as a matrix with one row each and NaN for a
        missing value. Raise `KeyError` if the column is absent.
        """
        if name not in self.column_names:
            raise KeyError(name)
        return (
            to_numpy_array(self._eager_table[name].take(rows).combine_chunks())
            .astype(float)
            .reshape(len(rows), -1)
        )

    def read_cell(self, name: str, row: int) -> Any:
        """Return the value of column `name` at `row`, as an Arrow array of length 1. Raise `KeyError` if the
        column is absent.

        A row group can only be read from its start, so a cursor is kept for each column.
        """
        if name not in self.column_names:
            raise KeyError(name)
        group = bisect_right(self._group_starts, row) - 1
        start, batch, batches = self._cursors.get(name, (-1, (), iter(())))
        if not self._group_starts[group] <= start <= row:
            start, batch = self._group_starts[group], ()
            batches = self._file.iter_batches(_BATCH_ROW_COUNT, [group], [name], use_threads=False)
        while row >= start + len(batch):
            start, batch = start + len(batch), next(batches)
        self._cursors[name] = start, batch, batches
        return batch[name].slice(row - start, 1)


def to_numpy_array(values: Any) -> NDArray[Any]:
    """Return the Arrow array `values`, which may contain nested lists, as one NumPy array."""
    shape = [len(values)]
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    while hasattr(values.type, "value_type"):
        shape.append(len(values[0]))
        values = values.flatten()
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)
