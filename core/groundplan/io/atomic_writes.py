"""Writes a file or directory so that readers see either all of it or none of it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def write_atomically(target: Path, *, is_concurrent: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `target` if the block succeeds.

    The temporary name is constant, so that a write deletes what a killed process left. Set `is_concurrent` if
    other processes may write `target` at the same time; the name is then unique.
    """
    temporary_path = target.with_name(f"{target.name}.{uuid4().hex if is_concurrent else 'draft'}")
    target.parent.mkdir(parents=True, exist_ok=True)
    _delete_path(temporary_path)
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        _delete_path(temporary_path)


def _delete_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
