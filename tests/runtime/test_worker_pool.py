import asyncio
import os
import sys

import pytest

from groundplan.errors import Unavailable
from groundplan.runtime.worker_pool import WorkerPool
from groundplan.worlds.pddl.demo import demo_requests
from groundplan.worlds.pddl.problem import parse_domain
from support import create_test_deadline, run_crashing_job, run_starved_job, run_time_allocating_job


def run_with_worker_crashes(directory, crash_count):
    return asyncio.run(
        WorkerPool().run_job(
            run_crashing_job, os.getpid(), directory, crash_count, deadline=create_test_deadline()
        )
    )


def test_job_is_retried_after_one_worker_crash(tmp_path):
    assert run_with_worker_crashes(tmp_path, crash_count=1) == "done"


def test_repeated_worker_crash_raises_unavailable(tmp_path):
    with pytest.raises(Unavailable, match="died"):
        run_with_worker_crashes(tmp_path, crash_count=2)


def test_job_can_allocate_fraction_of_deadline():
    assert (
        asyncio.run(WorkerPool().run_job(run_time_allocating_job, deadline=create_test_deadline())) == "done"
    )


def test_cpu_starved_job_is_not_restarted(tmp_path, monkeypatch):
    monkeypatch.setattr("groundplan.runtime.worker_pool._SHORT_JOB_TIMEOUT_S", 0.2)
    asyncio.run(
        WorkerPool().run_job(run_starved_job, os.getpid(), tmp_path, 0.25, deadline=create_test_deadline())
    )
    assert len(list(tmp_path.iterdir())) == 1


def test_worker_parses_pddl_when_main_module_has_no_file(monkeypatch):
    pytest.importorskip("fast_downward.translate", reason="needs the `pddl` extra")
    monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)
    domain_text = demo_requests()["actions"]["domain"]
    domain = asyncio.run(
        WorkerPool().run_in_process(parse_domain, domain_text, deadline=create_test_deadline())
    )
    assert domain.name in domain_text.lower()
