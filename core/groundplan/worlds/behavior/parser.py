"""Parses the `scene` field of a request: objects and facts, or a BDDL problem."""

import re
from typing import Any

import msgspec

from groundplan.errors import (
    TooLarge,
    attribute_errors_to_field,
    create_field_error,
    format_unknown_name,
    quote_text,
)
from groundplan.io.incremental import decode_json
from groundplan.io.sexpr import format_expression
from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior import bddl_objects
from groundplan.worlds.behavior.goals import parse_literal
from groundplan.worlds.behavior.initial_state import MAX_FACTS, ObjectDeclaration, build_initial_conditions
from groundplan.worlds.behavior.objects import Taxonomy, get_type_name, normalize_name, strip_instance_number
from groundplan.worlds.behavior.scene import BehaviorScene
from groundplan.worlds.behavior.scene_editor import SceneEditor
from groundplan.worlds.behavior.serialization import decode_scene
from groundplan.worlds.behavior.syntax import Tree, parse_bddl, parse_expression
from groundplan.worlds.behavior.vocabulary import (
    UNSUPPORTED_ARITY,
    find_unsupported_predicate,
    parse_property,
    strip_separators,
)
from groundplan.worlds.changes import ChangedScene, EncodedScene

_MAX_PROBLEM_LENGTH = 1_000_000
_MAX_FACT_LENGTH = 1000
_NAME = re.compile(r"[^\s(),|;?]{1,200}")
_FIELDS = ("objects", "facts")
_OBJECT_FIELDS = ("name", "category", "properties")
_FORMAT_HINT = "give {objects, facts}, or a BDDL problem as text"


def parse_scene(scene: Any, taxonomy: Taxonomy | None = None) -> BehaviorScene:
    """Return the scene that `scene` describes: JSON bytes, decoded JSON, BDDL text, or a parsed, encoded or
    changed scene. `taxonomy` supplies undeclared object properties.

    Raises:
        InvalidRequest: `scene` is malformed or contradictory.
        TooLarge: `scene` exceeds a size limit.
    """
    match scene:
        case BehaviorScene():
            return scene
        case EncodedScene(content):
            return BehaviorScene(*decode_scene(content))
        case ChangedScene():
            return _apply_changes(scene, taxonomy)
    if isinstance(scene, bytes | memoryview | msgspec.Raw):
        try:
            scene = decode_json(scene)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise create_field_error("scene", f"cannot read it: {error}") from None
    if isinstance(scene, str):
        return _parse_bddl_problem(scene, taxonomy)
    if not isinstance(scene, dict):
        raise create_field_error("scene", _FORMAT_HINT)
    for name in scene.keys() - _FIELDS:
        raise create_field_error(
            f"scene.{name}"[:200], f"{format_unknown_name('field', str(name), _FIELDS)}; {_FORMAT_HINT}"
        )
    objects, facts = [], []
    for index, entry in enumerate(_get_list_field(scene, "objects")):
        with attribute_errors_to_field(f"scene.objects[{index}]"):
            objects.append(_parse_object(entry))
    if not objects:
        raise create_field_error("scene.objects", "list at least one object")
    for index, entry in enumerate(_get_list_field(scene, "facts")):
        with attribute_errors_to_field(f"scene.facts[{index}]"):
            facts.append(parse_scene_fact(entry))
    objects = bddl_objects.mark_intangible_objects(objects, facts)
    return BehaviorScene(build_initial_conditions(objects, facts, taxonomy).state)


def _apply_changes(changed: ChangedScene, taxonomy: Taxonomy | None) -> BehaviorScene:
    new_objects = []
    for field, _, entry in changed.iter_entries("appeared"):
        with attribute_errors_to_field(field):
            new_objects.append(_parse_object(entry))
    editor = SceneEditor(changed.scene.initial_state, new_objects, taxonomy)
    for field, part, text in changed.iter_entries("removed", "added", "vanished"):
        with attribute_errors_to_field(field):
            if part == "vanished":
                editor.remove_object(text)
            else:
                editor.apply_fact_change(parse_scene_fact(text), field, is_removal=part == "removed")
    return BehaviorScene(editor.build_state(), changed.scene.default_goals)


def parse_scene_fact(entry: Any) -> Fact:
    """Return the literal in `entry`: `not open(jar_0)`, `(not (open jar_0))` or `["not", "open", "jar_0"]`.

    Object names stay unresolved. Raises ValueError for any other format.
    """
    match entry:
        case str() if len(entry) <= _MAX_FACT_LENGTH:
            tree = parse_expression(entry)
        case [str(word), [*words]] | [str(word), *words] if word.lower() == "not" and _is_string_list(words):
            tree = ["not", words]
        case [*words] if _is_string_list(words):
            tree = words
        case _:
            raise ValueError(
                f"write a fact such as inside(apple_0, fridge_1), in up to {_MAX_FACT_LENGTH} characters"
            )
    return _parse_fact_tree(tree)


def _parse_fact_tree(tree: Tree) -> Fact:
    match tree:
        case [str(word), list(inner)] if (
            word.lower() == "not" and inner and find_unsupported_predicate(str(inner[0]))
        ):
            return _parse_fact_tree(inner).negate()
        case [str(word), *args] if _is_string_list(args) and (predicate := find_unsupported_predicate(word)):
            if len(args) != UNSUPPORTED_ARITY[predicate]:
                raise ValueError(f"{predicate} has arity {UNSUPPORTED_ARITY[predicate]}, not {len(args)}")
            return Fact(predicate, tuple(args))
        case [str(word), str(name), str(room)] if strip_separators(word) == "inroom":
            return Fact("inroom", (name, room))
    return parse_literal(tree)


def _is_string_list(entries: list[Any]) -> bool:
    return all(isinstance(entry, str) for entry in entries)


def _get_list_field(scene: dict[str, Any], field: str) -> list[Any]:
    entries = scene.get(field) or []
    if not isinstance(entries, list):
        raise create_field_error(f"scene.{field}", f"expected a list, got {type(entries).__name__}")
    if len(entries) > MAX_FACTS:
        raise TooLarge(f"scene.{field}: more than {MAX_FACTS} entries", field=f"scene.{field}")
    return entries


def _parse_object(entry: Any) -> ObjectDeclaration:
    fields = {"name": entry} if isinstance(entry, str) else entry
    if not isinstance(fields, dict) or "name" not in fields:
        raise ValueError("give a name, or {name, category, properties}")
    for field in fields.keys() - _OBJECT_FIELDS:
        raise ValueError(format_unknown_name("field", str(field), _OBJECT_FIELDS))
    name, category, properties = map(fields.get, _OBJECT_FIELDS)
    declaration = ObjectDeclaration(_parse_name(name), None if category is None else _parse_name(category))
    if properties is None:
        return declaration
    if not isinstance(properties, list) or not _is_string_list(properties):
        raise ValueError("properties must be a list of strings")
    return declaration._replace(properties=frozenset(map(parse_property, properties)))


def _parse_name(value: Any) -> str:
    if not isinstance(value, str) or not _NAME.fullmatch(name := "_".join(value.split())):
        raise ValueError(
            f"{quote_text(str(value))} is not a valid name: use up to 200 characters, and none of ( ) , | ; ?"
        )
    return name


def _parse_bddl_problem(text: str, taxonomy: Taxonomy | None) -> BehaviorScene:
    if len(text) > _MAX_PROBLEM_LENGTH:
        raise TooLarge(f"scene: {len(text)} characters; the limit is {_MAX_PROBLEM_LENGTH}", field="scene")
    with attribute_errors_to_field("scene"):
        tree = parse_bddl(text) if "(" in text else []
        sections = {str(part[0]).lower(): part[1:] for part in tree if isinstance(part, list) and part}
        if ":objects" not in sections:
            raise ValueError(f"the problem has no (:objects ...) section; {_FORMAT_HINT}")
        objects, init = parse_object_declarations(sections[":objects"]), sections.get(":init", [])
    facts = []
    for index, entry in enumerate([*init, *_infer_table_floor_facts(objects, init)]):
        with attribute_errors_to_field(f"scene.facts[{index}]"):
            facts.append(parse_scene_fact(entry))
    objects, facts = bddl_objects.resolve_wildcards(list(dict.fromkeys(objects)), facts)
    objects = bddl_objects.mark_intangible_objects(objects, facts)
    if bddl_objects.is_behavior_1k_domain("".join(map(str, sections.get(":domain", ())))):
        objects = bddl_objects.assign_behavior_1k_properties(
            objects, sections.get(":goal", []), taxonomy or {}
        )
    goals = [
        format_expression(goal) if isinstance(goal, list) else goal for goal in sections.get(":goal", [])
    ]
    return BehaviorScene(build_initial_conditions(objects, facts, taxonomy).state, goals)


def parse_object_declarations(words: Tree) -> list[ObjectDeclaration]:
    """Return the objects in `words`, a BDDL typed list of the form `a b - category c - category`.

    Raises ValueError for an invalid name.
    """
    objects: list[ObjectDeclaration] = []
    names: list[str] = []
    remaining = map(_parse_name, words)
    for word in remaining:
        if word == "-":
            category = next(remaining, None)
            objects += [ObjectDeclaration(name, category) for name in names]
            names = []
        else:
            names.append(word)
    return objects + [ObjectDeclaration(name) for name in names]


def _infer_table_floor_facts(objects: list[ObjectDeclaration], init: Tree) -> list[Tree]:
    """Return an `onfloor` fact for each table whose room has a floor.

    BDDL gives furniture only a room, but an object placed under a table inherits the table's floor.
    """
    type_by_name = {
        normalize_name(declaration.name): get_type_name(
            declaration.category or strip_instance_number(declaration.name)
        )
        for declaration in objects
    }
    triples = ([normalize_name(str(word)) for word in fact] for fact in init if len(fact) == 3)
    rooms = [(name, room) for predicate, name, room in triples if strip_separators(predicate) == "inroom"]
    floors = {room: name for name, room in rooms if type_by_name.get(name) == "floor"}
    tables = ((name, room) for name, room in rooms if type_by_name.get(name) == "table")
    return [["onfloor", name, floors[room]] for name, room in tables if room in floors]
