"""The memory-mapped files through which several workers share their metrics.

prometheus_client creates sparse files. On a full disk, the first access to a page of one raises SIGBUS, which
kills the worker. `MetricFile` allocates each page before it is accessed.
"""

import logging
from pathlib import Path

from prometheus_client.mmap_dict import MmapedDict

_MIN_FILE_BYTES = 2**16  # prometheus_client's initial size, which it doubles as needed
_MAX_ENTRY_OVERHEAD_BYTES = 36  # the file header, and an entry's length, padding, value and timestamp
_log = logging.getLogger(__name__)


class MetricFile:
    """Replacement for prometheus_client's `MmapedDict` on the file `filename`.

    While the disk is full, the values of new series stay in memory. A later write stores them.
    """

    def __init__(self, filename: str) -> None:
        self._path = Path(filename)
        self._mapping: MmapedDict | None = None
        self._stored_keys: set[str] = set()
        self._pending_values: dict[str, tuple[float, float]] = {}

    def read_value(self, key: str) -> tuple[float, float]:
        """Return the value and timestamp of the series `key`, and create it with zeros if it is new."""
        if not (mapping := self._try_allocate_entry(key)):
            return self._pending_values.setdefault(key, (0.0, 0.0))
        value, timestamp = mapping.read_value(key)  # type: ignore[no-untyped-call]
        return value, timestamp

    def write_value(self, key: str, value: float, timestamp: float) -> None:
        """Set the series `key` to `value` at `timestamp`, and store the pending series if there is space."""
        if self._mapping and not self._pending_values:
            self._mapping.write_value(key, value, timestamp)  # type: ignore[no-untyped-call]
            return
        self._pending_values[key] = value, timestamp
        is_disk_full = False
        for pending_key in list(self._pending_values):
            if is_disk_full and pending_key not in self._stored_keys:
                continue
            if mapping := self._try_allocate_entry(pending_key):
                mapping.write_value(pending_key, *self._pending_values.pop(pending_key))  # type: ignore[no-untyped-call]
            else:
                is_disk_full = True

    def close(self) -> None:
        """Unmap and close the file."""
        if self._mapping:
            self._mapping.close()  # type: ignore[no-untyped-call]

    def _try_allocate_entry(self, key: str) -> MmapedDict | None:
        """Return the mapping once it has disk space for `key`, or None if the space cannot be allocated."""
        if key in self._stored_keys:
            return self._mapping
        keys = [*self._stored_keys, key]
        required_bytes = sum(map(len, keys)) + _MAX_ENTRY_OVERHEAD_BYTES * len(keys)
        try:
            with self._path.open("ab") as file:
                file.write(
                    bytes(max(0, max(_MIN_FILE_BYTES, 2 ** required_bytes.bit_length()) - file.tell()))
                )
            if not self._mapping:  # The file has entries if an earlier worker had the same process id.
                self._mapping = MmapedDict(self._path)  # type: ignore[no-untyped-call]
                self._stored_keys = {entry[0] for entry in self._mapping.read_all_values()}  # type: ignore[no-untyped-call]
        except OSError as error:
            if not self._pending_values:
                _log.warning("/metrics omits new series until %s can be written: %s", self._path, error)
            return None
        self._stored_keys.add(key)
        return self._mapping
