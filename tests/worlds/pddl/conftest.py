from importlib.util import find_spec

import pytest


@pytest.fixture(autouse=True)
def _pddl_extra():
    if not find_spec("up_fast_downward"):
        pytest.skip("needs the `pddl` extra")
