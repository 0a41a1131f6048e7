"""The core, the client and the gateway do not name any world. import-linter checks their imports."""

import re
from pathlib import Path

import groundplan
import groundplan_gateway
from groundplan.worlds.registry import WORLDS

CORE_DIRECTORY = Path(groundplan.__file__).parent
EXEMPT_DIRECTORIES = [
    CORE_DIRECTORY / name for name in ("eai", "score_report", *(f"worlds/{n}" for n in WORLDS))
]
# This simulator is a client of the VirtualHome world: it sends its scene in that world's request format.
EXEMPT_DIRECTORIES.append(CORE_DIRECTORY / "control/simulators/mujoco")
# PDDL is also the language of operators, and `behavior` and `custom` are also English words.
WORLD_NAME = re.compile(
    r"""(?i:virtualhome(?!_script)|robotouille|alfworld)|BEHAVIOR\b"""
    r"""|["'`./](?:pddl|behavior|custom)["'`/]|\b(?:pddl|behavior|custom) world\b"""
)


def test_no_world_is_named_outside_its_directory():
    paths = [*CORE_DIRECTORY.rglob("*.py"), *Path(groundplan_gateway.__file__).parent.rglob("*.py")]
    mentions = [
        f"{path}:{number}: {line.strip()}"
        for path in paths
        if not any(map(path.is_relative_to, EXEMPT_DIRECTORIES))
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if WORLD_NAME.search(line)
    ]
    assert len(paths) > 100
    assert mentions == []
