"""Converts the objects of a BEHAVIOR scene to elements of a scene diagram."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from groundplan.logic.rendering import ObjectCategory, ObjectView, Relation
from groundplan.worlds.behavior.objects import SceneObject
from groundplan.worlds.behavior.scene import BehaviorScene
from groundplan.worlds.behavior.state import State

_STATE_LABELS = {"open": ("closed", "open"), "toggled_on": ("off", "on")}
_LINK_LABELS = {"nextto": "next to", "under": "under"}
_FORM_BY_PROPERTY: dict[str, ObjectCategory] = {
    "floor": "surface",
    "openable": "container",
    "toggleable": "device",
    "fixed": "fixture",
}
LinkIndex = Mapping[str, list[tuple[str, str]]]


class BehaviorSceneRenderer:
    """Describes the rooms, robot and objects of `scene` for rendering."""

    def __init__(self, scene: BehaviorScene) -> None:
        self._scene = scene
        self._objects_by_name = scene.objects.by_name
        # Rooms are not objects, so a room may share an object's name. The prefix is safe because object names
        # contain no space.
        self._rooms = {f"room {t.room}": t.room for t in self._objects_by_name.values() if t.room}
        self._link_index_cache: tuple[State, LinkIndex] | None = None

    def get_object_names(self) -> Iterable[str]:
        """Return the names of all rooms, the robot, the objects and their halves."""
        halves = (half for scene_object in self._scene.objects.declared for half in scene_object.halves)
        return *self._rooms, self._scene.robot, *map(str, self._scene.objects.declared), *halves

    def get_dependent_objects(self, name: str) -> Iterable[str]:
        """Return the halves of the object `name`, whose rendering changes with it."""
        return self._objects_by_name[name].halves if name in self._objects_by_name else ()

    def describe_object(self, state: State, name: str) -> ObjectView | None:
        """Return the diagram element for `name` in `state`, or None for a half of an unsliced object and for
        a sliced object that is neither held nor supporting another.
        """
        if name == self._scene.robot:
            return ObjectView(kind=name, form="robot")
        if name in self._rooms:
            return ObjectView(kind=self._rooms[name], form="room")
        scene_object = self._objects_by_name[name]
        if scene_object.sliced_from and not state.get_halves(scene_object.sliced_from):
            return None
        if state.get_halves(name) and name not in state.hands and not state.get_children(name):
            return None
        links = self._get_link_index(state).get(name, [])
        labels = (
            _STATE_LABELS.get(flag, ("", flag))[(flag, name) in state.flags]
            for flag in scene_object.supported_states
        )
        return ObjectView(
            kind=self._objects_by_name[scene_object.sliced_from or name].type_name,
            form=_get_form(scene_object),
            room=f"room {scene_object.room}" if scene_object.room else None,
            place=self._get_location(state, name, links),
            states=[
                *filter(None, labels),
                *(f"{_LINK_LABELS[r]} {b}" for r, b in links if r in _LINK_LABELS),
            ],
        )

    def _get_location(
        self, state: State, name: str, links: list[tuple[str, str]]
    ) -> tuple[Relation, str] | None:
        if name in state.hands:
            return "right hand" if state.get_held_object("RIGHT") == name else "left hand", self._scene.robot
        if parent := state.parents.get(name):
            return "in" if parent[0] == "inside" else "on", parent[1]
        return next((("on", floor) for relation, floor in links if relation == "onfloor"), None)

    def _get_link_index(self, state: State) -> LinkIndex:
        """Return the links of `state` by source object.

        The last index is cached, because all elements of one state are requested consecutively.
        """
        if self._link_index_cache is None or self._link_index_cache[0] is not state:
            links = defaultdict(list)
            for (source, target), relation in state.links.items():
                links[source].append((relation, target))
            self._link_index_cache = state, links
        return self._link_index_cache[1]


def _get_form(scene_object: SceneObject) -> ObjectCategory:
    return next((form for name, form in _FORM_BY_PROPERTY.items() if name in scene_object.properties), "item")
