"""Applies `scene_changes` to an initial state, with the same validation as for a complete scene."""

from collections.abc import Sequence

from msgspec.structs import replace

from groundplan.errors import create_field_error
from groundplan.logic.atoms import Fact
from groundplan.worlds.behavior.goals import resolve_fact
from groundplan.worlds.behavior.initial_state import (
    ObjectDeclaration,
    build_initial_conditions,
    build_initial_state,
    check_scene_size,
)
from groundplan.worlds.behavior.objects import ObjectIndex, Taxonomy, is_robot, normalize_name
from groundplan.worlds.behavior.state import State
from groundplan.worlds.behavior.vocabulary import LINK_RELATIONS, UNSUPPORTED_ARITY
from groundplan.worlds.changes import check_change

_FIELD = "scene_changes"


class SceneEditor:
    """Accumulates changes to the state `before`.

    `new_objects` are added first; `taxonomy` supplies the properties that they do not declare.
    """

    def __init__(
        self, before: State, new_objects: Sequence[ObjectDeclaration], taxonomy: Taxonomy | None
    ) -> None:
        self._objects = _add_objects(before.objects, new_objects, taxonomy) if new_objects else before.objects
        self._field_by_fact = dict.fromkeys(before.get_facts(), _FIELD)
        self._rooms: dict[str, str | None] = {}
        self._removed_names: set[str] = set()

    def apply_fact_change(self, fact: Fact, field: str, *, is_removal: bool) -> None:
        """Add `fact`, or remove it if `is_removal`. `field` is the request field reported if the fact later
        causes a contradiction.

        Raises:
            ValueError: `fact` names an unknown object or is not a valid change.
        """
        if any(map(is_robot, fact.args)):
            return
        if fact.predicate == "inroom":
            self._rooms[self._objects.resolve_name(fact.args[0])] = None if is_removal else fact.args[1]
            return
        fact = resolve_fact(self._objects, fact)
        if fact.predicate in UNSUPPORTED_ARITY:
            return
        # `nextto` is symmetric; the caller may state one direction or both.
        is_symmetric = fact.predicate == "nextto"
        check_change(fact, is_removal=is_removal, holds=is_symmetric or fact in self._field_by_fact)
        if is_removal:
            for directed_fact in (fact, _reverse_arguments(fact)) if is_symmetric else (fact,):
                self._field_by_fact.pop(directed_fact, None)
            return
        if fact.predicate in LINK_RELATIONS:  # An ordered pair has at most one link.
            for link in LINK_RELATIONS:
                self._field_by_fact.pop(Fact(link, fact.args), None)
        self._field_by_fact[fact] = field
        if is_symmetric and not any(
            Fact(link, fact.args[::-1]) in self._field_by_fact for link in LINK_RELATIONS
        ):
            self._field_by_fact[_reverse_arguments(fact)] = field

    def remove_object(self, text: str) -> None:
        """Remove the object named by `text`, with its halves.

        Raises ValueError if `text` is unknown or names a half.
        """
        scene_object = self._objects.by_name[self._objects.resolve_name(text)]
        if scene_object.sliced_from:
            raise ValueError(
                f"a half cannot be removed on its own; remove {scene_object.sliced_from} instead"
            )
        self._removed_names.update((scene_object.name, *scene_object.halves))

    def build_state(self) -> State:
        """Return the initial state with all changes applied.

        Raises InvalidRequest if it is empty or contradictory, and TooLarge if it exceeds the size limits.
        """
        objects, field_by_fact = self._objects, self._field_by_fact
        if self._removed_names:
            objects = ObjectIndex(
                scene_object
                for scene_object in objects.declared
                if scene_object.name not in self._removed_names
            )
            field_by_fact = {
                fact: field
                for fact, field in field_by_fact.items()
                if self._removed_names.isdisjoint(fact.args)
            }
        if not objects.declared:
            raise create_field_error(_FIELD, "the changes leave no object in the scene")
        check_scene_size(
            len(objects.declared), len(field_by_fact) // 2, _FIELD
        )  # Each `nextto` is stored twice.
        # If another link occupies the reverse direction, `nextto` must not overwrite it.
        asymmetric_links = {
            f: f.args
            for f in field_by_fact
            if f.predicate == "nextto" and _reverse_arguments(f) not in field_by_fact
        }
        state = build_initial_state(
            objects,
            {f: field_by_fact[f] for f in field_by_fact if f not in asymmetric_links},
            self._rooms,
            set(),
        )
        return replace(state, links=state.links | dict.fromkeys(asymmetric_links.values(), "nextto"))


def _reverse_arguments(fact: Fact) -> Fact:
    return fact._replace(args=fact.args[::-1])


def _add_objects(
    objects: ObjectIndex, new_objects: Sequence[ObjectDeclaration], taxonomy: Taxonomy | None
) -> ObjectIndex:
    used_names = set(map(normalize_name, objects.by_name))
    for declaration in new_objects:
        if normalize_name(declaration.name) in used_names:
            raise create_field_error(
                _FIELD, f"{declaration.name} cannot appear: the object is already in the scene"
            )
        used_names.add(normalize_name(declaration.name))
    return ObjectIndex(
        (
            *objects.declared,
            *build_initial_conditions(new_objects, [], taxonomy, _FIELD).state.objects.declared,
        )
    )
