"""The directory of an evaluation: its settings, raw outputs and results."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from groundplan.errors import InvalidRequest
from groundplan.io.atomic_writes import write_atomically
from groundplan.io.files import describe_path, read_text

FORMAT_VERSION = 1


class RunDirectory:
    """Reads and writes the files of the evaluation in `path`."""

    def __init__(self, path: Path) -> None:
        self.path, self.outputs_path = path, path / "outputs.jsonl"

    def prepare_run(
        self, settings: Mapping[str, Any], digests: Mapping[str, str], allow_url_change: bool
    ) -> dict[str, str]:
        """Create or resume the run with `settings`, and return its stored outputs by identifier.

        `digests` maps each identifier to its prompt's hash. Raises InvalidRequest if the directory holds
        other files, or outputs for other prompts or settings. `allow_url_change` exempts `model_url`.
        """
        name, stored = describe_path(self.path), settings
        if (self.path / "run.json").exists():
            stored = self.read_json("run.json")
        elif conflicts := [file for file in _RUN_FILES if (self.path / file).exists()]:
            raise InvalidRequest(
                f"{name} is not an evaluation, but has {conflicts[0]}; use another directory"
            )
        rows = self._recover_output_rows()
        changed_keys = [key for key in settings if stored.get(key) != settings[key]]
        is_url_change = changed_keys == ["model_url"]
        if rows and changed_keys and not (is_url_change and allow_url_change):
            values = ", ".join(f"{key}={stored.get(key)!r}" for key in changed_keys)
            hint = ", or pass --allow-url-change if it is the same model" * is_url_change
            raise InvalidRequest(f"{name} holds a run with {values}; use another directory{hint}")
        if stale := [key for key, row in rows.items() if digests.get(key) != row["prompt_digest"]]:
            raise InvalidRequest(
                f"{name} holds an output for another prompt {stale[0]!r}; use another directory"
            )
        self.write_json("run.json", {"version": FORMAT_VERSION, **settings})
        return {identifier: row["llm_output"] for identifier, row in rows.items()}

    def append_output(self, row: Mapping[str, Any]) -> None:
        """Append `row` to the raw outputs."""
        with self.outputs_path.open("a", encoding="ascii") as file:
            file.write(json.dumps(row) + "\n")

    def write_json(self, name: str, value: Any) -> None:
        """Write `value` to the file `name` atomically."""
        with write_atomically(self.path / name) as temporary_path:
            temporary_path.write_text(json.dumps(value, indent=1) + "\n")

    def read_json(self, name: str) -> dict[str, Any]:
        """Return the object in the file `name`. Raises InvalidRequest if it is absent or invalid."""
        with suppress(ValueError):
            match json.loads(read_text(self.path / name)):
                case {"version": version} as content if version == FORMAT_VERSION:
                    return dict(content)
        raise InvalidRequest(f"{describe_path(self.path / name)} is not an evaluation file of version 1")

    def _recover_output_rows(self) -> dict[str, Any]:
        """Return the stored rows by identifier, first removing a line that an interruption cut off."""
        if not self.outputs_path.exists():
            return {}
        with self.outputs_path.open("r+b") as file:
            content = file.read()
            file.truncate(complete_length := content.rfind(b"\n") + 1)
        try:
            rows = map(json.loads, filter(bytes.strip, content[:complete_length].splitlines()))
            return {
                row["identifier"]: {key: row[key] for key in ("llm_output", "prompt_digest")} for row in rows
            }
        except (ValueError, KeyError, TypeError) as error:
            raise InvalidRequest(f"{describe_path(self.outputs_path)} is damaged: {error!r}") from None


_RUN_FILES = (
    "outputs.jsonl",
    "summary.json",
    "results.json",
    "error_info.json",
    "failed_calls.json",
    "report.html",
)
