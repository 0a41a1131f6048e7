import asyncio
from contextlib import aclosing

import psutil
import pytest

from groundplan.errors import NoTrajectory, Overloaded, TimedOut, TooLarge, Unavailable
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.isolated_workers import IsolatedWorkerPool
from runtime import isolated_jobs as jobs
from support import create_test_deadline


def run_with_pool(scenario):
    """Return the result of `scenario(run_job)` on a pool with one worker."""

    async def run_scenario():
        async with aclosing(IsolatedWorkerPool(1, 256)) as pool:
            return await scenario(
                lambda job, *args, deadline=None: pool.run_job(
                    job, *args, deadline=deadline or create_test_deadline()
                )
            )

    return asyncio.run(run_scenario())


def test_worker_is_reused_after_errors_and_stopped_on_close():
    async def scenario(run_job):
        process_id = await run_job(jobs.get_process_id)
        with pytest.raises(NoTrajectory) as error:
            await run_job(jobs.raise_error, True)
        assert error.value.extra == {"stage": "lift"}
        with pytest.raises(RuntimeError, match="KeyError: 'bug'"):
            await run_job(jobs.raise_error, False)
        assert await run_job(jobs.get_process_id) == process_id
        return process_id

    assert not psutil.pid_exists(run_with_pool(scenario))


def test_worker_is_replaced_after_crash_or_memory_limit():
    async def scenario(run_job):
        with pytest.raises(Unavailable, match="died"):
            await run_job(jobs.exit_process)
        with pytest.raises(TooLarge, match="memory_mb=256"):
            await run_job(jobs.allocate_memory, 300)
        assert await run_job(jobs.allocate_memory, 1) == 2**20

    run_with_pool(scenario)


def test_queue_is_bounded_and_cancellation_kills_worker(tmp_path):
    async def scenario(run_job):
        process_id = await run_job(jobs.get_process_id)
        tasks = [asyncio.create_task(run_job(jobs.ignore_deadline, tmp_path / "started")) for _ in range(65)]
        while not (tmp_path / "started").exists():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        with pytest.raises(Overloaded):
            await run_job(jobs.get_process_id)
        for task in reversed(tasks):
            task.cancel()
        await asyncio.wait(tasks)
        assert await run_job(jobs.get_process_id) != process_id
        assert not psutil.pid_exists(process_id)

    run_with_pool(scenario)


@pytest.mark.slow
def test_worker_that_ignores_deadline_is_killed(tmp_path):
    async def scenario(run_job):
        process_id = await run_job(jobs.get_process_id)
        with pytest.raises(TimedOut):
            await run_job(jobs.ignore_deadline, tmp_path / "started", deadline=Deadline.from_timeout(0.5))
        assert await run_job(jobs.get_process_id) != process_id

    run_with_pool(scenario)
