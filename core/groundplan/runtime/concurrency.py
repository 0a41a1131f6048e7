"""Helpers that run coroutines concurrently."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from groundplan.errors import GroundplanError

T = TypeVar("T")
Jobs = Iterable[Coroutine[Any, Any, T]]


async def yield_to_event_loop() -> None:
    """Let other requests reach the same stage.

    Running one stage for many requests in succession keeps it in the CPU cache.
    """
    await asyncio.sleep(0)


async def gather_all(jobs: Jobs[T]) -> list[T]:
    """Run `jobs` concurrently and return their results in order.

    The first error cancels the other jobs and is raised unwrapped.
    """
    if len(jobs := list(jobs)) == 1:  # Creating a task costs two event loop iterations.
        return [await jobs[0]]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
    except ExceptionGroup as errors:
        failures = list(errors.with_traceback(None).exceptions)
    else:
        return [task.result() for task in tasks]
    # A frame in the error's traceback must not refer to the error: that cycle would retain the request.
    tasks.clear()
    raise failures.pop(0)


async def gather_outcomes(jobs: Jobs[T]) -> tuple[list[T], list[GroundplanError]]:
    """Run `jobs` concurrently.

    Return the results of those that succeed, and the GroundplanError of each that fails.
    """
    outcomes = await gather_all(map(_capture_outcome, jobs))
    failures = [outcome for outcome in outcomes if isinstance(outcome, GroundplanError)]
    return [outcome for outcome in outcomes if not isinstance(outcome, GroundplanError)], failures


async def gather_successes(jobs: Jobs[T]) -> list[T]:
    """Run `jobs` concurrently and return the successful results.

    Raise the first GroundplanError only if all jobs fail.
    """
    if len(jobs := list(jobs)) == 1:
        return [await jobs[0]]
    results, failures = await gather_outcomes(jobs)
    if failures and not results:
        raise failures.pop(0)  # As in `gather_all`, to avoid a cycle.
    return results


async def _capture_outcome(job: Coroutine[Any, Any, T]) -> T | GroundplanError:
    try:
        return await job
    except GroundplanError as error:
        return error


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` and return its result. Raises `RuntimeError` if it suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a coroutine suspended during a synchronous call")
