import pytest

from groundplan import Client


@pytest.fixture(scope="session")
def local_client(wheel, encoder):
    with Client() as client:
        yield client


@pytest.fixture(scope="session")
def remote_client(gateway):
    with Client(gateway) as client:
        yield client


@pytest.fixture(params=["local_client", "remote_client"])
def any_client(request):
    return request.getfixturevalue(request.param)
