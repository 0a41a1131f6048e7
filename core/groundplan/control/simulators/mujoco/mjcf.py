"""Compiles a request's MJCF as data: it cannot read files, load plugins or expand without bound.

MuJoCo never sees the user's text. It compiles a new serialization of the parsed tree, in which includes are
expanded and every file attribute names an in-memory asset.
"""

import base64
import hashlib
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from groundplan.api.mujoco_scenes import MujocoScene
from groundplan.control.simulators.mujoco.geometry import get_collision_mask
from groundplan.errors import TooLarge, attribute_errors_to_field, quote_text

MAX_ELEMENTS = 20_000
MAX_DEPTH = 100
MAX_GEOMS = 2000
MAX_BODIES = 1000
MAX_DEGREES_OF_FREEDOM = 300
MIN_TIMESTEP_S = 0.0002
MAX_TIMESTEP_S = 0.02
_MAX_DECLARED_COUNT = 1024
_UNSUPPORTED_TAGS = {
    **dict.fromkeys(["extension", "plugin"], "plugins are not loaded"),
    **dict.fromkeys(["model", "attach"], "use <include>, or save the compiled model as one file"),
    **dict.fromkeys(["replicate", "composite"], "save the compiled model, in which it is expanded"),
    **dict.fromkeys(["flexcomp", "flex"], "deformable objects are not simulated"),
}
# They affect only rendering, where they could allocate any amount of memory.
_VISUAL_TAGS = ("texture", "layer", "skin", "visual")
# The arena has MuJoCo's default size, and the directories would prefix the names of in-memory assets.
_DROPPED_ATTRIBUTES = (
    *("memory", "nstack", "njmax", "nconmax"),
    *("meshdir", "texturedir", "assetdir", "strippath", "texture"),
)
# MuJoCo accepts `--` inside a comment, which XML forbids.
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_NAN = re.compile(r"(?<!\S)[+-]?nan(?!\S)", re.IGNORECASE)
_INTEGER = re.compile(r"\s*+[+-]?\d{1,18}\s*+")
_LINE_NUMBER = re.compile(r", line \d+")
_TETRAHEDRON = np.array([0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1])


class _TreeBuilder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        """Raise ValueError, since a document type can declare entities."""
        raise ValueError("DOCTYPE and entity declarations are not supported")


def _parse_xml(text: str, source: str) -> Element:
    """Return the root element of the MJCF `text`. Raise ValueError, naming `source`, if it is malformed."""
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text.removeprefix("\ufeff"))
    text = re.sub(r"^(\s*+)<\?xml[^>]*+>", r"\1", text)  # XML allows it only at the first character.
    try:
        return ElementTree.fromstring(text, ElementTree.XMLParser(target=_TreeBuilder()))
    except ElementTree.ParseError as error:
        raise ValueError(f"{source} is not valid XML: {error}") from None


def _split_path(path: str) -> list[str]:
    return posixpath.normpath(path.replace("\\", "/")).split("/")


def find_file(reference: str, paths: Collection[str]) -> str | None:
    """Return the entry of `paths` that equals `reference`, or else shares the longest path suffix with it.

    Case is ignored. Return None if no file name matches. Raise ValueError if several entries match equally.
    """
    parts, scores = _split_path(reference.lower())[::-1], {}
    for path in paths:
        other_parts = _split_path(path.lower())[::-1]
        if length := len(posixpath.commonprefix([parts, other_parts])):
            scores[path] = (length, length == len(other_parts))
    best_score = max(scores.values(), default=None)
    matches = [path for path, score in scores.items() if score == best_score]
    if len(matches) > 1:
        raise ValueError(f"file={quote_text(reference)} could be {matches[0]!r} or {matches[1]!r}")
    return matches[0] if matches else None


@dataclass
class _Sanitizer:
    scene: MujocoScene
    assets: dict[str, bytes] = field(default_factory=dict)
    missing_meshes: list[Element] = field(default_factory=list)
    _asset_names: dict[str, str | None] = field(default_factory=dict)
    _included_paths: set[str] = field(default_factory=set)
    _element_count: int = 0

    def sanitize_children(self, parent: Element, depth: int) -> list[Element]:
        """Return the children of `parent`, sanitized in place, with includes expanded."""
        self._element_count += len(parent)
        for name, count, limit in (
            ("elements", self._element_count, MAX_ELEMENTS),
            ("depth", depth, MAX_DEPTH),
        ):
            _check_limit(name, count, limit)
        children = []
        for element in parent:
            tag = element.tag.lower()
            if reason := _UNSUPPORTED_TAGS.get("plugin" if "plugin" in element.attrib else tag):
                raise ValueError(f"<{element.tag}> is not supported: {reason}")
            if tag == "include":
                children += self.sanitize_children(self._parse_include(element.get("file", "")), depth + 1)
                continue
            element[:] = self.sanitize_children(element, depth + 1)
            element.text = element.tail = None
            self._sanitize_attributes(element)
            if tag not in _VISUAL_TAGS:
                children.append(element)
        return children

    def _parse_include(self, reference: str) -> Element:
        path = find_file(reference, self.scene.includes)
        if path is None:
            raise ValueError(
                f"<include> cannot read {quote_text(reference)}; send its text in scene.includes"
            )
        if path in self._included_paths:
            raise ValueError(f"{quote_text(path)} is included twice")
        self._included_paths.add(path)
        return _parse_xml(self.scene.includes[path], quote_text(path))

    def _sanitize_attributes(self, element: Element) -> None:
        for name, value in list(element.attrib.items()):
            if _NAN.search(value):
                raise ValueError(f"<{element.tag}> {name}={quote_text(value)} contains NaN")
            if name in _DROPPED_ATTRIBUTES:
                del element.attrib[name]
            elif name.lower().startswith("file"):
                self._replace_file(element, name)
            elif (
                element.tag == "size"
                or name in ("nrow", "ncol")
                or (element.tag, name) == ("numeric", "size")
            ):
                if not _INTEGER.fullmatch(value):
                    raise ValueError(f"<{element.tag}> {name}={quote_text(value)} is not an integer")
                _check_limit(f"<{element.tag}> {name}", int(value), _MAX_DECLARED_COUNT)

    def _replace_file(self, element: Element, attribute: str) -> None:
        reference = element.attrib[attribute]
        element.attrib.setdefault("name", posixpath.splitext(_split_path(reference)[-1])[0])
        if reference not in self._asset_names:
            self._asset_names[reference] = self._decode_asset(reference)
        if asset_name := self._asset_names[reference]:
            element.set(attribute, asset_name)
        elif self.scene.ignore_missing_visual_assets and element.tag in ("mesh", *_VISUAL_TAGS):
            del element.attrib[attribute]
            element.attrib.pop("content_type", None)
            self.missing_meshes += [element] * (element.tag == "mesh")
        else:
            raise ValueError(
                f"<{element.tag}> cannot read {quote_text(reference)}; send its content in scene.assets, or "
                "set scene.ignore_missing_visual_assets if it does not affect the physics"
            )

    def _decode_asset(self, reference: str) -> str | None:
        path = find_file(reference, self.scene.assets)
        if path is None:
            return None
        with attribute_errors_to_field(f"scene.assets[{quote_text(path)}]"):
            content = base64.b64decode("".join(self.scene.assets[path].split()), validate=True)
        # MuJoCo caches assets by name for the life of the process, so the name must identify the content.
        extension = re.sub(r"[^a-z]", "", posixpath.splitext(reference)[1].lower())
        name = f"{hashlib.sha256(content).hexdigest()}.{extension}"
        self.assets[name] = content
        return name


def _check_limit(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise TooLarge(f"scene.mjcf: {name}={count} exceeds the limit of {limit}", field="scene.mjcf")


def compile_model(scene: MujocoScene) -> Any:
    """Return the `MjModel` for `scene`. Raise InvalidRequest or TooLarge if its MJCF is not acceptable."""
    with attribute_errors_to_field("scene.mjcf"):
        if "<" not in scene.mjcf:
            raise ValueError(
                f"expected XML text, got {quote_text(scene.mjcf)}; the Python client reads a pathlib.Path"
            )
        root = _parse_xml(scene.mjcf, "the text")
        if root.tag != "mujoco":
            raise ValueError(
                f"the root element is {quote_text(root.tag)}; expected 'mujoco' (convert URDF first)"
            )
        sanitizer = _Sanitizer(scene)
        root[:] = sanitizer.sanitize_children(root, 1)
        for tag, limit in (("geom", MAX_GEOMS), ("body", MAX_BODIES)):
            _check_limit(f"<{tag}> count", len(list(root.iter(tag))), limit)
        model = _compile_tree(root, sanitizer, placeholder_size=0.001)
        _check_limit("degrees of freedom", model.nv, MAX_DEGREES_OF_FREEDOM)
        if not MIN_TIMESTEP_S <= model.opt.timestep <= MAX_TIMESTEP_S:
            raise ValueError(f"timestep={model.opt.timestep}; expected {MIN_TIMESTEP_S} to {MAX_TIMESTEP_S}")
        if sanitizer.missing_meshes:
            _check_missing_meshes(model, _compile_tree(root, sanitizer, placeholder_size=0.1), sanitizer)
    return model


def _compile_tree(root: Element, sanitizer: _Sanitizer, placeholder_size: float) -> Any:
    for mesh in sanitizer.missing_meshes:
        mesh.set("vertex", " ".join(map(str, _TETRAHEDRON * placeholder_size)))
        mesh.set("scale", "1 1 1")
    try:
        return mujoco.MjModel.from_xml_string(
            ElementTree.tostring(root, encoding="unicode"), sanitizer.assets
        )
    except ValueError as error:  # Its line number refers to the new serialization, which has one line.
        raise ValueError(_LINE_NUMBER.sub("", "; ".join(str(error).strip().splitlines()))) from None


def _check_missing_meshes(model: Any, resized_model: Any, sanitizer: _Sanitizer) -> None:
    """Raise ValueError unless `model` has the same physics as `resized_model`, whose placeholders are
    larger.
    """
    has_other_mass = (model.body_mass != resized_model.body_mass) & (model.body_weldid != 0)
    is_resized = model.geom_rbound != resized_model.geom_rbound
    for geom in np.flatnonzero(is_resized & (get_collision_mask(model) | has_other_mass[model.geom_bodyid])):
        mesh_id = model.geom_dataid[geom]
        name = model.mesh(mesh_id).name if mesh_id >= 0 else sanitizer.missing_meshes[0].attrib["name"]
        raise ValueError(f"the mesh {quote_text(name)} affects collisions or mass; send it in scene.assets")
