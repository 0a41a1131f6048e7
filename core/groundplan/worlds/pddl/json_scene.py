"""The JSON `scene` of the PDDL world: typed objects, facts and function values, independent of a domain."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import msgspec

from groundplan.errors import attribute_errors_to_field, create_field_error, format_unknown_name, quote_text
from groundplan.worlds.changes import ChangedScene, check_change
from groundplan.worlds.pddl.notation import Atom, parse_atom
from groundplan.worlds.pddl.numeric import format_number, parse_number
from groundplan.worlds.pddl.type_hierarchy import ROOT_TYPE
from groundplan.worlds.protocol import SceneParser

_FIELDS = ("objects", "facts", "metric")
_MAX_ENTRY_LENGTH = 1000
_NAME = re.compile(r"\w[\w./+-]{0,199}")
_CANONICAL_ATOM = re.compile(r"\((?!not\b)[a-z][a-z0-9_-]*+(?: [a-z0-9][a-z0-9_-]*+)*+\)")
_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?"
_ASSIGNMENT = re.compile(rf"\(\s*+=\s*+(\([^()]*+\)|[^\s()]++)\s*+({_NUMBER})\s*+\)")
_TIMED_LITERAL = re.compile(rf"\(\s*+at\s++({_NUMBER})\s*+(\(.*\))\s*+\)", re.S)


class SceneObject(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An entry of `objects`. `attributes` serves only to resolve instructions."""

    name: str
    type: str = ROOT_TYPE
    attributes: dict[str, Any] | None = None


class JsonScene(msgspec.Struct, frozen=True):
    """A scene in canonical form: sorted, in lower case, and with facts in PDDL syntax."""

    objects: tuple[SceneObject, ...]
    facts: tuple[str, ...]
    """The true atoms and the timed initial literals."""
    values: dict[str, float]
    """The value of each function term, such as `(battery)`."""
    metric: str = ""
    """The contents of a problem's `:metric`, such as `minimize (total-time)`."""


class JsonSceneParser(SceneParser[JsonScene]):
    """Parses and edits scenes. Names and types are checked against a domain when a request uses the scene."""

    name = "pddl"
    state_type = JsonScene

    def parse_scene(self, scene: Any) -> JsonScene:
        """Return the scene that the decoded JSON `scene` describes. Raises ValueError or InvalidRequest."""
        if not isinstance(scene, Mapping):
            raise ValueError("expected an object with `objects` and `facts`; give PDDL text as `problem`")
        for name in sorted(scene.keys() - set(_FIELDS)):
            raise ValueError(format_unknown_name("field", name, _FIELDS))
        if not isinstance(metric := scene.get("metric") or "", str):
            raise create_field_error("scene.metric", "expected text, such as `minimize (total-time)`")
        entries = {name: scene.get(name, []) for name in ("objects", "facts")}
        if isinstance(types := entries["objects"], Mapping):
            entries["objects"] = [{"name": name, "type": type_name} for name, type_name in types.items()]
        for name, value in entries.items():
            if not isinstance(value, list | tuple):
                raise create_field_error(f"scene.{name}", "expected a list")
        objects: dict[str, SceneObject] = {}
        for index, entry in enumerate(entries["objects"]):
            with attribute_errors_to_field(f"scene.objects[{index}]"):
                _add_object(objects, entry)
        return create_scene(objects.values(), *parse_facts("scene.facts", entries["facts"]), metric)

    def apply_scene_changes(self, changed: ChangedScene) -> JsonScene:
        """Return `changed.scene` with `changed.changes` applied. An added value replaces the previous one.

        Raises InvalidRequest.
        """
        scene: JsonScene = changed.scene
        objects = {entry.name: entry for entry in scene.objects}
        facts, values = set(scene.facts), dict(scene.values)
        for field, _, entry in changed.iter_entries("appeared"):
            with attribute_errors_to_field(field):
                _add_object(objects, entry)
        for field, part, entry in changed.iter_entries("removed", "added"):
            with attribute_errors_to_field(field):
                _apply_change(facts, values, entry, is_removal=part == "removed")
        vanished = set()
        for field, _, entry in changed.iter_entries("vanished"):
            if (name := entry.strip().lower()) not in objects:
                raise create_field_error(field, format_unknown_name("object", name, objects))
            vanished.add(name)
        if vanished:
            facts = {fact for fact in facts if vanished.isdisjoint(_list_arguments(fact))}
            values = {term: v for term, v in values.items() if vanished.isdisjoint(_list_arguments(term))}
        remaining = (entry for name, entry in objects.items() if name not in vanished)
        return create_scene(remaining, facts, values, scene.metric)

    def encode_scene(self, state: JsonScene) -> bytes:
        """Return `state` as canonical JSON, since an attribute may be any JSON value."""
        return msgspec.json.encode(state, order="deterministic")

    def decode_scene(self, content: bytes) -> JsonScene:
        """Return the scene that `encode_scene` encoded as `content`."""
        return msgspec.json.decode(content, type=JsonScene)

    def get_rules(self, state: JsonScene) -> NoReturn:
        """Raise InvalidRequest: `state` has rules only together with a domain."""
        raise create_field_error("domain", "Field required")


def create_scene(
    objects: Iterable[SceneObject], facts: Iterable[str], values: dict[str, float], metric: str
) -> JsonScene:
    """Return the scene with the canonical `objects`, `facts` and `values` sorted, and with `metric`."""
    return JsonScene(
        tuple(sorted(objects, key=lambda entry: entry.name)),
        tuple(sorted(facts)),
        dict(sorted(values.items())),
        " ".join(metric.lower().split()),
    )


def parse_facts(field: str, entries: Iterable[Any]) -> tuple[set[str], dict[str, float]]:
    """Return the true facts and the function values in `entries`, a complete description of a state.

    Raises InvalidRequest for an entry of the request's `field` that is malformed or contradicts another.
    """
    truth_values: dict[str, bool] = {}
    values: dict[str, float] = {}
    for index, entry in enumerate(entries):
        try:
            key, value = _parse_entry(entry)
            table: dict[str, Any] = truth_values if isinstance(value, bool) else values
            if table.setdefault(key, value) != value:
                raise ValueError(f"{quote_text(entry)} contradicts an earlier entry")
        except ValueError as error:
            raise create_field_error(f"{field}[{index}]", str(error)) from None
    return {fact for fact, is_true in truth_values.items() if is_true}, values


def _parse_entry(entry: Any) -> tuple[str, bool | float]:
    """Return a fact with its truth value, or a function term with its value."""
    if not isinstance(entry, str) or len(entry) > _MAX_ENTRY_LENGTH:
        raise ValueError(f"expected a string of at most {_MAX_ENTRY_LENGTH} characters, such as `(at r1 a)`")
    if _CANONICAL_ATOM.fullmatch(entry):
        return entry, True
    if ";" in (text := entry.strip().lower()):
        raise ValueError(f"{quote_text(entry)} contains `;`; give one fact per entry, without a comment")
    if assignment := _ASSIGNMENT.fullmatch(text):
        return str(parse_atom(assignment[1])), float(parse_number(assignment[2]))
    if timed := _TIMED_LITERAL.fullmatch(text):
        return f"(at {format_number(parse_number(timed[1]))} {parse_atom(timed[2])})", True
    atom = parse_atom(text)
    return str(Atom(atom.predicate, atom.args)), atom.positive


def _apply_change(facts: set[str], values: dict[str, float], entry: str, *, is_removal: bool) -> None:
    key, value = _parse_entry(entry)
    if value is False:
        check_change(parse_atom(key).negate(), is_removal=is_removal, holds=False)
    elif value is True and is_removal:
        if key not in facts:
            check_change(Atom(key[1:-1], ()), is_removal=True, holds=False)
        facts.remove(key)
    elif value is True:
        facts.add(key)
    elif not is_removal:
        values[key] = value
    elif values.pop(key, None) is None:
        raise ValueError(f"{key} has no value in that scene; if in doubt, send the whole scene again")


def _add_object(objects: dict[str, SceneObject], entry: Any) -> None:
    try:
        given = SceneObject(entry) if isinstance(entry, str) else msgspec.convert(entry, SceneObject)
    except msgspec.ValidationError as error:
        raise ValueError(f"{error}; an object has `name`, `type` and `attributes`") from None
    parsed = SceneObject(given.name.strip().lower(), given.type.strip().lower(), given.attributes or None)
    for name in (parsed.name, parsed.type):
        if not _NAME.fullmatch(name):
            raise ValueError(f"{quote_text(name)} is not a valid name; use letters, digits, `-` and `_`")
    if objects.setdefault(parsed.name, parsed) != parsed:
        raise ValueError(f"another object is named {parsed.name}; names are case-insensitive")


def _list_arguments(fact: str) -> list[str]:
    return fact.rpartition("(")[2].rstrip(")").split()[1:]
