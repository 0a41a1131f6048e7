"""Schedules garbage collection, which holds the GIL for a time proportional to the objects it visits."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

# Reference counting frees nearly all that a request allocates. The last threshold is never reached.
_THRESHOLDS = (10_000, 1, 2**30)
_MIDDLE_COLLECTIONS_PER_FULL = 4
_CHECK_INTERVAL_S = 0.5
_MAX_DELAY_S = 10.0
_UNFREEZE_INTERVAL_S = 3600


@asynccontextmanager
async def schedule_collections(is_idle: Callable[[], bool]) -> AsyncIterator[None]:
    """Within the block, skip the objects that exist now, and prefer times at which `is_idle` returns True."""
    previous_thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    task = asyncio.create_task(_run_full_collections(is_idle))
    try:
        yield
    finally:
        task.cancel()
        if previous_thresholds != _THRESHOLDS:  # Otherwise another application in this process restores them.
            gc.set_threshold(*previous_thresholds)


async def _run_full_collections(is_idle: Callable[[], bool]) -> None:
    """Run each full collection that is due once `is_idle` returns True, or after `_MAX_DELAY_S`.

    A large request makes one due, but frees its objects when it ends. What an idle server retains is modules
    and caches, so later collections skip it, except for one in each `_UNFREEZE_INTERVAL_S`.
    """
    delay_s, unfreeze_time = 0.0, time.monotonic() + _UNFREEZE_INTERVAL_S
    while True:
        await asyncio.sleep(_CHECK_INTERVAL_S)
        is_due = gc.get_count()[2] >= _MIDDLE_COLLECTIONS_PER_FULL
        delay_s = delay_s + _CHECK_INTERVAL_S if is_due else 0.0
        if is_due and is_idle():
            if time.monotonic() > unfreeze_time:
                unfreeze_time = time.monotonic() + _UNFREEZE_INTERVAL_S
                gc.unfreeze()
            gc.collect()
            gc.freeze()
        elif delay_s > _MAX_DELAY_S:
            delay_s = 0.0
            gc.collect()
