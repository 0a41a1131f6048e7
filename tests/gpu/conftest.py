import os

import pytest

from groundplan_services.privacy import EVERYWHERE
from support.model_fixtures import make_tiny_qwen


@pytest.fixture(scope="session", autouse=True)
def _required_gpu():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    os.environ.update(EVERYWHERE)


@pytest.fixture(scope="session")
def tiny_qwen_directory(tmp_path_factory):
    """Unlike the shared fixture, this one does not require Ray, which the GPU tests do not start."""
    return make_tiny_qwen(tmp_path_factory.mktemp("qwen"))
