"""Collects the files that a local MJCF model references, because the service reads no files."""

import base64
import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from groundplan.io.files import read_text

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_ELEMENT = re.compile(r"<(include|compiler|mesh|hfield|texture|skin)\s([^<>]*+)>")
_ATTRIBUTE = re.compile(r"""\b(\w++)\s*+=\s*+(["'])(.*?)\2""")
# Only these file types are read, since a model from elsewhere can reference any path.
_ASSET_SUFFIXES = {"mesh": (".stl", ".obj", ".msh"), "hfield": (".png", ".bin")}
_MAX_ASSET_BYTES = 10 * 2**20  # In base64, they still fit a request body.


def _iter_elements(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    for tag, attributes in _ELEMENT.findall(_COMMENT.sub("", text)):
        yield tag, {name: html.unescape(value) for name, _, value in _ATTRIBUTE.findall(attributes)}


def _find_file(reference: str, directories: list[Path], suffixes: tuple[str, ...]) -> Path | None:
    paths = (directory / reference.replace("\\", "/") for directory in directories)
    return next((path for path in paths if path.suffix.lower() in suffixes and path.is_file()), None)


def collect_model_fields(text: str, directory: Path) -> dict[str, Any]:
    """Return the scene fields for the MJCF `text` and the files that it references, relative to `directory`.

    Textures, and the largest meshes beyond the size of a request, are omitted. The service rejects the scene
    if an omitted file affects the physics.
    """
    includes: dict[str, str] = {}
    compiler: dict[str, str] = {}
    references: dict[str, tuple[str, Path]] = {}

    def scan_document(document: str, document_directory: Path) -> None:
        """Visit the elements in document order, because a later `compiler` overrides an earlier one."""
        for tag, attributes in _iter_elements(document):
            if tag == "compiler":
                compiler.update(attributes)
            for reference in (value for name, value in attributes.items() if name.startswith("file")):
                if tag != "include":
                    references[reference] = tag, document_directory
                elif reference not in includes and (
                    path := _find_file(reference, [directory, document_directory], (".xml", ".mjcf"))
                ):
                    includes[reference] = read_text(path)
                    scan_document(includes[reference], path.parent)

    scan_document(text, directory)
    asset_directory = directory / compiler.get("meshdir", compiler.get("assetdir", ""))
    paths = {
        reference: path
        for reference, (tag, document_directory) in references.items()
        if (
            path := _find_file(reference, [asset_directory, document_directory], _ASSET_SUFFIXES.get(tag, ()))
        )
    }
    assets, total_bytes = {}, 0
    for reference, path in sorted(paths.items(), key=lambda entry: entry[1].stat().st_size):
        if (total_bytes := total_bytes + path.stat().st_size) <= _MAX_ASSET_BYTES:
            assets[reference] = base64.b64encode(path.read_bytes()).decode()
    is_incomplete = len(assets) < len(references)
    fields = {"includes": includes, "assets": assets, "ignore_missing_visual_assets": is_incomplete}
    return {"mjcf": text} | {name: value for name, value in fields.items() if value}
