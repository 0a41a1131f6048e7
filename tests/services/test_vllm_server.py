"""Likelihoods from vLLM's own OpenAI server. Only scripts/test-vllm runs it."""

import sys
import threading
from contextlib import suppress

import httpx
import pytest

from groundplan.runtime.loopback import find_free_port
from services.support import compute_reference_likelihoods, fetch_likelihoods
from support.model_fixtures import ENGINE, find_non_loopback_sockets, get_descendant_processes, wait_until

pytestmark = pytest.mark.skipif(ENGINE != "vllm", reason="needs vLLM")


def test_likelihoods_match_reference_forward_pass(smol_directory):
    from groundplan_services.deployment.supervisor import run_supervised

    def is_server_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/models").is_success

    port = find_free_port()
    url = f"http://127.0.0.1:{port}/v1"
    options = f"--host 127.0.0.1 --port {port} --served-model-name smol --dtype float32 --max-model-len 512"
    options += f" --enforce-eager --kv-cache-memory-bytes {256 << 20}"
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", smol_directory, *options.split()]
    with run_supervised(command) as (_, output):
        threading.Thread(target=sys.stdout.writelines, args=(output,), daemon=True).start()
        wait_until(is_server_ready, seconds=900)
        assert find_non_loopback_sockets(get_descendant_processes()) == []
        assert fetch_likelihoods(url, "smol") == pytest.approx(
            compute_reference_likelihoods(smol_directory), abs=0.01
        )
