"""LPG-td (Gerevini, Saetti and Serina, JAIR 2003), a local search that scales on numeric problems.

It is incomplete, so it proves nothing. Its package, `up-lpg`, exists only for some platforms.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.engines.compilation import CompiledTask
from groundplan.worlds.pddl.engines.protocol import EngineResult
from groundplan.worlds.pddl.engines.writer import TaskWriter
from groundplan.worlds.pddl.notation import parse_step

_STEP = re.compile(r"^ *([\d.]+): (\(a\d+[ o\d]*\)) \[D:([\d.]+);", re.M | re.I)
_FIRST_TIMEOUT_S = 2.0
_MAX_RUN_COUNT = 6


def run_lpg(task: CompiledTask, deadline: Deadline, first_seed: int = 1) -> Iterator[EngineResult]:
    """Yield a plan for `task` from each of several runs until `deadline`, with seeds from `first_seed`."""
    package = find_spec("up_lpg")
    if not (package and hasattr(os, "memfd_create")):
        return
    writer = TaskWriter(task)
    with (
        _open_memory_file(writer.format_domain()) as domain,
        _open_memory_file(writer.format_problem()) as problem,
    ):
        binary = Path(str(package.origin)).with_name("lpg")
        command = [str(binary), "-o", f"/dev/fd/{domain}", "-f", f"/dev/fd/{problem}", "-n", "1", "-noout"]
        for seed in range(first_seed, first_seed + _MAX_RUN_COUNT):
            if (timeout_s := min(_FIRST_TIMEOUT_S * 2 ** (seed - 1), deadline.remaining_s)) <= 0:
                return
            try:
                result = subprocess.run(
                    [*command, "-seed", str(seed)],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=timeout_s,
                    pass_fds=(domain, problem),
                )
            except subprocess.TimeoutExpired:
                continue
            if not (
                steps := _STEP.findall(result.stdout.decode(errors="replace").rpartition("Plan computed:")[2])
            ):
                return
            steps.sort(key=lambda step: float(step[0]))
            yield task.decode_plan((parse_step(text), float(start), None) for start, text, _ in steps)


@contextmanager
def _open_memory_file(text: str) -> Iterator[int]:
    """Yield the descriptor of a file with `text` that is not on disk, so that a killed process leaves
    nothing.
    """
    with os.fdopen(os.memfd_create("pddl"), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        yield file.fileno()
