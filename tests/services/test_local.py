"""Local hosting: network isolation, startup error reporting, and cleanup of processes and files."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from groundplan.errors import Unavailable
from groundplan_services.local import hosting
from support.model_fixtures import (
    ENGINE,
    build_hosted_model,
    filter_running_processes,
    get_descendant_processes,
    make_adapter,
    wait_until,
)

psutil = pytest.importorskip("psutil")

HOSTING_SCRIPT = """
import os, sys, time
from groundplan.hosting import HostedModel
from groundplan_services.local import hosting
with hosting([HostedModel.model_validate_json(sys.argv[1])]):
    print(os.getpid(), flush=True)
    time.sleep(600)
"""

# The worst case that Ray or vLLM could leave: an orphan in its own session that ignores SIGTERM and holds
# shared memory.
ORPHAN_SCRIPT = """
import os, signal, sys, time
from groundplan_services.deployment.supervisor import run_supervised
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
orphan = '''
import mmap, os, signal, time
if not os.fork():
    os.setsid()
    if os.fork(): os._exit(0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    segment = open(f"/dev/shm/psm_test_{os.getpid()}", "w+b")
    segment.truncate(1)
    mapped = mmap.mmap(segment.fileno(), 1)
    print(flush=True)
time.sleep(600)
'''
with run_supervised([sys.executable, "-c", orphan]) as (_, output):
    next(output)
    print(os.getpid(), flush=True)
    time.sleep(600)
"""


@contextmanager
def start_caller_process(*command):
    """Run `command` and yield the calling process.

    On exit, assert that its descendants and their files are removed.
    """
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as outer:
        process = psutil.Process(int(outer.stdout.readline()))
        try:
            started = get_descendant_processes(process.pid)
            (supervisor,) = process.children()
            home = Path(filter_running_processes(supervisor.children())[0].cwd())
            assert (home / "ray_bootstrap_config.yaml").exists()
            mapped = {
                mapping.path for child in filter_running_processes(started) for mapping in child.memory_maps()
            }
            yield process
            wait_until(lambda: not filter_running_processes(started), seconds=30)
            assert not home.exists()
            assert [path for path in mapped if path.startswith("/dev/shm/") and Path(path).exists()] == []
        finally:
            for survivor in filter_running_processes([process]):
                survivor.kill()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_supervisor_terminates_orphans_when_caller_exits(signal_number):
    with start_caller_process(sys.executable, "-c", ORPHAN_SCRIPT) as process:
        wait_until(lambda: len(filter_running_processes(get_descendant_processes(process.pid))) == 3)
        os.killpg(process.pid, signal_number)  # the whole group, as a terminal does


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_ray_connects_only_to_loopback_and_exits_with_killed_caller(tiny_qwen_directory, tmp_path):
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmmsg", "-s", "0", "-o", trace]
    model = build_hosted_model("qwen", tiny_qwen_directory, context=256).model_dump_json()
    with start_caller_process(*strace, sys.executable, "-c", HOSTING_SCRIPT, model) as process:
        process.kill()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(.+?)"', trace.read_text()))
    assert "127.0.0.1" in {address.removeprefix("::ffff:") for address in addresses}
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_ineffective_adapter_fails_startup_and_preserves_caller_state(tiny_qwen_directory, tmp_path):
    def get_process_state():
        return (
            dict(os.environ),
            [signal.getsignal(signal_number) for signal_number in signal.Signals],
            get_descendant_processes(),
        )

    adapters = {
        "trained": make_adapter(tiny_qwen_directory, tmp_path / "trained", 4),
        "idle": make_adapter(tiny_qwen_directory, tmp_path / "idle", 4, strength=0),
    }
    before = get_process_state()
    cause = "could not start: model-qwen: the adapter 'idle' does not change the logprobs of 'qwen'"
    with (
        pytest.raises(Unavailable, match=cause),
        hosting([build_hosted_model("qwen", tiny_qwen_directory, adapters=adapters)]),
    ):
        pass
    assert get_process_state() == before


@pytest.mark.skipif(ENGINE != "vllm", reason="vLLM fails in a process of its own")
def test_vllm_startup_error_reports_root_cause(tiny_qwen_directory):
    small_cache_arguments = {"enforce_eager": True, "kv_cache_memory_bytes": 1 << 20}
    model = build_hosted_model("qwen", tiny_qwen_directory, context=32768, vllm_args=small_cache_arguments)
    with pytest.raises(Unavailable, match="KV cache"), hosting([model]):
        pass
