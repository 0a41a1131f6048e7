"""Describes VirtualHome objects for the playground's scene view."""

from collections.abc import Iterable

from msgspec.structs import replace

from groundplan.logic.atoms import Action
from groundplan.logic.rendering import ObjectCategory, ObjectView, Relation
from groundplan.worlds.virtualhome.graph import SceneObject
from groundplan.worlds.virtualhome.scene import VirtualHomeScene
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import OPPOSITE, POSTURES

_STRUCTURAL_CLASSES = frozenset({"floor", "wall", "ceiling", "doorjamb"})
# The first matching property determines the form.
_FORM_FOR_PROPERTY: dict[str, ObjectCategory] = {
    "BODY_PART": "structure",
    "SITTABLE": "seat",
    "LIEABLE": "seat",
    "CONTAINERS": "container",
    "HAS_SWITCH": "device",
    "GRABBABLE": "item",
    "SURFACES": "surface",
}


class VirtualHomeRenderer:
    """The `SceneRenderer` for the VirtualHome scene `scene`."""

    def __init__(self, scene: VirtualHomeScene) -> None:
        self._scene = scene

    def get_object_names(self) -> Iterable[str]:
        """Return the names of all objects, including the robot and the rooms."""
        return map(str, self._scene.graph.objects.values())

    def get_dependent_objects(self, name: str) -> Iterable[str]:
        """Return no names: a fact about the object `name` changes the rendering of no other object."""
        return ()

    def describe_object(self, state: State, name: str) -> ObjectView | None:
        """Return the description of the object `name` in `state`, or None for a placeholder room."""
        obj = state.graph.objects_by_name[name]
        if obj.is_room:
            return ObjectView(kind=obj.class_name, form="room") if _is_real_room(obj) else None
        room = state.get_room(obj)
        view = ObjectView(
            kind=obj.class_name,
            form=_get_form(obj),
            room=str(room) if room and _is_real_room(room) else None,
            place=_get_parent(state, obj),
            states=_format_states(state.get_object_states(obj)),
        )
        if obj.id == state.robot.id:
            view.form, view.near = "robot", list(map(str, state.get_objects(state.close.get_targets(obj.id))))
            if self._scene.is_possibly_redundant(replace(state, is_conservative=True), Action("STANDUP")):
                view.states = [
                    *_format_states(state.get_object_states(obj).difference(POSTURES)),
                    "standing?",
                ]
        return view


def _is_real_room(room: SceneObject) -> bool:
    """Return False for a placeholder room, which a partial scene creates for each object that has no room."""
    return room.id >= 0 or room.class_name != "room"


def _get_form(obj: SceneObject) -> ObjectCategory:
    if obj.class_name in _STRUCTURAL_CLASSES:
        return "structure"
    return next((form for name, form in _FORM_FOR_PROPERTY.items() if name in obj.properties), "fixture")


def _get_parent(state: State, obj: SceneObject) -> tuple[Relation, str] | None:
    if state.is_held(obj):
        return "right hand" if state.right_hand.has_edge(state.robot.id, obj.id) else "left hand", str(
            state.robot
        )
    relation_by_id: dict[int, Relation] = {
        **dict.fromkeys(state.on.get_targets(obj.id), "on"),
        **dict.fromkeys(state.inside.get_targets(obj.id), "in"),
    }
    anchors = [
        a
        for a in state.get_objects(relation_by_id)
        if not (a.is_room or a.class_name in _STRUCTURAL_CLASSES or a is obj)
    ]
    # Prefer the innermost parent: a mouse is on the mouse pad, not on the desk under it.
    indirect_parents = {
        below for a in anchors for below in (*state.on.get_targets(a.id), *state.inside.get_targets(a.id))
    }
    anchor = min(anchors, key=lambda a: (a.id in indirect_parents, a.id), default=None)
    return (relation_by_id[anchor.id], str(anchor)) if anchor else None


def _format_states(states: frozenset[str]) -> list[str]:
    """Return `states` as lower-case labels.

    An unknown state, stored as both values, becomes one label ending in `?`.
    """
    unknown_states = {state for state in states if OPPOSITE.get(state) in states}
    labels = [*sorted(states - unknown_states), *(f"{s}?" for s in sorted(unknown_states) if s > OPPOSITE[s])]
    return [label.lower().replace("_", " ") for label in labels]
