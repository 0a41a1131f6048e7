import os
import shutil
import subprocess
import tarfile
from functools import cache
from pathlib import Path

import httpx
import pytest

from groundplan.config.settings import Settings
from groundplan.eai.bddl import open_bddl
from groundplan.eai.behavior.simulator import Simulator
from groundplan.eai.scorer_environment import run_referee
from groundplan.eai.wheel import open_wheel
from groundplan.errors import Unavailable
from groundplan.language.encoder import load_encoder
from groundplan.runtime.loopback import find_free_port
from groundplan.runtime.resources import load_resources
from groundplan_benchmarks.harness.servers import serve_gateway
from support.mock_model import start_mock_model


@pytest.fixture(scope="session", autouse=True)
def _use_temporary_data_directory(tmp_path_factory):
    """Keep episodes and trajectories out of the developer's data directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GROUNDPLAN_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def wheel():
    try:
        return open_wheel()
    except Unavailable as error:
        pytest.skip(f"needs the benchmark's wheel: {error}")


@pytest.fixture(scope="session")
def bddl():
    try:
        return open_bddl()
    except Unavailable as error:
        pytest.skip(f"needs the benchmark's taxonomy: {error}")


@pytest.fixture(scope="session")
def benchmark_data(tmp_path_factory):
    """A function that locates data that cannot be downloaded: the directory NAME or NAME.tar.gz in
    GROUNDPLAN_TEST_DATA.
    """

    @cache
    def get_data_directory(name):
        if not (data_root := os.environ.get("GROUNDPLAN_TEST_DATA")):
            pytest.skip(f"needs GROUNDPLAN_TEST_DATA set to a directory with {name} or {name}.tar.gz")
        if (directory := Path(data_root, name)).is_dir():
            return directory
        if not (path := Path(data_root, f"{name}.tar.gz")).is_file():
            pytest.skip(f"needs {directory} or {path}")
        with tarfile.open(path) as archive:
            archive.extractall(extracted := tmp_path_factory.mktemp(name), filter="data")
        return extracted / name if (extracted / name).is_dir() else extracted

    return get_data_directory


@pytest.fixture(scope="session")
def simulator_factory():
    """The official BEHAVIOR simulator class, which takes a list of activities."""
    try:
        run_referee("referee.official")
    except Unavailable as error:
        pytest.skip(f"needs the benchmark's scorer: {error}")
    return Simulator


@pytest.fixture(scope="session")
def encoder():
    try:
        return load_encoder()
    except Unavailable as error:
        pytest.skip(f"needs the sentence encoder: {error}")


@pytest.fixture(scope="session")
def gateway(wheel, encoder):
    """The URL of a real server with default settings."""
    with serve_gateway() as url:
        yield url


@pytest.fixture
def client(gateway):
    with httpx.Client(base_url=gateway, timeout=30, trust_env=False) as client:
        yield client


@pytest.fixture
def redis_server(tmp_path):
    """A real redis-server, as its process and its URL."""
    if not shutil.which("redis-server"):
        pytest.fail("redis-server is not installed; scripts/test installs it")
    port = find_free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept" in line for line in process.stdout)
            yield process, f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture
def mock_server():
    with start_mock_model() as server:
        yield server


@pytest.fixture(scope="session")
def resources(wheel, encoder):
    return load_resources(Settings())
