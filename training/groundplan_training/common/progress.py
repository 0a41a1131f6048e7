"""Progress bars that update less often when stderr is a log file."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from tqdm import tqdm

from groundplan.runtime.concurrency import gather_all

T = TypeVar("T")


def track_progress(entries: Iterable[T], title: str, total: int | None = None, **options: Any) -> "tqdm[T]":
    """Return a tqdm bar over `entries` with `title` and `total`. `options` are passed to tqdm."""
    return tqdm(entries, title, total, mininterval=0.2 if sys.stderr.isatty() else 10, **options)


async def run_concurrently(
    entries: Sequence[T], process_entry: Callable[[T], Awaitable[object]], title: str, concurrency: int
) -> None:
    """Await `process_entry` on each of `entries`, at most `concurrency` at a time, with a progress bar named
    `title`.
    """
    pending = iter(entries)

    async def run_worker() -> None:
        for entry in pending:
            await process_entry(entry)
            bar.update()
            await asyncio.sleep(0)  # The planner never yields; let the event loop handle Ctrl-C.

    with track_progress(entries, title, disable=not entries) as bar:
        await gather_all(run_worker() for _ in range(concurrency))
