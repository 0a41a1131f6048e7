"""Jobs for the isolated workers, which must be able to import them."""

import os
import time

from groundplan.errors import NoTrajectory


def get_process_id(deadline):
    os.write(1, b"output of native code")
    return os.getpid()


def raise_error(is_expected, deadline):
    raise NoTrajectory("unmet", stage="lift") if is_expected else KeyError("bug")


def allocate_memory(megabytes, deadline):
    return len(bytearray(megabytes << 20))


def exit_process(deadline):
    os._exit(1)


def ignore_deadline(marker_path, deadline):
    marker_path.touch()
    time.sleep(600)
