"""Cached virtual environments for tools whose dependencies are too large to install with groundplan."""

import logging
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from groundplan.errors import Unavailable
from groundplan.io.downloads import get_cache_directory

_log = logging.getLogger(__name__)


def ensure_virtual_environment(
    name: str, requirements: Sequence[str], without_dependencies: Sequence[str] = ()
) -> Path:
    """Return the `bin` directory of the environment `name`, installing it if it is missing or `requirements`
    changed. The packages in `without_dependencies` are installed too, ignoring the dependencies they declare.

    Raises:
        Unavailable: pip failed.
    """
    directory = get_cache_directory() / f"{name}-{sys.implementation.cache_tag}"
    python, marker_file, expected_requirements = (
        directory / "bin/python",
        directory / "installed.txt",
        "\n".join([*requirements, *without_dependencies]),
    )
    with FileLock(f"{directory}.lock"):
        if not (
            marker_file.exists() and marker_file.read_text() == expected_requirements and python.exists()
        ):
            _log.warning("Installing %s in %s. This happens once.", name, directory)
            venv.create(directory, clear=True, symlinks=True)
            install_command = [sys.executable, "-m", "pip", "--python", str(python), "install", "--no-input"]
            _run_pip(name, [*install_command, *requirements])
            if without_dependencies:
                _run_pip(name, [*install_command, "--no-deps", *without_dependencies])
            marker_file.write_text(expected_requirements)
    return python.parent


def _run_pip(name: str, command: Sequence[str]) -> None:
    pip = subprocess.run(command, capture_output=True, text=True, check=False)
    if pip.returncode:
        raise Unavailable(f"cannot install {name}: {pip.stderr.strip()[-500:]}")
