from importlib.util import find_spec

import pytest

from support.model_fixtures import hosting_extra  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _required_extras(hosting_extra):  # noqa: F811
    # Avoid importing them: MuJoCo would select its renderer before the package sets MUJOCO_GL.
    if not all(map(find_spec, ("trl", "metaworld"))):
        pytest.skip("needs the extras `train` and `vision`")
