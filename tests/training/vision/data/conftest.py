import pytest

for package in ("av", "pyarrow"):
    pytest.importorskip(package, reason="needs the extras `train` and `vision`")
