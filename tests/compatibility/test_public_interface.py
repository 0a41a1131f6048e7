"""The released interfaces may gain entries, but must not lose or change one."""

import pytest

from compatibility.public_interface import INTERFACES, SNAPSHOT_DIRECTORY


@pytest.mark.parametrize("interface", INTERFACES)
def test_interface_keeps_every_released_entry(interface):
    released = set((SNAPSHOT_DIRECTORY / f"{interface}.txt").read_text().splitlines())
    assert sorted(released - set(INTERFACES[interface]())) == []
