"""Entry point of the fork server and its planner processes.

A planner process writes its id, reads one job from stdin, writes each report as a JSON line, and exits when
stdin closes.
"""

import gc
import json
import math
import os
import pickle
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.constraints import compile_action_costs, compile_constraints, remove_stage_steps
from groundplan.worlds.pddl.grounding import ground_task
from groundplan.worlds.pddl.job import EXTENDED_COMMAND, ExtendedSearchJob, SearchJob, SearchReport
from groundplan.worlds.pddl.parser import Domain
from groundplan.worlds.pddl.portfolio import Portfolio

_STATM_PATH = Path("/proc/self/statm")
_MEMORY_HEADROOM_BYTES = 16 << 20
_MEMORY_CHECK_INTERVAL_S = 0.01  # CPU time, in which Python allocates far less than the headroom.


def run_job(job: SearchJob | ExtendedSearchJob, deadline: Deadline) -> Iterator[SearchReport]:
    """Ground and search `job` until `deadline`, and yield each report."""
    if isinstance(job, ExtendedSearchJob):
        from groundplan.worlds.pddl.engines.portfolio import EnginePortfolio

        yield from EnginePortfolio(job, deadline).iter_reports()
        return
    started = time.monotonic()
    parsed = Domain(job.domain, Deadline(math.inf)).parse_problem(job.problem)
    task = parsed.task
    compile_action_costs(job, task, parsed.function_values)
    compile_constraints(job, task)
    portfolio = Portfolio(ground_task(task, deadline), deadline)
    yield from map(remove_stage_steps, portfolio.find_first_plan(time.monotonic() - started))
    if job.should_optimize:
        yield from map(remove_stage_steps, portfolio.improve_plan())


def _set_resource_limit(limit: int, amount: int) -> None:
    """Set the resource `limit` to `amount`, or to the hard limit if that is lower.

    Fast Downward's search inherits it.
    """
    _, hard_limit = resource.getrlimit(limit)
    amount = amount if hard_limit == resource.RLIM_INFINITY else min(amount, hard_limit)
    resource.setrlimit(limit, (amount, amount))


def _start_memory_watchdog(max_bytes: int) -> None:
    """Raise MemoryError shortly before the process reaches `max_bytes`.

    With no free memory, Python 3.11 can loop forever while unwinding from a MemoryError.
    """

    def check_memory(*_: object) -> None:
        if (
            int(_STATM_PATH.read_text().split()[0]) * resource.getpagesize()
            > max_bytes - _MEMORY_HEADROOM_BYTES
        ):
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise MemoryError

    if _STATM_PATH.exists():
        signal.signal(signal.SIGPROF, check_memory)
        signal.setitimer(signal.ITIMER_PROF, _MEMORY_CHECK_INTERVAL_S, _MEMORY_CHECK_INTERVAL_S)


def _exit_on_stdin_close(main_thread: int) -> None:
    """Terminate the process group when stdin closes, which happens when the request ends or the service is
    killed.
    """
    with suppress(ConnectionError):
        os.read(0, 1)
    signal.pthread_kill(main_thread, signal.SIGTERM)
    time.sleep(1)
    os.killpg(0, signal.SIGKILL)


def _run_planner_process() -> None:
    # Raising SystemExit makes `subprocess.run` kill and reap the search process.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print(os.getpid(), flush=True)
    job, deadline = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_on_stdin_close, args=[threading.get_ident()], daemon=True).start()
    _set_resource_limit(resource.RLIMIT_AS, job.memory_mb << 20)
    _start_memory_watchdog(job.memory_mb << 20)
    _set_resource_limit(resource.RLIMIT_CPU, max(0, math.ceil(deadline.remaining_s)) + 2)
    _set_resource_limit(resource.RLIMIT_CORE, 0)
    out_of_memory_line = json.dumps(SearchReport("out_of_memory")).encode() + b"\n"
    try:
        for report in run_job(job, deadline):
            print(json.dumps(report), flush=True)
    except MemoryError:
        os.write(1, out_of_memory_line)
    print(json.dumps(SearchReport("finished")), flush=True)


def _reap_children(*_: object) -> None:
    """Reap the planner processes that have exited, and kill the engines of any that crashed."""
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if child[1]:
                with suppress(ProcessLookupError):
                    os.killpg(child[0], signal.SIGKILL)


def _serve_forks() -> int | None:
    """Fork for each command on stdin. Return its connection in the fork, or None once stdin closes."""
    signal.signal(signal.SIGCHLD, _reap_children)
    control = socket.socket(fileno=0)
    while True:
        command, connections, *_ = socket.recv_fds(control, 1, 1)
        if not command:
            return None
        if command == EXTENDED_COMMAND:
            import_module("groundplan.worlds.pddl.engines.portfolio")
            with suppress(ImportError):
                import_module("kairos")
        gc.freeze()  # A collection in the fork would copy every page.
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            control.detach()
            return connections[0]
        os.close(connections[0])


if __name__ == "__main__":
    if (connection := _serve_forks()) is not None:
        os.setsid()
        for descriptor in (0, 1):
            os.dup2(connection, descriptor)
        with suppress(SystemExit, EOFError, ConnectionError, pickle.UnpicklingError):
            _run_planner_process()
    os._exit(0)  # Skips deallocation, which takes seconds for a grounded task.
