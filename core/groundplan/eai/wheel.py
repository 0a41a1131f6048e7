"""The `eai-eval` wheel (MIT), which contains the benchmark's data.

This module reads it as a zip archive, without installing it.
"""

import ast
import json
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from groundplan.eai.archives import PinnedArchive

REQUIREMENT = "eai-eval==1.0.5"
_WHEEL = PinnedArchive(
    REQUIREMENT,
    "eai_eval-1.0.5-py3-none-any.whl",
    "fe09f2a84cfb2451e111d02a2fa57e18797e747b73de23cb036d0d4e6502099f",
    "--eai-wheel",
)

_RESOURCES = "virtualhome_eval/resources"
_DATASET = "virtualhome_eval/dataset/programs_processed_precond_nograb_morepreconds"
_RECORDINGS = "TrimmedTestScene1_graph/results_intentions_march-13-18"


class Wheel:
    """Read access to the wheel at `path`, whose hash the caller has verified."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._archive = ZipFile(path)

    def read_text(self, path: str) -> str:
        """Return the archive member `path` as text with Unix line endings."""
        return self._archive.read(path).decode().replace("\r\n", "\n")

    def read_resource(self, name: str) -> Any:
        """Return the parsed JSON file `name` from the benchmark's resources directory."""
        return json.loads(self._archive.read(f"{_RESOURCES}/{name}"))

    def read_template(self, file: str, name: str, directory: str = "virtualhome_eval/evaluation") -> str:
        """Return the prompt string that the Python `file` in `directory` assigns to `name`.

        The file is parsed, not executed. Raises KeyError if there is no such assignment.
        """
        for statement in ast.parse(self._archive.read(f"{directory}/{file}")).body:
            match statement:
                case ast.Assign([ast.Name(target)], ast.Constant(str(text))) if target == name:
                    return text
        raise KeyError(name)

    def list_recordings(self) -> list[str]:
        """Return the sorted ids of the tasks that have a human-written program and scene graphs."""
        prefix = f"{_DATASET}/executable_programs/{_RECORDINGS}/file"
        names = (name for name in self._archive.namelist() if name.startswith(prefix))
        return sorted(name.removeprefix(prefix).removesuffix(".txt") for name in names)

    def read_program(self, recording: str) -> str:
        """Return the program of `recording`: a title line, a description line, then the steps."""
        return self._archive.read(
            f"{_DATASET}/executable_programs/{_RECORDINGS}/file{recording}.txt"
        ).decode()

    def read_initial_scene(self, recording: str) -> dict[str, Any]:
        """Return the initial scene graph of `recording`."""
        return dict(json.loads(self.read_graphs(recording))["init_graph"])

    def read_graphs(self, recording: str) -> bytes:
        """Return the JSON document of `recording` with `init_graph` and `final_graph`."""
        return self._archive.read(f"{_DATASET}/init_and_final_graphs/{_RECORDINGS}/file{recording}.json")


def open_wheel(local: Path | None = None, *, offline: bool = False) -> Wheel:
    """Open the wheel at `local`, or else the cached copy, which is downloaded on first use unless `offline`
    is true.
    """
    return Wheel(_WHEEL.resolve_path(local, offline=offline))
