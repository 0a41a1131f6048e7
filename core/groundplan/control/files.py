"""Converts scene files and cost program files to the fields of a trajectory request."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from groundplan.control.model_files import collect_model_fields
from groundplan.errors import InvalidRequest
from groundplan.io.files import describe_path, parse_json_document, read_text


def read_trajectory_file(path: Path) -> dict[str, Any]:
    """Return the request fields in `path`: a request or a scene as JSON, or an MJCF model.

    An `mjcf` that ends in `.xml` is a path relative to the file. Raises InvalidRequest if a file is invalid.
    """
    text = read_text(path)
    if text.lstrip().startswith("<"):
        return {"scene": {"simulator": "mujoco", **collect_model_fields(text, path.parent)}}
    with _attribute_errors_to_file(path):
        fields = parse_trajectory_fields(text)
    if isinstance(mjcf := fields["scene"].get("mjcf"), str) and mjcf.strip().lower().endswith(".xml"):
        fields["scene"]["mjcf"] = path.parent / mjcf.strip()
    return fields | {"scene": load_model_file(fields["scene"])}


def load_model_file(scene: Mapping[str, Any]) -> dict[str, Any]:
    """Return `scene`. If its `mjcf` is a Path, that file and those that it references replace the path."""
    if not isinstance(path := scene.get("mjcf"), Path):
        return dict(scene)
    text = read_text(path)
    return {**collect_model_fields(text, path.parent), **scene, "mjcf": text}


def parse_trajectory_fields(text: str) -> dict[str, Any]:
    """Return the request fields in `text`, a request or a scene as JSON, or raise ValueError."""
    document = _parse_json_object(text)
    fields = document if isinstance(document.get("scene"), dict) else {"scene": document}
    _restore_name_case(fields["scene"], text)
    return fields


def read_program_file(path: Path) -> Any:
    """Return the cost program in the JSON file `path`, which may also be a request or a response."""
    with _attribute_errors_to_file(path):
        document = _parse_json_object(read_text(path))
    return document.get("cost_program", document)


def _restore_name_case(scene: dict[str, Any], text: str) -> None:
    """Respell the keys of the mappings in `scene` as in the JSON `text`: they are MJCF names and paths."""
    spellings: dict[frozenset[str], list[str]] = {}

    def record_keys(mapping: dict[str, Any]) -> None:
        spellings[frozenset(key.strip().lower() for key in mapping)] = list(mapping)

    json.loads(text.strip(), object_hook=record_keys)
    for field, value in scene.items():
        if isinstance(value, dict):
            scene[field] = {key: value[key.strip().lower()] for key in spellings[frozenset(value)]}


def _parse_json_object(text: str) -> dict[str, Any]:
    if not isinstance(document := parse_json_document(text), dict):
        raise ValueError("expected a JSON object")
    return document


@contextmanager
def _attribute_errors_to_file(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InvalidRequest(f"{describe_path(path)}: {error}") from None
